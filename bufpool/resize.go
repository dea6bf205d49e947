package bufpool

import (
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/internal/progress"
)

const (
	// A buffer that shrinks by less than one part in keptShare keeps its block, since it is likely to grow again.
	keptShare = 32
	// A buffer that grows by mapping takes one part in growthAheadShare of its size ahead, which saves calls.
	growthAheadShare = 32
)

// Resize gives h's bytes another positive size and a new handle, and ends h. Work that still uses h comes before any
// use of the new bytes. If Resize gives the zero Handle, h is as it was; with no error, that tells the caller to
// allocate and copy. During the call h counts as freed, since another goroutine's use could miss the bytes as they
// move.
//
// A large buffer on pages that has no room where it lies takes its chunks to other addresses. The bytes that lie in
// chunks which it shares cannot go with them, so copyPart must enqueue a copy of those, from lo up to hi, to the same
// place in another buffer. Its handles are valid only during the call.
func (f *Front) Resize(h Handle, size int64, copyPart func(to, from Handle, lo, hi int64) error) (Handle, error) {
	if !f.pool.couldHold(size) {
		return Handle{}, f.pool.refuse(size)
	}
	own, err := h.withdraw()
	if own.IsZero() {
		return Handle{}, err
	}
	resized, err := f.resize(own, size, copyPart)
	if resized.IsZero() {
		h.lease.advance(own.generation, h.generation-own.generation) // back to h
	}
	return resized, err
}

// withdraw ends h, and gives a handle of the same buffer that only the caller knows. It gives the zero Handle instead
// if the bytes are not the pool's, or a graph, export or transfer counts on them staying as they are.
func (h Handle) withdraw() (Handle, error) {
	l := h.lease
	defer l.front.lock(nil).Unlock()
	if h.Check() != nil || l.holds != 0 || l.giveBack != nil || !l.advance(h.generation, nextGeneration) {
		return Handle{}, h.Check()
	}
	return Handle{l, h.generation + nextGeneration}, nil
}

// FillsSlab reports whether the buffer is most of a slab, all of which it would keep in use even after shrinking.
func (h Handle) FillsSlab() bool {
	held, err := h.Lock()
	if err != nil {
		return false
	}
	defer held.Unlock()
	b := h.lease.block
	return b.segment.isSlab() && b.size > b.segment.size/2
}

// SetOwned notes that something keeps a copy of the handle to free the buffer by, so the buffer must not be resized.
func (h Handle) SetOwned() { h.lease.owned.Store(h.generation + 1) }

// IsOwned reports whether SetOwned has been called.
func (h Handle) IsOwned() bool { return h.lease.owned.Load() == h.generation+1 }

func (f *Front) resize(h Handle, size int64, copyPart func(to, from Handle, lo, hi int64) error) (Handle, error) {
	p := f.pool
	b, padded := h.lease.block, p.blockSize(size)
	if padded > maxSmall {
		padded = roundUp(padded, largeAlignment)
	}
	switch {
	case padded <= b.size && (b.arena.whole || b.size-padded < b.size/keptShare):
		return h.renew(size, func() {})
	case padded <= b.size:
		return h.renew(size, func() { p.heap.shrink(b, padded) })
	case b.arena.whole || b.arena == &p.heap.small && padded > maxSmall:
		return Handle{}, nil
	}
	resized, err := p.growInPlace(h, size, padded, f.clock)
	if errors.Is(err, errHemmedIn) {
		resized, err = f.relocate(h, size, padded, copyPart)
	}
	if errors.Is(err, errHemmedIn) || errors.Is(err, errNoRoom) || errors.Is(err, ErrOutOfMemory) {
		return Handle{}, nil // Alloc has other ways to find memory, and explains it if there is none
	}
	return resized, err
}

// errHemmedIn says that a buffer has no addresses to grow into.
var errHemmedIn = errors.New("bufpool: the buffer cannot grow where it lies")

// renew ends h, and gives its record a new size and handle. The buffer so keeps its history. Change is called under the
// pool's lock and the buffer's own.
func (h Handle) renew(size int64, change func()) (Handle, error) {
	l, f, p := h.lease, h.lease.front, h.Pool()
	mu := f.lock(nil)
	defer mu.Unlock()
	if mu != &p.mu {
		f.lockPool(nil)
		defer p.mu.Unlock()
	}
	if p.closed.Load() || !l.advance(h.generation, locked) {
		return Handle{}, h.Check()
	}
	p.restoreLast()
	change()
	p.live += size - l.size
	p.peakLive, l.size = max(p.peakLive, p.live), size
	l.state.Store(h.generation + nextGeneration)
	return Handle{l, h.generation + nextGeneration}, nil
}

// shrink frees all but the first bytes of a taken block, which stays the same block.
func (h *heap) shrink(b *block, size int64) {
	h.dropHeadroom(b)
	if size == b.size {
		return
	}
	tail := h.newBlock(b.segment, b.arena, b.offset+size, b.size-size)
	if tail.prev, tail.next, b.next, b.size = b, b.next, tail, size; tail.next != nil {
		tail.next.prev = tail
	}
	tail.inheritUses(b.marks)
	h.restore(tail)
}

