//go:build cgo && linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// device is a devmgr.Device, with its queues and memory found by the driver's handles.
type device struct {
	*devmgr.Device
	all     []*device // the open devices, this one among them
	context uintptr
	handle  uintptr
	named   map[string]uintptr // the configured queues

	// mu guards the fields below. It is not held while the pool grows, or during a wait for the device.
	mu          sync.Mutex
	queues      map[uintptr]*queue
	threads     [threadQueues]*queue
	allocations map[uintptr]allocation
	caches      caches
}

func newDevice(opened *devmgr.Device, cfg config.Config) (*device, error) {
	d := &device{
		Device: opened, named: map[string]uintptr{}, queues: map[uintptr]*queue{},
		allocations: map[uintptr]allocation{}, caches: newCaches(opened, cfg),
	}
	if len(cfg.Queues) == 0 {
		q, err := d.NewQueue(devmgr.QueueOptions{})
		if err != nil {
			return nil, err
		}
		_, err = d.handleOf(q)
		return d, errors.Join(err, q.Close())
	}
	for _, name := range cfg.Queues {
		q, err := d.Queue(name)
		if err == nil {
			d.named[name], err = d.handleOf(q)
		}
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

// handleOf also learns the handles of the context and the device, which only a queue tells.
func (d *device) handleOf(q *devmgr.Queue) (handle uintptr, err error) {
	err = q.Do(func(n devmgr.Native) error {
		d.context, d.handle, handle = n.Context, n.Device, n.Queue
		return nil
	})
	return handle, err
}

// namedQueue gives the handle of a configured queue. From then on it is like any of the caller's own.
func (d *device) namedQueue(name string) (uintptr, error) {
	handle, known := d.named[name]
	if !known {
		return 0, fmt.Errorf("%w: there is no queue %q, only %q; add it to queues in the configuration",
			devmgr.ErrInvalid, name, slices.Sorted(maps.Keys(d.named)))
	}
	return handle, nil
}

func (d *device) trim() error {
	d.closeCaches()
	return d.Trim()
}

// retire comes before the manager's Close, and sees that no call that races with it opens a cache again.
func (d *device) retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeCachesLocked()
	d.caches.limit = 0
}
