package bufpool

import "github.com/gpuyard/gpuyard/internal/progress"

// Stamp marks the buffers of one submission. It takes no lock but each buffer's own, so submissions neither wait for
// allocations nor hold them up.
type Stamp struct{ progress.Mark }

// Use marks a buffer, in one step with the check that it is not freed. It appends to waits the marks left by the
// bytes' earlier buffers that the submission's queue must wait for first.
func (s *Stamp) Use(h Handle, waits []progress.Mark) (Place, []progress.Mark, error) {
	if err := h.lock(); err != nil {
		return Place{}, waits, err
	}
	place, waits := s.useLocked(h, waits)
	return place, waits, nil
}

// UseHeld is Use for a buffer that may have been freed.
func (s *Stamp) UseHeld(h Hold, waits []progress.Mark) (Place, []progress.Mark) {
	return s.useLocked(h.lock(), waits)
}

// useLocked releases the buffer's lock.
func (s *Stamp) useLocked(h Handle, waits []progress.Mark) (Place, []progress.Mark) {
	l := h.lease
	if marks := l.block.marks; len(marks) == 1 && marks[0].Clock == s.Clock {
		// Most buffers stay on one queue, which never waits for itself.
		marks[0].Seq = max(marks[0].Seq, s.Seq)
	} else {
		waits = l.appendInherited(waits, s.Clock)
		l.block.stamp(s.Mark)
	}
	place := l.place()
	h.unlock()
	return place, waits
}
