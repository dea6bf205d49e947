package stream

import (
	"cmp"
	"errors"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/timeline"
)

// recordPatience is how long a caller waits for another stream's checkpoint to be recorded before it settles for a
// gate. It outlasts a backlog that is moving, since the driver's own wait is quicker than a gate.
const recordPatience = 10 * time.Millisecond

// Wait is a wait of one stream for a submission of any.
type Wait struct {
	For progress.Mark
	// OnlyToStop means that the waiter needs only that work's memory. Otherwise it needs the result, and fails if that
	// work does.
	OnlyToStop bool
	// These only label the wait.
	Cause timeline.Cause
	Name  string // if it is empty, that of the awaited stream
	// Unseen leaves the wait out of a timeline.
	Unseen bool
}

// FollowEarlierUsers holds the stream's later work until the submissions that last used some memory have stopped,
// whether or not they succeeded.
func (s *Stream) FollowEarlierUsers(marks []progress.Mark) error {
	for _, m := range marks {
		if err := s.Follow(Wait{For: m, OnlyToStop: true, Cause: timeline.CausePool}); err != nil {
			return err
		}
	}
	return nil
}

// Follow holds the stream's later work until the awaited work is complete. The caller does not wait for that work.
// Every wait between streams is made here.
func (s *Stream) Follow(w Wait) error {
	m, other := w.For, Of(w.For.Clock)
	if other == s || w.OnlyToStop && s.clock.RunsAfter(m) || !w.OnlyToStop && s.follows(other, m.Seq) {
		return nil
	}
	c, err := other.checkpointFor(m.Seq, callerIfSafe)
	if errors.Is(err, errInsideSubmission) {
		return err
	}
	if c != nil {
		c.awaitRecording(m.Seq)
		if w.Cause == timeline.CausePool || w.Cause == timeline.CauseOrder {
			// The program did not ask for this wait, so it is not added for work that turns out to be complete.
			_, _ = c.poll(m.Seq) // the other stream reports its own failure
		}
	}
	t := task{after: m, checkpoint: c, onlyToStop: w.OnlyToStop}
	// A failed stream's clock also advances, so the failure is looked for after the clock is read.
	over := m.Clock.Done() >= m.Seq
	if err == nil {
		err = other.FailureAt(m.Seq)
	}
	switch {
	case !w.OnlyToStop && err != nil:
		t.release()
		return s.Fail(err)
	case over:
		t.release()
		return nil
	}
	return s.submitWait(t, w)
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
func (s *Stream) submitWait(t task, w Wait) error {
	at, err := s.Begin()
	if err != nil {
		t.release()
		return err
	}
	other, covered := Of(t.after.Clock), t.after
	recorded := t.checkpoint != nil && t.checkpoint.recorded.Load()
	native := recorded && s.canWaitNatively(other, t.onlyToStop)
	if native {
		covered.Seq = t.checkpoint.seq
	}
	if recorded && t.checkpoint.seq > t.after.Seq && w.Cause == timeline.CauseOrder {
		other.markNext(marksAfterWideWait)
		other.wanted.Store(t.after.Seq)
	}
	if err := s.noteWaitLocked(covered); err != nil {
		t.release()
		return s.End(err)
	}
	var span record.Pending
	if !w.Unseen {
		span = s.timeline.Begin(w.describe(covered.Seq))
	}
	if native {
		err = s.native.Wait(t.checkpoint.event)
		if g := t.checkpoint.behind; err == nil && g.number > s.behind.number {
			s.behind = g
		}
		t.release()
	} else {
		err = s.gateLocked(t, &span)
	}
	span.End(err)
	if err != nil {
		return s.End(err)
	}
	if t.onlyToStop {
		// This wait also ends if the other stream fails, and a stream that has failed may skip its own waits.
		s.clock.Follow(covered, at.Seq)
	} else {
		s.clock.FollowResult(covered, at.Seq)
		s.idleWaits.note(at.Seq, covered.Clock)
	}
	s.device.waits[w.Cause].Add(1)
	return s.End(nil)
}

// describe gives the span of a wait that has been made for the awaited stream's submissions up to seq.
func (w *Wait) describe(seq uint64) timeline.Span {
	other := Of(w.For.Clock)
	return timeline.Span{
		Kind: timeline.KindWait, Name: cmp.Or(w.Name, other.Name()), Cause: w.Cause, Awaited: other.timeline.Point(seq),
	}
}

// canWaitNatively reports whether the driver's own wait would pass on a failure exactly when it should.
func (s *Stream) canWaitNatively(other *Stream, onlyToStop bool) bool {
	switch {
	case !s.device.Driver.SharesEvents(other.device.Driver):
		return false
	case onlyToStop:
		// Where a kernel's fault fails only its own queue, it must not fail the next user of its memory.
		return !s.device.Driver.Info().IsolatesFailures && other.Failure() == nil
	}
	// A failure that comes through a gate leaves no trace in the driver's events. It is noted before the gate ceases
	// to count, so it must be looked for afterwards.
	return other.gates.fallible.Load() == 0 && other.Failure() == nil
}
