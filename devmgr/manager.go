package devmgr

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Manager owns a set of open devices and everything made on them.
type Manager struct {
	managerFace
	options options
	notes   []string
	devices []*Device

	closing  sync.Once
	done     chan struct{}
	programs programs
	warned   sync.Map
	names    bufferNames
}

type managerFace = engine.Face[*engine.Manager]

func (m *Manager) core() *engine.Manager { return engine.Core(m.managerFace) }

// Open opens the devices that cfg selects, in parallel, and makes their queues. It blocks while drivers make
// contexts, unless another manager in the process has them already. In a parallel job it may wait a few seconds for
// the node's other ranks. The caller closes the manager.
func Open(cfg config.Config, opts ...Option) (*Manager, error) {
	if err := cfg.Validate(); err != nil {
		return nil, wrap("Open", err)
	}
	cfg.Kernels.Defines, cfg.Kernels.Include = maps.Clone(cfg.Kernels.Defines), slices.Clone(cfg.Kernels.Include)
	m := &Manager{done: make(chan struct{})}
	m.managerFace = engine.NewFace(&engine.Manager{Config: cfg, Warn: m.warn})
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
	for _, warning := range machine.Warnings() {
		m.warn(warning)
	}
	for index, p := range plans {
		d := newDevice(m, index, p)
		m.devices, m.core().Devices = append(m.devices, d), append(m.core().Devices, d.core())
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
// failed queues, and as a [*LeakError] the buffers that were never freed and the graphs that were never closed. Leaked
// pinned memory and unreleased exports stay mapped, because pointers to them may still be in use. After group.World
// it also waits for the other ranks to close theirs. Later calls return nil.
func (m *Manager) Close() (err error) {
	if m == nil || m.done == nil {
		return nil
	}
	m.closing.Do(func() {
		close(m.done)
		m.core().Calls.RefuseAndWait()
		// Queues reach other devices' memory, so all stop before any memory goes.
		err = errors.Join(
			inParallel(m.devices, func(d *Device) error { d.core().DetachQueues(); return nil }),
			inParallel(m.devices, (*Device).checkLeakedGuards),
			inParallel(m.devices, (*Device).closeQueues),
			wrap("Close", m.core().CloseJob()),
		)
		_, timelineErr := m.core().Timeline.Stop()
		err = errors.Join(err, wrap("Close", timelineErr),
			inParallel(m.devices, (*Device).closeGraphs), m.programs.close(),
			inParallel(m.devices, (*Device).release))
	})
	return err
}
