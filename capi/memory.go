//go:build cgo && linux

package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
)

// allocation is memory that the pool has given out.
type allocation struct {
	buffer devmgr.NativeBuffer
	queue  uintptr         // the one that it was allocated on
	others []*devmgr.Queue // those that gpuyard_used_on named
	// cachedBy is that queue if its cache has known the block, and so may have given it to owners unseen by the pool.
	cachedBy *devmgr.Queue
}

var errUnknownMemory = errors.New("it was not allocated on this device, or has been freed")

func (d *device) alloc(bytes int, queue uintptr, pinned bool) (uintptr, error) {
	d.mu.Lock()
	q, err := d.queueLocked(queue)
	classSize := 0
	if err == nil && bytes != 0 && !pinned {
		classSize = d.caches.sizeFor(bytes, d)
	}
	d.mu.Unlock()
	if err != nil || bytes == 0 {
		return 0, err
	}

	take, a := devmgr.AllocNative, allocation{queue: queue}
	if pinned {
		take = devmgr.AllocNativePinned
	}
	a.buffer, err = take(q, max(bytes, classSize))
	if errors.Is(err, devmgr.ErrOutOfMemory) {
		// The caches may have held what was lacking, even if another thread has closed them since.
		d.closeCaches()
		classSize = 0
		a.buffer, err = take(q, bytes)
	}
	if err != nil {
		return 0, err
	}

	memory := a.buffer.Handle()
	d.mu.Lock()
	defer d.mu.Unlock()
	if classSize != 0 {
		a.cachedBy = q
		d.caches.add(queue, memory, classSize)
	}
	d.allocations[memory] = a
	return memory, nil
}

// claimLocked finds memory that the caller holds, and the queue that it names. From then on no cache knows the memory.
func (d *device) claimLocked(memory, queue uintptr) (allocation, *devmgr.Queue, error) {
	a, known := d.allocations[memory]
	if !known || a.cachedBy != nil && !d.caches.remove(a.queue, memory) {
		return a, nil, fmt.Errorf("memory %#x on %s: %w", memory, d.Device, errUnknownMemory)
	}
	q, err := d.queueLocked(queue)
	return a, q, err
}

func (d *device) usedOn(memory, queue uintptr) error {
	if memory == 0 {
		return nil
	}
	d.mu.Lock()
	a, q, err := d.claimLocked(memory, queue)
	if err == nil && !slices.Contains(a.others, q) {
		a.others = append(a.others, q)
		d.allocations[memory] = a
	}
	d.mu.Unlock()
	if err == nil && a.cachedBy != nil {
		if err = q.After(a.cachedBy); errors.Is(err, devmgr.ErrClosed) {
			err = nil // a queue that has been forgotten has no work left
		}
	}
	if err != nil {
		return err
	}
	return a.buffer.UseOn(q)
}

func (d *device) free(memory, queue uintptr) error {
	if memory == 0 {
		return nil
	}
	d.mu.Lock()
	a, q, err := d.claimLocked(memory, queue)
	if err == nil {
		delete(d.allocations, memory)
	}
	d.mu.Unlock()
	switch {
	case err != nil:
		return err
	case a.others == nil:
		return a.buffer.Free(q)
	case !slices.Contains(a.others, q):
		a.others = append(a.others, q)
	}
	return a.buffer.Free(a.others...)
}

// closeCaches gives the caches' idle blocks back to the pool.
func (d *device) closeCaches() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeCachesLocked()
}

func (d *device) closeCachesLocked() {
	for _, memory := range d.caches.close() {
		_ = d.allocations[memory].buffer.Free() // it fails only if the manager is closed, which has freed everything
		delete(d.allocations, memory)
	}
}
