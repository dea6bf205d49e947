// Package progress names the submissions to queues, and tells which of them have run. It is what queues and the
// allocator have in common, and calls no driver.
package progress

import (
	"math"
	"sync/atomic"
)

// Queue is the queue behind a Clock. The pool calls it only when it cannot place a block at once.
type Queue interface {
	// Poll advances the clock as far as the queue has run, without waiting.
	Poll()
	// Await blocks until the clock has reached seq.
	Await(seq uint64)
}

// Clock tells how far one queue has run through its submissions, which are numbered from 1. It is safe across
// goroutines, except where a method says otherwise.
type Clock struct {
	queue   Queue
	done    atomic.Uint64
	follows atomic.Pointer[[]*follow]
}

// follow says that a queue's future submissions run after another queue's, up to seq.
type follow struct {
	clock *Clock
	seq   atomic.Uint64
	since atomic.Uint64 // the follower's submission that made it so; stored before seq, and loaded after it
}

// maxPassedOn bounds the time that a wait spends learning what the awaited queue itself follows.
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
	c.follows.Store(new([]*follow))
	return c
}

// Queue is what NewClock was given.
func (c *Clock) Queue() Queue { return c.queue }

// Done is the number of the last submission known to be complete.
func (c *Clock) Done() uint64 { return c.done.Load() }

// Advance notes that the submissions up to seq are complete. The clock never goes back.
func (c *Clock) Advance(seq uint64) {
	for done := c.done.Load(); done < seq && !c.done.CompareAndSwap(done, seq); {
		done = c.done.Load()
	}
}

// Stop notes that the queue is idle and will run nothing more. The clock forgets the queues that it followed, so that
// closed ones do not keep each other from being collected.
func (c *Clock) Stop() {
	c.done.Store(math.MaxUint64)
	c.follows.Store(new([]*follow))
}

// Stopped reports whether Stop was called.
func (c *Clock) Stopped() bool { return c.Done() == math.MaxUint64 }

// Follow notes that the queue's submission at, and so every later one, runs after m. The caller makes one such call
// at a time.
func (c *Clock) Follow(m Mark, at uint64) {
	known := *c.follows.Load()
	for _, f := range known {
		if f.clock == m.Clock {
			f.raise(m.Seq, at)
			return
		}
	}
	added := &follow{clock: m.Clock}
	added.raise(m.Seq, at)
	next := []*follow{added}
	for _, f := range known {
		if !f.clock.Stopped() {
			next = append(next, f)
		}
	}
	c.follows.Store(&next)
}

func (f *follow) raise(seq, at uint64) {
	if seq > f.seq.Load() {
		f.since.Store(at)
		f.seq.Store(seq)
	}
}

// FollowThrough is Follow for m and for what m is known to run after.
func (c *Clock) FollowThrough(m Mark, at uint64) {
	c.Follow(m, at)
	further := *m.Clock.follows.Load()
	for _, f := range further[:min(len(further), maxPassedOn)] {
		if earlier := (Mark{f.clock, f.seq.Load()}); f.since.Load() <= m.Seq && !c.Covers(earlier) {
			c.Follow(earlier, at)
		}
	}
}

// Covers reports whether a new submission to the queue would run after m with no further wait. A nil clock stands
// for the host, which covers only what is complete.
func (c *Clock) Covers(m Mark) bool {
	if m.Clock == c || m.Clock.Done() >= m.Seq {
		return true
	}
	if c == nil {
		return false
	}
	for _, f := range *c.follows.Load() {
		if f.clock == m.Clock {
			return f.seq.Load() >= m.Seq
		}
	}
	return false
}
