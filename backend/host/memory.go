package host

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

// region is the state of one Memory. Which pages are mapped is kept here and checked by each command: having the system
// protect them would split a fragmented range into more mappings than a process may have.
type region struct {
	freed atomic.Bool

	mu     sync.RWMutex
	mapped []bool // for each page; nil unless the region is a reserved range
}

// covers reports whether there is memory behind all of the size bytes at offset.
func (r *region) covers(offset, size int64) bool {
	if r.mapped != nil && size > 0 {
		r.mu.RLock()
		defer r.mu.RUnlock()
		if slices.Contains(r.mapped[offset/pageSize:(offset+size-1)/pageSize+1], false) {
			return false
		}
	}
	return !r.freed.Load()
}

// charge counts size bytes against the device's limit.
func (c *context) charge(call string, size int64) error {
	for {
		used := c.used.Load()
		if size > c.limit-used {
			return failure(backend.ErrOutOfMemory, call,
				"out of memory: %d bytes asked for, %d of %d free", size, c.limit-used, c.limit)
		}
		if c.used.CompareAndSwap(used, used+size) {
			return nil
		}
	}
}

// obtain takes addresses from the system, with memory behind them if backed.
func obtain(call string, size int64, backed bool) (*backend.Memory, error) {
	if size <= 0 || size > math.MaxInt {
		return nil, failure(backend.ErrRefused, call, "%d bytes is not a possible size", size)
	}
	pointer, err := reserve(size, backed)
	if err != nil {
		return nil, failure(backend.ErrOutOfMemory, call, "the system refused %d bytes: %v", size, err)
	}
	return &backend.Memory{Handle: uintptr(pointer), Pointer: pointer, Size: size}, nil
}

func (c *context) Alloc(size int64) (*backend.Memory, error) {
	if err := c.charge("allocate", size); err != nil {
		return nil, err
	}
	m, err := obtain("allocate", size, true)
	if err != nil {
		c.used.Add(-size)
		return nil, err
	}
	c.driver.regions.put(m, &region{})
	return m, nil
}

func (c *context) AllocPinned(size int64) (*backend.Memory, error) {
	m, err := obtain("allocate pinned memory", size, true)
	if err != nil {
		return nil, err
	}
	m.Pinned = true
	c.driver.regions.put(m, &region{})
	return m, nil
}

func (c *context) Reserve(size int64) (*backend.Memory, error) {
	if size%pageSize != 0 {
		return nil, failure(backend.ErrRefused, "reserve", "%d bytes is not a whole number of pages", size)
	}
	m, err := obtain("reserve", size, false)
	if err != nil {
		return nil, err
	}
	c.driver.regions.put(m, &region{mapped: make([]bool, size/pageSize)})
	return m, nil
}

func (c *context) Map(m *backend.Memory, offset, size int64) error {
	return c.turnPages("map", m, offset, size, true, func(bytes []byte) error {
		if err := c.charge("map", size); err != nil {
			return err
		}
		if err := commit(bytes); err != nil {
			c.used.Add(-size)
			return failure(backend.ErrOutOfMemory, "map", "the system refused %d bytes: %v", size, err)
		}
		return nil
	})
}

func (c *context) Unmap(m *backend.Memory, offset, size int64) error {
	return c.turnPages("unmap", m, offset, size, false, func(bytes []byte) error {
		if err := decommit(bytes); err != nil {
			return failure(nil, "unmap", "%v", err)
		}
		c.used.Add(-size)
		return nil
	})
}

// turnPages brings a run of pages, none of which is in that state yet, into the state mapped, if change succeeds.
func (c *context) turnPages(
	call string, m *backend.Memory, offset, size int64, mapped bool, change func([]byte) error,
) error {
	r := c.driver.regions.get(m)
	if r == nil || r.mapped == nil {
		return refusal(call, "the memory is not a reserved range")
	}
	if offset < 0 || size <= 0 || size > m.Size-offset || offset%pageSize != 0 || size%pageSize != 0 {
		return failure(backend.ErrRefused, call, "%d bytes at %d are not whole pages of the range", size, offset)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pages := r.mapped[offset/pageSize:][:size/pageSize]
	if slices.Contains(pages, mapped) {
		return failure(backend.ErrRefused, call, "some of the %d bytes at %d are already %sped", size, offset, call)
	}
	if err := change(backend.Ref{Memory: m, Base: offset}.Bytes(size)); err != nil {
		return err
	}
	for i := range pages {
		pages[i] = mapped
	}
	return nil
}

func (c *context) Free(m *backend.Memory) error {
	r := c.driver.regions.get(m)
	if r == nil {
		return unknown("free", "memory")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.mapped, true) {
		return refusal("free", "the range still has mapped pages")
	}
	if c.driver.regions.take(m) == nil {
		return unknown("free", "memory")
	}
	r.freed.Store(true)
	if r.mapped == nil && !m.Pinned {
		c.used.Add(-m.Size)
	}
	if err := release(m.Pointer, m.Size); err != nil {
		return failure(nil, "free", "%v", err)
	}
	return nil
}

func (c *context) Available() (int64, error) { return c.limit - c.used.Load(), nil }

func (c *context) Expose(r backend.Ref) (uintptr, func(), error) { return r.Address(), func() {}, nil }

func (c *context) PageSize() int64 { return pageSize }

func (c *context) Share(peer int) (bool, error) {
	err := c.driver.checkOrdinal("share", peer)
	return err == nil, err
}

func (c *context) Unshare(peer int) error { return c.driver.checkOrdinal("unshare", peer) }
