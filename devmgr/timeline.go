package devmgr

import (
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/record"
)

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
	if err := m.core().Calls.Enter(); err != nil {
		return wrap("StartTimeline", err)
	}
	defer m.core().Calls.Leave()
	o := record.Options{Path: path, MaxSpans: m.core().Config.Timeline.Spans, Warn: m.warn}
	for _, d := range m.devices {
		o.Devices = append(o.Devices,
			record.Device{Name: d.info.String(), Driver: d.core().Driver, Memory: d.core().Memory, Pinned: d.core().Pinned})
	}
	return wrap("StartTimeline", m.core().Timeline.Start(o))
}

// StopTimeline waits for the recorded work that is still queued, and completes the file. With no recording under way
// it returns the zero summary. Close calls it.
func (m *Manager) StopTimeline() (TimelineSummary, error) {
	m.core().SubmitHeld()
	summary, err := m.core().Timeline.Stop()
	return TimelineSummary(summary), wrap("StopTimeline", err)
}

// Step ends the timeline's current step, if any, and begins another. Work belongs to the step in which it is
// submitted. With no recording under way it only counts the step, for devctl top.
func (m *Manager) Step(name string) {
	m.core().Steps.Add(1)
	if r := m.core().Timeline.Current(); r != nil {
		m.core().NoteBoundary()
		r.BeginStep(name)
	}
}

// EndStep ends the timeline's current step without beginning another.
func (m *Manager) EndStep() {
	if r := m.core().Timeline.Current(); r != nil {
		m.core().NoteBoundary()
		r.EndStep()
	}
}

// Region is a named stretch of the host's time in a timeline, whose report also gives the device time of the work
// submitted in it. Regions may nest and overlap.
type Region struct {
	manager *engine.Manager // nil if the region is not being recorded
	core    engine.Region
}

// Region begins a region, as in defer m.Region("solve").End(). With no recording under way it does nothing.
func (m *Manager) Region(name string) Region {
	if m.core().Timeline.Current() == nil {
		return Region{}
	}
	m.core().NoteBoundary()
	return Region{m.core(), m.core().Region(name)}
}

// End records the region.
func (r Region) End() {
	if r.manager != nil {
		r.manager.NoteBoundary()
		r.core.End()
	}
}
