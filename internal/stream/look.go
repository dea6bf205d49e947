package stream

import (
	"slices"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// An event that is recorded on an idle queue takes about this long to complete.
const (
	gpuEventLatency = 10 * time.Microsecond
	cpuEventLatency = 100 * time.Microsecond
)

// notedWaits is the waits of a watched stream that are not known to be over, oldest first.
type notedWaits struct {
	// mu guards waits. No lock is taken under it.
	mu    sync.Mutex
	waits []notedWait
}

// notedWait holds a stream back from when its submission number after is complete until awaited is.
type notedWait struct {
	after   uint64
	awaited progress.Mark
}

// SetWatched has the device's streams note their waits from now on, at the cost of an event each, or stop that. The
// device has one watcher, which calls Look regularly in between.
func (d *Device) SetWatched(watched bool) {
	d.watched.Store(watched)
	for _, s := range d.Streams() {
		s.noted.mu.Lock()
		s.noted.waits = nil
		s.noted.mu.Unlock()
	}
}

// noteWaitLocked comes before a wait's command. The caller holds the submit lock.
func (s *Stream) noteWaitLocked(awaited progress.Mark) error {
	if !s.device.watched.Load() {
		return nil
	}
	s.noted.mu.Lock()
	s.noted.waits = append(s.noted.waits, notedWait{s.submitted.Load(), awaited})
	s.noted.mu.Unlock()
	return s.checkpointLocked()
}

// Look reports whether some stream of the device has work now and is not waiting for another stream. It also gives the
// driver calls that were made meanwhile, which are nearly all its own. It waits for no work.
func (d *Device) Look() (busy bool, calls int64) {
	counted := func(f func()) {
		before := d.Driver.Counts().Calls
		f()
		calls += d.Driver.Counts().Calls - before
	}
	for _, s := range d.Streams() {
		if s.Idle() || s.Failure() != nil {
			continue
		}
		// Whoever waits for the stream keeps its clock up to date, which is quicker than asking the driver from here.
		running := s.waiters.any()
		counted(s.pollRing)
		if seq := s.submitted.Load(); !running && s.clock.Done() < seq {
			if !s.hasPendingCheckpoint() && !s.native.Captured() {
				counted(func() { _ = s.Record(seq) }) // a failure sticks to the stream
				d.letEventPass()
				counted(s.pollRing)
			}
			running = s.clock.Done() < seq
		}
		var waiting bool
		counted(func() { waiting = s.isWaiting() })
		busy = busy || running && !waiting
	}
	return busy, calls
}

// Rest sleeps between two looks. Go's own timers would not do: they tend to fire when the program's goroutines yield,
// which is while they wait for the device.
func Rest(length time.Duration) { nap(length) }

func (w *waiters) any() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.line) != 0
}

func (s *Stream) hasPendingCheckpoint() bool {
	s.ring.mu.Lock()
	defer s.ring.mu.Unlock()
	return len(s.ring.pending) != 0
}

func (d *Device) letEventPass() {
	if !d.Driver.Info().GPU {
		nap(cpuEventLatency)
		return
	}
	for start := backend.Now(); backend.Now()-start < gpuEventLatency; {
		yield()
	}
}

// isWaiting reports whether the stream has reached a wait whose cause is still running, and forgets those it has left.
func (s *Stream) isWaiting() bool {
	h, done := &s.noted, s.clock.Done()
	h.mu.Lock()
	h.waits = slices.DeleteFunc(h.waits, func(w notedWait) bool { return done > w.after })
	var awaited progress.Mark
	if len(h.waits) != 0 && h.waits[0].after == done {
		awaited = h.waits[0].awaited
	}
	h.mu.Unlock()
	if awaited.Clock == nil || awaited.Clock.Done() >= awaited.Seq {
		return false
	}
	Of(awaited.Clock).pollRing()
	return awaited.Clock.Done() < awaited.Seq
}
