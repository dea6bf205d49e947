package bufpool

import (
	"slices"
	"time"
)

const (
	// collisionLimit is how often a front's allocations hold up another front's before it turns private.
	collisionLimit = 4
	// privateTerm is how long fronts stay private before they must collide again.
	privateTerm = 50 * time.Millisecond
)

// contention is the pool's record of the fronts that have turned private. The pool's lock guards it.
type contention struct {
	caching []*Front // those with a cache, private or no longer
	sharing int      // while it is positive, no front turns private
	term    *time.Timer
	running bool // whether term is
}

func (c *contention) stop() {
	if c.term != nil {
		c.term.Stop()
	}
}

// lock takes the lock that guards the front, and returns it. The allocator is f if the caller allocates, else nil.
func (f *Front) lock(allocator *Front) *latch {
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
		p.mu.lockLater()
	default:
		p.waiter.Store(allocator)
		p.mu.lockLater()
		p.waiter.CompareAndSwap(allocator, nil)
	}
}

// collide notes, under the pool's lock, that the front's allocation kept another's waiting. The caller then releases
// the lock, which may no longer be the front's.
func (f *Front) collide() {
	p, c := f.pool, &f.pool.contention
	if f.private.Load() || f.closed || c.sharing != 0 {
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
	case c.term == nil:
		c.term = time.AfterFunc(privateTerm, p.endTerm)
	case !c.running:
		c.term.Reset(privateTerm)
	}
	c.running = true
}

func (p *Pool) endTerm() {
	p.share()
	p.contention.running = false
	p.unshare()
}

// visit takes the pool's lock for a private front, and reports its usage.
func (f *Front) visit(allocator *Front) {
	p := f.pool
	p.lockFor(allocator)
	p.unpark()
	p.live += f.unreported.live
	p.allocations += f.unreported.allocations
	p.frees += f.unreported.frees
	p.peakLive, f.unreported = max(p.peakLive, p.live), usage{}
}

// rejoin has a private front share the pool's lock again. It keeps its cache, in case it soon turns private anew.
func (f *Front) rejoin() {
	f.own.Lock()
	defer f.own.Unlock()
	if f.private.Load() {
		f.visit(nil)
		f.private.Store(false)
		f.pool.mu.Unlock()
	}
}

// share takes the pool's lock with no front private, so that it guards them all. The caller ends with unshare.
func (p *Pool) share() {
	p.lock()
	p.contention.sharing++
	if len(p.contention.caching) == 0 {
		return
	}
	fronts := slices.Clone(p.contention.caching)
	p.mu.Unlock()
	for _, f := range fronts {
		f.rejoin()
	}
	p.lock()
}

// unshare releases the pool's lock, and lets fronts turn private again.
func (p *Pool) unshare() {
	p.contention.sharing--
	p.mu.Unlock()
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

func (p *Pool) emptyCaches() {
	p.share()
	p.emptyIdleCaches()
	p.unshare()
}
