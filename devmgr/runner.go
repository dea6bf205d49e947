package devmgr

import (
	"context"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// sink is where the steps of a call go: a runner, which runs them, or a capture's branch, which keeps them.
type sink interface {
	// submit takes a command, and recycles it.
	submit(c *command) error
	// latest names the last step so far.
	latest() progress.Mark
	// follow holds later steps until m is complete. The cause is only a label.
	follow(m progress.Mark, cause timeline.Cause) error
	// beside is where the same call's steps for another runner go.
	beside(r *runner) sink
	// fail is for a call that has made only some of its steps. It returns the error to report.
	fail(cause error) error
}

// runner runs commands on a stream, and allocates for it. A user's [Queue], a [lane] and a device's [service] each
// have one. It is safe across goroutines.
type runner struct {
	device         *Device
	stream         *stream.Stream
	memory, pinned *bufpool.Front
}

// openRunner makes a runner on a new queue of the driver. The caller closes it.
func (d *Device) openRunner(name string, priority int) (*runner, error) {
	native, err := d.driver.NewQueue(priority)
	if err != nil {
		return nil, err
	}
	return d.newRunner(native, name), nil
}

func (d *Device) newRunner(native *driver.Queue, name string) *runner {
	s := d.streams.New(native, name)
	return &runner{device: d, stream: s, memory: d.memory.NewFront(s.Clock()), pinned: d.pinned.NewFront(s.Clock())}
}

// close waits for the runner's work, and returns its failure, if it had one.
func (r *runner) close() error {
	r.memory.Close()
	r.pinned.Close()
	err := r.stream.Close()
	r.device.manager.races.Closed(r.latest())
	return err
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
	return r.stream.Follow(m, cause)
}

func (r *runner) beside(other *runner) sink { return other }

func (r *runner) fail(cause error) error { return r.stream.Fail(cause) }

// sync waits for the work submitted so far, unseen by a timeline.
func (r *runner) sync(ctx context.Context) error { return r.stream.Await(ctx, r.latest().Seq) }

func (r *runner) submit(c *command) error {
	err := r.begin(c)
	switch s := r.stream; {
	case err != nil:
	case c.op.onHost():
		err = s.EndOnHost(c.describe(), c.hostWork())
	case c.op == opCopy:
		// Copies are what other queues and the host most often wait for.
		err = s.EndMarked(r.issue(c))
	default:
		err = s.End(r.issue(c))
	}
	c.recycle()
	return err
}

// begin starts a command's submission and locates its operands. Unless it returns an error, the caller ends the
// submission.
//
// Each operand is stamped with the submission's number, in one step with the check that it is not freed. If its
// memory's last user may still be running, the stream is made to wait for that, and the command tries again.
func (r *runner) begin(c *command) error {
	var room [4]progress.Mark
	for {
		at, err := r.stream.Begin()
		if err != nil {
			return err
		}
		if c.ctx != nil && c.ctx.Done() != nil {
			// In this order, a caller that has seen the context end finds the command either withdrawn or counted.
			r.stream.Announce()
			err = c.ctx.Err()
		}
		stamp, waits := bufpool.Stamp{Mark: at}, room[:0]
		for i := 0; i < len(c.operands) && err == nil; i++ {
			var place bufpool.Place
			if place, waits, err = stamp.Use(c.operands[i].handle, waits); err == nil {
				c.locate(i, &place)
			}
		}
		if err == nil && len(waits) == 0 {
			return nil
		}
		if err = r.giveWay(waits, err); err != nil {
			return err
		}
	}
}

// beginHeld is begin for a submission whose buffers are held and located already, as a graph's are. It will issue
// so many commands.
func (r *runner) beginHeld(holds []bufpool.Hold, commands int) (progress.Mark, error) {
	var room [4]progress.Mark
	for {
		at, err := r.stream.BeginBatch(commands)
		if err != nil {
			return at, err
		}
		stamp, waits := bufpool.Stamp{Mark: at}, room[:0]
		for _, h := range holds {
			_, waits = stamp.UseHeld(h, waits)
		}
		if len(waits) == 0 {
			return at, nil
		}
		if err = r.giveWay(waits, nil); err != nil {
			return at, err
		}
	}
}

// giveWay ends a submission that issued nothing. Unless it was refused, the stream then waits for the marks.
func (r *runner) giveWay(waits []progress.Mark, refusal error) error {
	if err := r.stream.End(nil); err != nil {
		return err
	} else if refusal != nil {
		return refusal
	}
	return r.stream.FollowEarlierUsers(waits)
}

// issue hands the driver the command of the submission in progress.
func (r *runner) issue(c *command) error {
	s := r.stream
	if c.op == opLaunch {
		s.NoteKernel(&c.kernel.name)
	}
	if !s.Timeline().On() {
		return c.issue(s.Native())
	}
	span := s.Timeline().Begin(c.describe())
	err := c.issue(s.Native())
	span.End(err)
	return err
}

// transferIfIdle has the driver do an opWrite or opRead, unless that would mean waiting for other work under the
// submit lock.
func (r *runner) transferIfIdle(ctx context.Context, op operation, o operand, host []byte) (done bool, err error) {
	s := r.stream
	if !s.Idle() {
		return false, nil
	}
	c := newCommand(op)
	defer c.recycle()
	c.ctx, c.operands, c.host = ctx, append(c.operands, o), host
	if err := r.begin(c); err != nil {
		return false, err
	}
	if !s.Idle() {
		return false, s.End(nil)
	}
	return true, s.EndComplete(r.issue(c))
}

// transferWhenIdle waits for the stream to be idle, and then is transferIfIdle.
func (r *runner) transferWhenIdle(ctx context.Context, op operation, o operand, host []byte) error {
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

// reserve takes a buffer unseen by logs and sites.
func (r *runner) reserve(size int64, pinned bool) (rawBuffer, error) {
	handle, err := r.front(pinned).Alloc(size)
	return rawBuffer{handle: handle, size: size}, err
}

// release frees buffers from reserve. That fails only if the pool is closed, which has freed them.
func release(buffers ...rawBuffer) {
	for _, b := range buffers {
		if !b.handle.IsZero() {
			_ = b.handle.Free()
		}
	}
}
