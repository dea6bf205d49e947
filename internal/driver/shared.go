package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// contexts holds the process's one context for each physical device that is open. Its lock guards the map and each
// entry's claims, and is never held during a driver call, so that devices open in parallel.
var contexts = struct {
	mu   sync.Mutex
	open map[Key]*sharedContext
}{open: map[Key]*sharedContext{}}

// Key names a physical device of one driver. Contexts with equal keys share memory, events and programs.
type Key struct {
	driver  backend.Driver
	ordinal int
}

// sharedContext is a backend's context and its users.
type sharedContext struct {
	key    Key
	claims int // those who use it or are about to

	created atomic.Int64
	foreign foreignCalls
	// clockSynced is when timers were last tied to the host's clock, as backend.Now gave it.
	clockSynced atomic.Int64

	// mu guards the fields below, and is held while the driver opens or closes the context. It comes before
	// contexts.mu.
	mu     sync.Mutex
	users  int
	native backend.Context
}

// Open gives a use of a device's context, which it makes if nobody has. Faults, which may be nil, is called before
// every driver call and can fail it. The caller closes the result.
func Open(d backend.Driver, info backend.DeviceInfo, faults func(call string) error) (*Context, error) {
	s := claim(Key{d, info.Ordinal})
	c := &Context{info: info, shared: s, faults: faults}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		native, err := obtain(c, "Open", func() (backend.Context, error) { return d.Open(info.Ordinal) })
		if err != nil {
			s.unclaim()
			return nil, err
		}
		s.native = native
		s.created.Add(1)
		s.clockSynced.Store(0)
	}
	s.users++
	c.inner = s.native
	return c, nil
}

// Close ends this use of the context, and releases the context if it was the last.
func (c *Context) Close() error {
	s := c.shared
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.unclaim()
	if s.users--; s.users != 0 {
		return nil
	}
	return c.always("Close", c.inner.Close)
}

func claim(key Key) *sharedContext {
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	s := contexts.open[key]
	if s == nil {
		s = &sharedContext{key: key}
		contexts.open[key] = s
	}
	s.claims++
	return s
}

func (s *sharedContext) unclaim() {
	contexts.mu.Lock()
	defer contexts.mu.Unlock()
	if s.claims--; s.claims == 0 {
		delete(contexts.open, s.key)
	}
}

// Key names the physical device.
func (c *Context) Key() Key { return c.shared.key }

// SharesMemory reports whether the two are one context, so that each can use all the other's memory.
func (c *Context) SharesMemory(other *Context) bool { return c.shared == other.shared }

// SharesEvents reports whether each context can wait for the other's events and copy its pinned memory.
func (c *Context) SharesEvents(other *Context) bool {
	return c.SharesMemory(other) || c.info.Unified && c.shared.key.driver == other.shared.key.driver
}

func (c *Context) Share(peer *Context) (bool, error) {
	return obtain(c, "Share", func() (bool, error) { return c.inner.Share(peer.info.Ordinal) })
}

func (c *Context) Unshare(peer *Context) error {
	return c.always("Unshare", func() error { return c.inner.Unshare(peer.info.Ordinal) })
}

// SyncClock ties the device's timers to the host's clock, unless that was done in the last second.
func (c *Context) SyncClock() error {
	now := backend.Now()
	if last := time.Duration(c.shared.clockSynced.Load()); last != 0 && now-last < time.Second {
		return nil
	}
	if err := c.do("SyncClock", c.inner.SyncClock); err != nil {
		return err
	}
	c.shared.clockSynced.Store(int64(now))
	return nil
}
