// Package driver is the boundary between devmgr and a backend. Every driver call crosses it, to be counted and, in
// tests, made to fail. It also keeps the process's one context for each device.
//
// Its types do not embed the backend's, so that a method added to the contract cannot slip past. Methods that
// only forward are documented in package backend.
package driver

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// Context is one logical device's use of a backend's context. It is safe across goroutines.
type Context struct {
	info   backend.DeviceInfo
	shared *sharedContext
	inner  backend.Context
	faults func(call string) error

	calls, allocations, queues atomic.Int64
}

// Counts is what has crossed the boundary.
type Counts struct {
	Calls       int64
	Allocations int64 // the calls that asked for memory
	Queues      int64
	Contexts    int64 // made for the physical device, by any of its users
}

// Counts calls no driver, and works after Close.
func (c *Context) Counts() Counts {
	return Counts{c.calls.Load(), c.allocations.Load(), c.queues.Load(), c.shared.created.Load()}
}

// Info says what the device can do. The caller must not change it.
func (c *Context) Info() *backend.DeviceInfo { return &c.info }

// enter counts a call, and returns the fault that it is to fail with, if any.
func (c *Context) enter(name string) error {
	c.calls.Add(1)
	if c.faults == nil {
		return nil
	}
	if err := c.faults(name); err != nil {
		return fmt.Errorf("injected fault in %s: %w", name, err)
	}
	return nil
}

// do makes a call unless it is to fail.
func (c *Context) do(name string, call func() error) error {
	if err := c.enter(name); err != nil {
		return err
	}
	return call()
}

// always makes a call even if it is to fail, since nothing could make up for skipping it.
func (c *Context) always(name string, call func() error) error {
	return errors.Join(c.enter(name), call())
}

// obtain is do for a call that has a result.
func obtain[T any](c *Context, name string, call func() (T, error)) (result T, err error) {
	if err := c.enter(name); err != nil {
		return result, err
	}
	return call()
}

func (c *Context) Alloc(size int64) (*backend.Memory, error) {
	c.allocations.Add(1)
	return obtain(c, "Alloc", func() (*backend.Memory, error) { return c.inner.Alloc(size) })
}

func (c *Context) AllocPinned(size int64) (*backend.Memory, error) {
	c.allocations.Add(1)
	return obtain(c, "AllocPinned", func() (*backend.Memory, error) { return c.inner.AllocPinned(size) })
}

func (c *Context) Reserve(size int64) (*backend.Memory, error) {
	return obtain(c, "Reserve", func() (*backend.Memory, error) { return c.inner.Reserve(size) })
}

func (c *Context) PageSize() int64 { return c.inner.PageSize() }

func (c *Context) Map(m *backend.Memory, offset, size int64) error {
	c.allocations.Add(1)
	return c.do("Map", func() error { return c.inner.Map(m, offset, size) })
}

// Alias counts as a Map, which is what stands for it on other backends.
func (c *Context) Alias(m *backend.Memory, offset int64, from *backend.Memory, fromOffset, size int64) error {
	c.allocations.Add(1)
	return c.do("Map", func() error { return c.inner.Alias(m, offset, from, fromOffset, size) })
}

func (c *Context) Unmap(m *backend.Memory, offset, size int64) error {
	return c.always("Unmap", func() error { return c.inner.Unmap(m, offset, size) })
}

func (c *Context) Free(m *backend.Memory) error {
	return c.always("Free", func() error { return c.inner.Free(m) })
}

func (c *Context) Available() (int64, error) { return obtain(c, "Available", c.inner.Available) }

func (c *Context) Expose(r backend.Ref) (uintptr, func(), error) {
	if err := c.enter("Expose"); err != nil {
		return 0, nil, err
	}
	return c.inner.Expose(r)
}

// NewEvent does not use obtain, whose function would be put on the heap where this is inlined. A queue makes events
// whenever the caller gets further ahead of it than before, which may be long after warm-up.
func (c *Context) NewEvent() (backend.Event, error) {
	if err := c.enter("NewEvent"); err != nil {
		return 0, err
	}
	return c.inner.NewEvent()
}

func (c *Context) Poll(e backend.Event) (bool, error) {
	return obtain(c, "Poll", func() (bool, error) { return c.inner.Poll(e) })
}

func (c *Context) Await(e backend.Event) error {
	return c.always("Await", func() error { return c.inner.Await(e) })
}

func (c *Context) ReleaseEvent(e backend.Event) error {
	return c.always("ReleaseEvent", func() error { return c.inner.ReleaseEvent(e) })
}

func (c *Context) NewTimer() (backend.Timer, error) { return obtain(c, "NewTimer", c.inner.NewTimer) }

func (c *Context) ReadTimer(t backend.Timer) (start, end time.Duration, done bool, err error) {
	if err := c.enter("ReadTimer"); err != nil {
		return 0, 0, false, err
	}
	return c.inner.ReadTimer(t)
}

// ReleaseTimers passes over timers that are 0.
func (c *Context) ReleaseTimers(timers ...backend.Timer) (err error) {
	for _, t := range timers {
		if t != 0 {
			err = errors.Join(err, c.always("ReleaseTimer", func() error { return c.inner.ReleaseTimer(t) }))
		}
	}
	return err
}
