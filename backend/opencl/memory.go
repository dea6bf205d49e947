//go:build cgo && unix

package opencl

/*
#include "api.h"

static result create_buffer(cl_context context, cl_bitfield flags, size_t size) {
	CREATE(clCreateBuffer, context, CL_MEM_READ_WRITE | flags, size, NULL);
}

static cl_int release_buffer(cl_mem buffer) { return cl.clReleaseMemObject(buffer); }

// Neither of these moves any bytes. A command that did, even a write of one byte, would go to the device, where
// NVIDIA's driver can leave it behind another queue's kernel.
static cl_int back_with_memory(cl_command_queue queue, cl_mem buffer) {
	cl_bitfield flags = CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
	cl_int status = cl.clEnqueueMigrateMemObjects(queue, 1, &buffer, flags, 0, NULL, NULL);
	return status ? status : cl.clFinish(queue);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, size_t size, cl_int *status) {
	return cl.clEnqueueMapBuffer(queue, buffer, 1, CL_MAP_WRITE_INVALIDATE_REGION, 0, size, 0, NULL, NULL, status);
}

static cl_int unmap_buffer(cl_command_queue queue, cl_mem buffer, void *pointer) {
	cl_int status = cl.clEnqueueUnmapMemObject(queue, buffer, pointer, 0, NULL, NULL);
	return status ? status : cl.clFinish(queue);
}
*/
import "C"

import (
	"cmp"
	"errors"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

func (c *context) createBuffer(flags C.cl_bitfield, size int64) (C.cl_mem, error) {
	r := C.create_buffer(c.handle, flags, C.size_t(size))
	return r.handle, checkAllocation("clCreateBuffer", r.status)
}

func (c *context) releaseBuffer(buffer C.cl_mem) error {
	return c.release(func() error { return check("clReleaseMemObject", C.release_buffer(buffer)) })
}

// charge keeps the device's buffers within its memory, which drivers that overcommit or evict do not.
// AMD's would put a buffer in host memory without a word, also when another process has filled the card.
func (d *device) charge(size int64) error {
	told := d.available()
	for {
		used := d.used.Load()
		free := d.info.Memory - used
		if told >= 0 {
			free = min(free, told)
		}
		if size > free {
			return failure(backend.ErrOutOfMemory, "allocate",
				"out of memory: %d bytes asked for, at most %d of %d free", size, free, d.info.Memory)
		}
		if d.used.CompareAndSwap(used, used+size) {
			return nil
		}
	}
}

// available is -1 if the driver does not tell.
func (d *device) available() int64 {
	if !d.tellsFree {
		return -1
	}
	q := askDevice(d.id)
	if kibibytes := value[[2]uintptr](q, C.CL_DEVICE_GLOBAL_FREE_MEMORY_AMD); q.err == nil {
		return int64(kibibytes[0]) << 10
	}
	return -1
}

// Alloc waits only if the device is full, and freed memory cannot be released until a gate opens.
func (c *context) Alloc(size int64) (*backend.Memory, error) {
	m, err := c.tryAlloc(size)
	if released := c.lastFree.Load(); released != nil && errors.Is(err, backend.ErrOutOfMemory) {
		<-*released
		return c.tryAlloc(size)
	}
	return m, err
}

func (c *context) tryAlloc(size int64) (*backend.Memory, error) {
	if err := c.device.charge(size); err != nil {
		return nil, err
	}
	buffer, err := c.createBuffer(0, size)
	if err == nil {
		// Drivers put memory behind a buffer at its first use.
		if err = checkAllocation("clEnqueueMigrateMemObjects", C.back_with_memory(c.service, buffer)); err != nil {
			_ = c.releaseBuffer(buffer) // the first error is the cause
		}
	}
	if err != nil {
		c.device.used.Add(-size)
		return nil, err
	}
	return &backend.Memory{Handle: uintptr(buffer), Size: size}, nil
}

// AllocPinned keeps a buffer mapped and gives commands only its host pointer, which drivers know to be page-locked.
func (c *context) AllocPinned(size int64) (*backend.Memory, error) {
	buffer, err := c.createBuffer(c.device.pinnedFlags, size)
	if err != nil {
		return nil, err
	}
	var status C.cl_int
	pointer := C.map_buffer(c.service, buffer, C.size_t(size), &status)
	if status != C.CL_SUCCESS {
		_ = c.releaseBuffer(buffer) // the first error is the cause
		return nil, checkAllocation("clEnqueueMapBuffer", status)
	}
	return &backend.Memory{Handle: uintptr(buffer), Pointer: pointer, Size: size, Pinned: true}, nil
}

func (c *context) Free(m *backend.Memory) error {
	buffer := C.cl_mem(m.Handle)
	if m.Pinned {
		unmapped := check("clEnqueueUnmapMemObject", C.unmap_buffer(c.service, buffer, m.Pointer))
		return cmp.Or(unmapped, c.releaseBuffer(buffer))
	}
	c.dropParts(m)
	released := make(chan struct{})
	c.lastFree.Store(&released)
	return c.release(func() error {
		defer close(released)
		defer c.device.used.Add(-m.Size)
		return check("clReleaseMemObject", C.release_buffer(buffer))
	})
}

func noPages(call string) error { return refusal(call, "OpenCL devices cannot map pages") }

func (c *context) Reserve(int64) (*backend.Memory, error) { return nil, noPages("reserve") }

func (c *context) Map(*backend.Memory, int64, int64) error { return noPages("map") }

func (c *context) Unmap(*backend.Memory, int64, int64) error { return noPages("unmap") }

func (c *context) Available() (int64, error) { return c.device.available(), nil }

// Expose gives pinned memory's host address, since commands must not use a buffer that is mapped.
func (c *context) Expose(r backend.Ref) (uintptr, func(), error) {
	if r.Memory == nil {
		return 0, func() {}, nil
	}
	if r.Memory.Pinned {
		return uintptr(hostPointer(r)), func() {}, nil
	}
	if r.Offset != 0 || r.Base%c.device.info.Alignment != 0 {
		return 0, nil, failure(backend.ErrRefused, "expose",
			"a cl_mem must start at a multiple of %d bytes on this device", c.device.info.Alignment)
	}
	handle, w, err := c.acquire(extentOf(r))
	if err != nil {
		return 0, nil, err
	}
	return uintptr(handle), w.release, nil
}

func hostPointer(r backend.Ref) unsafe.Pointer { return unsafe.Add(r.Memory.Pointer, r.Base+r.Offset) }

// Share reports false: a buffer belongs to one context, and a context holds one device.
func (c *context) Share(int) (bool, error) { return false, nil }

func (c *context) Unshare(int) error { return nil }
