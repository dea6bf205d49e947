package stream

import (
	"math"

	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// ErrCaptured refuses a submission that would end up in another library's graph, or spoil it.
var ErrCaptured = errclass.Invalidf("other code is capturing the queue's stream, or one that it waits for, into a " +
	"CUDA graph; make this call before or after the capture")

// Outside names all the work that has reached the driver's queue so far, from anybody. It takes no lock and calls no
// driver.
//
// The submission in progress may have been issued before that work, but the one after it cannot have begun. So the
// mark bears that one's number, which is reserved now and used up by whoever next takes the submit lock. Until then
// every call gives the same mark, and marks that are alike cost the pool least.
func (s *Stream) Outside() progress.Mark {
	seq := s.submitted.Load() + 2
	for old := s.reserved.Load(); old < seq && !s.reserved.CompareAndSwap(old, seq); {
		old = s.reserved.Load()
	}
	return progress.Mark{Clock: s.clock, Seq: seq}
}

// skipToReserved is for whoever has just taken the submit lock. A stream that has stopped records no more checkpoints,
// and its clock passes every reserved number once it has drained.
func (s *Stream) skipToReserved() {
	if seq := s.reserved.Load(); seq > s.submitted.Load() && !s.stopped.Load() {
		s.submitted.Store(seq)
	}
}

// last is the highest number that any mark of an ended submission, or of outside work, bears.
func (s *Stream) last() uint64 { return max(s.submitted.Load(), s.reserved.Load()) }

// Observe is Refresh for an onlooker. It records nothing on an adopted queue, whose owner may be about to capture it.
func (s *Stream) Observe() {
	if s.native.Adopted() {
		s.pollRing()
	} else {
		s.Refresh()
	}
}

// Detach is for a stream that is about to be closed, when its queue's owner may have destroyed that already. It
// stops submissions and waits for the work in a way that leaves Close nothing to tell the queue.
func (s *Stream) Detach() {
	if !s.native.Adopted() {
		return
	}
	s.lock()
	s.stopped.Store(true)
	s.submit.Unlock()
	if err := s.native.Detach(); err != nil {
		_ = s.Fail(err) // Close reports it
	} else {
		s.clock.Advance(math.MaxUint64 - 1)
	}
}

// Nobody is the clock of a stream that never runs, for buffers that belong to the device and came from no queue.
func (d *Device) Nobody() *progress.Clock {
	s := &Stream{device: d}
	s.clock = progress.NewClock((*polled)(s))
	s.clock.Stop()
	return s.clock
}
