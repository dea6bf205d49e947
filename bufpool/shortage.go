package bufpool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The callers of this file's methods of Pool hold both of its locks.

// errTryAgain says that an attempt has changed something, such as by waiting, and that the next may succeed.
var errTryAgain = errors.New("bufpool: try again")

// shortage is what a request has learnt and done since it found no room to grow.
type shortage struct {
	refusal  error // the source's last
	ceiling  int64 // the most that the source may yet give, once it has refused
	polled   bool  // whether it has asked every busy queue how far it has run
	waited   bool
	claims   []*block
	released []piece // to be taken again if the request fails
}

func (s *shortage) noteRefusal(err error, bytes int64) {
	if errors.Is(err, ErrOutOfMemory) {
		s.refusal, s.ceiling = err, max(0, bytes-1)
	}
}

// newMemory is how much new memory a request can count on, and how much it might get. They differ once the source has
// refused it: the limit is then no guide, but a smaller amount may still be had.
func (p *Pool) newMemory(r *request) (certain, possible int64) {
	if r.refusal != nil {
		return 0, min(p.room(), r.ceiling)
	}
	return p.room(), p.room()
}

// serveInShortage serves a request that the pool has no room to grow for. It waits under no lock, so that requests
// which do have room go on meanwhile, and it releases nothing unless that will be enough.
func (p *Pool) serveInShortage(r *request) (*block, error) {
	r.size = p.blockSize(r.asked)
	for {
		_, asked := p.newMemory(r)
		b, err := p.attempt(r)
		if errors.Is(err, ErrOutOfMemory) {
			// The source has refused. It is worth another attempt only if that will ask for less.
			if err = errNoRoom; r.ceiling < asked {
				err = errTryAgain
			}
		}
		if !errors.Is(err, errTryAgain) {
			if err != nil {
				p.endClaims(r)
				p.takeAgain(r.released)
			}
			return b, err
		}
	}
}

// attempt looks at the pool once, with its caches emptied, and takes the cheapest way on.
func (p *Pool) attempt(r *request) (*block, error) {
	if p.endPrivacy(); p.closed.Load() {
		return nil, ErrClosed
	}
	p.emptyIdleCaches()
	p.heap.dropHeadrooms()
	p.endClaims(r)

	hopeless := p.heap.taken-p.claimed+r.size > p.limit
	// The usual address comes first, even at the price of moves, since other choices fragment the pool more.
	s := p.usualSpot(r.arena, r.user, r.size)
	if s.block != nil && !p.sealed && !hopeless && !s.block.segment.isSlab() {
		if pl := p.planWithMoves(r, s); pl.spare >= 0 {
			return p.takeAndMap(r, s, pl)
		}
	}
	if s = p.anySpot(r); s.block != nil {
		return p.heap.carve(s.block, s.at, r.size), nil
	}
	switch {
	case p.sealed:
		return nil, ErrSealed
	case hopeless:
		r.refusal = nil
		return nil, errNoRoom
	case r.arena.slabs:
		return p.releaseForSlab(r)
	}
	return p.moveAnywhere(r)
}

func (p *Pool) endClaims(r *request) {
	for i := 0; i < len(r.claims) && !p.closed.Load(); i++ {
		p.endClaim(r.claims[i].size)
		p.heap.restore(r.claims[i])
	}
	r.claims = nil
}

// anySpot has memory behind it, among small blocks or large, and is busy only if no other is to be had.
func (p *Pool) anySpot(r *request) (s spot) {
	arenas := []*arena{&p.heap.small, &p.heap.large}
	if r.arena.whole {
		arenas = []*arena{r.arena}
	}
	for i := 0; i < len(arenas) && s.block == nil; i++ {
		s = p.readySpot(arenas[i], r.user, r.size, fullScan)
	}
	for i := 0; i < len(arenas) && s.block == nil && r.front != nil; i++ {
		s = p.oldestSpot(arenas[i], r.user, nil, r.size, fullScan)
	}
	return s
}

// planWithMoves starts a plan that may use idle chunks as well as the room.
func (p *Pool) planWithMoves(r *request, s spot) *plan {
	pl := p.newPlan(s.block.segment, s.bytes(r.size), r.size)
	certain, possible := p.newMemory(r)
	pl.allow(certain)
	p.offerIdleChunks(pl)
	// A source that has refused is asked for no more than must be.
	pl.allow(max(0, min(-pl.spare, possible-certain)))
	return pl
}

// offerIdleChunks offers first those that have been where the plan needs them.
func (p *Pool) offerIdleChunks(pl *plan) {
	var around *block
	pl.earlierMappings(func(m *mapping) {
		now := m.chunk.current
		if around == nil || !around.contains(now) {
			around = blockAround(now)
		}
		if around != nil && around.busy.delay(nil, now.span, 1) == 0 {
			pl.offer(m.chunk)
		}
	})
	for piece := range p.unusedPieces {
		// A little to spare gives a choice of sizes, and lets the last chunk reach past the block.
		if pl.spare >= maxChunk {
			break
		}
		if piece.isChunk() && piece.freedAt == 0 {
			pl.offer(piece.chunk)
		}
	}
}

