package devmgr

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Native is the driver's own handles, for another library to submit work with. Context and Device are valid until the
// manager is closed, so a library may keep them, as cuFFT's plans do. Queue and Buffers are only for the call of Do or
// Enqueue that gave them.
type Native struct {
	Backend string  // "cuda", "opencl" or "host"
	Context uintptr // a CUcontext or a cl_context
	Device  uintptr // a CUdevice or a cl_device_id
	Queue   uintptr // a CUstream or a cl_command_queue
	// Buffers has an entry for each buffer given to Do or Enqueue, in order: its address, or for device memory on
	// OpenCL a cl_mem. An empty buffer's is 0.
	Buffers []uintptr
}

// Do calls f on a locked thread with the device's context current, so that a library such as cuBLAS can submit work
// to the queue. That work may touch only the buffers in uses, which stay safe to free at any time. It is ordered with
// other queues' work as if it wrote them all, but for views from [Buffer.ReadOnly]. The host backend has no handles to
// submit with, so there f runs once the queue's earlier work is complete, and does its work at once.
//
// On NVIDIA's OpenCL most buffers are lent as copies, which come from the pool and are copied back afterwards. Views
// that overlap may then be ErrUnordered: see docs/opencl.md.
//
// An error from f is returned and leaves the queue usable. F must not close the queue or its manager.
func (q *Queue) Do(f func(Native) error, uses ...AnyBuffer) error {
	return q.wrap("Do", q.callForeign(q.core().CheckRealCommand(), f, uses, func(call engine.ForeignFunc, views []engine.View) error {
		// A program may keep the Native for its Context, so the engine's list must not change under it.
		return q.core().Do(func(n backend.Native, buffers []uintptr) error { return call(n, slices.Clone(buffers)) }, views)
	}))
}

// Enqueue is Do for a library call that only enqueues work on Native.Queue, as those of cuFFT and cuBLAS do. It has a
// name in the timeline, and can be part of a batch or a capture. F must not use gpuyard's queues, or wait for a
// goroutine that does.
//
// In a batch on CUDA, f's launches are captured and held back with the rest. If that fails, because f waits or copies
// pageable memory, or another thread waits for the whole device outside Do, they are discarded and f is called a second
// time. In a capture, f is not called: the graph keeps it, and calls it at each replay, which an error from f cuts
// short.
func (q *Queue) Enqueue(name string, f func(Native) error, uses ...AnyBuffer) error {
	return q.wrap("Enqueue", q.callForeign(q.core().CheckCommand(), f, uses,
		func(call engine.ForeignFunc, views []engine.View) error { return q.core().Enqueue(name, call, views) }))
}

// foreignCall gives the engine's handles to a function of the program's. Calls are recycled, so that one makes no Go
// allocation.
type foreignCall struct {
	f       func(Native) error
	backend string
	views   []engine.View
	callF   engine.ForeignFunc // bound once
}

var idleForeignCalls = sync.Pool{New: func() any {
	c := new(foreignCall)
	c.callF = func(n backend.Native, buffers []uintptr) error {
		return c.f(Native{Backend: c.backend, Context: n.Context, Device: n.Device, Queue: n.Queue, Buffers: buffers})
	}
	return c
}}

// callForeign checks the arguments of Do or Enqueue, unless the queue has been refused already, and hands them on.
func (q *Queue) callForeign(refusal error, f func(Native) error, uses []AnyBuffer,
	submit func(engine.ForeignFunc, []engine.View) error,
) error {
	if refusal != nil {
		return refusal
	}
	if f == nil {
		return invalid("the function is nil")
	}
	c := idleForeignCalls.Get().(*foreignCall)
	c.f, c.backend, c.views = f, q.device.info.Backend, c.views[:0]
	if !q.core().IsStandIn() { // a graph keeps the call
		defer func() { c.f = nil; idleForeignCalls.Put(c) }()
	}
	for i, b := range uses {
		if v := reflect.ValueOf(b); b == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return errclass.Invalidf("buffer %d: it is nil", i+1)
		}
		if err := b.view().Check(q.manager()); err != nil {
			return fmt.Errorf("buffer %d: %w", i+1, err)
		}
		c.views = append(c.views, b.view())
	}
	return submit(c.callF, c.views)
}

// Export gives the buffer's address, or for device memory on OpenCL its cl_mem, for a library such as MPI that works
// outside any queue. Until release is called the memory is neither reused nor trimmed, even if the buffer is freed or
// the manager closed. Release is safe to repeat.
//
// Export waits for the work submitted so far on the view's bytes, and on the memory's earlier buffers. A view from
// [Buffer.ReadOnly] waits only for writes, and one from [Buffer.Unordered] only for those earlier buffers. Work that is
// submitted later is not ordered with the library's.
//
// On NVIDIA's OpenCL the cl_mem may be a copy, as in [Queue.Do]. Release then waits for the work on it, and copies it
// back.
func (b Buffer[T]) Export() (ptr uintptr, release func(), err error) {
	ptr, release, err = b.view().Export()
	if err != nil {
		return 0, func() {}, b.Device().wrap("Export", err)
	}
	return ptr, sync.OnceFunc(release), nil
}
