package stream

import "context"

// NVIDIA's drivers block a command that finds its queue's backlog full, and meanwhile keep other threads out: on OpenCL
// from every queue, and on CUDA from making one. So a stream holds its own callers back first, outside the driver and
// without the submit lock. The margin is for commands that take several places, and for requested checkpoints.
const backlogMargin = 8 // one part in so many

// safeBacklog is how many submissions no driver blocks on, even with two timing events each.
const safeBacklog = 256

// backlogLimit is how many unfinished commands a stream may have, or 0 to leave that to the driver.
func (d *Device) backlogLimit() uint64 {
	backlog := uint64(d.Driver.Info().Backlog)
	return backlog - backlog/backlogMargin
}

// hasRoomFor reports whether so many commands keep the stream within its limit. The caller holds the submit lock.
func (s *Stream) hasRoomFor(commands uint64) bool {
	return s.backlog == 0 || s.native.Commands()-s.cleared.Load()+commands <= s.backlog
}

// awaitRoom gives up the submit lock until there is room for so many commands, or the stream is idle or has failed.
func (s *Stream) awaitRoom(commands uint64) {
	for polled := false; !s.hasRoomFor(commands) && !s.Idle() && s.Failure() == nil; polled = true {
		s.submit.Unlock()
		if polled {
			_ = s.Await(context.Background(), min(s.clock.Done(), s.submitted.Load()-1)+1) // a failure sticks
		} else {
			// Most often the device has kept up, and nobody has asked.
			s.pollRing()
		}
		s.lock()
	}
}

// advance notes that the submissions up to seq are complete, and with them so many of the driver's commands.
func (s *Stream) advance(seq, commands uint64) {
	for cleared := s.cleared.Load(); cleared < commands && !s.cleared.CompareAndSwap(cleared, commands); {
		cleared = s.cleared.Load()
	}
	s.clock.Advance(seq)
}

// hasRoom reports whether the driver is sure to take a command at once.
func (s *Stream) hasRoom() bool {
	roomy := func() bool {
		done := s.clock.Done()
		return done >= s.lastMany.Load() && done+safeBacklog >= s.submitted.Load()
	}
	if roomy() {
		return true
	}
	s.pollRing()
	return roomy()
}
