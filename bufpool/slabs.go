package bufpool

// A slab is not released when buffers outgrow it, since a driver makes every thread wait for that until the device is
// idle. So a new slab is made roomy where arrays are likely to change their size, and tight elsewhere.
const (
	// A plain slab is one part in slabShare of what its arena has, in whole units and at most maxSlabStep. While that
	// is little it doubles the arena instead, by up to minSlabStep. A request for more than half of it gets its own.
	slabUnit    = 2 << 20
	slabShare   = 24
	minSlabStep = 20 << 20
	maxSlabStep = 256 << 20

	// Arrays of one size that are made in a row tend to be resized together, so a slab holds up to equalArrays of them.
	// In case they never are, it takes at most one part in roomyShare of the limit ahead, and at most maxRoomyAhead.
	equalArrays   = 8
	maxRoomyAhead = 2304 << 20
	roomyShare    = 32
	// Once arrays are seen to grow, a slab holds up to growingArrays of them.
	growingArrays = 16

	// wholeClassesLog gives whole slabs 4 classes for each doubling. A slab serves only its own class, so finer ones
	// would leave more slabs idle than they saved in rounding.
	wholeClassesLog = 2
)

// sizeHistory is what the sizes of large blocks have told of the program since its last miss.
type sizeHistory struct {
	missed                int64 // the last request that needed a slab
	firstFreed, lastFreed int64 // since then
	grown                 int   // how many misses in a row were for an array that had grown a little
}

func (h *sizeHistory) noteFree(size int64) {
	if h.lastFreed = size; h.firstFreed == 0 {
		h.firstFreed = size
	}
}

// noteMiss takes an array to have grown if one that is up to 4% smaller is freed just before it is made, or just after.
// It takes two of those to rule out chance.
func (h *sizeHistory) noteMiss(size int64) (repeated, growing bool) {
	grew := func(from, to int64) bool { return from < to && from >= to-to/24 }
	next := sizeHistory{missed: size}
	if grew(h.lastFreed, size) || grew(h.firstFreed, h.missed) {
		next.grown = h.grown + 1
	}
	repeated, *h = size == h.missed, next
	return repeated, h.grown >= 2
}

func (p *Pool) growBySlab(r *request) (*block, error) {
	most := min(p.room(), p.options.MaxSlab)
	if r.size > most {
		return nil, errNoRoom
	}
	size := p.plainSlabSize(r)
	if r.arena.whole {
		size = p.wholeSlabSize(r.size)
	} else if r.arena == &p.heap.large && !r.forOverlap {
		size = p.roomySlabSize(r.size, size)
	}
	return p.takeFromNewSlab(r, max(r.size, roundDown(min(size, most), p.options.Alignment)))
}

// plainSlabSize takes less ahead of host memory, since pinning that costs by the byte.
func (p *Pool) plainSlabSize(r *request) int64 {
	// What is left over in a slab may be of no use to anyone, so it must be a small part of the limit.
	affordable := p.options.Limit / coarseShare
	step := r.arena.reserved / slabShare
	if r.forOverlap {
		step = 0
	} else if !p.options.HostMemory {
		step = max(step, min(r.arena.reserved, minSlabStep))
	}
	if step = max(roundDown(min(step, maxSlabStep, affordable), slabUnit), slabUnit); r.size <= step/2 {
		return step
	}
	if affordable < slabUnit {
		return roundUp(r.size, slabUnit/32)
	}
	return roundUp(r.size, slabUnit)
}

// roomySlabSize is more than the plain size if arrays are likely to change theirs. A roomy slab brings the pool up to
// 1.7 times the most that was ever live, or to what it may take ahead. One buffer keeps all of it from being released,
// so a pool that is near its limit is better off with tight ones.
func (p *Pool) roomySlabSize(size, plain int64) int64 {
	ahead := min(p.options.Limit/roomyShare, maxRoomyAhead)
	budget := max(ahead, p.peakLive*17/10) - p.reserved
	switch repeated, growing := p.heap.history.noteMiss(size); {
	case growing && p.reserved < p.limit/2 || p.outgrownBytes(size) > max(p.peakLive, size)*3/2:
		// Whatever the budget, there is room for an array and its successor, when both have grown by an eighth.
		roomy := max(min(growingArrays*size, budget), 2*(size+size/8))
		if p.options.HostMemory {
			roomy = min(roomy, size+maxSlabStep/2)
		}
		return max(plain, min(roomy, p.room()/2))
	case repeated && p.reserved < p.limit/8 && !p.options.HostMemory:
		return max(plain, min(equalArrays*size, size+ahead, budget)) / size * size
	case repeated:
		return plain / size * size
	}
	return plain
}

// outgrownBytes adds up the empty slabs that are too small for a request.
func (p *Pool) outgrownBytes(size int64) (total int64) {
	for b := range p.heap.large.rising(slabUnit) {
		if b.size == b.segment.size && b.size < size && b.segment.initial == 0 {
			total += b.size
		}
	}
	return total
}

func (p *Pool) largestOfWholeClass(size int64) int64 {
	return roundUpToClass(size, p.options.Alignment, wholeClassesLog)
}

// wholeSlabSize is the request's own, so that a program whose sizes are fixed wastes nothing. Once a slab of the class
// has been outgrown, and while the pool has room to spare, it is one that serves all the class.
func (p *Pool) wholeSlabSize(size int64) int64 {
	largest := p.largestOfWholeClass(size)
	for b := range p.heap.whole.rising(max(size-size/4, minAlignment)) {
		if b.bin > binOf(size) || p.reserved > p.limit/2 {
			break
		}
		if b.size < size && p.largestOfWholeClass(b.size) == largest {
			return largest
		}
	}
	return size
}

// isTooLarge reports whether an empty slab is better not used for a request, which would keep all of it in use. That
// matters for a slab that is never cut or is much of the limit, and for any in a pool whose chunks could move instead.
func (p *Pool) isTooLarge(b *block, size int64) bool {
	if b.arena.whole {
		return b.size > p.largestOfWholeClass(size)
	}
	if !b.segment.forOneBuffer || b.size != b.segment.size || b.size == size || p.sealed {
		return false
	}
	return !b.arena.slabs || size <= b.size/16 && b.size > p.options.Limit/4 && size <= p.room()
}

// takeFromNewSlab gives a request the first bytes of a new slab. The caller holds both locks.
func (p *Pool) takeFromNewSlab(r *request, size int64) (*block, error) {
	b, err := p.addSlab(r.arena, size)
	if err != nil {
		r.noteRefusal(err, size)
		return nil, err
	}
	p.misses++
	b.segment.forOneBuffer = r.size > size/2 || r.arena.whole
	return p.heap.carve(b, 0, r.size), nil
}

// addSlab gives the free block that covers a new slab. The caller holds both locks.
func (p *Pool) addSlab(a *arena, size int64) (_ *block, err error) {
	s := &segment{arena: a, size: size, backedTo: size}
	if p.unlocked(func() { s.region, err = p.source.Alloc(size) }); err != nil {
		return nil, err
	}
	p.segments = append(p.segments, s)
	p.addReserved(a, size)
	return p.heap.add(s), nil
}
