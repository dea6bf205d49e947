package bufpool

import (
	"errors"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// errNoRoom is a failure to grow that the limit caused, not the source.
var errNoRoom = errors.New("bufpool: the limit leaves no room")

const (
	// A miss polls at most pollQueues queues, which it finds among pollScan free blocks and marks.
	pollQueues = 8
	pollScan   = 256
	// pollLimit is how many of a front's misses a poll may serve before it would rather grow.
	pollLimit = 4
)

// request is an allocation that the pool could not place at once.
type request struct {
	front       *Front
	user        *progress.Clock
	asked, size int64 // as the caller gave it, and of the block
	whole       bool  // whether it must fill a slab
	detour      bool  // whether it grows only to spare its queue a wait, and so takes nothing ahead
	shortage
}

// serve gets a block for a miss: by growing if there is room, and otherwise from what the pool already has.
func (p *Pool) serve(r *request) (*block, error) {
	inTheWay := p.inTheWay(r)
	inTheWay.poll()
	b, err := p.grow(r, len(inTheWay.all) != 0)
	if isShortage(err) {
		return p.serveShort(r)
	}
	return b, err
}

func isShortage(err error) bool { return errors.Is(err, errNoRoom) || errors.Is(err, ErrOutOfMemory) }

// inTheWay is some of the work that keeps a request from free blocks, and that may be complete by now.
func (p *Pool) inTheWay(r *request) (work markSet) {
	p.lock()
	defer p.mu.Unlock()
	a := p.arenaOf(r)
	// A loop that polls at every turn never stops calling the driver; spending the detour budget ends that.
	if !p.heap.mayWait || p.sealed || r.front.spent().polled >= pollLimit && p.isDetour(a, r) {
		return work
	}
	seen := 0
	for b := range a.rising(r.size) {
		for s := b.busy.first; s != nil && seen < pollScan && len(work.all) < pollQueues; s = s.next {
			if seen++; !r.user.Covers(s.Mark) {
				work.add(s.Mark)
			}
		}
		if seen++; seen >= pollScan {
			break
		}
	}
	return work
}

// isDetour reports whether growing for a request would only spare its queue a wait.
func (p *Pool) isDetour(a *arena, r *request) bool {
	return p.heap.mayWait && p.mayDetour(r.front, r.size) && p.oldestSpot(a, r.user, r.size, quickScan).block != nil
}

// grow takes new memory for a request, and some ahead of the next. It gives none back, and waits for no queue.
func (p *Pool) grow(r *request, polled bool) (b *block, err error) {
	p.growing.Lock()
	defer p.growing.Unlock()
	p.lock()
	p.emptyIdleCaches()
	a, closed, sealed := p.arenaOf(r), p.closed.Load(), p.sealed
	if b = p.take(a, r.front, r.user, r.size); b != nil && polled {
		r.front.spent().polled++
	}
	before := p.reserved
	r.detour = b == nil && p.isDetour(a, r)
	p.mu.Unlock()
	switch {
	case closed:
		return nil, ErrClosed
	case b != nil:
		return b, nil
	case sealed:
		return nil, errNoRoom
	}
	b, err = p.takeMore(a, r)
	if r.detour {
		p.lock()
		r.front.spent().grown += p.reserved - before
		p.detours += p.reserved - before
		p.mu.Unlock()
	}
	return b, err
}

func (p *Pool) takeMore(a *arena, r *request) (*block, error) {
	if a.slabs {
		return p.growBySlab(a, r)
	}
	return p.growByChunks(a, r)
}

func (p *Pool) takeInitial() error {
	o, a := p.options, &p.heap.large
	want := min(roundUp(o.Initial, o.Alignment), o.Limit)
	if want != 0 && !a.slabs {
		if err := p.addRange(a); err != nil {
			return err
		}
	}
	if want != 0 && !a.slabs {
		return p.mapFree(p.segments[0], span{0, min(roundUp(want, o.PageSize), roundDown(o.Limit, o.PageSize))})
	}
	for p.reserved < want {
		if _, err := p.addSlab(a, min(want-p.reserved, o.MaxSlab), 0); err != nil {
			return err
		}
	}
	return nil
}
