// Package record makes a timeline of a running manager. Queues have their commands timed by the device and leave the
// spans on their tracks, and the recorder's goroutine harvests them into a file. Recording adds no wait and no
// ordering, and no label in a span decides anything outside this package.
package record

import (
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Switch holds a manager's recording, if one is under way. The zero Switch is off. It is safe across goroutines.
type Switch struct {
	// changing is held while a recording starts or stops, and stopping waits for queued work. Nothing else takes it.
	changing sync.Mutex
	current  atomic.Pointer[Recorder]
	unseen   atomic.Bool
}

// Options describes a recording.
type Options struct {
	Path     string
	MaxSpans int      // that may be in flight; the host's spans have as many again
	Devices  []Device // by index
	Warn     func(string)
}

// Device is what a recording needs of a device.
type Device struct {
	Name           string
	Driver         *driver.Context
	Memory, Pinned *bufpool.Pool
}

// Summary describes a recording that has ended.
type Summary struct {
	File           string
	Spans, Dropped int64
}

// Current is the recorder, or nil. It costs one atomic load.
func (s *Switch) Current() *Recorder { return s.current.Load() }

// NoteUnseenWork has this recording and every later one say that the program also submits work of its own.
func (s *Switch) NoteUnseenWork() {
	if !s.unseen.Load() {
		s.unseen.Store(true)
	}
}

// Start begins a recording, unless one is under way.
func (s *Switch) Start(o Options) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if r := s.Current(); r != nil {
		return errclass.Invalidf("a timeline is already being recorded to %s", r.file.Name())
	}
	r, err := start(o, &s.unseen)
	s.current.Store(r)
	return err
}

// Stop waits for the recorded work that is still queued, and completes the file. It returns the zero Summary if
// nothing was being recorded.
func (s *Switch) Stop() (Summary, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	r := s.current.Swap(nil)
	if r == nil {
		return Summary{}, nil
	}
	return r.stop()
}
