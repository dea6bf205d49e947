package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/timeline"
)

// ForeignFunc has another library submit work, given the driver's handles of a queue and of some buffers.
type ForeignFunc func(native backend.Native, buffers []uintptr) error

var foreignName = "foreign"

// Do calls f for a real queue and some views, once all that was submitted before is with the driver. F may wait for the
// whole card.
func (q *Queue) Do(f ForeignFunc, views []View) error {
	q.device.Driver.ExcludeInterception()
	defer q.device.Driver.AllowInterception()
	q.device.submitHeldOnCard()
	return q.callForeign(&foreignName, f, views, false)
}

// Enqueue is Do for a function that only enqueues work, which a batch may therefore hold back. On a stand-in, the graph
// keeps f and calls it at each replay.
func (q *Queue) Enqueue(name string, f ForeignFunc, views []View) error {
	return q.callForeign(q.device.foreignNames.keep(name), f, views, true)
}

func (q *Queue) callForeign(name *string, f ForeignFunc, views []View, onlyEnqueues bool) error {
	if err := q.Enter(); err != nil {
		return err
	}
	defer q.Leave()
	c := newForeignCall(name, f, onlyEnqueues)
	defer c.recycle()
	for i, v := range views {
		if v.size != 0 && !v.IsPinned() && v.Device() != q.device {
			return fmt.Errorf("buffer %d: %w", i+1, errclass.Invalidf("it is on %s", v.Device()))
		}
		c.given = append(c.given, Operand{View: v, Access: order.Read | order.Write})
	}
	if q.capture != nil {
		return q.sink.(*branch).submitForeign(c)
	}
	return c.run(q.runner)
}

// foreignCall is one call of another library. Calls are recycled, so that one makes no Go allocation.
type foreignCall struct {
	Command      // whose operands are what the library's work uses
	f            ForeignFunc
	given        []Operand // the caller's views, some of which may be empty
	onlyEnqueues bool

	handles   []uintptr // of given
	exposures []exposure
	bySize    []int
	callF     func(backend.Native) error // bound once
}

var idleForeignCalls = sync.Pool{New: func() any {
	c := new(foreignCall)
	c.callF = func(native backend.Native) error { return c.f(native, c.handles) }
	return c
}}

func newForeignCall(name *string, f ForeignFunc, onlyEnqueues bool) *foreignCall {
	c := idleForeignCalls.Get().(*foreignCall)
	c.Name, c.f, c.onlyEnqueues = name, f, onlyEnqueues
	return c
}

func (c *foreignCall) recycle() {
	clear(c.given)
	clear(c.Operands)
	clear(c.exposures)
	c.f, c.given, c.Operands, c.exposures = nil, c.given[:0], c.Operands[:0], c.exposures[:0]
	idleForeignCalls.Put(c)
}

func (c *foreignCall) run(r *runner) (err error) {
	defer func() {
		for i := range slices.Backward(c.exposures) {
			err = cmp.Or(err, c.exposures[i].release(r, r.device.Manager))
		}
	}()
	if err := c.expose(r); err != nil {
		return err
	}
	if c.onlyEnqueues && r.batch.mayHold() && r.device.Plan.Info.Intercepts {
		if done, err := r.batch.intercept(c); done {
			return err
		}
	}
	return r.runForeign(c)
}

// expose finds the handles. It takes the largest view first, so that a smaller one can share its loan.
func (c *foreignCall) expose(r *runner) error {
	c.handles, c.bySize = c.handles[:0], c.bySize[:0]
	for i, o := range c.given {
		if c.handles = append(c.handles, 0); o.size != 0 {
			c.bySize = append(c.bySize, i)
		}
	}
	slices.SortStableFunc(c.bySize, func(a, b int) int { return cmp.Compare(c.given[b].size, c.given[a].size) })
	for _, i := range c.bySize {
		e, err := c.given[i].expose(r)
		if err != nil {
			return fmt.Errorf("buffer %d: %w", i+1, err)
		}
		c.handles[i], c.exposures, c.Operands = e.native, append(c.exposures, e), e.appendOperands(c.Operands)
	}
	return nil
}

// runForeign calls the library between two submissions, and so without the submit lock. The first makes the stream wait
// for whatever the operands require, and the second gives the library's work a number.
func (r *runner) runForeign(c *foreignCall) (err error) {
	r.batch.foreign.Add(1)
	defer r.batch.foreign.Add(-1)
	c.op = opBefore
	if err := r.begin(&c.Command); err != nil {
		return err
	}
	s := r.stream
	if err := s.SubmitHeld(); err != nil {
		return s.End(err)
	}
	span := s.Timeline().Begin(timeline.Span{Kind: timeline.KindForeign, Name: *c.Name})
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
		after := r.begin(&c.Command)
		if after != nil {
			s.DrainAgain()
		} else {
			span.Extend()
			after = s.EndMany(nil)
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
	return s.Native().Do(c.callF)
}

// foreignNames gives each name of a call one address, by which batches and histories know it.
type foreignNames struct {
	mu  sync.RWMutex
	all map[string]*string
}

// mostForeignNames bounds the table, for a program that makes up a name for each call.
const mostForeignNames = 4096

func (n *foreignNames) keep(name string) *string {
	n.mu.RLock()
	kept := n.all[name]
	n.mu.RUnlock()
	if kept != nil {
		return kept
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.all == nil || len(n.all) >= mostForeignNames {
		n.all = map[string]*string{}
	}
	n.all[name] = new(name)
	return n.all[name]
}
