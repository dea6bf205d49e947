package backend

import "unsafe"

// Memory is one allocation or one reserved address range. It does not change once made.
type Memory struct {
	Handle  uintptr        // the device address; on OpenCL, the cl_mem
	Pointer unsafe.Pointer // where the CPU finds it; nil if it cannot
	Size    int64
	Pinned  bool
}

// Ref is a place in a Memory. Base and Size bound a window, outside which the command touches nothing; on OpenCL the
// window is as a rule a sub-buffer, since commands must not name a parent whose other parts are in use.
// The zero Ref is NULL.
type Ref struct {
	Memory *Memory
	Base   int64 // from the start of Memory; a multiple of DeviceInfo.Alignment
	Size   int64
	Offset int64 // from Base
}

// Address is the device address of the place, on backends that have addresses.
func (r Ref) Address() uintptr {
	if r.Memory == nil {
		return 0
	}
	return r.Memory.Handle + uintptr(r.Base+r.Offset)
}

// Bytes is the n bytes at the place, in a Memory whose Pointer is set.
func (r Ref) Bytes(n int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(r.Memory.Pointer, r.Base+r.Offset)), n)
}

// Allocator is the memory half of a Context. Sizes are positive. Exhaustion matches ErrOutOfMemory, and is reported
// by the call that asks for the memory, not by a later use of it.
type Allocator interface {
	// Alloc allocates device memory, not cleared.
	Alloc(size int64) (*Memory, error)
	// AllocPinned allocates page-locked host memory.
	AllocPinned(size int64) (*Memory, error)
	// PageSize is DeviceInfo.PageSize, or 0 if opening the device showed that pages do not work. It calls no driver.
	PageSize() int64
	// Reserve sets aside device addresses with no memory behind them. Size is a multiple of PageSize.
	Reserve(size int64) (*Memory, error)
	// Map puts one new allocation, a chunk, behind whole, unmapped pages of a reserved range. If it fails, it has mapped
	// none.
	Map(m *Memory, offset, size int64) error
	// Alias maps, at unmapped pages, the chunk of this size that a range of the same context has at fromOffset. What
	// a command writes through one mapping is seen through another by the commands that follow it. It needs
	// DeviceInfo.AliasesChunks.
	Alias(m *Memory, offset int64, from *Memory, fromOffset, size int64) error
	// Unmap undoes Map or Alias, for whole chunks. A chunk's memory lasts until its last mapping is unmapped. Unmap does
	// not wait for work that uses the pages.
	Unmap(m *Memory, offset, size int64) error
	// Free releases what Alloc, AllocPinned or Reserve returned. No work uses it, and no page of it is mapped.
	Free(m *Memory) error
	// Available is the driver's estimate of free device memory, or -1 if it gives none.
	Available() (int64, error)

	// Expose gives what a foreign library calls the place: its address, or on OpenCL a cl_mem for a window whose
	// Offset is 0. The handle is valid until release is called.
	Expose(r Ref) (handle uintptr, release func(), err error)
	// Import checks that another library's handle names at least size bytes of this context's device memory, and gives
	// the place where they start. Its Memory stays the owner's: it is never given to Free, and is valid until release
	// is called.
	Import(native uintptr, size int64) (start Ref, release func(), err error)

	// Share lets queues of the open device with ordinal peer, of the same driver, copy to and from this context's
	// device memory, present and future. It reports false if the driver cannot. It is safe to repeat, and lasts
	// as long as both contexts.
	Share(peer int) (bool, error)
	// Unshare is for access that has proved to lose data. It undoes Share, for other libraries in the process too.
	Unshare(peer int) error
}
