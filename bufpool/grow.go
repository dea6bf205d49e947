package bufpool

import (
	"errors"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// errNoRoom says that the limit or the source leaves too little memory. The caller of Alloc gets an OutOfMemoryError.
var errNoRoom = errors.New("bufpool: there is no room")

const (
	// A miss polls at most pollQueues queues, which it finds among pollScan free blocks and marks.
	pollQueues = 8
	pollScan   = 256
	// pollLimit is how many of a front's misses a poll may serve before it would rather grow.
	pollLimit = 4
)

// request is an allocation that may have to call the source.
type request struct {
	front       *Front // nil if the request must have memory that its user can work on at once
	user        *progress.Clock
	arena       *arena
	asked, size int64 // as the caller gave it, and of the block
	forOverlap  bool  // whether it grows only to spare its queue a wait, and so takes nothing ahead
	shortage
}

// serve gets a block: a free one, new memory if there is room, and otherwise memory that no buffer uses.
func (p *Pool) serve(r *request) (*block, error) {
	p.mu.Lock()
	p.restoreLast()
	b, work := p.take(r.arena, r.front, r.user, r.size), markSet{}
	if b == nil {
		work = p.workInTheWay(r)
	}
	p.mu.Unlock()
	if b != nil {
		return b, nil
	}
	work.poll()
	allowance := p.allowance()

	p.lockBoth()
	defer p.unlockBoth()
	if p.closed.Load() {
		return nil, ErrClosed
	}
	p.limit = max(allowance, p.reserved)
	p.emptyIdleCaches()
	if b = p.take(r.arena, r.front, r.user, r.size); b != nil {
		if r.front != nil && len(work.all) != 0 {
			r.front.spent().polled++
		}
		return b, nil
	}
	b, err := p.grow(r)
	if errors.Is(err, errNoRoom) || errors.Is(err, ErrOutOfMemory) {
		b, err = p.serveInShortage(r)
	}
	if err == nil && r.front != nil {
		return p.awaitEarlierUsers(b, r.front.clock)
	}
	return b, err
}

// awaitEarlierUsers has the caller wait for the work on a taken block that its queue must not be made to wait for. The
// caller holds both locks.
func (p *Pool) awaitEarlierUsers(b *block, queue *progress.Clock) (*block, error) {
	var work markSet
	for _, m := range b.marks {
		if !queue.MayAwait(m.Clock) && !queue.RunsAfter(m.Mark) {
			work.add(m.Mark)
		}
	}
	if len(work.all) == 0 {
		return b, nil
	}
	switch err := p.awaitUnlocked(work); {
	case p.closed.Load():
		return nil, ErrClosed
	case err != nil:
		p.heap.restore(b)
		return nil, err
	}
	return b, nil
}

// workInTheWay is some of the work that keeps a request from free blocks, and that may be complete by now.
func (p *Pool) workInTheWay(r *request) (work markSet) {
	// A loop that polls at every turn never stops calling the driver. Growing within the front's budget ends that.
	if !p.heap.mayWait || p.sealed || p.wouldGrowForOverlap(r) && r.front.spent().polled >= pollLimit {
		return work
	}
	seen := 0
	for b := range r.arena.rising(r.size) {
		for s := b.busy.first; s != nil && seen < pollScan && len(work.all) < pollQueues; s = s.next {
			if seen++; !r.user.RunsAfter(s.Mark) {
				work.add(s.Mark)
			}
		}
		if seen++; seen >= pollScan {
			break
		}
	}
	return work
}

// wouldGrowForOverlap reports whether growing for a request would only spare its queue a wait.
func (p *Pool) wouldGrowForOverlap(r *request) bool {
	return p.heap.mayWait && r.front != nil && r.front.mayGrowForOverlap(r.size) &&
		p.oldestSpot(r.arena, r.user, nil, r.size, quickScan).block != nil
}

// grow takes new memory for a request, and some ahead of the next. It gives none back, and waits for no queue. The
// caller holds both locks.
func (p *Pool) grow(r *request) (b *block, err error) {
	if p.sealed {
		return nil, errNoRoom
	}
	r.forOverlap = p.wouldGrowForOverlap(r)
	before := p.reserved
	if r.arena.slabs {
		b, err = p.growBySlab(r)
	} else {
		b, err = p.growByChunks(r)
	}
	if r.forOverlap {
		r.front.spent().grown += p.reserved - before
		p.grownForOverlap += p.reserved - before
	}
	return b, err
}

func (p *Pool) takeInitial() (err error) {
	o, a := p.options, &p.heap.large
	p.lockBoth()
	defer p.unlockBoth()
	want := min(roundUp(o.Initial, o.Alignment), o.Limit)
	if want != 0 && !a.slabs {
		err = p.addRange(a)
	}
	if !a.slabs {
		// The chunks start at one page and double, so that the first small buffer does not keep a large one in use.
		want = min(roundUp(want, o.PageSize), roundDown(o.Limit, o.PageSize))
		for err == nil && p.reserved < want {
			p.segments[0].initial = want
			err = p.mapFree(p.segments[0], span{p.reserved, min(want, max(2*p.reserved, o.PageSize))})
		}
	}
	for err == nil && p.reserved < want {
		var b *block
		if b, err = p.addSlab(a, min(want-p.reserved, o.MaxSlab)); err == nil {
			b.segment.initial = b.size
			a.resized(b)
		}
	}
	return err
}
