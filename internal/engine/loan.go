package engine

// Some drivers can give another library a handle only for a whole slab: see DeviceInfo.WholeHandles. A view that is
// less than that is lent as a copy in a slab of its own, which is copied back when the loan ends. Meanwhile the copy is
// where the view's bytes are, so commands that name the view are diverted to the copy.

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// loan is a view that other libraries hold. Those who borrow it again meanwhile share the loan.
type loan struct {
	original Operand
	isCopy   bool // false if the view starts a slab that its buffer has to itself
	copy     Operand
	ref      backend.Ref   // all the slab that is lent
	copiedIn progress.Mark // the submission that filled the copy

	// The lock of loans guards these.
	borrowers int
	written   bool // whether what is lent may have changed
	copying   bool // while the copy in, or back, is being submitted
}

func (l *loan) contains(v View) bool {
	return l.original.Offset() <= v.Offset() && v.Offset()+v.size <= l.original.Offset()+l.original.size
}

// loans is all of a manager's.
type loans struct {
	copies atomic.Int64 // spares commands the lock while no copy is lent

	// mu guards the fields below. It is taken under the lock of a buffer, and only a copy's is taken under it.
	mu       sync.Mutex
	byBuffer map[bufpool.Handle][]*loan
	copied   sync.Cond // tells that a loan has stopped copying
}

// errCopying has a command try again once awaitCopies has returned.
var errCopying = errors.New("a loan of these bytes is starting or ending")

const wholeAdvice = "this driver can lend only a whole cl_mem, so it lends a copy of any less"

// lend gives a loan of the operand's view, and takes over its hold. The caller ends the loan.
func (r *runner) lend(o Operand, place bufpool.Place) (*loan, error) {
	all, l := &r.device.Manager.loans, &loan{original: o, borrowers: 1, written: o.writes()}
	l.ref = o.Ref(place)
	l.isCopy = l.ref.Offset != 0 || l.ref.Size != l.ref.Memory.Size
	l.copying = l.isCopy
	if shared, err := all.add(l); shared != l {
		o.hold.Release()
		return shared, err
	}
	if !l.isCopy {
		return l, nil
	}
	if err := r.copyIn(l); err != nil {
		all.remove(l)
		return nil, fmt.Errorf("%s: %w", wholeAdvice, err)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	l.copying = false
	all.copied.Broadcast()
	return l, nil
}

func (r *runner) copyIn(l *loan) error {
	size := l.original.size
	handle, err := r.memory.AllocWhole(size)
	if err != nil {
		return err
	}
	slab := Whole(handle, size)
	defer release(slab) // the hold keeps it
	var place bufpool.Place
	if l.copy, place, err = held(slab); err != nil {
		return err
	}
	// Divert takes the copy's lock under that of the loans, so no use of the copy may take the two the other way round.
	l.ref, l.copy.undiverted = slab.Ref(place), true
	err = r.copyForLoan(l.copy, l.original)
	l.copiedIn = r.stream.Latest()
	return err
}

func (r *runner) copyForLoan(dst, src Operand) error {
	dst.at, src.at = dst.at&^flags, src.at&^flags
	return submitOnce(r, copyCommand(dst, src, backend.Linear(dst.size)))
}

// end has the last borrower copy the view back, unless it is unchanged. With no runner the changes are dropped.
func (all *loans) end(l *loan, r *runner) error {
	all.mu.Lock()
	l.borrowers--
	last, copyBack := l.borrowers == 0, l.written && l.isCopy && r != nil
	l.copying = last && l.isCopy
	all.mu.Unlock()
	if !last {
		return nil
	}
	defer all.remove(l)
	if copyBack {
		return r.copyForLoan(l.original, l.copy)
	}
	return nil
}

// add enters a new loan and returns it, or returns an earlier loan whose handle serves for the same view.
func (all *loans) add(l *loan) (*loan, error) {
	v := l.original.View
	if l.isCopy && v.at&unordered != 0 {
		return nil, errclass.New(errclass.ErrUnordered, wholeAdvice+", and a copy cannot be Unordered")
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.awaitCopiesLocked(v)
	var shared *loan
	for _, other := range all.byBuffer[v.handle] {
		sameStart := other.original.Offset() == v.Offset()
		switch {
		case !other.original.Overlaps(v) || sameStart && !other.isCopy:
		case sameStart && other.contains(v) && shared == nil:
			shared = other
		case l.written || other.written:
			return nil, errclass.New(errclass.ErrUnordered, "it overlaps another view that is lent, and one of the two "+
				"may be written; "+wholeAdvice+"; lend one view that holds both, and give the library an offset")
		}
	}
	if shared != nil {
		shared.borrowers, shared.written = shared.borrowers+1, shared.written || l.written
		return shared, nil
	}
	if all.byBuffer == nil {
		all.byBuffer, all.copied.L = map[bufpool.Handle][]*loan{}, &all.mu
	}
	all.byBuffer[v.handle] = append(all.byBuffer[v.handle], l)
	if l.isCopy {
		all.copies.Add(1)
	}
	return l, nil
}

func (all *loans) remove(l *loan) {
	buffer := l.original.handle
	all.mu.Lock()
	all.byBuffer[buffer] = slices.DeleteFunc(all.byBuffer[buffer], func(other *loan) bool { return other == l })
	if len(all.byBuffer[buffer]) == 0 {
		delete(all.byBuffer, buffer)
	}
	if l.isCopy {
		all.copies.Add(-1)
	}
	all.copied.Broadcast()
	all.mu.Unlock()
	if l.original.hold.Release(); l.copy.hold != (bufpool.Hold{}) {
		l.copy.hold.Release()
	}
}

func (all *loans) awaitCopies(c *Command) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range c.Operands {
		all.awaitCopiesLocked(c.Operands[i].View)
	}
}

func (all *loans) awaitCopiesLocked(v View) {
	for slices.ContainsFunc(all.byBuffer[v.handle], func(l *loan) bool { return l.copying && l.original.Overlaps(v) }) {
		all.copied.Wait()
	}
}

// divert points a located operand at the copy that holds its bytes, if there is one, and appends what the submission
// must then wait for. The caller holds the lock of the operand's buffer, so that a loan's own copies come either before
// the submission in the buffer's history and are seen here, or after it.
func (all *loans) divert(c *Command, i int, at progress.Mark, waits []progress.Mark) ([]progress.Mark, error) {
	o := &c.Operands[i]
	if o.undiverted || o.withGuards || c.op == opAfter {
		return waits, nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	var to *loan
	for _, l := range all.byBuffer[o.handle] {
		switch {
		case !l.original.Overlaps(o.View):
		case l.copying:
			return waits, errCopying
		case !l.isCopy || !l.written && !o.writes():
		case to == nil && l.contains(o.View) && c.op < opReplay && o.at&unordered == 0:
			to = l
		default:
			return waits, errclass.New(errclass.ErrUnordered, "bytes of the buffer are lent by Do or Export; "+wholeAdvice+
				"; until that is back, they can be used only within the lent view, and not by a graph or as Unordered")
		}
	}
	if to == nil {
		return waits, nil
	}
	to.written = true
	ref := c.ref(i)
	*ref = to.ref
	ref.Offset = o.Offset() - to.original.Offset()
	slab := to.copy.hold.Lock()
	defer slab.Unlock()
	if _, waits = slab.Stamp(at, waits); !at.Clock.RunsAfter(to.copiedIn) {
		waits = append(waits, to.copiedIn)
	}
	return waits, nil
}
