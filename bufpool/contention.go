package bufpool

import (
	"slices"
	"time"
)

const (
	// collisionLimit is how often a front's allocations hold up another front's before it turns private.
	collisionLimit = 4
	// privateTime is how long fronts stay private before they must collide again.
	privateTime = 50 * time.Millisecond
)

// contention is the pool's record of the fronts that have turned private. The pool's lock guards it.
type contention struct {
	caching []*Front // those with a cache, private or no longer
	ending  int      // counts the calls of Pool.endPrivacy under way, during which no front turns private
	timer   *time.Timer
	running bool // whether the timer is
}

func (c *contention) stop() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// lock takes the lock that guards the front, and returns it. The allocator is f if the caller allocates, else nil.
func (f *Front) lock(allocator *Front) *spinLock {
	for p := f.pool; ; {
		if f.private.Load() {
			if f.own.Lock(); f.private.Load() {
				return &f.own
			}
			f.own.Unlock()
			continue
		}
		if !p.mu.TryLock() {
			p.lockFor(allocator)
		}
		if !f.private.Load() {
			return &p.mu
		}
		p.mu.Unlock()
	}
}

// lockFor takes the pool's lock. An allocator that must wait says so, for whichever allocation holds the lock to see.
// That is the only sign of contention, so frees, reports and a lone goroutine's allocations never give it.
func (p *Pool) lockFor(allocator *Front) {
	switch {
	case p.mu.TryLock():
	case allocator == nil:
		p.mu.Lock()
	default:
		p.waiter.Store(allocator)
		p.mu.Lock()
		p.waiter.CompareAndSwap(allocator, nil)
	}
}

// collide notes, under the pool's lock, that the front's allocation kept another's waiting. The caller then releases
// the lock, which may no longer be the front's.
func (f *Front) collide() {
	p, c := f.pool, &f.pool.contention
	if f.private.Load() || f.closed || c.ending != 0 {
		return
	}
	if f.cache == nil {
		// Caches cost memory, so they start only while there is plenty.
		if f.collisions++; f.collisions < collisionLimit || p.heap.taken > p.options.Limit/2 {
			return
		}
		f.cache, f.collisions, c.caching = newCache(p.options.Limit), 0, append(c.caching, f)
	}
	f.private.Store(true)
	switch {
	case c.timer == nil:
		c.timer = time.AfterFunc(privateTime, p.onTimer)
	case !c.running:
		c.timer.Reset(privateTime)
	}
	c.running = true
}

func (p *Pool) onTimer() {
	p.lock()
	defer p.unlock()
	p.endPrivacy()
	p.contention.running = false
}

// lockPool takes the pool's lock for a private front, and adds the front's usage to the pool's.
func (f *Front) lockPool(allocator *Front) {
	p := f.pool
	p.lockFor(allocator)
	p.restoreLast()
	p.live += f.unreported.live
	p.allocations += f.unreported.allocations
	p.frees += f.unreported.frees
	p.peakLive, f.unreported = max(p.peakLive, p.live), usage{}
}

// endPrivacy puts a front under the pool's lock again. It keeps its cache, in case it soon turns private anew.
func (f *Front) endPrivacy() {
	f.own.Lock()
	defer f.own.Unlock()
	if f.private.Load() {
		f.lockPool(nil)
		f.private.Store(false)
		f.pool.mu.Unlock()
	}
}

// endPrivacy puts every front under the pool's lock. The caller holds that lock, which is released for a while.
func (p *Pool) endPrivacy() {
	if fronts := slices.Clone(p.contention.caching); len(fronts) != 0 {
		p.contention.ending++
		p.unlocked(func() {
			for _, f := range fronts {
				f.endPrivacy()
			}
		})
		p.contention.ending--
	}
}

// emptyIdleCaches takes back the caches of the fronts that are not private. The caller holds the pool's lock.
func (p *Pool) emptyIdleCaches() {
	p.contention.caching = slices.DeleteFunc(p.contention.caching, func(f *Front) bool {
		if f.private.Load() {
			return false
		}
		f.cache.evict(&p.heap, 0)
		f.cache = nil
		return true
	})
}
