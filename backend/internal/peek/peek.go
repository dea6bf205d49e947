//go:build unix

// Package peek reads memory at an address that may be wrong. Drivers follow a handle without checking it.
package peek

import (
	"syscall"
	"unsafe"
)

// Word reads the word at an address, and reports false if that would fault. It has the kernel do the reading, through
// a pipe, because a fault might go to a signal handler of the host program's.
func Word(address uintptr) (word uintptr, readable bool, err error) {
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return 0, false, err
	}
	defer syscall.Close(ends[0]) //nolint:errcheck // nothing is lost
	defer syscall.Close(ends[1]) //nolint:errcheck // likewise
	const size = unsafe.Sizeof(word)
	if n, _, _ := syscall.Syscall(syscall.SYS_WRITE, uintptr(ends[1]), address, size); n != size {
		return 0, false, nil
	}
	_, err = syscall.Read(ends[0], unsafe.Slice((*byte)(unsafe.Pointer(&word)), size))
	return word, true, err
}
