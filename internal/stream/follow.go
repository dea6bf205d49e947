package stream

import (
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

// recordPatience is how long a caller waits for another stream's checkpoint to be recorded before it settles for a
// gate. It outlasts a backlog that is moving, since the driver's own wait is quicker than a gate.
const recordPatience = 10 * time.Millisecond

// dependency is what a stream needs of another's submission.
type dependency uint8

const (
	// onResult needs it to succeed. Its failure passes to the stream that waits.
	onResult dependency = iota
	// onMemory needs it only to stop, so that its memory can be reused.
	onMemory
)

// Follow holds the stream's later work until m, of any stream, is complete. If m's work fails, this stream fails too.
// The caller does not wait for that work. The cause only labels the wait in a timeline.
func (s *Stream) Follow(m progress.Mark, cause timeline.Cause) error {
	return s.follow(m, onResult, cause)
}

// FollowEarlierUsers holds the stream's later work until the submissions that last used some memory have stopped,
// whether or not they succeeded.
func (s *Stream) FollowEarlierUsers(marks []progress.Mark) error {
	for _, m := range marks {
		if err := s.follow(m, onMemory, timeline.CausePool); err != nil {
			return err
		}
	}
	return nil
}

// follow is where every wait between streams is made.
func (s *Stream) follow(m progress.Mark, need dependency, cause timeline.Cause) error {
	other := Of(m.Clock)
	if other == s || need == onResult && s.follows(other, m.Seq) {
		return nil
	}
	c, err := other.cover(m.Seq, callerIfSafe)
	if c != nil {
		c.awaitRecording(m.Seq)
		if need == onMemory {
			_, _ = c.poll(m.Seq) // the other stream reports its own failure
		}
	}
	t := task{after: m, checkpoint: c, need: need}
	// A failed stream's clock also advances, so the failure is looked for after the clock is read.
	over := m.Clock.Done() >= m.Seq
	if err == nil {
		err = other.failureAt(m.Seq)
	}
	switch {
	case need == onResult && err != nil:
		t.release()
		return s.Fail(err)
	case over:
		t.release()
		return nil
	}
	return s.submitWait(t, cause)
}

// awaitRecording gives a requested checkpoint a moment to be recorded. Where the recording could end up behind the gate
// that waits for it, it waits for as long as that takes, unless the stream will record nothing more.
func (c *checkpoint) awaitRecording(seq uint64) {
	if c.recorded.Load() {
		return
	}
	s := c.stream
	for start := backend.Now(); !c.recorded.Load() && !c.overdue.Load() && s.clock.Done() < seq && s.Failure() == nil; {
		waited := backend.Now() - start
		if waited < recordPatience || s.device.Driver.Info().SharesHardwareQueues && !s.stopped.Load() {
			s.device.pause(waited)
		} else {
			c.overdue.Store(true)
		}
	}
}

// submitWait takes over t's checkpoint.
func (s *Stream) submitWait(t task, cause timeline.Cause) error {
	at, err := s.Begin()
	if err != nil {
		t.release()
		return err
	}
	other, covered := Of(t.after.Clock), t.after
	recorded := t.checkpoint != nil && t.checkpoint.recorded.Load()
	native := recorded && s.canWaitNatively(other, t.need)
	if native {
		covered.Seq = t.checkpoint.seq
	}
	if err := s.noteWaitLocked(covered); err != nil {
		t.release()
		return s.End(err)
	}
	span := s.timeline.Begin(timeline.Span{
		Kind: timeline.KindWait, Name: other.Name(), Cause: cause, Awaited: other.timeline.Point(covered.Seq),
	})
	if native {
		err = s.native.Wait(t.checkpoint.event)
		t.release()
	} else {
		err = s.gateLocked(t, &span)
	}
	span.End(err)
	switch {
	case err != nil:
	case t.need == onMemory:
		// This wait also ends if the other stream fails, and a stream that has failed may skip its own waits.
		s.clock.Follow(covered, at.Seq)
		s.device.reuseWaits.Add(1)
	default:
		s.clock.FollowResult(covered, at.Seq)
		s.past.note(at.Seq, covered)
	}
	return s.End(err)
}

// canWaitNatively reports whether the driver's own wait would pass on a failure exactly when it should.
func (s *Stream) canWaitNatively(other *Stream, need dependency) bool {
	switch {
	case !s.device.Driver.SharesEvents(other.device.Driver):
		return false
	case need == onMemory:
		// Where a kernel's fault fails only its own queue, it must not fail the next user of its memory.
		return !s.device.Driver.Info().IsolatesFailures && other.Failure() == nil
	}
	// A failure that comes through a gate leaves no trace in the driver's events. It is noted before the gate ceases
	// to count, so it must be looked for afterwards.
	return other.gates.fallible.Load() == 0 && other.Failure() == nil
}
