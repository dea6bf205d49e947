//go:build !cgo || !unix || !(amd64 || arm64 || ppc64le)

package mpi

import (
	"errors"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/dl"
)

var errUnsupported = errors.New("this program was built without cgo, or for a system on which it cannot call MPI")

// Binding fails, so nothing calls the functions after it.
func bind(*dl.Library) error { return errUnsupported }

func libraryVersion() string                                  { return "" }
func abiVersion(unsafe.Pointer) int                           { return 0 }
func lifeStage() (started, ended bool)                        { return false, false }
func initThread(int) error                                    { return errUnsupported }
func threadLevel() (int, error)                               { return 0, errUnsupported }
func watchForEnding(handle) error                             { return errUnsupported }
func sizeOf(handle) int                                       { return 0 }
func finalize() error                                         { return errUnsupported }
func abort(handle, int)                                       {}
func duplicate(*abi, handle) (Comm, error)                    { return Comm{}, errUnsupported }
func free(handle) error                                       { return errUnsupported }
func post(*Comm, Operation, []byte, int, int) (handle, error) { return 0, errUnsupported }
func test(handle) (bool, error)                               { return false, errUnsupported }
func probe(*Comm, int, int) (int, error)                      { return NoRank, errUnsupported }
func cancel(handle) error                                     { return errUnsupported }
