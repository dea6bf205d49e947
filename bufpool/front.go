package bufpool

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// Front is one queue's way into a pool. It is safe across goroutines.
//
// A front starts out under the pool's lock, which makes each call one lock and keeps placement tight. One whose
// allocations keep colliding with another's turns private for a while: it takes a lock and a small cache of its own.
type Front struct {
	pool  *Pool
	clock *progress.Clock
	user  *progress.Clock // whose view decides whether a block is busy

	// private says which lock guards the front: own, or else the pool's. It changes only under the one in force
	// and the pool's.
	private    atomic.Bool
	own        spinLock
	closed     bool
	spare      *lease
	unreported usage  // what a private front has yet to add to the pool's
	cache      *cache // in use only while the front is private

	// The pool's lock guards these.
	collisions int
	budget     overlapBudget

	_ [64]byte // keeps private fronts off each other's cache lines
}

// usage counts buffers as their owners see them.
type usage struct{ live, allocations, frees int64 }

// NewFront makes the front of the queue with this clock. The caller closes it.
func (p *Pool) NewFront(clock *progress.Clock) *Front {
	f := &Front{pool: p, clock: clock}
	if !p.options.HostMemory {
		f.user = clock
	}
	return f
}

// Alloc makes a buffer of a positive size. It blocks only to grow the pool, or when memory is so short that it must
// wait for work on freed buffers. The caller frees the buffer.
func (f *Front) Alloc(size int64) (Handle, error) { return f.AllocFor(f.user, size) }

// AllocFor is Alloc that prefers memory which another queue could use at once.
func (f *Front) AllocFor(user *progress.Clock, size int64) (Handle, error) {
	p := f.pool
	if !p.couldHold(size) {
		return Handle{}, p.refuse(size)
	}
	padded, a := p.blockSize(size), &p.heap.small
	if padded > maxSmall {
		padded, a = roundUp(padded, largeAlignment), &p.heap.large
	}
	var b *block
	mu := f.lock(f)
	switch {
	case f.closed || p.closed.Load():
		mu.Unlock()
		return Handle{}, ErrClosed
	case mu == &f.own:
		if b, padded = f.cache.take(user, padded, p.options.Alignment); b == nil {
			f.lockPool(f)
			if b = p.take(a, f, user, padded); b != nil {
				p.peakLive = max(p.peakLive, p.live+size)
			}
			p.mu.Unlock()
		}
	case p.lastFreed && p.last.size == padded && (len(p.last.marks) == 0 || p.last.readyFor(user)):
		b, p.lastFreed = p.last, false
	default:
		p.restoreLast()
		b = p.take(a, f, user, padded)
		p.last = b
	}
	if b == nil {
		mu.Unlock()
		return f.allocSlowly(&request{front: f, user: user, arena: a, asked: size, size: padded})
	}
	h := f.lend(mu, b, size)
	if mu == &p.mu {
		if waiter := p.waiter.Load(); waiter != nil && waiter != f {
			f.collide()
		}
	}
	mu.Unlock()
	return h, nil
}

// AllocReady is AllocFor that never waits for a queue, nor gives memory that user would have to wait for. Where only
// such memory is left, the pool is out of memory. A nil user gets memory that is idle.
func (f *Front) AllocReady(user *progress.Clock, size int64) (Handle, error) {
	r := request{user: user, arena: &f.pool.heap.small, asked: size, size: f.pool.blockSize(size)}
	if r.size > maxSmall {
		r.arena = &f.pool.heap.large
	}
	return f.allocSlowly(&r)
}

// AllocWhole is Alloc for a buffer that fills a slab of its own, for a caller that cannot use part of one. Its Place
// has the slab's size, which may be a quarter more than was asked for. Once it is freed, the slab serves the next such
// request of about that size.
func (f *Front) AllocWhole(size int64) (Handle, error) {
	p := f.pool
	return f.allocSlowly(&request{front: f, user: f.user, arena: &p.heap.whole, asked: size, size: p.blockSize(size)})
}

// allocSlowly gets a block without holding the front's lock, and makes a buffer of it.
func (f *Front) allocSlowly(r *request) (Handle, error) {
	p := f.pool
	if !p.couldHold(r.asked) {
		return Handle{}, p.refuse(r.asked)
	}
	b, err := p.serve(r)
	if errors.Is(err, errNoRoom) {
		return Handle{}, p.outOfMemory(r.asked, r.refusal)
	} else if err != nil {
		return Handle{}, err
	}
	mu := f.lock(f)
	if p.closed.Load() {
		mu.Unlock()
		return Handle{}, ErrClosed
	}
	h, closed := f.lend(mu, b, r.asked), f.closed
	if mu == &f.own {
		f.lockPool(f) // so that the peak sees the buffer
		p.mu.Unlock()
	}
	mu.Unlock()
	if closed {
		_ = h.Free() // it fails only if the pool is closed, which has freed everything
		return Handle{}, ErrClosed
	}
	return h, nil
}

func (p *Pool) couldHold(size int64) bool {
	return size > 0 && size <= p.options.Limit-p.options.Padding
}

func (p *Pool) refuse(size int64) error {
	if size <= 0 {
		return fmt.Errorf("bufpool: a size of %d is not positive", size)
	}
	return p.outOfMemory(size, nil)
}

// lend makes a buffer of a block. Held is the lock that guards the front.
func (f *Front) lend(held *spinLock, b *block, size int64) Handle {
	if f.spare == nil {
		f.addLeases()
	}
	l := f.spare
	f.spare = l.next
	l.block, l.size = b, size
	if p := f.pool; held == &p.mu {
		p.allocations++
		p.live += size
		p.peakLive = max(p.peakLive, p.live)
	} else {
		f.unreported.allocations++
		f.unreported.live += size
	}
	return Handle{l, l.state.Load()}
}

func (f *Front) addLeases() {
	batch := make([]lease, blockBatch)
	for i := range batch {
		batch[i].front, batch[i].next, f.spare = f, f.spare, &batch[i]
	}
}

// reclaim takes back the block of a buffer that is freed and has no holds.
func (f *Front) reclaim(held *spinLock, l *lease) {
	p, b := f.pool, l.block
	l.freed, l.next, f.spare = false, f.spare, l
	if len(b.marks) != 0 {
		b.passOnMarks()
		l.history.Reset()
	}
	switch {
	case l.giveBack != nil:
		l.endImport()
	case held == &f.own:
		if kept := f.cache.put(b); !kept || f.cache.overfull() {
			f.lockPool(nil)
			if !kept {
				p.heap.restore(b)
			}
			f.cache.shrink(&p.heap)
			p.mu.Unlock()
		}
	case b == p.last:
		p.lastFreed = true
	default:
		p.restoreLast()
		p.heap.restore(b)
	}
}

// Close refuses further allocations. The front's buffers stay valid. It is safe to repeat.
func (f *Front) Close() {
	p := f.pool
	mu := f.lock(nil)
	f.closed = true
	mu.Unlock()
	f.endPrivacy()

	p.lock()
	defer p.unlock()
	p.emptyIdleCaches()
}
