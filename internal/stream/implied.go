package stream

import (
	"sync"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// idleWaits is a stream's latest run of submissions that did nothing but wait for one other stream. That stream need
// not wait for them in turn. So two barriers in a row cost what one does, and a replayed step need not wait for queues
// that only waited for it.
type idleWaits struct {
	mu          sync.Mutex // guards the fields below
	awaited     *progress.Clock
	first, last uint64
}

// note records that the submission at waits for the result of another stream. The caller holds the submit lock.
func (w *idleWaits) note(at uint64, awaited *progress.Clock) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited != awaited || w.last != at-1 {
		w.awaited, w.first = awaited, at
	}
	w.last = at
}

// forget lets the other stream be collected. A chain of closed streams would otherwise last as long as its newest.
func (w *idleWaits) forget() { w.note(0, nil) }

// before gives the last submission up to seq that did more than wait for the stream with that clock.
func (w *idleWaits) before(awaited *progress.Clock, seq uint64) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaited == awaited && w.first <= seq && seq <= w.last {
		return w.first - 1
	}
	return seq
}

// follows reports whether the stream's later work depends on the result of another's submission already.
func (s *Stream) follows(other *Stream, seq uint64) bool {
	work := progress.Mark{Clock: other.clock, Seq: other.idleWaits.before(s.clock, seq)}
	return other.Failure() == nil && s.clock.RunsAfterSuccessOf(work)
}
