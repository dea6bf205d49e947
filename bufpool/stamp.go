package bufpool

import (
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// Locked is a buffer whose own lock is held, which must be for only a few instructions. It is not the pool's lock, so
// submissions neither wait for allocations nor hold them up. The buffer cannot be freed meanwhile.
type Locked struct{ h Handle }

// Lock takes the buffer's own lock, unless it returns an error.
func (h Handle) Lock() (Locked, error) {
	if h.lease.front.pool.closed.Load() {
		return Locked{}, h.Check()
	}
	if !h.lease.advance(h.generation, locked) {
		return Locked{}, ErrFreed
	}
	return Locked{h}, nil
}

// Lock takes the buffer's own lock, whether or not the buffer is freed.
func (h Hold) Lock() Locked {
	for l := h.lease; ; {
		if generation := l.generation(); l.advance(generation, locked) {
			return Locked{Handle{l, generation}}
		}
	}
}

// Unlock releases the lock.
func (l Locked) Unlock() { l.h.lease.state.Store(l.h.generation) }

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
