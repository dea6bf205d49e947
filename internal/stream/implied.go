package stream

import (
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// pastWaits is what a stream remembers of its waits for results, so that one which adds nothing can be left out. Two
// barriers in a row then cost what one does, and a replayed step need not wait for queues that only waited for it.
type pastWaits struct {
	mu   sync.Mutex
	last []progress.Mark // the latest submission of each other stream that this one has waited for
	// The submissions from runFirst to runLast did nothing but wait for the stream whose clock is runOn.
	runOn             *progress.Clock
	runFirst, runLast uint64
}

// note records that the submission at waits for m. The caller holds the submit lock.
func (p *pastWaits) note(at uint64, m progress.Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runOn != m.Clock || p.runLast != at-1 {
		p.runOn, p.runFirst = m.Clock, at
	}
	p.runLast = at
	p.last = append(slices.DeleteFunc(p.last, func(old progress.Mark) bool {
		return old.Clock == m.Clock || old.Clock.Stopped()
	}), m)
}

// forget lets the other streams be collected. A chain of closed streams would otherwise last as long as its newest.
func (p *pastWaits) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.runOn = nil, nil
}

// withoutWaitsFor gives the last submission up to seq that did more than wait for the stream with that clock.
func (p *pastWaits) withoutWaitsFor(clock *progress.Clock, seq uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runOn == clock && p.runFirst <= seq && seq <= p.runLast {
		return p.runFirst - 1
	}
	return seq
}

func (p *pastWaits) include(m progress.Mark) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return m.Seq == 0 ||
		slices.ContainsFunc(p.last, func(old progress.Mark) bool { return old.Clock == m.Clock && old.Seq >= m.Seq })
}

// follows reports whether the stream's later work depends on the result of another's submission already.
func (s *Stream) follows(other *Stream, seq uint64) bool {
	work := progress.Mark{Clock: other.clock, Seq: other.past.withoutWaitsFor(s.clock, seq)}
	return other.Failure() == nil && s.past.include(work)
}
