package devmgr

import (
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/private"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/internal/stream"
)

func init() {
	private.Watched = func(manager any) (devices []*stream.Device, steps func() int64) {
		m := manager.(*Manager)
		for _, d := range m.devices {
			devices = append(devices, d.streams)
		}
		return devices, m.steps.Load
	}
}

// TimelineSummary describes a recording that has ended.
type TimelineSummary struct {
	File    string // with its placeholders filled in
	Spans   int64
	Dropped int64 // spans left out, because more than timeline.spans were in flight or their queue failed
}

// StartTimeline records what every queue runs, and when, to a file that it replaces. Recording adds no wait and no
// ordering. In path, {rank} and {pid} are filled in; under MPI, a path with neither gets the rank before its
// extension. If another manager or process is writing to that file, the name gets a number there too. A manager makes
// one recording at a time, and timeline.file starts one at Open.
func (m *Manager) StartTimeline(path string) error {
	if err := m.calls.enter(); err != nil {
		return wrap("StartTimeline", err)
	}
	defer m.calls.leave()
	o := record.Options{Path: path, MaxSpans: m.cfg.Timeline.Spans, Warn: m.warn}
	for _, d := range m.devices {
		o.Devices = append(o.Devices,
			record.Device{Name: d.info.String(), Driver: d.driver, Memory: d.memory, Pinned: d.pinned})
	}
	return wrap("StartTimeline", m.timeline.Start(o))
}

// StopTimeline waits for the recorded work that is still queued, and completes the file. With no recording under way
// it returns the zero summary. Close calls it.
func (m *Manager) StopTimeline() (TimelineSummary, error) {
	summary, err := m.timeline.Stop()
	return TimelineSummary(summary), wrap("StopTimeline", err)
}

// Step ends the timeline's current step, if any, and begins another. Work belongs to the step in which it is
// submitted. With no recording under way it only counts the step, for devctl top.
func (m *Manager) Step(name string) {
	m.steps.Add(1)
	if r := m.timeline.Current(); r != nil {
		r.BeginStep(name)
	}
}

// EndStep ends the timeline's current step without beginning another.
func (m *Manager) EndStep() {
	if r := m.timeline.Current(); r != nil {
		r.EndStep()
	}
}

// Region is a named stretch of the host's time in a timeline, whose report also gives the device time of the work
// submitted in it. Regions may nest and overlap.
type Region struct {
	recorder *record.Recorder
	name     string
	start    time.Duration
}

// Region begins a region, as in defer m.Region("solve").End(). With no recording under way it does nothing.
func (m *Manager) Region(name string) Region {
	if r := m.timeline.Current(); r != nil {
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
