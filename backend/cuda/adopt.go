//go:build cgo && linux

package cuda

/*
#include "call.h"

static result context_of_stream(uintptr_t context, uintptr_t stream) {
	ENTER(context);
	(void)TRY(cuStreamGetCtx, (CUstream)stream, (CUcontext *)&r.value);
	return r;
}

// The answer is at most a word long, and the value is zero where it is shorter.
static result ask_pointer(uintptr_t context, CUdeviceptr address, CUpointer_attribute attribute) {
	ENTER(context);
	(void)TRY(cuPointerGetAttribute, &r.value, attribute, address);
	return r;
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/internal/peek"
)

// The driver's special streams. NULL means one or the other, depending on how its caller was compiled. No other thread
// can name a thread's own stream, but the legacy one runs in turn with them all, and so takes their place.
const (
	legacyStream    = 1
	perThreadStream = 2
)

// adoptedQueue is a queue whose stream is another library's.
type adoptedQueue struct {
	*queue
	detached atomic.Bool
}

func (c *context) AdoptQueue(native uintptr) (backend.Queue, error) {
	q := &queue{context: c, stream: legacyStream, perThread: native == 0 || native == perThreadStream}
	if !q.perThread && native != legacyStream {
		if err := c.checkStream(native); err != nil {
			return nil, err
		}
		q.stream = C.uintptr_t(native)
	}
	counter, err := c.gates.take(c)
	if err != nil {
		return nil, err
	}
	q.gate.opened = counter
	return &adoptedQueue{queue: q}, nil
}

func (c *context) checkStream(stream uintptr) error {
	refuse := func(why string) error { return refused(fmt.Sprintf("adopting the stream %#x", stream), why) }
	if plausible, err := c.looksLikeStream(stream); !plausible {
		return cmp.Or(err, refuse("it is not a live CUstream"))
	}
	switch r := C.context_of_stream(c.handle, C.uintptr_t(stream)); {
	case r.code != 0:
		return refuse("it is not a live CUstream: " + newError(r).Error())
	case r.value != c.handle:
		return refuse("it belongs to another context than this device's primary one")
	}
	return nil
}

// looksLikeStream reports whether the driver can be asked about a handle, which it follows unchecked. If a stream of
// our own starts with the address of a second object, as NVIDIA's do, then this one must too.
func (c *context) looksLikeStream(handle uintptr) (bool, error) {
	first, readable, err := peek.Word(handle)
	if !readable || err != nil {
		return false, err
	}
	if _, readable, err = peek.Word(first); readable || err != nil {
		return err == nil, err
	}
	ours, err := createStream(c.handle, 0)
	if err != nil {
		return false, err
	}
	if first, _, err = peek.Word(uintptr(ours)); err == nil {
		_, readable, err = peek.Word(first)
	}
	err = cmp.Or(err, destroyStream(c.handle, ours))
	return !readable && err == nil, err
}

func (q *queue) Detach() error { return q.Finish() }

func (q *adoptedQueue) Detach() error {
	defer q.detached.Store(true)
	return q.context.awaitDevice()
}

func (q *adoptedQueue) Finish() error {
	switch {
	case q.detached.Load():
		return nil
	case q.Capturable().Captured():
		return q.context.awaitDevice()
	}
	return q.queue.Finish()
}

func (q *adoptedQueue) Close() error {
	if q.stream != 0 {
		q.context.gates.put(q.gate.opened)
		q.stream = 0
	}
	return nil
}

func (c *context) Import(native uintptr, size int64) (backend.Ref, func(), error) {
	if why := c.faultOfMemory(native, uintptr(size)); why != "" {
		return backend.Ref{}, nil, refused(fmt.Sprintf("importing %d bytes at %#x", size, native), why)
	}
	offset := int64(native) % c.device.info.Alignment
	memory := &backend.Memory{Handle: native - uintptr(offset), Size: offset + size}
	return backend.Ref{Memory: memory, Size: memory.Size, Offset: offset}, func() {}, nil
}

func (c *context) askPointer(address uintptr, attribute C.CUpointer_attribute) C.result {
	return C.ask_pointer(c.handle, C.CUdeviceptr(address), attribute)
}

// faultOfMemory says why the bytes are not device memory of this context, if they are not.
func (c *context) faultOfMemory(start, size uintptr) string {
	var err error
	ask := func(address uintptr, attribute C.CUpointer_attribute) uintptr {
		r := c.askPointer(address, attribute)
		err = cmp.Or(err, check(r))
		return uintptr(r.value)
	}
	kind, ordinal := ask(start, C.CU_POINTER_ATTRIBUTE_MEMORY_TYPE), ask(start, C.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
	// Mapped pages, and memory from the driver's pools, have a device but no context.
	owner := cmp.Or(ask(start, C.CU_POINTER_ATTRIBUTE_CONTEXT), uintptr(c.handle))
	end := ask(start, C.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) + ask(start, C.CU_POINTER_ATTRIBUTE_RANGE_SIZE)
	switch {
	case err != nil:
		return "it is not device memory: " + err.Error()
	case kind != C.CU_MEMORYTYPE_DEVICE:
		return "it is host memory, not device memory"
	case int(ordinal) != c.device.info.Ordinal:
		return fmt.Sprintf("it belongs to another context, on cuda:%d", ordinal)
	case owner != uintptr(c.handle):
		return "it belongs to another context than this device's primary one"
	case size > end-start:
		return fmt.Sprintf("its allocation ends after %d bytes", end-start)
	case ask(start+size-1, C.CU_POINTER_ATTRIBUTE_MEMORY_TYPE) != kind:
		return "no memory is mapped at its end"
	}
	return ""
}
