package devmgr

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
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
// to the queue. That work may touch only the buffers in uses, which stay safe to free at any time. The host backend
// has no handles to submit with, so there f runs once the queue's earlier work is complete, and does its work at once.
//
// An error from f is returned and leaves the queue usable. F must not close the queue or its manager.
func (q *Queue) Do(f func(Native) error, uses ...AnyBuffer) error {
	if err := q.running(); err != nil {
		return q.wrap("Do", err)
	}
	if f == nil {
		return q.wrap("Do", invalid("the function is nil"))
	}
	if err := q.enter(); err != nil {
		return q.wrap("Do", err)
	}
	defer q.leave()
	return q.wrap("Do", q.do(f, uses))
}

func (q *Queue) do(f func(Native) error, buffers []AnyBuffer) error {
	handles := make([]uintptr, len(buffers))
	var holds []bufpool.Hold
	var accesses []race.Access
	for i, b := range buffers {
		e, err := q.exposeAny(b)
		if err != nil {
			return fmt.Errorf("buffer %d: %w", i+1, err)
		}
		defer e.release()
		if handles[i] = e.handle; e.held {
			holds, accesses = append(holds, e.hold), append(accesses, b.bytes().access(false))
		}
	}
	if q.checksRaces() {
		return q.checked(accesses, func() error { return q.runner.runForeign(f, handles, holds) })
	}
	return q.runner.runForeign(f, handles, holds)
}

func (q *Queue) exposeAny(b AnyBuffer) (exposure, error) {
	if v := reflect.ValueOf(b); b == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return exposure{}, invalid("it is nil")
	}
	w := b.bytes()
	if err := w.check(q.device.manager); err != nil {
		return exposure{}, err
	}
	if w.size != 0 && !w.isPinned() && w.device() != q.device {
		return exposure{}, errclass.Invalidf("it is on %s", w.device())
	}
	return w.expose()
}

// runForeign calls f between two submissions, and so without the submit lock. The first makes the stream wait for the
// buffers' earlier users, and the second gives f's work a number.
func (r *runner) runForeign(f func(Native) error, handles []uintptr, holds []bufpool.Hold) (err error) {
	if _, err := r.beginHeld(holds, 1); err != nil {
		return err
	}
	s := r.stream
	span := s.Timeline().Begin(timeline.Span{Kind: timeline.KindForeign, Name: "foreign"})
	if span.Recorded() {
		err = s.EndMarked(nil) // the span starts at the checkpoint
	} else {
		err = s.End(nil)
	}
	if err != nil {
		span.Abandon()
		return err
	}
	// The buffers are stamped again even if f panics.
	defer func() {
		if after := r.endForeign(holds, &span); err == nil {
			err = after
		}
	}()
	info := &r.device.plan.Info
	if info.Language == backend.LanguageGo {
		if err := r.sync(context.Background()); err != nil {
			return err
		}
	}
	return s.Native().Do(func(n backend.Native) error {
		return f(Native{Backend: info.Backend, Context: n.Context, Device: n.Device, Queue: n.Queue, Buffers: handles})
	})
}

func (r *runner) endForeign(holds []bufpool.Hold, span *record.Pending) error {
	_, err := r.beginHeld(holds, 1)
	if err != nil {
		r.stream.DrainAgain()
	} else {
		span.Extend()
		err = r.stream.EndBatch(nil)
	}
	if err != nil {
		span.Abandon()
	}
	span.Commit()
	return err
}

// exposure is the driver's name for a buffer, valid until release.
type exposure struct {
	handle uintptr
	held   bool // false for an empty buffer
	hold   bufpool.Hold
	hide   func() // nil if the driver made nothing
}

func (e exposure) release() {
	if e.hide != nil {
		e.hide()
	}
	if e.held {
		e.hold.Release()
	}
}

func (w rawBuffer) expose() (e exposure, err error) {
	if w.size == 0 {
		if err = w.fault(); err == nil && !w.handle.IsZero() {
			_, err = w.handle.Place()
		}
		return e, err
	}
	d := w.device()
	if d.plan.Info.OpaqueMemory && !w.isPinned() && w.offset()%d.info.Alignment != 0 {
		return e, errclass.Invalidf("the view starts %d bytes into its buffer, and a cl_mem needs an alignment of "+
			"%d bytes; hand out the whole buffer and an offset", w.offset(), d.info.Alignment)
	}
	hold, place, err := w.handle.Hold()
	if err != nil {
		return e, err
	}
	if e.handle, e.hide, err = w.nativeHandle(place); err != nil {
		hold.Release()
		return exposure{}, err
	}
	e.held, e.hold = true, hold
	return e, nil
}

// nativeHandle gives what other libraries call the view, which is valid until hide, if there is one, is called.
func (w rawBuffer) nativeHandle(place bufpool.Place) (handle uintptr, hide func(), err error) {
	ref, d := w.ref(place), w.device()
	if w.isPinned() {
		return uintptr(ref.Memory.Pointer) + uintptr(ref.Base+ref.Offset), nil, nil
	}
	if d.plan.Info.OpaqueMemory && ref.Offset != 0 { // a handle cannot carry an offset
		ref.Base, ref.Size, ref.Offset = ref.Base+ref.Offset, w.size, 0
	}
	return d.driver.Expose(ref)
}

// Export gives the buffer's address, or for device memory on OpenCL its cl_mem, for a library such as MPI that works
// outside any queue. Until release is called the memory is neither reused nor trimmed, even if the buffer is freed or
// the manager closed. Release is safe to repeat.
//
// Export waits for work on the memory's earlier buffers, but not for work on this one: sync that before the library
// touches it.
func (b Buffer[T]) Export() (ptr uintptr, release func(), err error) {
	ptr, release, err = b.export()
	if err != nil {
		return 0, func() {}, b.wrap("Export", err)
	}
	return ptr, sync.OnceFunc(release), nil
}

func (w rawBuffer) export() (uintptr, func(), error) {
	if !w.handle.IsZero() {
		calls := &w.device().manager.calls
		if err := calls.enter(); err != nil {
			return 0, nil, err
		}
		defer calls.leave()
	}
	e, err := w.expose()
	if e.held {
		_ = stream.WaitUntilStopped(context.Background(), e.hold.Inherited(nil)...) // only a context's end is an error
	}
	return e.handle, e.release, err
}
