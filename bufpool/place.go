package bufpool

import (
	"math"

	"github.com/gpuyard/gpuyard/internal/progress"
)

const (
	// With Options.Segregate, blocks above maxSmall are placed as PyTorch's expandable segments place them: apart from
	// the small ones, rounded to largeAlignment, by the very best fit. Best fit is chaotic, so any other choice would
	// be several per cent better on one run and as much worse on the next.
	maxSmall       = 1 << 20
	largeAlignment = 512
	// A pool that does not segregate begins to, for blocks up to maxTiny, once it has had to move chunks: such blocks
	// are the most in number, and those of them that live long would otherwise pin chunks all over it.
	maxTiny = 64 << 10

	// quickScan bounds the search for a place that needs no wait, which keeps Alloc's time constant.
	quickScan = 24
	fullScan  = math.MaxInt

	// A queue may grow the pool to avoid waiting for another by minDetour bytes, or by detourDepth times the request
	// if that is more. All queues together may do so by one part in detourShare of the limit.
	minDetour   = 32 << 20
	detourDepth = 8
	detourShare = 4
)

// spot is a place for a request within a free block. The zero spot is none.
type spot struct {
	block *block
	at    int64
}

func (s spot) bytes(size int64) span { return span{s.at, s.at + size} }

// detourBudget is what a front has spent, since the last Trim, on not waiting for other queues.
type detourBudget struct {
	trims  int
	grown  int64
	polled int // misses that a poll alone has served
}

func (f *Front) spent() *detourBudget {
	if f.budget.trims != f.pool.trims {
		f.budget = detourBudget{trims: f.pool.trims}
	}
	return &f.budget
}

// mayDetour reports whether the pool would rather grow than have the front's queue wait for a busy block.
func (p *Pool) mayDetour(f *Front, size int64) bool {
	grown := f.spent().grown
	return !p.sealed && size <= p.room() && grown+size <= max(minDetour, detourDepth*size) &&
		(grown == 0 || p.detours+size <= p.options.Limit/detourShare)
}

func (p *Pool) arenaFor(size int64) *arena {
	if size > p.maxSmall {
		return &p.heap.large
	}
	return &p.heap.small
}

func (p *Pool) arenaOf(r *request) *arena {
	if r.whole {
		return &p.heap.whole
	}
	return p.arenaFor(r.size)
}

func (a *arena) fit(size int64) *block {
	if a.exact {
		return a.bestFit(size)
	}
	return a.goodFit(size)
}

// take places a block without calling the source or a clock's queue, or returns nil. The caller holds the lock.
func (p *Pool) take(a *arena, f *Front, user *progress.Clock, size int64) *block {
	p.unpark()
	b := a.fit(size)
	if b == nil {
		return nil
	}
	s := spot{b, b.offset}
	if b.busy.first != nil && b.busy.delay(user, s.bytes(size), 1) != 0 ||
		b.segment.tailored && p.isTooLarge(b, size) {
		if s = p.readySpot(a, user, size, quickScan); s.block == nil && !p.mayDetour(f, size) {
			s = p.oldestSpot(a, user, size, quickScan)
		}
		if s.block == nil {
			return nil
		}
	} else if !b.segment.backed(s.at, size) {
		return nil
	}
	p.recent = p.heap.carve(s.block, s.at, size)
	return p.recent
}

// scan calls try on at most limit free blocks that are large enough, and then on the largest, until it reports true.
func (p *Pool) scan(a *arena, size int64, limit int, try func(*block) bool) {
	desperate := limit == fullScan && a.slabs && !a.whole
	suits := func(b *block) bool { return b.size >= size && (desperate || !p.isTooLarge(b, size)) }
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
func (p *Pool) oldestSpot(a *arena, user *progress.Clock, size int64, limit int) (s spot) {
	least := uint64(math.MaxUint64)
	p.scan(a, size, limit, func(b *block) bool {
		for run := range b.backedRuns {
			at, next := run.lo, b.busy.past(run.lo)
			for tried := 0; tried <= busyScan && at+size <= run.hi; tried++ {
				if delay := b.busy.delay(user, span{at, at + size}, least); delay < least {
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

// address is a spot that user could work on at once, whether or not memory is behind it. Since mapping plays no part
// in the choice, the same requests get the same addresses each time round, and so find their memory already there.
func (p *Pool) address(a *arena, user *progress.Clock, size int64) (s spot) {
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
