package inspect

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/internal/inspection"
	"github.com/gpuyard/gpuyard/internal/stream"
)

const (
	// lookEvery is the mean time between looks. It is drawn afresh each time, so that it cannot keep step with the job.
	lookEvery = 4 * time.Millisecond
	// longestWatch bounds what a client that has gone can cost the job.
	longestWatch = time.Minute
)

// watcher samples how busy the devices are, for as long as a client has asked. It is safe across goroutines.
type watcher struct {
	devices []*stream.Device
	wake    chan struct{} // has room for one

	mu    sync.Mutex
	until time.Time
	looks []inspection.Looks
}

func newWatcher(devices []*stream.Device) *watcher {
	return &watcher{devices: devices, wake: make(chan struct{}, 1), looks: make([]inspection.Looks, len(devices))}
}

// extend keeps the watch going for at least so long, and gives each device's counts so far.
func (w *watcher) extend(by time.Duration) []inspection.Looks {
	w.mu.Lock()
	defer w.mu.Unlock()
	if until := time.Now().Add(min(by, longestWatch)); by > 0 && until.After(w.until) {
		w.until = until
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	return slices.Clone(w.looks)
}

// run returns when ctx ends.
func (w *watcher) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		}
		w.setWatched(true)
		for ctx.Err() == nil && w.look() {
			stream.Rest(rand.N(2 * lookEvery))
		}
		w.setWatched(false)
	}
}

func (w *watcher) setWatched(watched bool) {
	for _, d := range w.devices {
		d.SetWatched(watched)
	}
}

// look reports whether another is wanted.
func (w *watcher) look() (again bool) {
	for i, d := range w.devices {
		busy, calls := d.Look()
		w.mu.Lock()
		looks := &w.looks[i]
		if looks.All, looks.DriverCalls = looks.All+1, looks.DriverCalls+calls; busy {
			looks.Busy++
		}
		again = time.Now().Before(w.until)
		w.mu.Unlock()
	}
	return again
}
