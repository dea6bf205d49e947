package stream

// Nothing in this file waits, for the device or for a submission.

// Record sees that a checkpoint stands for a submission, and so for little or nothing after it.
func (s *Stream) Record(seq uint64) error {
	c, err := s.checkpointFor(seq, callerIfSafe)
	if c != nil {
		c.release()
	}
	return err
}

// Done reports whether a submission is complete. It is an error if the stream failed before that was known.
func (s *Stream) Done(seq uint64) (bool, error) {
	c, err := s.checkpointFor(seq, callerIfSafe)
	if c == nil {
		return err == nil, err
	}
	defer c.release()
	done, err := c.poll(seq)
	return done && err == nil, err
}

// poll reports whether a submission is complete, given a checkpoint for it that the caller holds.
func (c *checkpoint) poll(seq uint64) (done bool, err error) {
	s := c.stream
	if done = s.clock.Done() >= seq; !done {
		if done, err = c.ask(); err != nil {
			return false, s.Fail(err)
		}
	}
	return done, s.FailureAt(seq)
}

// NoteComplete is for a caller that has seen a submission's result for itself. Commands is the driver's count
// at the end of that submission.
func (s *Stream) NoteComplete(seq, commands uint64) {
	if s.Failure() == nil { // a stream that has failed runs its commands without their waits
		s.advance(seq, commands)
	}
}

// Refresh advances the clock as far as the stream has run. A failure that it finds sticks to the stream.
func (s *Stream) Refresh() {
	if s.Idle() || s.Failure() != nil {
		return
	}
	if !s.native.Captured() {
		_ = s.Record(s.last())
	}
	s.pollRing()
}

// pollRing is a binary search for the last checkpoint that is complete. It starts with the newest, since the stream
// is often idle.
func (s *Stream) pollRing() {
	r := &s.ring
	r.mu.Lock()
	r.pass(s.clock.Done())
	var err error
	for open, i := len(r.pending), len(r.pending)-1; open > 0 && err == nil; i = open / 2 {
		var done bool
		if done, err = s.pollLocked(r.pending[i]); done {
			open = max(0, open-i-1)
		} else {
			open = i
		}
		open = min(open, len(r.pending))
	}
	r.mu.Unlock()
	if err != nil {
		_ = s.Fail(err) // the stream's next call reports it
	}
}
