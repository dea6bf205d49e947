//go:build cgo && unix

package opencl

/*
#include "api.h"

static cl_int retain_queue(cl_command_queue queue) { return cl.clRetainCommandQueue(queue); }

static cl_int retain_buffer(cl_mem buffer) { return cl.clRetainMemObject(buffer); }
*/
import "C"

import (
	"cmp"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/internal/peek"
)

// checkOwn refuses a handle that is not of this context. The loader would call through any pointer as if it led to
// a driver's table of functions, as the first word of every object does, so that word is compared first.
func (c *context) checkOwn(doing, kind string, object *query, contextKey C.cl_uint) error {
	ours, _, ourErr := peek.Word(uintptr(c.handle))
	theirs, readable, err := peek.Word(uintptr(object.of))
	if err = cmp.Or(ourErr, err); err != nil {
		return err
	}
	if !readable || theirs != ours {
		return refusal(doing, "it is not a "+kind+", or belongs to another context on another platform")
	}
	switch owner := value[uintptr](object, contextKey); {
	case object.err != nil:
		return refusal(doing, "it is not a live "+kind+": "+object.err.Error())
	case owner != uintptr(c.handle):
		return refusal(doing, "it belongs to another context than this device's")
	}
	return nil
}

func (c *context) AdoptQueue(native uintptr) (backend.Queue, error) {
	doing, handle := fmt.Sprintf("adopt the queue %#x", native), C.cl_command_queue(native)
	about := askQueue(handle)
	if err := c.checkOwn(doing, "cl_command_queue", about, C.CL_QUEUE_CONTEXT); err != nil {
		return nil, err
	}
	properties := value[uint64](about, C.CL_QUEUE_PROPERTIES)
	if properties&C.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
		return nil, refusal(doing, "it runs commands out of order")
	}
	if err := cmp.Or(about.err, check("clRetainCommandQueue", C.retain_queue(handle))); err != nil {
		return nil, err
	}
	// The owner's work comes to this queue at any time, so it serves as the profiling one too, and is released as both.
	C.retain_queue(handle)
	return &queue{
		context: c, plain: handle, profiling: handle, current: handle,
		needsWitness: properties&C.CL_QUEUE_PROFILING_ENABLE == 0,
	}, nil
}

func (c *context) Import(native uintptr, size int64) (backend.Ref, func(), error) {
	doing, handle := fmt.Sprintf("import %d bytes of the buffer %#x", size, native), C.cl_mem(native)
	about := askBuffer(handle)
	if err := c.checkOwn(doing, "cl_mem", about, C.CL_MEM_CONTEXT); err != nil {
		return backend.Ref{}, nil, err
	}
	kind, total := value[uint32](about, C.CL_MEM_TYPE), int64(value[uintptr](about, C.CL_MEM_SIZE))
	err := about.err
	switch {
	case err != nil:
	case kind != C.CL_MEM_OBJECT_BUFFER:
		err = refusal(doing, "it is an image or a pipe")
	case size > total:
		err = refusal(doing, fmt.Sprintf("it has only %d", total))
	default:
		err = check("clRetainMemObject", C.retain_buffer(handle))
	}
	if err != nil {
		return backend.Ref{}, nil, err
	}
	memory := &backend.Memory{Handle: native, Size: total}
	return backend.Ref{Memory: memory, Size: total}, func() {
		c.dropParts(memory)
		_ = c.releaseBuffer(handle) // it fails only on a lost context, which the next command reports
	}, nil
}
