package engine

import (
	"context"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

var foreignName = "foreign"

// Do calls f with the driver's handles of a real queue and of some views, for another library to submit work with.
func (q *Queue) Do(f func(native backend.Native, buffers []uintptr) error, views []View) error {
	if err := q.Enter(); err != nil {
		return err
	}
	defer q.Leave()
	handles := make([]uintptr, len(views))
	var operands []Operand
	for i, v := range views {
		if v.size != 0 && !v.IsPinned() && v.Device() != q.device {
			return fmt.Errorf("buffer %d: %w", i+1, errclass.Invalidf("it is on %s", v.Device()))
		} else if v.size == 0 {
			continue
		}
		e, err := v.expose()
		if err != nil {
			return fmt.Errorf("buffer %d: %w", i+1, err)
		}
		defer e.release()
		handles[i], operands = e.native, append(operands, e.Operand)
	}
	return q.runner.runForeign(operands, func(native backend.Native) error { return f(native, handles) })
}

// runForeign calls f between two submissions, and so without the submit lock. The first makes the stream wait for
// whatever the operands require, and the second gives f's work a number.
func (r *runner) runForeign(operands []Operand, f func(backend.Native) error) (err error) {
	c := Command{op: opBefore, Name: &foreignName, Operands: operands}
	if err := r.begin(&c); err != nil {
		return err
	}
	s := r.stream
	span := s.Timeline().Begin(timeline.Span{Kind: timeline.KindForeign, Name: foreignName})
	if span.Recorded() {
		err = s.EndMarked(nil) // the span starts at the checkpoint
	} else {
		err = s.End(nil)
	}
	if err != nil {
		span.Abandon()
		return err
	}
	// The second submission is made even if f panics.
	defer func() {
		c.op = opAfter
		after := r.begin(&c)
		if after != nil {
			s.DrainAgain()
		} else {
			span.Extend()
			after = s.EndBatch(nil)
		}
		if after != nil {
			span.Abandon()
		}
		if span.Commit(); err == nil {
			err = after
		}
	}()
	if r.device.Plan.Info.Language == backend.LanguageGo {
		if err := r.sync(context.Background()); err != nil {
			return err
		}
	}
	return s.Native().Do(f)
}

// exposure is a view that another library may read and write, under the driver's name for it, until release.
type exposure struct {
	Operand
	native uintptr
	hide   func() // nil if the driver made nothing
}

func (e exposure) release() {
	if e.hide != nil {
		e.hide()
	}
	e.hold.Release()
}

// expose is for a view that is not empty.
func (v View) expose() (e exposure, err error) {
	info := &v.Device().Plan.Info
	if info.OpaqueMemory && !v.IsPinned() && v.Offset()%info.Alignment != 0 {
		return e, errclass.Invalidf("the view starts %d bytes into its buffer, and a cl_mem needs an alignment of "+
			"%d bytes; hand out the whole buffer and an offset", v.Offset(), info.Alignment)
	}
	var place bufpool.Place
	if e.Operand, place, err = held(v); err != nil {
		return e, err
	}
	e.Access = order.Read | order.Write
	if e.native, e.hide, err = v.NativeHandle(place); err != nil {
		e.hold.Release()
	}
	return e, err
}

// NativeHandle gives what other libraries call the view, which is valid until hide, if there is one, is called.
func (v View) NativeHandle(place bufpool.Place) (handle uintptr, hide func(), err error) {
	ref, d := v.Ref(place), v.Device()
	if v.IsPinned() {
		return uintptr(ref.Memory.Pointer) + uintptr(ref.Base+ref.Offset), nil, nil
	}
	if d.Plan.Info.OpaqueMemory && ref.Offset != 0 { // a handle cannot carry an offset
		ref.Base, ref.Size, ref.Offset = ref.Base+ref.Offset, v.size, 0
	}
	return d.Driver.Expose(ref)
}

// Export gives what other libraries call a view, for work outside any queue. It first waits, as a
// command would, for the conflicting uses of the view and for its memory's earlier buffers. The caller calls release
// once.
func (v View) Export() (handle uintptr, release func(), err error) {
	if v.handle.IsZero() {
		return 0, func() {}, v.Mistake()
	}
	m := v.Device().Manager
	if err := m.Calls.Enter(); err != nil {
		return 0, nil, err
	}
	defer m.Calls.Leave()
	if err := v.Check(m); err != nil || v.size == 0 {
		return 0, func() {}, err
	}
	e, err := v.expose()
	if err != nil {
		return 0, nil, err
	}
	use, buffer := e.use(nil), e.hold.Lock()
	conflicts := buffer.History().Conflicts(nil, &use, nil)
	buffer.Unlock()
	earlier := e.hold.Inherited(nil)
	for _, w := range conflicts {
		if !w.ForResult {
			earlier = append(earlier, w.Mark)
		} else if err := stream.Of(w.Clock).AwaitVisibly(context.Background(), w.Seq, "Export"); err != nil {
			e.release()
			return 0, nil, err
		}
	}
	_ = stream.WaitUntilStopped(context.Background(), earlier...) // only a context's end is an error
	return e.native, e.release, nil
}
