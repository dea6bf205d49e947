package devmgr

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/internal/record"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Manager owns a set of open devices and everything made on them.
type Manager struct {
	cfg     config.Config
	options options
	notes   []string
	devices []*Device
	races   *race.Checker // nil unless debugging

	calls    calls
	closing  sync.Once
	done     chan struct{}
	routes   routes
	programs programs
	warned   sync.Map
	timeline record.Switch
	steps    atomic.Int64
	names    bufferNames
}

// Open opens the devices that cfg selects, in parallel, and makes their queues. It blocks while drivers make
// contexts, unless another manager in the process has them already. The caller closes the manager.
func Open(cfg config.Config, opts ...Option) (*Manager, error) {
	if err := cfg.Validate(); err != nil {
		return nil, wrap("Open", err)
	}
	cfg.Kernels.Defines, cfg.Kernels.Include = maps.Clone(cfg.Kernels.Defines), slices.Clone(cfg.Kernels.Include)
	m := &Manager{cfg: cfg, done: make(chan struct{})}
	for _, opt := range opts {
		if opt != nil {
			opt(&m.options)
		}
	}
	machine := selection.NewMachine(cfg)
	plans, err := machine.Plan()
	if err != nil {
		return nil, wrap("Open", err)
	}
	m.notes = machine.Notes()
	for _, warning := range cfg.Warnings() {
		m.warn(warning)
	}
	if cfg.Debug {
		m.races = race.New()
	}
	for index, p := range plans {
		m.devices = append(m.devices, newDevice(m, index, p))
		if p.Info.Caveat != "" {
			m.warn(fmt.Sprintf("using %s %q, though %s", p.Device, p.Info.Name, p.Info.Caveat))
		}
	}
	err = inParallel(m.devices, func(d *Device) error { return d.wrap("Open", d.open()) })
	if err == nil && cfg.Timeline.File != "" {
		err = m.StartTimeline(cfg.Timeline.File)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// inParallel calls f on every item at once, and joins the errors in the items' order.
func inParallel[T any](items []T, f func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = f(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// Devices lists the open devices, in the order of the configuration. There is at least one.
func (m *Manager) Devices() []*Device { return slices.Clone(m.devices) }

// Notes says in words how the devices were chosen: what "auto" took and why, which variable gave the rank, and how
// many ranks were taken to share a device.
func (m *Manager) Notes() []string { return slices.Clone(m.notes) }

// Done is closed when Close begins.
func (m *Manager) Done() <-chan struct{} { return m.done }

// warn logs a message the first time that it comes up.
func (m *Manager) warn(message string) {
	if _, repeated := m.warned.LoadOrStore(message, true); repeated {
		return
	}
	logger := m.options.logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.Warn("devmgr: " + message)
}

// Close refuses new calls, waits for those in progress and for all queued work, and releases everything. It reports
// failed queues, and buffers that were never freed as a [*LeakError] for each device. Leaked pinned memory and
// unreleased exports stay mapped, because pointers to them may still be in use. Later calls return nil.
func (m *Manager) Close() (err error) {
	if m == nil || m.done == nil {
		return nil
	}
	m.closing.Do(func() {
		close(m.done)
		m.calls.refuseAndWait()
		// Queues reach other devices' memory, so all stop before any memory goes.
		err = errors.Join(
			inParallel(m.devices, (*Device).detachQueues),
			inParallel(m.devices, (*Device).checkLeakedGuards),
			inParallel(m.devices, (*Device).closeQueues),
		)
		_, timelineErr := m.timeline.Stop()
		err = errors.Join(err, wrap("Close", timelineErr),
			inParallel(m.devices, (*Device).closeGraphs), m.programs.close(),
			inParallel(m.devices, (*Device).closeImports), inParallel(m.devices, (*Device).release))
	})
	return err
}
