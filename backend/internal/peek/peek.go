//go:build unix

// Package peek reads memory at an address that may be wrong. Drivers follow a handle without checking it, so a wrong
// one from a program would crash the process rather than be refused.
package peek

import (
	"os"
	"syscall"
	"unsafe"
)

// Word reads the word at an address, and reports false if that would fault. It has the kernel do the reading, through
// a pipe that no child inherits, because a fault might go to a signal handler of the host program's.
func Word(address uintptr) (word uintptr, readable bool, err error) {
	out, in, err := os.Pipe()
	if err != nil {
		return 0, false, err
	}
	defer out.Close() //nolint:errcheck // nothing is lost
	defer in.Close()  //nolint:errcheck // likewise
	const size = unsafe.Sizeof(word)
	if n, _, _ := syscall.Syscall(syscall.SYS_WRITE, in.Fd(), address, size); n != size {
		return 0, false, nil
	}
	_, err = out.Read(unsafe.Slice((*byte)(unsafe.Pointer(&word)), size))
	return word, true, err
}
