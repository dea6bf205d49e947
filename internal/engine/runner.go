package engine

import (
	"context"
	"errors"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// sink is where the steps of a call go: a runner, which runs them, or a capture's branch, which keeps them.
type sink interface {
	// submit takes a command, after any waits that its operands need.
	submit(c *Command) error
	// latest names the last step so far.
	latest() progress.Mark
	// follow holds later steps until m is complete. The cause is only a label.
	follow(m progress.Mark, cause timeline.Cause) error
	// beside is where the same call's steps for another runner go.
	beside(r *runner) sink
	// fail is for a call that has made only some of its steps. It returns the error to report.
	fail(cause error) error
}

// runner runs commands on a stream, and allocates for it. A user's [Queue], each of its lanes and a device's [service]
// have one.
type runner struct {
	device         *Device
	stream         *stream.Stream
	memory, pinned *bufpool.Front
	batch          batch
}

// openRunner makes a runner on a new queue of the driver. The caller closes it.
func (d *Device) openRunner(name string, priority int) (*runner, error) {
	native, err := d.Driver.NewQueue(priority)
	if err != nil {
		return nil, err
	}
	return d.newRunner(native, name), nil
}

func (d *Device) newRunner(native *driver.Queue, name string) *runner {
	s := d.Streams.New(native, name)
	r := &runner{device: d, stream: s, memory: d.Memory.NewFront(s.Clock()), pinned: d.Pinned.NewFront(s.Clock())}
	r.batch.runner = r
	return r
}

// close waits for the runner's work, and returns its failure, if it had one.
func (r *runner) close() error {
	r.memory.Close()
	r.pinned.Close()
	return errors.Join(r.stream.Close(), r.batch.close())
}

func (r *runner) latest() progress.Mark {
	m := r.stream.Latest()
	if r.stream.Native().Adopted() {
		m = r.stream.Outside()
	}
	m.Seq = max(m.Seq, r.stream.Announced())
	return m
}

func (r *runner) follow(m progress.Mark, cause timeline.Cause) error {
	return r.stream.Follow(stream.Wait{For: m, Cause: cause})
}

func (r *runner) beside(other *runner) sink { return other }

func (r *runner) fail(cause error) error { return r.stream.Fail(cause) }

// sync waits for the work submitted so far, unseen by a timeline.
func (r *runner) sync(ctx context.Context) error { return r.stream.Await(ctx, r.latest().Seq) }

func (r *runner) submit(c *Command) error {
	if err := r.begin(c); err != nil {
		return err
	}
	if r.batch.mayHold() && r.batch.hold(c) {
		return r.batch.endHolding()
	}
	s := r.stream
	if err := s.SubmitHeld(); err != nil {
		return s.End(err)
	}
	switch c.op {
	case opLaunch:
		s.NoteKernel(c.Name)
		return s.EndCommand(r.issue(c))
	case opFill:
		return s.EndCommand(r.issue(c))
	case opCopy:
		// Copies are what other queues and the host most often wait for.
		return s.EndMarked(r.issue(c))
	case opHostCopy, opHostFill:
		return s.EndOnHost(c.describe(), c.forHost())
	case opHostCall:
		return c.call.end(s)
	case opReplay:
		return s.EndMany(c.graph.issue(s))
	}
	if s.Idle() && !s.Native().Adopted() {
		return s.EndComplete(nil) // so that a graph's other branches need not wait for its first step
	}
	return s.End(nil)
}

// issue hands the driver the command of the submission in progress.
func (r *runner) issue(c *Command) (err error) {
	if s := r.stream; s.Timeline().On() {
		span := s.Timeline().Begin(c.describe())
		err = c.issue(s.Native())
		span.End(err)
	} else {
		err = c.issue(s.Native())
	}
	if err != nil {
		r.batch.noteRefusal()
	}
	return err
}

// transferIfIdle has the driver do an opWrite or opRead, unless that would mean waiting for other work under the
// submit lock.
func (r *runner) transferIfIdle(ctx context.Context, op operation, o Operand, host []byte) (done bool, err error) {
	s := r.stream
	if !s.Idle() {
		return false, nil
	}
	if o.Access = order.Read; op == opWrite {
		o.Access = order.Write
	}
	c := newCommand(op, backend.Linear(o.size), o)
	defer c.recycle()
	c.ctx, c.host = ctx, host
	if err := r.begin(c); err != nil {
		return false, err
	}
	if !s.Idle() {
		return false, s.End(nil)
	}
	return true, s.EndComplete(r.issue(c))
}

// transferWhenIdle waits for the stream to be idle, and then is transferIfIdle.
func (r *runner) transferWhenIdle(ctx context.Context, op operation, o Operand, host []byte) error {
	for {
		if err := r.sync(ctx); err != nil {
			return err
		}
		if done, err := r.transferIfIdle(ctx, op, o, host); done || err != nil {
			return err
		}
	}
}

func (r *runner) front(pinned bool) *bufpool.Front {
	if pinned {
		return r.pinned
	}
	return r.memory
}

// reserve takes a buffer for the engine's own use, unseen by logs and sites.
func (r *runner) reserve(size int64, pinned bool) (View, error) {
	handle, err := r.front(pinned).Alloc(size)
	return Whole(handle, size), err
}

// release frees buffers from reserve. That fails only if the pool is closed, which has freed them.
func release(buffers ...View) {
	for _, b := range buffers {
		if !b.handle.IsZero() {
			_ = b.handle.Free()
		}
	}
}
