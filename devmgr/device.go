package devmgr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/selection"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Device is one open device, with a pool of its memory and a pool of pinned host memory. Its manager owns it.
type Device struct {
	manager        *Manager
	plan           selection.Plan
	info           Info
	driver         *driver.Context // nil until it is open
	streams        *stream.Device
	memory, pinned *bufpool.Pool
	imports        *imports
	ledger         *ledger     // nil unless allocations are logged or their sites kept
	guard          int64       // bytes before and after each of the user's buffers; 0 unless debugging
	fewAddresses   atomic.Bool // whether the driver has refused the pool an address range
	service        service
	stagers        stagers
	memo           sync.Map // of packages ops and group

	// mu guards the fields below. It is never held during a driver call.
	mu     sync.Mutex
	queues []*Queue // the user's
	graphs map[*Graph]struct{}
}

func newDevice(m *Manager, index int, p selection.Plan) *Device {
	d := &Device{
		manager: m, plan: p, info: describe(p.Info, index), graphs: map[*Graph]struct{}{},
		guard: p.Memory.Padding / 2,
	}
	d.service.device = d
	return d
}

// open leaves whatever it made for the manager's Close.
func (d *Device) open() (err error) {
	m := d.manager
	if d.driver, err = driver.Open(d.plan.Driver, d.plan.Info, m.options.faultsOn(d.info.Index)); err != nil {
		return err
	}
	d.streams = &stream.Device{
		Index: d.info.Index, Name: d.String(), Driver: d.driver, Wait: m.cfg.Wait, Timeline: &m.timeline, Owner: d,
	}
	if d.memory, err = bufpool.New(&source{device: d, guard: d.guard}, d.plan.Memory); err != nil {
		return fmt.Errorf("taking pool.initial: %w", err)
	}
	if d.pinned, err = bufpool.New(&source{device: d, guard: d.guard, pinned: true}, d.plan.Pinned); err != nil {
		return fmt.Errorf("taking pinned.initial: %w", err)
	}
	if d.imports, err = newImports(d.streams); err != nil {
		return err
	}
	if d.ledger, err = openLedger(d); err != nil {
		return err
	}
	for _, name := range m.cfg.Queues {
		if _, err := d.newQueue(QueueOptions{Name: name}); err != nil {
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
		if q.Name() == name {
			return q, nil
		}
		names = append(names, fmt.Sprintf("%q", q.Name()))
	}
	return nil, d.wrap("Queue", errclass.Invalidf("there is no queue %q, only [%s]; add it to queues in the "+
		"configuration, or call NewQueue", name, strings.Join(names, ", ")))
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
	q, err := d.newQueue(o)
	return q, d.wrap("NewQueue", err)
}

func (d *Device) newQueue(o QueueOptions) (*Queue, error) {
	native, err := d.driver.NewQueue(o.Priority)
	if err != nil {
		return nil, err
	}
	return d.addQueue(native, o)
}

// addQueue makes a user's queue of one of the driver's, which it closes if there is an error.
func (d *Device) addQueue(native *driver.Queue, o QueueOptions) (*Queue, error) {
	q := newQueue(d.newRunner(native, o.Name), o.Priority)
	d.mu.Lock()
	full := len(d.queues) >= config.MaxQueues
	if !full {
		d.queues = append(d.queues, q)
	}
	d.mu.Unlock()
	if full {
		return nil, errors.Join(errclass.Invalidf("a device may have %d queues open; share or close them",
			config.MaxQueues), q.runner.close())
	}
	return q, nil
}

func (d *Device) closeQueues() (err error) {
	d.mu.Lock()
	queues := slices.Clone(d.queues)
	d.mu.Unlock()
	for _, q := range queues {
		err = errors.Join(err, q.Close())
	}
	return errors.Join(err, d.wrap("Close", d.service.close()))
}

// release frees the memory and the context of a device whose queues are closed.
func (d *Device) release() error {
	errs := []error{d.leaks(), d.ledger.close()}
	if d.streams != nil {
		errs = append(errs, d.streams.Close())
	}
	keepContext := false
	for _, pool := range []*bufpool.Pool{d.memory, d.pinned} {
		if pool != nil {
			left, err := pool.Close()
			errs, keepContext = append(errs, err), keepContext || left
		}
	}
	// Releasing the context would unmap what the pools left in place.
	if d.driver != nil && !keepContext {
		errs = append(errs, d.driver.Close())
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
