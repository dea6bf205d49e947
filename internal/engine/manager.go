package engine

import (
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Manager is what the devices of one devmgr.Manager have in common. Config, Warn and Devices do not change once a
// device is open.
type Manager struct {
	Config  config.Config
	Warn    func(message string) // logs a message the first time that it comes up
	Devices []*Device
	// Callers is nil for a program in Go. The C library sets it before the first allocation.
	Callers Callers

	Calls    Calls
	Timeline record.Switch
	Steps    atomic.Int64 // that the program has begun

	// Job is the manager's place among the ranks of a parallel job, for package group. JobMu guards it, and is held
	// while a group joins. The manager closes it once its queues have stopped.
	JobMu sync.Mutex
	Job   io.Closer
	// Undelivered is set once the manager has joined a job. See CheckDelivered.
	Undelivered atomic.Pointer[func(*stream.Stream) error]

	routes     routes
	captures   openCaptures
	loans      loans
	batches    atomic.Int64 // calls of Batch in progress, on any queue
	boundaries atomic.Int64 // counts the calls of NoteBoundary
}

// CloseJob is for a manager that takes no more calls.
func (m *Manager) CloseJob() error {
	if m.Job == nil {
		return nil
	}
	return m.Job.Close()
}

// CheckDelivered is for a call that has waited for a stream's data, and is about to give it to the program. It is an
// error if another rank has called off some of the work, and the program has yet to hear of that.
func (m *Manager) CheckDelivered(s *stream.Stream) error {
	if check := m.Undelivered.Load(); check != nil {
		return (*check)(s)
	}
	return nil
}

// Callers gives the stacks of a program in another language, for the sites of its allocations.
type Callers interface {
	// Take fills the start of stack with the return addresses of this thread's allocation, the nearest first.
	Take(stack []uintptr)
	Frames(stack []uintptr) []runtime.Frame
}

// Region is a named stretch of the host's time in a timeline. The zero Region is not being recorded.
type Region struct {
	recorder *record.Recorder
	name     string
	start    time.Duration
}

// Region begins a region, if a recording is under way.
func (m *Manager) Region(name string) Region {
	if r := m.Timeline.Current(); r != nil {
		return Region{r, name, backend.Now()}
	}
	return Region{}
}

// End records the region.
func (r Region) End() {
	if r.recorder != nil {
		r.recorder.AddRegion(r.name, r.start)
	}
}
