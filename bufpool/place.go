package bufpool

import (
	"math"

	"github.com/gpuyard/gpuyard/internal/progress"
)

const (
	// Blocks above maxSmall are placed as PyTorch's expandable segments place them: apart from the small ones, which
	// would otherwise keep large chunks in use, rounded to largeAlignment, by best fit. Best fit is chaotic, so any
	// other choice would be several per cent better on one run and as much worse on the next.
	maxSmall       = 1 << 20
	largeAlignment = 512
	// loanSize is how much of the initial memory is set apart for small blocks at a time.
	loanSize = 2 << 20

	// quickScan bounds the search for a place that needs no wait, which keeps Alloc's time constant.
	quickScan = 24
	fullScan  = math.MaxInt

	// A queue may grow the pool to avoid waiting for another by overlapBytes, or by overlapRequests times the request
	// if that is more. All queues together may do so by one part in overlapShare of the limit.
	overlapBytes    = 32 << 20
	overlapRequests = 8
	overlapShare    = 4
)

// spot is a place for a request within a free block. The zero spot is none.
type spot struct {
	block *block
	at    int64
}

func (s spot) bytes(size int64) span { return span{s.at, s.at + size} }

// take places a block without calling the source or a queue, or returns nil. Unless f is nil, it settles for busy
// memory once that front may grow the pool no more to avoid it.
func (p *Pool) take(a *arena, f *Front, user *progress.Clock, size int64) *block {
	b := a.fit(size)
	unsuitable := b != nil && (b.busy.first != nil && b.busy.delay(user, span{b.offset, b.offset + size}, 1) != 0 ||
		b.segment.forOneBuffer && p.isTooLarge(b, size))
	if b != nil && !unsuitable && b.segment.backed(b.offset, size) {
		return p.heap.carve(b, b.offset, size)
	}
	var s spot
	if unsuitable {
		s = p.readySpot(a, user, size, quickScan)
	}
	switch {
	case s.block != nil || p.options.Initial == 0:
	case a == &p.heap.small:
		s = p.borrowInitial(user, size)
	case a == &p.heap.large && p.recallInitial():
		return p.take(a, f, user, size)
	}
	if s.block == nil && unsuitable && f != nil && !f.mayGrowForOverlap(size) {
		s = p.oldestSpot(a, user, f.clock, size, quickScan)
	}
	if s.block == nil {
		return nil
	}
	return p.heap.carve(s.block, s.at, size)
}

func (a *arena) fit(size int64) *block {
	if size > maxSmall || a.whole {
		return a.bestFit(size)
	}
	return a.goodFit(size)
}

// borrowInitial finds a place for a small block in the initial memory, all of which starts in the large arena. It moves
// loanSize bytes to the small arena, so that small blocks lie together, unless no hole is that large.
func (p *Pool) borrowInitial(user *progress.Clock, size int64) spot {
	h := &p.heap
	if s := p.readySpot(&h.large, user, loanSize, quickScan); s.block != nil && s.at < s.block.segment.initial {
		loan := h.carve(s.block, s.at, loanSize)
		loan.arena = &h.small
		return spot{h.enter(loan), s.at}
	}
	if s := p.readySpot(&h.large, user, size, quickScan); s.block != nil && s.at < s.block.segment.initial {
		return s
	}
	return spot{}
}

// recallInitial lengthens a free large block by the unused end of a loan beside it, if it finds one.
func (p *Pool) recallInitial() bool {
	h, seen := &p.heap, 0
	for b := range h.small.falling {
		if b.prev.isFreeIn(&h.large) || b.next.isFreeIn(&h.large) {
			h.endLoan(b)
			return true
		}
		if seen++; seen == quickScan {
			break
		}
	}
	return false
}

// overlapBudget is what a front has spent, since the last Trim, so that its queue need not wait for others.
type overlapBudget struct {
	trims  int
	grown  int64
	polled int // misses that a poll alone has served
}

func (f *Front) spent() *overlapBudget {
	if f.budget.trims != f.pool.trims {
		f.budget = overlapBudget{trims: f.pool.trims}
	}
	return &f.budget
}

// mayGrowForOverlap reports whether the pool would rather grow than have the front's queue wait for a busy block.
func (f *Front) mayGrowForOverlap(size int64) bool {
	p, grown := f.pool, f.spent().grown
	return !p.sealed && size <= p.room() && grown+size <= max(overlapBytes, overlapRequests*size) &&
		(grown == 0 || p.grownForOverlap+size <= p.options.Limit/overlapShare)
}

// scan calls try on at most limit free blocks that are large enough, and then on the largest, until it reports true.
func (p *Pool) scan(a *arena, size int64, limit int, try func(*block) bool) {
	anySlabWillDo := limit == fullScan && a.slabs && !a.whole
	suits := func(b *block) bool { return b.size >= size && (anySlabWillDo || !p.isTooLarge(b, size)) }
	for b := range a.rising(size) {
		if suits(b) && try(b) {
			return
		}
		if limit--; limit == 0 {
			if largest := a.largest(); suits(largest) {
				try(largest)
			}
			return
		}
	}
}

// readySpot has memory behind it that user could work on at once.
func (p *Pool) readySpot(a *arena, user *progress.Clock, size int64, limit int) (s spot) {
	p.scan(a, size, limit, func(b *block) bool {
		for run := range b.backedRuns {
			if at, found := b.busy.ready(user, run, size); found {
				s = spot{b, at}
				return true
			}
		}
		return false
	})
	return s
}

// oldestSpot has memory behind it, and was freed the longest ago of those where a run of memory starts or a mark ends.
// Unless waiter is nil, it is one that this queue can wait for with no risk of deadlock.
func (p *Pool) oldestSpot(a *arena, user, waiter *progress.Clock, size int64, limit int) (s spot) {
	least := uint64(math.MaxUint64)
	p.scan(a, size, limit, func(b *block) bool {
		for run := range b.backedRuns {
			at, next := run.lo, b.busy.past(run.lo)
			for tried := 0; tried <= busyScan && at+size <= run.hi; tried++ {
				bytes := span{at, at + size}
				delay := b.busy.delay(user, bytes, least)
				if delay < least && (waiter == nil || !b.busy.couldDeadlock(waiter, bytes)) {
					s, least = spot{b, at}, delay
				}
				if next == nil {
					break
				}
				at, next = next.hi, next.next
			}
		}
		return least == 0
	})
	return s
}

// usualSpot is one that user could work on at once, whether or not memory is behind it. Since mapping plays no part
// in the choice, the same requests get the same addresses each time round, and so find their memory already there.
func (p *Pool) usualSpot(a *arena, user *progress.Clock, size int64) (s spot) {
	try := func(b *block) bool {
		if at, found := b.busy.ready(user, b.bytes(), size); found && !p.isTooLarge(b, size) {
			s = spot{b, at}
		}
		return s.block != nil
	}
	if b := a.fit(size); b != nil && !try(b) {
		p.scan(a, size, fullScan, try)
	}
	return s
}
