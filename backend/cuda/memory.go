//go:build cgo && linux

package cuda

/*
#include "call.h"

static result alloc_device(uintptr_t context, size_t size) {
	ENTER(context);
	CUdeviceptr address = 0;
	(void)TRY(cuMemAlloc_v2, &address, size);
	r.value = address;
	return r;
}

static result free_device(uintptr_t context, CUdeviceptr address) {
	ENTER(context);
	(void)TRY(cuMemFree_v2, address);
	return r;
}

static result available(uintptr_t context) {
	ENTER(context);
	size_t unused = 0, total;
	(void)TRY(cuMemGetInfo_v2, &unused, &total);
	r.value = unused;
	return r;
}
*/
import "C"

import "github.com/gpuyard/gpuyard/backend"

func (c *context) Alloc(size int64) (*backend.Memory, error) {
	r := C.alloc_device(c.handle, C.size_t(size))
	if err := checkAllocation(r); err != nil {
		return nil, err
	}
	return &backend.Memory{Handle: uintptr(r.value), Size: size}, nil
}

func (c *context) Free(m *backend.Memory) error {
	switch {
	case m.Pinned:
		return c.freePinned(m)
	case c.pages.isReserved(m):
		return c.unreserve(m)
	default:
		return check(C.free_device(c.handle, C.CUdeviceptr(m.Handle)))
	}
}

func (c *context) Available() (int64, error) {
	r := C.available(c.handle)
	return int64(r.value), check(r)
}

func (c *context) Expose(r backend.Ref) (uintptr, func(), error) { return r.Address(), func() {}, nil }