// inheritUses makes every use of a taken block wait for some marks.
func (b *block) inheritUses(marks []mark) {
	for _, m := range marks {
		if m.Pending() {
			own := b.stamp(m.Mark)
			own.inherited = max(own.inherited, m.Seq)
		}
	}
}

// growInPlace adds to a buffer the start of the free block that follows it.
func (p *Pool) growInPlace(h Handle, size, padded int64, queue *progress.Clock) (Handle, error) {
	b := h.lease.block
	extension, err := p.takeAfter(b, padded, queue)
	if err != nil {
		return Handle{}, err
	}
	resized, err := h.renew(size, func() {
		b.inheritUses(extension.marks)
		extension.marks = extension.marks[:0]
		p.heap.merge(b, b, extension)
	})
	p.lockBoth()
	defer p.unlockBoth()
	switch {
	case p.closed.Load():
	case err != nil:
		p.heap.restore(extension)
	default:
		p.keepHeadroom(b)
	}
	return resized, err
}

func (p *Pool) takeAfter(b *block, padded int64, queue *progress.Clock) (*block, error) {
	allowance := p.allowance()
	p.lockBoth()
	defer p.unlockBoth()
	if p.closed.Load() {
		return nil, ErrClosed
	}
	p.limit = max(allowance, p.reserved)
	p.heap.dropHeadroom(b)
	if !b.next.isFreeIn(b.arena) || b.size+b.next.size < padded {
		return nil, errHemmedIn
	}
	if b.next.busy.couldDeadlock(queue, span{b.end(), b.offset + padded}) {
		return nil, errHemmedIn
	}
	extension := p.heap.carve(b.next, b.end(), padded-b.size)
	err := p.back(extension, padded)
	if err != nil && !p.closed.Load() {
		p.heap.restore(extension)
	}
	return extension, err
}

// back puts memory behind a taken block, for a buffer of a size. Idle chunks come before new ones, since a buffer that
// has moved leaves some behind. It waits for busy ones only if memory is short. The caller holds both locks.
func (p *Pool) back(b *block, size int64) error {
	for waited := false; !b.segment.backed(b.offset, b.size); waited = true {
		if waited {
			p.endPrivacy()
			p.emptyIdleCaches()
			p.heap.dropHeadrooms()
			if err := p.awaitUnlocked(p.workOnFreeBlocks()); err != nil {
				return err
			}
		} else if work := p.workOnFreeBlocks(); len(work.all) != 0 {
			p.bothUnlocked(work.poll)
		}
		if p.closed.Load() {
			return ErrClosed
		} else if p.sealed {
			return errNoRoom
		}
		pl := p.newPlan(b.segment, b.bytes(), size)
		if pl.ahead = roundDown(size/growthAheadShare, p.options.PageSize); waited {
			pl.ahead = 0
		}
		if p.offerIdleChunks(pl); pl.spare < 0 {
			pl.allow(min(p.room(), pl.ahead-pl.spare))
		}
		err := errNoRoom
		if pl.spare >= 0 {
			err = p.carryOut(pl)
		}
		if pl.calledSource {
			p.misses++
		}
		if err == nil || waited || !errors.Is(err, errNoRoom) && !errors.Is(err, ErrOutOfMemory) {
			return err
		}
	}
	return nil
}

// headroomFor is the addresses that a growing buffer would like after it: enough to double.
func (p *Pool) headroomFor(size int64) int64 {
	return roundDown(max(0, min(size, p.options.Limit-size)), p.options.PageSize)
}

// keepHeadroom keeps other buffers off the addresses after one that has grown, as far as they have no memory behind
// them but what was mapped ahead for it. The caller holds both locks.
func (p *Pool) keepHeadroom(b *block) {
	h, s := &p.heap, b.segment
	if s.isSlab() || b.size < p.leastRelocated() || !b.next.isFreeIn(&h.large) {
		return
	}
	wanted := span{b.end(), b.end() + min(b.next.size, p.headroomFor(b.size))}
	for run := range s.runs(false, wanted) {
		if size := min(run.hi, wanted.hi) - wanted.lo; size > 0 && run.lo-wanted.lo <= maxChunk+b.size/growthAheadShare {
			h.headrooms = append(h.headrooms, h.carve(b.next, b.end(), size))
			h.taken -= size
		}
		break
	}
}

// dropHeadroom frees the headroom after a block, if it has any.
func (h *heap) dropHeadroom(b *block) {
	if i := slices.Index(h.headrooms, b.next); i >= 0 {
		h.headrooms = slices.Delete(h.headrooms, i, i+1)
		h.taken += b.next.size
		h.enter(b.next)
	}
}

func (h *heap) dropHeadrooms() {
	for len(h.headrooms) != 0 {
		h.dropHeadroom(h.headrooms[0].prev)
	}
}
