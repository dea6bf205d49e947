package bufpool

const (
	// A new slab is one part in slabShare of what its arena has, in whole units and at most maxSlabStep. While that is
	// little it doubles the arena instead, by up to minSlabStep. A request for more than half of it gets its own.
	slabUnit    = 2 << 20
	slabShare   = 24
	minSlabStep = 20 << 20
	maxSlabStep = 256 << 20
	// roomySlab is how many such requests a slab holds when sizes keep outgrowing their slabs.
	roomySlab = 8
)

// growBySlab releases none of the slabs that have been outgrown, since a driver makes every thread wait for that until
// the device is idle. The caller holds growing.
func (p *Pool) growBySlab(a *arena, r *request) (*block, error) {
	o := &p.options
	most := min(p.room(), o.MaxSlab)
	if r.size > most {
		return nil, errNoRoom
	}
	size := max(r.size, roundDown(min(p.slabSize(a, r), most), o.Alignment))
	b, err := p.addSlab(a, size, r.size)
	r.noteRefusal(err, size)
	return b, err
}

// slabSize takes less ahead of host memory, since pinning that costs by the byte.
func (p *Pool) slabSize(a *arena, r *request) int64 {
	// What is left over in a slab may be of no use to anyone, so it must be a small part of the limit.
	affordable := p.options.Limit / coarseShare
	step := a.reserved / slabShare
	switch {
	case a.whole:
		return p.wholeSlabSize(r.size)
	case r.detour:
		step = 0
	case p.outgrowsSlabs(a):
		size := min(roomySlab*r.size, a.reserved/2, p.room()/2)
		if p.options.HostMemory {
			size = min(size, r.size+maxSlabStep/2)
		}
		return max(size, slabUnit)
	case !p.options.HostMemory:
		step = max(step, min(a.reserved, minSlabStep))
	}
	if step = max(roundDown(min(step, maxSlabStep, affordable), slabUnit), slabUnit); r.size <= step/2 {
		return step
	}
	if affordable < slabUnit {
		return roundUp(r.size, slabUnit/32)
	}
	return roundUp(r.size, slabUnit)
}

// outgrowsSlabs reports whether the empty slabs, though all too small, come to half as much again as was ever live.
func (p *Pool) outgrowsSlabs(a *arena) bool {
	p.lock()
	defer p.mu.Unlock()
	empty := int64(0)
	for b := range a.rising(slabUnit) {
		if b.size == b.segment.size {
			empty += b.size
		}
	}
	return empty > p.peakLive+p.peakLive/2
}

// isTooLarge reports whether a free slab is better not used for a request, since that would pin the rest. That matters
// for a slab that is never cut or is much of the limit, and for any slab in a pool whose chunks could otherwise move.
func (p *Pool) isTooLarge(b *block, size int64) bool {
	limit := p.options.Limit
	if b.segment.whole {
		return b.size > p.largestOfClass(size)
	}
	if !b.segment.tailored || b.size != b.segment.size || b.size == size || p.sealed {
		return false
	}
	return !b.segment.arena.slabs || size <= b.size/16 && b.size > limit/4 && size <= p.room()
}

// addSlab adds a slab and takes its first bytes, before anyone else can. The caller holds growing.
func (p *Pool) addSlab(a *arena, size, take int64) (*block, error) {
	region, err := p.source.Alloc(size)
	if err != nil {
		return nil, err
	}
	s := &segment{region: region, arena: a, size: size, solid: size, tailored: take > size/2 || a.whole, whole: a.whole}
	p.lock()
	defer p.mu.Unlock()
	p.segments = append(p.segments, s)
	p.addReserved(a, size)
	b := p.heap.add(s)
	if take == 0 {
		return nil, nil
	}
	p.misses++
	return p.heap.carve(b, 0, take), nil
}
