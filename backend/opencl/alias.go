//go:build cgo && unix

package opencl

// PoCL's CPU devices need no entries for views, which spares them a second compilation. Their buffers are plain host
// memory, and they use a host pointer as it is. So there a view that no sub-buffer can start at gets an alias: a buffer
// over the same bytes.

/*
#include "api.h"

// The pointer is known without waiting for the command.
static result host_address(cl_command_queue queue, cl_mem buffer) {
	result r = {0};
	void *pointer = cl.clEnqueueMapBuffer(queue, buffer, 0, CL_MAP_READ, 0, 1, 0, NULL, NULL, &r.status);
	if (r.status) return r;
	return (result){cl.clEnqueueUnmapMemObject(queue, buffer, pointer, 0, NULL, NULL), (uintptr_t)pointer};
}

static result create_alias(cl_context context, uintptr_t address, size_t size) {
	CREATE(clCreateBuffer, context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, (void *)address);
}
*/
import "C"

import (
	"cmp"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

// hostAddresses remembers where a CPU device keeps each Memory.
type hostAddresses struct {
	mu    sync.Mutex // also held while asking, since PoCL 3.1 crashes if two threads map the same byte
	known map[*backend.Memory]uintptr
}

func (h *hostAddresses) of(c *context, m *backend.Memory) (uintptr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if address, ok := h.known[m]; ok {
		return address, nil
	}
	// The command may wait for work on the buffer, so it has a queue of its own.
	queue, err := c.createQueue(0, 0)
	if err != nil {
		return 0, err
	}
	r := C.host_address(queue, C.cl_mem(m.Handle))
	if err := cmp.Or(check("clEnqueueMapBuffer", r.status), c.releaseQueue(queue)); err != nil {
		return 0, err
	}
	if h.known == nil {
		h.known = map[*backend.Memory]uintptr{}
	}
	h.known[m] = uintptr(r.handle)
	return uintptr(r.handle), nil
}

func (h *hostAddresses) forget(m *backend.Memory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.known, m)
}

func (c *context) createAlias(address uintptr, size int64) (C.cl_mem, error) {
	r := C.create_alias(c.handle, C.uintptr_t(address), C.size_t(size))
	return r.handle, check("clCreateBuffer for a view", r.status)
}
