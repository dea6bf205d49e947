package devmgr

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Native is the driver's own handles, for another library to submit work with. They are valid only during Do.
type Native struct {
	Backend string  // "cuda", "opencl" or "host"
	Context uintptr // a CUcontext or a cl_context
	Device  uintptr // a CUdevice or a cl_device_id
	Queue   uintptr // a CUstream or a cl_command_queue
	// Buffers has an entry for each buffer given to Do, in order: its address, or for device memory on OpenCL a
	// cl_mem. An empty buffer's is 0.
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
	return q.wrap("Do", q.do(f, uses))
}

func (q *Queue) do(f func(Native) error, uses []AnyBuffer) error {
	if err := q.core().CheckRealCommand(); err != nil {
		return err
	}
	if f == nil {
		return invalid("the function is nil")
	}
	views := make([]engine.View, len(uses))
	for i, b := range uses {
		if v := reflect.ValueOf(b); b == nil || v.Kind() == reflect.Pointer && v.IsNil() {
			return errclass.Invalidf("buffer %d: it is nil", i+1)
		}
		views[i] = b.view()
		if err := views[i].Check(q.manager()); err != nil {
			return fmt.Errorf("buffer %d: %w", i+1, err)
		}
	}
	return q.core().Do(func(n backend.Native, buffers []uintptr) error {
		return f(Native{Backend: q.device.info.Backend, Context: n.Context, Device: n.Device, Queue: n.Queue, Buffers: buffers})
	}, views)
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
