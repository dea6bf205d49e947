//go:build !cgo || !linux

package cltest

import "errors"

// HasLibrary reports whether the functions below work in this build.
const HasLibrary = false

// Fill needs cgo on Linux.
func Fill(_, _ uintptr, _ int, _ uint32) error { return errors.ErrUnsupported }

// Copy needs cgo on Linux.
func Copy(_, _, _ uintptr, _ int) error { return errors.ErrUnsupported }

// Read needs cgo on Linux.
func Read(uintptr, []uint32, uintptr) error { return errors.ErrUnsupported }

// IsSubBuffer needs cgo on Linux.
func IsSubBuffer(uintptr) (bool, error) { return false, errors.ErrUnsupported }
