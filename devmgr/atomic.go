package devmgr

import (
	"sync/atomic"
	"unsafe"
)

// AtomicAdd adds term to *sum in one indivisible step and returns the value before, as gpuyard_atomic_add does in
// OpenCL C. It is for Go kernels, whose parts run in parallel. On a 32-bit host a float64 must be aligned to 8 bytes,
// as a buffer's elements are.
func AtomicAdd[T ~float32 | ~float64](sum *T, term T) T {
	if unsafe.Sizeof(term) == 4 {
		return addByExchange(sum, term, atomic.LoadUint32, atomic.CompareAndSwapUint32)
	}
	return addByExchange(sum, term, atomic.LoadUint64, atomic.CompareAndSwapUint64)
}

// addByExchange compares bits rather than values, so that a NaN cannot keep it looping.
func addByExchange[T ~float32 | ~float64, W any](sum *T, term T, load func(*W) W, swap func(*W, W, W) bool) T {
	word := (*W)(unsafe.Pointer(sum))
	for {
		seen := load(word)
		old := *(*T)(unsafe.Pointer(&seen))
		if next := old + term; swap(word, seen, *(*W)(unsafe.Pointer(&next))) {
			return old
		}
	}
}
