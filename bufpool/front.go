package bufpool

import (
	"fmt"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// Front is one queue's way into a pool. It is safe across goroutines.
type Front struct {
	pool  *Pool
	clock *progress.Clock
	user  *progress.Clock // whose view decides whether a block is busy

	// private says which lock guards the front: own, or else the pool's. It changes only under the one in force
	// and the pool's.
	private    atomic.Bool
	own        latch
	closed     bool
	spare      *lease
	unreported usage  // what a private front has yet to add to the pool's
	cache      *cache // in use only while the front is private

	// The pool's lock guards these.
	collisions int
	budget     detourBudget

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
	if size <= 0 || size > p.options.Limit-p.options.Padding {
		return Handle{}, p.refuse(size)
	}
	padded := p.blockSize(size)
	if p.whole.any.Load() && p.isKeptWhole(padded) {
		return f.allocWhole(user, size)
	}
	if padded > maxSmall && p.segregates {
		padded = roundUp(padded, largeAlignment)
	}
	var b *block
	mu := f.lock(f)
	switch {
	case f.closed || p.closed.Load():
		mu.Unlock()
		return Handle{}, ErrClosed
	case mu == &p.mu:
		if b = p.recent; p.parked && b.size == padded && (len(b.marks) == 0 || b.readyFor(user)) {
			p.parked = false
		} else {
			b = p.take(p.arenaFor(padded), f, user, padded)
		}
	default:
		if b, padded = f.cache.take(user, padded, p.options.Alignment); b == nil {
			f.visit(f)
			if b = p.take(p.arenaFor(padded), f, user, padded); b != nil {
				p.peakLive = max(p.peakLive, p.live+size)
			}
			p.mu.Unlock()
		}
	}
	if b == nil {
		mu.Unlock()
		return f.allocMissed(&request{front: f, user: user, asked: size, size: padded})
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

func (f *Front) allocMissed(r *request) (Handle, error) {
	b, err := f.pool.serve(r)
	if err != nil {
		return Handle{}, err
	}
	return f.deliver(b, r.asked)
}

// deliver makes a buffer of a block that was taken without the front's lock.
func (f *Front) deliver(b *block, size int64) (Handle, error) {
	mu := f.lock(f)
	if f.pool.closed.Load() {
		mu.Unlock()
		return Handle{}, ErrClosed
	}
	h, closed := f.lend(mu, b, size), f.closed
	if mu == &f.own {
		f.visit(f)
		f.pool.mu.Unlock()
	}
	mu.Unlock()
	if closed {
		_ = h.Free() // it fails only if the pool is closed, which has freed everything
		return Handle{}, ErrClosed
	}
	return h, nil
}

func (p *Pool) refuse(size int64) error {
	if size <= 0 {
		return fmt.Errorf("bufpool: a size of %d is not positive", size)
	}
	return p.outOfMemory(size, nil)
}

// lend makes a buffer of a block.
func (f *Front) lend(held *latch, b *block, size int64) Handle {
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
func (f *Front) reclaim(held *latch, l *lease) {
	p, b := f.pool, l.block
	l.freed, l.next, f.spare = false, f.spare, l
	if len(b.marks) != 0 {
		b.passOnMarks()
	}
	switch {
	case l.giveBack != nil:
		l.endImport()
	case held == &f.own:
		if kept := f.cache.put(b); !kept || f.cache.overfull() {
			f.visit(nil)
			if !kept {
				p.heap.restore(b)
			}
			f.cache.shrink(&p.heap)
			p.mu.Unlock()
		}
	case b == p.recent:
		p.parked = true
	default:
		p.unpark()
		p.heap.restore(b)
	}
}

// Close refuses further allocations. The front's buffers stay valid. It is safe to repeat.
func (f *Front) Close() {
	p := f.pool
	mu := f.lock(nil)
	f.closed = true
	mu.Unlock()
	f.rejoin()

	p.lock()
	defer p.mu.Unlock()
	p.emptyIdleCaches()
}
