package bufpool

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// shortage is what a request has learnt and done since it found no room to grow.
type shortage struct {
	refusal error // the source's last
	ceiling int64 // the most that the source may yet give, once it has refused
	polled  bool  // whether it has asked every busy queue how far it has run
	waited  bool
	claims  []*block
	freed   []piece // what it has released, to be put back if it fails
}

func (s *shortage) noteRefusal(err error, bytes int64) {
	if errors.Is(err, ErrOutOfMemory) {
		s.refusal, s.ceiling = err, max(0, bytes-1)
	}
}

// outcome is how one attempt at a request ended. With neither a block nor an error, another is due, after wait if
// that is set.
type outcome struct {
	block *block
	err   error
	wait  func()
}

// serveShort serves a request that the pool has no room to grow for. It waits under no lock, so that requests which
// do have room go on meanwhile, and it releases nothing unless that will be enough.
func (p *Pool) serveShort(r *request) (*block, error) {
	r.size = p.blockSize(r.asked)
	for {
		p.growing.Lock()
		o := p.attempt(r)
		if o.err != nil {
			p.putBack(r.freed)
		}
		p.growing.Unlock()
		switch {
		case errors.Is(o.err, errNoRoom):
			return nil, p.outOfMemory(r.asked, r.refusal)
		case o.block != nil || o.err != nil:
			return o.block, o.err
		case o.wait != nil:
			o.wait()
		}
	}
}

// attempt looks at the pool once, with its caches emptied, and takes the cheapest way on. The caller holds growing.
// Each of the ways is called with the pool's lock held, and releases it.
func (p *Pool) attempt(r *request) outcome {
	p.share()
	p.contention.sharing-- // the lock is enough from here on
	if p.closed.Load() {
		p.mu.Unlock()
		return outcome{err: ErrClosed}
	}
	p.emptyIdleCaches()
	for _, b := range r.claims {
		p.endClaim(b.size)
		p.heap.restore(b)
	}
	r.claims = nil

	a := p.arenaOf(r)
	hopeless := p.heap.taken-p.claimed+r.size > p.options.Limit
	// The usual address comes first, even at the price of moves, since other choices fragment the pool more.
	if s := p.address(a, r.user, r.size); s.block != nil && !p.sealed && !hopeless && !s.block.segment.isSlab() {
		if l := p.layoutWithMoves(r, s); l != nil {
			return p.move(r, s, l)
		}
	}
	if s := p.anySpot(r); s.block != nil {
		defer p.mu.Unlock()
		return outcome{block: p.heap.carve(s.block, s.at, r.size)}
	}
	switch {
	case p.sealed:
		p.mu.Unlock()
		return outcome{err: ErrSealed}
	case hopeless:
		p.mu.Unlock()
		r.refusal = nil
		return outcome{err: errNoRoom}
	case a.slabs:
		return p.exactSlab(a, r, p.findLoose())
	}
	return p.bestMoves(a, r, p.findLoose())
}

// anySpot has memory behind it, in any arena that may serve the request, and may be busy.
func (p *Pool) anySpot(r *request) spot {
	arenas := []*arena{&p.heap.small, &p.heap.large}
	if r.whole {
		arenas = []*arena{&p.heap.whole}
	}
	for _, find := range [...]func(*arena, *progress.Clock, int64, int) spot{p.readySpot, p.oldestSpot} {
		for _, a := range arenas {
			if s := find(a, r.user, r.size, fullScan); s.block != nil {
				return s
			}
		}
	}
	return spot{}
}

// hopedRoom is the most new memory that a request may get, and sureRoom what it has no reason to doubt.
func (p *Pool) hopedRoom(r *request) int64 {
	if r.refusal != nil {
		return min(p.room(), r.ceiling)
	}
	return p.room()
}

func (p *Pool) sureRoom(r *request) int64 {
	if r.refusal != nil {
		return 0
	}
	return p.room()
}

// unlessRefused asks for another attempt if the source refused memory, and so lowered the ceiling.
func (r *request) unlessRefused(b *block, err error, ceiling int64) outcome {
	switch {
	case !errors.Is(err, ErrOutOfMemory):
		return outcome{block: b, err: err}
	case r.ceiling < ceiling:
		return outcome{}
	}
	return outcome{err: errNoRoom}
}

// waitFor has a request wait until so many bytes of loose memory are idle. It polls first, so as not to wait for a long
// kernel when other memory has become idle. It claims the busy pieces, so that nobody makes them busy again; and if
// it has waited before, the idle ones too, so that it cannot starve.
func (p *Pool) waitFor(r *request, free loose, bytes int64) outcome {
	defer p.mu.Unlock()
	if !r.polled {
		r.polled = true
		return outcome{wait: func() { work := p.pendingWork(); work.poll() }}
	}
	pieces := enough(free.busy, bytes-totalSize(free.idle))
	if r.waited {
		pieces = slices.Concat(pieces, free.idle)
	}
	var work markSet
	r.claims, r.waited = p.claim(pieces), true
	for _, b := range r.claims {
		for _, m := range b.marks {
			work.add(m.Mark)
		}
	}
	return outcome{wait: work.await}
}

// exactSlab makes a slab of just the size asked for, which can also use the last bytes below the limit. It releases
// loose memory to make room for it.
func (p *Pool) exactSlab(a *arena, r *request, free loose) outcome {
	if limit := p.options.MaxSlab; r.size > limit {
		p.mu.Unlock()
		if a.slabs {
			r.refusal = fmt.Errorf("%w: the driver's largest allocation is %s", ErrOutOfMemory, FormatBytes(limit))
		}
		return outcome{err: errNoRoom}
	}
	room := p.hopedRoom(r)
	if r.refusal != nil && !a.slabs {
		// The source has refused a chunk, and moving the others was not enough. Only releasing slabs can help.
		free = free.only(func(p piece) bool { return p.chunk == nil })
		room = min(room, r.size-1)
	}
	switch idle, wanted := totalSize(free.idle), r.size-p.sureRoom(r); {
	case room >= r.size:
		p.mu.Unlock()
		b, err := p.addSlab(a, r.size, r.size)
		r.noteRefusal(err, r.size)
		return r.unlessRefused(b, err, room)
	case room+idle >= r.size:
		pieces := enough(free.idle, wanted)
		r.freed = append(r.freed, pieces...)
		r.ceiling += totalSize(pieces)
		return outcome{err: p.release(pieces)}
	case room+idle+totalSize(free.busy) >= r.size:
		return p.waitFor(r, free, wanted)
	}
	defer p.mu.Unlock()
	if p.claimed == 0 {
		return outcome{err: errNoRoom}
	}
	// What another request has claimed may be more than it needs.
	if p.unclaimed == nil {
		p.unclaimed = make(chan struct{})
	}
	unclaimed := p.unclaimed
	return outcome{wait: func() { <-unclaimed }}
}

// putBack replaces what a request released before the source refused it all the same. That refusal is the failure to
// report, so any here is ignored. The caller holds growing.
func (p *Pool) putBack(freed []piece) {
	for _, piece := range freed {
		switch s := piece.segment; {
		case piece.size() > p.room() || p.closed.Load():
		case piece.chunk == nil:
			_, _ = p.addSlab(s.arena, piece.size(), 0)
		case s.missing(piece.span) == piece.size():
			_ = p.mapFree(s, piece.span)
		}
	}
}