// moveAnywhere moves idle chunks to any address where they are enough, or else waits for busy ones.
func (p *Pool) moveAnywhere(r *request) (*block, error) {
	var best spot
	var bestPlan *plan
	p.scan(r.arena, r.size, fullScan, func(b *block) bool {
		for _, s := range [...]spot{{b, b.offset}, {b, b.end() - r.size}} {
			// The far end of a range is of no use, since nothing is mapped there.
			if b.segment.isSlab() || s.at != b.offset && b.next == nil ||
				r.front == nil && b.busy.delay(r.user, s.bytes(r.size), 1) != 0 {
				continue
			}
			if pl := p.planWithMoves(r, s); bestPlan == nil || pl.spare > bestPlan.spare {
				if best, bestPlan = s, pl; pl.spare >= 0 {
					return true
				}
			}
		}
		return false
	})
	if bestPlan == nil {
		return nil, cmp.Or(p.addRange(r.arena), errTryAgain)
	}
	if bestPlan.spare >= 0 {
		return p.takeAndMap(r, best, bestPlan)
	}
	idle, busy := p.findUnused()
	busy = slices.DeleteFunc(busy, func(c piece) bool { return !c.isChunk() || !bestPlan.couldMove(c.chunk) })
	if totalSize(busy) >= -bestPlan.spare {
		certain, possible := p.newMemory(r)
		return nil, p.waitFor(r, enough(busy, possible-certain-bestPlan.spare), idle)
	}
	return p.releaseForSlab(r)
}

// releaseForSlab makes a slab of just the size asked for, which can also use the last bytes below the limit. It
// releases unused memory to make room for it.
func (p *Pool) releaseForSlab(r *request) (*block, error) {
	if most := p.options.MaxSlab; r.size > most {
		if r.arena.slabs {
			r.refusal = fmt.Errorf("%w: the driver's largest allocation is %s", ErrOutOfMemory, FormatBytes(most))
		}
		return nil, errNoRoom
	}
	idle, busy := p.findUnused()
	certain, possible := p.newMemory(r)
	if r.refusal != nil && !r.arena.slabs {
		// The source has refused a chunk, and moving the others was not enough. Only releasing slabs can help.
		idle, busy = slices.DeleteFunc(idle, piece.isChunk), slices.DeleteFunc(busy, piece.isChunk)
		possible = min(possible, r.size-1)
	}
	switch lacking, idleBytes := r.size-certain, totalSize(idle); {
	case possible >= r.size:
		return p.takeFromNewSlab(r, r.size)
	case possible+idleBytes >= r.size:
		pieces := enough(idle, lacking)
		r.released = append(r.released, pieces...)
		r.ceiling += totalSize(pieces)
		return nil, cmp.Or(p.release(pieces), errTryAgain)
	case possible+idleBytes+totalSize(busy) >= r.size:
		return nil, p.waitFor(r, enough(busy, lacking-idleBytes), idle)
	case p.claimed == 0 || r.front == nil:
		return nil, errNoRoom
	}
	// What another request has claimed may be more than it needs.
	if p.claimEnded == nil {
		p.claimEnded = make(chan struct{})
	}
	ended := p.claimEnded
	p.bothUnlocked(func() { <-ended })
	return nil, errTryAgain
}

// waitFor has a request wait until some busy pieces are idle. It polls first, so as not to wait for a long kernel when
// other memory has become idle. It claims the busy pieces, so that nobody makes them busy again; and if it has waited
// before, the idle ones too, so that it cannot starve.
func (p *Pool) waitFor(r *request, busy, idle []piece) error {
	switch {
	case !r.polled:
		r.polled = true
		p.bothUnlocked(p.workOnFreeBlocks().poll)
		return errTryAgain
	case r.front == nil:
		return errNoRoom
	case r.waited:
		busy = slices.Concat(busy, idle)
	}
	var work markSet
	r.claims, r.waited = p.claim(busy), true
	for _, b := range r.claims {
		for _, m := range b.marks {
			work.add(m.Mark)
		}
	}
	return cmp.Or(p.awaitUnlocked(work), errTryAgain)
}

// takeAgain replaces what a request released before the source refused it all the same. That refusal is the failure to
// report, so any here is ignored.
func (p *Pool) takeAgain(released []piece) {
	for _, piece := range released {
		switch s := piece.segment; {
		case piece.size() > p.room() || p.closed.Load():
		case !piece.isChunk():
			_, _ = p.addSlab(s.arena, piece.size())
		case s.missing(piece.span) == piece.size():
			_ = p.mapFree(s, piece.span)
		}
	}
}
