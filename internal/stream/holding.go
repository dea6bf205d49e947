package stream

import (
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// A batch numbers its commands as they come, and hands them to the driver later, together. To all but the driver they
// are submitted. So whatever needs them to run gets them submitted without knowing it: a checkpoint, a wait, or any
// submission that starts with Begin.

// Hold notes that the command of the submission in progress is held back. Submit hands the driver all that is held, and
// is called with the submit lock held.
func (s *Stream) Hold(submit func() error) { s.submitHeld = submit }

// EndHolding is End for such a submission. It records no checkpoint, since that would submit the command.
func (s *Stream) EndHolding() {
	s.unmarked++
	s.submitted.Add(1)
	s.submit.Unlock()
}

// SubmitHeld hands the driver the commands that are held back, if any. Their callers have gone on, so even a refusal
// fails the stream. The caller holds the submit lock.
func (s *Stream) SubmitHeld() error {
	submit := s.submitHeld
	if submit == nil {
		return nil
	}
	s.submitHeld = nil
	if err := s.Failure(); err != nil {
		return err // the stream may have been drained, and the commands' memory reused
	}
	if err := submit(); err != nil {
		return s.Fail(err)
	}
	return nil
}

// SubmitHeldNow is SubmitHeld for a caller that does not hold the submit lock. It does nothing during a function of the
// program's, which may be waiting for the caller.
func (s *Stream) SubmitHeldNow() {
	if s.lentThread.Load() == 0 {
		s.lock()
		defer s.submit.Unlock()
		_ = s.SubmitHeld() // a failure sticks to the stream
	}
}

// TakeWanted gives the latest submission for which another stream had to wait for more than it needed, and forgets it.
// It is 0 if there has been none.
func (s *Stream) TakeWanted() uint64 {
	if s.wanted.Load() == 0 {
		return 0
	}
	return s.wanted.Swap(0)
}

var errInsideSubmission = errclass.Invalidf("the function given to Enqueue may only enqueue work on its Native.Queue, " +
	"and this call needs that queue; use Do")

// LendThread is for a holder of the submit lock, on a locked thread, that is about to call a function of the program's.
// Until it calls ReclaimThread, what that function asks of the stream is refused, where it would wait for itself.
func (s *Stream) LendThread() { s.lentThread.Store(threadID()) }

// ReclaimThread undoes LendThread.
func (s *Stream) ReclaimThread() { s.lentThread.Store(0) }

func (s *Stream) isInsideSubmission() bool {
	thread := s.lentThread.Load()
	return thread != 0 && thread == threadID()
}
