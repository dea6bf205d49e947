package engine

import (
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/record"
)

// Manager is what the devices of one devmgr.Manager have in common. Config, Warn and Devices do not change once a
// device is open.
type Manager struct {
	Config  config.Config
	Warn    func(message string) // logs a message the first time that it comes up
	Devices []*Device

	Calls    Calls
	Timeline record.Switch
	Steps    atomic.Int64 // that the program has begun

	routes   routes
	captures openCaptures
	loans    loans
	batches  atomic.Int64 // calls of Batch in progress, on any queue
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
