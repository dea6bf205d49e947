package devmgr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/selection"
)

// Device is one open device, with a pool of its memory and a pool of pinned host memory. Its manager owns it.
type Device struct {
	deviceFace
	manager *Manager
	info    Info
	ledger  *ledger // nil unless allocations are logged or their sites kept

	// mu guards queues. It is never held during a driver call.
	mu     sync.Mutex
	queues []*Queue
}

type deviceFace = engine.Face[*engine.Device]

func (d *Device) core() *engine.Device { return engine.Core(d.deviceFace) }

// deviceOwner answers the engine's questions about a device, with no method that a program could see.
type deviceOwner struct{ *Device }

func (o deviceOwner) Explain(err error, size int64, pinned bool) error {
	return o.explain(err, size, pinned)
}

func (o deviceOwner) Describe(v engine.View) string { return o.manager.names.describe(v) }

func (deviceOwner) CallSite() string { return callSite() }

func newDevice(m *Manager, index int, p selection.Plan) *Device {
	d := &Device{manager: m, info: describe(p.Info, index)}
	d.deviceFace = engine.NewFace(&engine.Device{
		Manager: m.core(), Plan: p, Index: index, Name: d.String(), Owner: deviceOwner{d},
	})
	return d
}

// open leaves whatever it made for the manager's Close.
func (d *Device) open() (err error) {
	if err := d.core().Open(d.manager.options.faultsOn(d.info.Index)); err != nil {
		return err
	}
	d.info.PageSize = d.core().Plan.Info.PageSize
	if d.ledger, err = openLedger(d); err != nil {
		return err
	}
	for _, name := range d.manager.core().Config.Queues {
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
	if d.manager.core().Calls.Refused() {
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
	if err := d.manager.core().Calls.Enter(); err != nil {
		return nil, d.wrap("NewQueue", err)
	}
	defer d.manager.core().Calls.Leave()
	q, err := d.newQueue(o)
	return q, d.wrap("NewQueue", err)
}

func (d *Device) newQueue(o QueueOptions) (*Queue, error) {
	native, err := d.core().Driver.NewQueue(o.Priority)
	if err != nil {
		return nil, err
	}
	return d.addQueue(native, o)
}

// addQueue makes a user's queue of one of the driver's, which it closes if there is an error.
func (d *Device) addQueue(native *driver.Queue, o QueueOptions) (*Queue, error) {
	q := &Queue{queueFace: engine.NewFace(d.core().NewQueue(native, o.Name, o.Priority)), device: d, life: &queueLife{}}
	d.mu.Lock()
	full := len(d.queues) >= config.MaxQueues
	if !full {
		d.queues = append(d.queues, q)
	}
	d.mu.Unlock()
	if full {
		return nil, errors.Join(errclass.Invalidf("a device may have %d queues open; share or close them",
			config.MaxQueues), q.core().Close())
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
	return errors.Join(err, d.wrap("Close", d.core().CloseService()))
}

func (d *Device) closeGraphs() error {
	open, err := d.core().CloseGraphs()
	if open != 0 {
		err = errors.Join(err, &LeakError{Graphs: open})
	}
	return d.wrap("Close", err)
}

// release frees the memory and the context of a device whose queues and graphs are closed.
func (d *Device) release() error {
	var imported error
	if buffers, bytes := d.core().CloseImports(); buffers != 0 {
		imported = fmt.Errorf("of the buffers from Import, %w", &LeakError{Buffers: buffers, Bytes: bytes})
	}
	return d.wrap("Close", errors.Join(imported, d.leaks(), d.ledger.close(), d.core().Release()))
}

func (d *Device) leaks() error {
	if d.core().Pinned == nil {
		return nil
	}
	s := d.Stats()
	if buffers := s.Device.Buffers + s.Pinned.Buffers; buffers != 0 {
		return &LeakError{Buffers: buffers, Bytes: s.Device.Live + s.Pinned.Live, Sites: liveSites(d.Sites())}
	}
	return nil
}
