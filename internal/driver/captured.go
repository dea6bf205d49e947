package driver

import (
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

// sharing is what a queue needs while other code has its handle, and so may capture it into a graph: for good if it is
// adopted, and otherwise during Do. Its questions give the device no work, and are not counted as calls.
type sharing struct {
	capturable backend.Capturable // nil if the driver has no captures
	holders    atomic.Int32       // of the handle: the owner of an adopted queue, and each Do in progress

	// mu is held while the driver is asked about the queue, and guards gone.
	mu   sync.Mutex
	gone bool // the queue is detached or closed, so its handle may be stale
}

func (s *sharing) mayBeCaptured() bool { return s.holders.Load() != 0 && s.capturable != nil }

// ask calls f, unless nobody could be capturing the queue.
func (s *sharing) ask(f func(backend.Capturable)) {
	if !s.mayBeCaptured() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.gone {
		f(s.capturable)
	}
}

func (s *sharing) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gone = true
}

// Captured reports whether other code's capture keeps commands off the queue now. Like the rest of this file, it may
// run beside the queue's other calls.
func (q *Queue) Captured() (captured bool) {
	if q.sharing.mayBeCaptured() {
		q.sharing.ask(func(c backend.Capturable) { captured = c.Captured() })
	}
	return captured
}

// CapturedInC is [backend.Capturable.CapturedInC].
func (q *Queue) CapturedInC() (check backend.CaptureCheck) {
	q.sharing.ask(func(c backend.Capturable) { check = c.CapturedInC() })
	return check
}

// ForeignGraph is [backend.Capturable.Graph].
func (q *Queue) ForeignGraph() (gone <-chan struct{}, err error) {
	q.sharing.ask(func(c backend.Capturable) { gone, err = c.Graph() })
	return gone, err
}

// Thread is [backend.Capturable.Thread].
func (q *Queue) Thread() uint64 {
	if !q.sharing.mayBeCaptured() {
		return 0
	}
	return q.sharing.capturable.Thread()
}
