package bufpool

import (
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
)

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
	place, waits := Locked{h}.Stamp(s.Mark, waits)
	h.unlock()
	return place, waits
}

// Locked is a buffer whose own lock is held, which must be for only a few instructions. It is not the pool's lock, so
// submissions neither wait for allocations nor hold them up. The buffer cannot be freed meanwhile.
type Locked struct{ h Handle }

// Lock takes the buffer's own lock, unless it returns an error.
func (h Handle) Lock() (Locked, error) { return Locked{h}, h.lock() }

// Lock takes the buffer's own lock, whether or not the buffer is freed.
func (h Hold) Lock() Locked { return Locked{h.lock()} }

// Unlock releases the lock.
func (l Locked) Unlock() { l.h.unlock() }

// History is the buffer's record of reads and writes. It may be used until Unlock, and only along with a Stamp.
func (l Locked) History() *order.History { return &l.h.lease.history }

// Stamp marks the buffer as used by a submission. It appends to waits the marks left by the bytes' earlier buffers
// that the submission's queue must wait for first.
func (l Locked) Stamp(at progress.Mark, waits []progress.Mark) (Place, []progress.Mark) {
	buffer := l.h.lease
	if marks := buffer.block.marks; len(marks) == 1 && marks[0].Clock == at.Clock {
		// Most buffers stay on one queue, which never waits for itself.
		marks[0].Seq = max(marks[0].Seq, at.Seq)
	} else {
		waits = buffer.appendInherited(waits, at.Clock)
		buffer.block.stamp(at)
	}
	return buffer.place(), waits
}
