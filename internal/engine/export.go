package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// exposure is a view that another library may read and write, under the driver's name for it, until release.
type exposure struct {
	Operand
	native uintptr
	hide   func() // nil if the driver made nothing
	loan   *loan  // nil unless the view needs one
}

// needsLoan reports whether the view's driver names only whole slabs to other libraries.
func (v View) needsLoan() bool { return v.Device().Plan.Info.WholeHandles && !v.IsPinned() }

// expose is for a view that is not empty. It uses the runner only if the view needs a loan.
func (o Operand) expose(r *runner) (e exposure, err error) {
	v := o.View
	info := &v.Device().Plan.Info
	if info.OpaqueMemory && !v.IsPinned() && v.Offset()%info.Alignment != 0 {
		return e, errclass.Invalidf("the view starts %d bytes into its buffer, and a cl_mem needs an alignment of "+
			"%d bytes; hand out the whole buffer and an offset", v.Offset(), info.Alignment)
	}
	var place bufpool.Place
	if o.hold != (bufpool.Hold{}) {
		e.View = v
		e.hold, place = o.hold.Again()
	} else if e.Operand, place, err = held(v); err != nil {
		return e, err
	}
	e.Access, e.undiverted = order.Read|order.Write, true
	if v.needsLoan() {
		if e.loan, err = r.lend(e.Operand, place); err == nil {
			e.native = e.loan.ref.Memory.Handle
		}
	} else if e.native, e.hide, err = v.NativeHandle(place); err != nil {
		e.hold.Release()
	}
	return e, err
}

// appendOperands appends what the library's work uses: the view, and the copy that may stand for it.
func (e *exposure) appendOperands(operands []Operand) []Operand {
	if e.loan == nil || !e.loan.isCopy {
		return append(operands, e.Operand)
	}
	lent := e.loan.copy
	lent.Access = e.use(nil).Access
	return append(operands, e.Operand, lent)
}

// release has the runner, unless it is nil, bring back what was written to a copy.
func (e *exposure) release(r *runner, m *Manager) error {
	if e.loan != nil {
		return m.loans.end(e.loan, r)
	}
	if e.hide != nil {
		e.hide()
	}
	e.hold.Release()
	return nil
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
	if err := v.awaitConflicts(); err != nil {
		return 0, nil, err
	}
	if v.needsLoan() {
		return v.exportLoan()
	}
	e, err := Operand{View: v}.expose(nil)
	return e.native, func() { _ = e.release(nil, m) }, err // only ending a loan can fail
}

// awaitConflicts waits for what a command that read and wrote the view would follow.
func (v View) awaitConflicts() error {
	o, _, err := held(v)
	if err != nil {
		return err
	}
	defer o.hold.Release()
	o.Access = order.Read | order.Write
	use, buffer := o.use(nil), o.hold.Lock()
	conflicts := buffer.History().Conflicts(nil, &use, nil)
	buffer.Unlock()
	earlier := o.hold.Inherited(nil)
	for _, w := range conflicts {
		if !w.ForResult {
			earlier = append(earlier, w.Mark)
		} else if err := stream.Of(w.Clock).AwaitVisibly(context.Background(), w.Seq, "Export"); err != nil {
			return err
		}
	}
	return stream.WaitUntilStopped(context.Background(), "Export", earlier...)
}

// exportLoan has the device's service make the loan's copies. Work on the view is awaited before the service is taken,
// since others need that too.
func (v View) exportLoan() (handle uintptr, release func(), err error) {
	var e exposure
	d := v.Device()
	if err := d.service.lend(func(r *runner) (err error) {
		e, err = Operand{View: v}.expose(r)
		return err
	}); err != nil {
		return 0, nil, err
	}
	if in := e.loan.copiedIn; e.loan.isCopy {
		if err := stream.Of(in.Clock).AwaitVisibly(context.Background(), in.Seq, "Export"); err != nil {
			return 0, nil, cmp.Or(err, e.release(nil, d.Manager))
		}
	}
	return e.native, func() {
		if err := e.releaseExport(d); err != nil {
			d.Manager.Warn(fmt.Sprintf("what was written to an export on %s could not be copied back: %v", d, err))
		}
	}, nil
}

func (e *exposure) releaseExport(d *Device) error {
	m := d.Manager
	if !e.loan.isCopy || m.Calls.Enter() != nil {
		return e.release(nil, m)
	}
	defer m.Calls.Leave()
	if err := e.awaitConflicts(); errors.Is(err, bufpool.ErrFreed) {
		return e.release(nil, m)
	}
	ended := false
	err := d.service.lend(func(r *runner) error {
		ended = true
		return e.release(r, m)
	})
	if !ended { // the service has no queue
		return cmp.Or(err, e.release(nil, m))
	}
	return err
}
