// Package progress names the submissions to queues, and tells which of them have run. It is what queues and the
// allocator have in common, and calls no driver.
package progress

import (
	"math"
	"slices"
	"sync/atomic"
)

// Queue is the queue behind a Clock. The pool calls it only when it cannot place a block at once.
type Queue interface {
	// Poll advances the clock as far as the queue has run, without waiting.
	Poll()
	// Await blocks until the clock has reached seq. It is an error if the caller would be waiting for itself.
	Await(seq uint64) error
}

// Clock tells how far one queue has run through its submissions, which are numbered from 1. It is safe across
// goroutines, except where a method says otherwise.
type Clock struct {
	queue Queue
	done  atomic.Uint64
	// firstFailed is the first submission that may have failed, or 0 while the queue has not.
	firstFailed atomic.Uint64
	awaited     atomic.Pointer[[]*awaited]
	circle      atomic.Pointer[Clock] // see JoinCircle
}

// awaited is what a queue's future submissions run after, of the work of one other queue.
type awaited struct {
	clock *Clock
	// The other queue's submissions up to stopped will have stopped, and those up to succeeded will have succeeded or
	// else failed this queue too.
	stopped, succeeded atomic.Uint64
	// since is this queue's submission that made it so. It is stored before the other two, and loaded after them.
	since atomic.Uint64
}

// maxPassedOn bounds the time that a wait spends learning what the awaited queue has itself waited for.
const maxPassedOn = 16

// Mark names one submission to one queue.
type Mark struct {
	Clock *Clock
	Seq   uint64
}

// Pending reports whether the submission is not yet known to be complete.
func (m Mark) Pending() bool { return m.Clock.Done() < m.Seq }

// NewClock makes the clock of a queue that has run nothing.
func NewClock(queue Queue) *Clock {
	c := &Clock{queue: queue}
	c.awaited.Store(new([]*awaited))
	return c
}

// Queue is what NewClock was given.
func (c *Clock) Queue() Queue { return c.queue }

// JoinCircle is for a queue whose waits for queues outside some circle could deadlock. A circle is known by one of its
// members. The queues that have joined none are a circle too.
func (c *Clock) JoinCircle(member *Clock) { c.circle.Store(member) }

// MayAwait reports whether the queue may be made to wait for another, where its program has not asked for that.
func (c *Clock) MayAwait(other *Clock) bool {
	return c.circle.Load() == other.circle.Load()
}

// Done is the number of the last submission known to be complete.
func (c *Clock) Done() uint64 { return c.done.Load() }

// Advance notes that the submissions up to seq are complete. The clock never goes back.
func (c *Clock) Advance(seq uint64) {
	for done := c.done.Load(); done < seq && !c.done.CompareAndSwap(done, seq); {
		done = c.done.Load()
	}
}

// Fail notes that every submission which is not known to be complete by now may have failed. It is called once.
func (c *Clock) Fail() { c.firstFailed.Store(c.Done() + 1) }

// Succeeded is the number of the last submission known to have succeeded. It is Done, until the queue fails.
func (c *Clock) Succeeded() uint64 {
	done := c.Done() // first, since a failure is noted before the clock passes it
	if failed := c.firstFailed.Load(); failed != 0 {
		return failed - 1
	}
	return done
}

// Stop notes that the queue is idle and will run nothing more. The clock forgets the queues that it waited for, so that
// closed ones do not keep each other from being collected.
func (c *Clock) Stop() {
	c.done.Store(math.MaxUint64)
	c.awaited.Store(new([]*awaited))
}

// Stopped reports whether Stop was called.
func (c *Clock) Stopped() bool { return c.Done() == math.MaxUint64 }

// Follow notes that the queue's submission at, and so every later one, runs once m has stopped, whether or not m
// succeeded. The caller makes one call of Follow or FollowResult at a time.
func (c *Clock) Follow(m Mark, at uint64) { c.raise(m.Clock, m.Seq, 0, at) }

// FollowResult is Follow for a wait that passes on m's failure. The queue then also runs after all that m does.
func (c *Clock) FollowResult(m Mark, at uint64) {
	c.raise(m.Clock, m.Seq, m.Seq, at)
	further := *m.Clock.awaited.Load()
	for _, a := range further[:min(len(further), maxPassedOn)] {
		stopped, succeeded := a.stopped.Load(), a.succeeded.Load()
		if a.since.Load() <= m.Seq && a.clock != c && a.clock.Done() < stopped {
			c.raise(a.clock, stopped, succeeded, at)
		}
	}
}

func (c *Clock) raise(other *Clock, stopped, succeeded, at uint64) {
	a := c.awaitedOf(other)
	if a == nil {
		a = &awaited{clock: other}
		all := append([]*awaited{a}, *c.awaited.Load()...)
		all = slices.DeleteFunc(all, func(old *awaited) bool { return old.clock.Stopped() })
		c.awaited.Store(&all)
	}
	if stopped > a.stopped.Load() || succeeded > a.succeeded.Load() {
		a.since.Store(at)
		a.stopped.Store(max(stopped, a.stopped.Load()))
		a.succeeded.Store(max(succeeded, a.succeeded.Load()))
	}
}

func (c *Clock) awaitedOf(other *Clock) *awaited {
	if c != nil {
		for _, a := range *c.awaited.Load() {
			if a.clock == other {
				return a
			}
		}
	}
	return nil
}

// RunsAfter reports whether a new submission to the queue would run after m with no further wait. A nil clock stands
// for the host, which runs after only what is complete.
func (c *Clock) RunsAfter(m Mark) bool {
	if m.Clock == c || m.Clock.Done() >= m.Seq {
		return true
	}
	a := c.awaitedOf(m.Clock)
	return a != nil && a.stopped.Load() >= m.Seq
}

// RunsAfterSuccessOf is RunsAfter for a submission that must not succeed unless m does.
func (c *Clock) RunsAfterSuccessOf(m Mark) bool {
	if m.Clock == c || m.Clock.Succeeded() >= m.Seq {
		return true
	}
	a := c.awaitedOf(m.Clock)
	return a != nil && a.succeeded.Load() >= m.Seq
}
