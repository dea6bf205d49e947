package devmgr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Device is one open device, with a pool of its memory and a pool of pinned host memory. Its manager owns it.
type Device struct {
	manager        *Manager
	plan           selection.Plan
	info           Info
	driver         *boundary
	context        *sharedContext
	memory, pinned *bufpool.Pool
	ledger         *ledger // nil unless allocations are logged or their sites kept
	guard          int64   // bytes before and after each of the user's buffers; 0 unless debugging
	counters       counters

	mu         sync.Mutex
	queues     []*Queue
	queuesMade int
	graphs     map[*Graph]struct{}

	serviceMu sync.Mutex
	service   *Queue
}

func newDevice(m *Manager, index int, p selection.Plan) *Device {
	return &Device{
		manager: m, plan: p, info: describe(p.Info, index), graphs: map[*Graph]struct{}{},
		guard:  p.Memory.Padding / 2,
		driver: &boundary{device: index, faults: m.options.faults},
	}
}

// open leaves whatever it made for the manager's Close.
func (d *Device) open() (err error) {
	cfg := d.manager.cfg
	if d.context, err = acquireContext(contextKey{d.plan.Driver, d.info.Ordinal}, d.driver); err != nil {
		return err
	}
	if d.memory, err = bufpool.New(&source{device: d}, d.plan.Memory); err != nil {
		return fmt.Errorf("taking pool.initial: %w", err)
	}
	if d.pinned, err = bufpool.New(&source{device: d, pinned: true}, d.plan.Pinned); err != nil {
		return fmt.Errorf("taking pinned.initial: %w", err)
	}
	if d.ledger, err = openLedger(d); err != nil {
		return err
	}
	for _, name := range cfg.Queues {
		if _, err := d.newQueue(QueueOptions{Name: name}, false); err != nil {
			return err
		}
	}
	return nil
}

// Info describes the device. It calls no driver.
func (d *Device) Info() Info { return d.info }

// String names the device as errors do, as in "device 0 (cuda:0 NVIDIA H100)".
func (d *Device) String() string { return fmt.Sprintf("device %d (%s)", d.info.Index, d.info) }

// Queue finds a queue that is named in the configuration, or that NewQueue made. Every caller gets the same one.
func (d *Device) Queue(name string) (*Queue, error) {
	if d.manager.calls.refused.Load() {
		return nil, d.wrap("Queue", ErrClosed)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var names []string
	for _, q := range d.queues {
		if q.internal {
			continue
		}
		if q.name == name {
			return q, nil
		}
		names = append(names, fmt.Sprintf("%q", q.name))
	}
	return nil, d.wrap("Queue", invalid(fmt.Sprintf("there is no queue %q, only [%s]; add it to queues in the "+
		"configuration, or call NewQueue", name, strings.Join(names, ", "))))
}

// QueueOptions describes a queue to make.
type QueueOptions struct {
	// Name is for errors and timelines, and need not be unique. If it is empty, the queue gets a number.
	Name string
	// Priority asks that the queue's work start before that of queues with a lower one. The default is 0. It is a
	// hint: values beyond the device's range are clamped, and some devices have no priorities.
	Priority int
}

// NewQueue makes a queue. It calls the driver, so it is for set-up rather than for each step. The queue lasts until
// it or the manager is closed.
func (d *Device) NewQueue(o QueueOptions) (*Queue, error) {
	if err := d.manager.calls.enter(); err != nil {
		return nil, d.wrap("NewQueue", err)
	}
	defer d.manager.calls.leave()
	q, err := d.newQueue(o, false)
	return q, d.wrap("NewQueue", err)
}

func (d *Device) newQueue(o QueueOptions, internal bool) (*Queue, error) {
	native, err := d.driver.NewQueue(o.Priority)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	users := 0
	for _, q := range d.queues {
		if !q.internal {
			users++
		}
	}
	if !internal && users >= config.MaxQueues {
		return nil, errors.Join(invalid(fmt.Sprintf("a device may have %d queues open; share or close them",
			config.MaxQueues)), native.Close())
	}
	if o.Name == "" {
		o.Name = fmt.Sprintf("queue %d", d.queuesMade)
	}
	q := newQueue(d, d.queuesMade, o, native)
	q.internal = internal
	d.queuesMade++
	d.queues = append(d.queues, q)
	return q, nil
}

// withService lends f the queue that the package uses for work of its own on the device. It is made at first need,
// and again after a failure.
func (d *Device) withService(f func(*Queue) error) (err error) {
	d.serviceMu.Lock()
	defer d.serviceMu.Unlock()
	if d.service == nil || d.service.failure.Load() != nil {
		if d.service, err = d.newQueue(QueueOptions{Name: "gpuyard"}, true); err != nil {
			return err
		}
	}
	return f(d.service)
}

func (d *Device) openQueues() []*Queue {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.queues)
}

// reaches reports whether the device's queues can copy to and from the memory of another's pool without peer access.
func (d *Device) reaches(other *Device, pinned bool) bool {
	return d.context == other.context || pinned && d.sharesEvents(other)
}

func (d *Device) sharesEvents(other *Device) bool {
	return d.context == other.context || d.plan.Driver == other.plan.Driver && d.plan.Info.Unified
}

func (d *Device) isOpenCL() bool { return d.info.Backend == backend.OpenCL }

func (d *Device) closeQueues() (err error) {
	for _, q := range d.openQueues() {
		err = errors.Join(err, q.wrap("Close", q.close()))
	}
	return err
}

// release frees the memory and the context of a device whose queues are closed.
func (d *Device) release() error {
	errs := []error{d.leaks(), d.ledger.close()}
	keepContext := false
	for _, pool := range []*bufpool.Pool{d.memory, d.pinned} {
		if pool != nil {
			left, err := pool.Close()
			errs, keepContext = append(errs, err), keepContext || left
		}
	}
	// Releasing the context would unmap what the pools left in place.
	if d.context != nil && !keepContext {
		errs = append(errs, d.context.release(d.driver))
	}
	return d.wrap("Close", errors.Join(errs...))
}

func (d *Device) leaks() error {
	if d.pinned == nil {
		return nil
	}
	s := d.Stats()
	if buffers := s.Device.Buffers + s.Pinned.Buffers; buffers != 0 {
		return &LeakError{Buffers: buffers, Bytes: s.Device.Live + s.Pinned.Live, Sites: liveSites(d.Sites())}
	}
	return nil
}
