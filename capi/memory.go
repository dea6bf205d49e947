//go:build cgo && linux

package main

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// allocation is memory that the pool has given out.
type allocation struct {
	buffer engine.NativeBuffer
	// cachedFor is the queue whose cache has known the block, and so may have given it to owners unseen by the pool.
	// Its hasCache is false if there is none.
	cachedFor queueName
}

var errUnknownMemory = errors.New("it was not allocated on this device, or has been freed")

func (d *device) alloc(bytes int, n queueName, pinned bool) (uintptr, error) {
	d.mu.Lock()
	q, err := d.queueLocked(n)
	classSize := 0
	if err == nil && bytes != 0 && !pinned {
		classSize = d.caches.sizeFor(bytes, d, q, n)
	}
	mayCache := d.caches.limit != 0
	d.mu.Unlock()
	if err != nil || bytes == 0 {
		return 0, err
	}

	var a allocation
	err = q.core.AllocNative(&a.buffer, int64(max(bytes, classSize)), pinned, q.user(n))
	if err != nil && mayCache && errors.Is(err, devmgr.ErrOutOfMemory) {
		// The caches may have held what was lacking, even if another thread has closed them since.
		d.closeCaches()
		classSize = 0
		err = q.core.AllocNative(&a.buffer, int64(bytes), pinned, q.user(n))
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", d.Device, err)
	}

	memory := a.buffer.Handle()
	d.mu.Lock()
	defer d.mu.Unlock()
	if classSize != 0 {
		a.cachedFor = n
		d.caches.add(n, memory, classSize)
	}
	d.allocations[memory] = a
	return memory, nil
}

// uncacheLocked sees that no cache knows the memory. It reports false if it lies idle in one, and so has been freed.
func (d *device) uncacheLocked(a *allocation, memory uintptr) bool {
	return !a.cachedFor.hasCache || d.caches.remove(a.cachedFor, memory)
}

func (d *device) unknownMemory(memory uintptr) error {
	return fmt.Errorf("memory %#x on %s: %w", memory, d.Device, errUnknownMemory)
}

// claim finds memory that the caller holds.
func (d *device) claim(memory uintptr) (allocation, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a, known := d.allocations[memory]
	return a, known && d.uncacheLocked(&a, memory)
}

func (d *device) usedOn(memory uintptr, n queueName) error {
	if memory == 0 {
		return nil
	}
	a, held := d.claim(memory)
	for i := 0; !held && i < len(d.all); i++ {
		a, held = d.all[i].claim(memory)
	}
	if !held {
		return d.unknownMemory(memory)
	}
	// A default stream's handle does not tell its card. To the caller's own calls it means that of the current context.
	for _, each := range d.all {
		if each != d && (!n.isDefault() || each.context == d.context || !engine.Of(each.Device).Driver.IsCurrent()) {
			continue
		}
		q, err := each.queueOfAnyDevice(n)
		if err == nil {
			err = a.buffer.UseOn(q.user(n), a.cachedFor.hasCache)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *device) free(memory uintptr, n queueName) (err error) {
	if memory == 0 {
		return nil
	}
	d.mu.Lock()
	q := d.knownLocked(n)
	a, held := d.allocations[memory]
	if held = held && d.uncacheLocked(&a, memory); held {
		delete(d.allocations, memory)
	}
	d.mu.Unlock()
	if !held {
		return d.unknownMemory(memory)
	}
	if q == nil {
		q, err = d.queueOfAnyDevice(n)
	}
	if err == nil {
		err = a.buffer.Free(q.user(n))
	}
	if err != nil && !errors.Is(err, devmgr.ErrOverrun) { // the memory is still the caller's
		d.mu.Lock()
		defer d.mu.Unlock()
		d.allocations[memory] = a
	}
	return err
}

// closeCaches gives the caches' idle blocks back to the pool.
func (d *device) closeCaches() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeCachesLocked()
}

func (d *device) closeCachesLocked() {
	for _, memory := range d.caches.close() {
		buffer := d.allocations[memory].buffer
		maker := buffer.Maker()
		maker.Uncaptured = true // at the time that the program freed the block
		_ = buffer.Free(maker)  // it fails only if the manager is closed, which has freed everything
		delete(d.allocations, memory)
	}
}
