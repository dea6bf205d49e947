package bufpool

import (
	"runtime"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// lease is a buffer's record. It belongs to one front for ever, so even a stale handle finds the lock that guards it.
type lease struct {
	front *Front
	// state is the generation, which is even and rises at each Free, plus locked while somebody reads or stamps the
	// block's marks. That is the buffer's own lock, and is held for a few instructions.
	state atomic.Uint64
	block *block
	size  int64
	// history is what orders the buffer's uses. The buffer's own lock guards it.
	history order.History
	// giveBack is set if the block is not the pool's.
	giveBack func([]progress.Mark)
	// owned is 1 more than the last generation for which SetOwned was called.
	owned atomic.Uint64

	// The front's lock guards these.
	holds int32
	freed bool // while holds remain
	next  *lease
}

const (
	locked         = 1
	nextGeneration = 2
)

func (l *lease) generation() uint64 { return l.state.Load() &^ locked }

// advance adds to the state once it is not locked, or reports false if the generation has passed.
func (l *lease) advance(generation, by uint64) bool {
	return l.state.CompareAndSwap(generation, generation+by) || l.advanceLater(generation, by)
}

func (l *lease) advanceLater(generation, by uint64) bool {
	for l.generation() == generation {
		runtime.Gosched()
		if l.state.CompareAndSwap(generation, generation+by) {
			return true
		}
	}
	return false
}

// Handle names a buffer. It is a comparable value and safe across goroutines. Once the buffer is freed, every method
// that can fail reports ErrFreed. The zero Handle names nothing and has no methods but IsZero.
type Handle struct {
	lease      *lease
	generation uint64
}

// Place is where a buffer lies. Size is what was asked for and the padding, rounded up to the pool's alignment,
// unless the buffer came from AllocWhole.
type Place struct {
	Region       Region
	Offset, Size int64
}

func (l *lease) place() Place {
	b := l.block
	if b.arena.whole {
		return Place{b.segment.region, 0, b.size}
	}
	return Place{b.segment.region, b.offset, min(l.front.pool.blockSize(l.size), b.size)}
}

// IsZero reports whether h names nothing.
func (h Handle) IsZero() bool { return h.lease == nil }

// Pool is the pool that made the buffer.
func (h Handle) Pool() *Pool { return h.lease.front.pool }

// Clock is that of the front that made the buffer.
func (h Handle) Clock() *progress.Clock { return h.lease.front.clock }

// Check reports ErrFreed or ErrClosed if the buffer can no longer be used. It takes no lock.
func (h Handle) Check() error {
	if h.lease.generation() != h.generation {
		return ErrFreed
	}
	if h.lease.front.pool.closed.Load() {
		return ErrClosed
	}
	return nil
}

// Free ends the buffer, whatever work still uses it. It never waits.
func (h Handle) Free() error {
	l := h.lease
	f := l.front
	mu := f.lock(nil)
	if f.pool.closed.Load() || !l.advance(h.generation, nextGeneration) {
		mu.Unlock()
		return h.Check()
	}
	usage := &f.pool.usage
	if mu == &f.own {
		usage = &f.unreported
	}
	usage.frees++
	usage.live -= l.size
	if l.freed = l.holds != 0; !l.freed {
		f.reclaim(mu, l)
	}
	mu.Unlock()
	return nil
}

// Place tells where the buffer lies.
func (h Handle) Place() (Place, error) {
	held, err := h.Lock()
	if err != nil {
		return Place{}, err
	}
	defer held.Unlock()
	return h.lease.place(), nil
}

func (l *lease) appendInherited(waits []progress.Mark, user *progress.Clock) []progress.Mark {
	for i := range l.block.marks {
		m := &l.block.marks[i]
		if earlier := (progress.Mark{Clock: m.Clock, Seq: m.inherited}); !user.RunsAfter(earlier) {
			waits = appendLatest(waits, earlier)
		}
	}
	return waits
}

// Marks appends the last use of the buffer's bytes by each queue, complete or not: to own if it was a use of this
// buffer, else to inherited.
func (h Handle) Marks(own, inherited []progress.Mark) (Place, []progress.Mark, []progress.Mark, error) {
	held, err := h.Lock()
	if err != nil {
		return Place{}, own, inherited, err
	}
	defer held.Unlock()
	for _, m := range h.lease.block.marks {
		if m.Seq > m.inherited {
			own = append(own, m.Mark)
		} else {
			inherited = append(inherited, m.Mark)
		}
	}
	return h.lease.place(), own, inherited, nil
}

// Hold keeps a buffer's bytes from reuse and from Trim, even after Free. It is safe across goroutines. Its owner
// releases it once, and does not use it afterwards.
type Hold struct{ lease *lease }

// Hold puts a hold on the buffer.
func (h Handle) Hold() (Hold, Place, error) {
	mu := h.lease.front.lock(nil)
	defer mu.Unlock()
	if err := h.Check(); err != nil {
		return Hold{}, Place{}, err
	}
	h.lease.addHolds(mu, 1)
	return Hold{h.lease}, h.lease.place(), nil
}

// Again puts another hold on the buffer, whether or not that has been freed.
func (h Hold) Again() (Hold, Place) {
	mu := h.lease.front.lock(nil)
	defer mu.Unlock()
	h.lease.addHolds(mu, 1)
	return h, h.lease.place()
}

// Held reports whether the buffer is live and has a hold on it.
func (h Handle) Held() bool {
	defer h.lease.front.lock(nil).Unlock()
	return h.Check() == nil && h.lease.holds != 0
}

func (l *lease) addHolds(held *spinLock, n int32) {
	p := l.front.pool
	if held != &p.mu {
		l.front.lockPool(nil)
		defer p.mu.Unlock()
	}
	if l.holds += n; l.holds == 0 {
		delete(p.held, l)
	} else {
		p.held[l] = struct{}{}
	}
}

// Inherited appends the pending marks left by the bytes' earlier buffers.
func (h Hold) Inherited(marks []progress.Mark) []progress.Mark {
	defer h.Lock().Unlock()
	return h.lease.appendInherited(marks, nil)
}

// Release ends the hold. It never waits, and is safe after the pool's Close.
func (h Hold) Release() {
	l := h.lease
	mu := l.front.lock(nil)
	defer mu.Unlock()
	if l.addHolds(mu, -1); l.holds == 0 && l.freed && !l.front.pool.closed.Load() {
		l.front.reclaim(mu, l)
	}
}
