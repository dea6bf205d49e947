package bufpool

import "slices"

// The source's time goes by the chunk, not the byte, so chunks are as large as they can be without much waste.
const (
	// One buffer keeps its whole chunk from moving, so a chunk is at most one part in chunkShare of the limit, or half
	// that if it is made for a small buffer. Chunks for large buffers are never held below minChunk, where their
	// number would cost more than their size, unless that is more than one part in coarseShare of the limit.
	chunkShare  = 1024
	coarseShare = 128
	minChunk    = 8 << 20
	maxChunk    = 128 << 20
	// Once buffers fill all but one part in lastShare of the limit, a chunk is one page, so that small holes can move.
	lastShare = 12

	// A miss maps ahead by one part in aheadShare of what its arena has. While that is little it doubles the arena
	// instead, by up to minAhead, or minAheadSmall for small buffers.
	aheadShare    = 58
	minAhead      = 24 << 20
	minAheadSmall = 4 << 20
)

// plan says how to put memory behind the pages of a block that have none.
type plan struct {
	segment  *segment
	block    span     // in whole pages
	maxChunk int64    // the largest new chunk
	ahead    int64    // how far past the block a new chunk may reach
	room     int64    // the new memory that it may still take
	idle     []*chunk // that it may move or release, the first by choice
	spare    int64    // how much of room and idle the block does not need; negative if they are too little

	// The steps, in the order in which they are carried out.
	releases     []*chunk
	newChunks    []span
	moves        []move
	newBytes     int64
	mapped       pageSet // as the segment's will be after them
	calledSource bool
}

type move struct {
	chunk *chunk
	to    span
}

// newPlan starts a plan for some bytes of an address range, whose chunks are to suit buffers of a size.
func (p *Pool) newPlan(s *segment, bytes span, size int64) *plan {
	page, limit := p.options.PageSize, p.options.Limit
	largest := max(limit/chunkShare, min(minChunk, limit/coarseShare))
	if size < page {
		largest = limit / chunkShare / 2
	}
	if limit-p.heap.taken < limit/lastShare {
		largest = page
	}
	grown, doubling := s.arena.reserved, int64(minAhead)
	if s.arena == &p.heap.small {
		doubling = minAheadSmall
	}
	return &plan{
		segment: s, block: span{roundDown(bytes.lo, page), roundUp(bytes.hi, page)}, spare: -s.missing(bytes),
		maxChunk: max(roundDown(min(largest, maxChunk), page), page),
		ahead:    roundDown(max(grown/aheadShare, min(grown, doubling)), page),
	}
}

// missing is how much memory some bytes of an address range lack, in whole pages.
func (s *segment) missing(bytes span) (total int64) {
	for run := range s.runs(false, bytes) {
		total += run.size()
	}
	return total
}

// allow lets the plan take new memory.
func (pl *plan) allow(bytes int64) {
	bytes = roundDown(bytes, 1<<pl.segment.pageLog)
	pl.room += bytes
	pl.spare += bytes
}

// couldMove reports whether a chunk is not behind the block already.
func (pl *plan) couldMove(c *chunk) bool {
	return c.current.segment != pl.segment || !c.current.overlaps(pl.block)
}

// offer lets the plan use an idle chunk.
func (pl *plan) offer(c *chunk) {
	if c.offered != pl && pl.couldMove(c) {
		c.offered, pl.idle = pl, append(pl.idle, c)
		pl.spare += c.size
	}
}

// earlierMappings yields the mappings that chunks have left in the block, and where the next requests are likely to go.
func (pl *plan) earlierMappings(yield func(*mapping)) {
	pl.segment.mappingsIn(span{pl.block.lo, pl.block.hi + maxChunk}, func(m *mapping) {
		if m != m.chunk.current && !m.vacated {
			yield(m)
		}
	})
}

// chooseSteps completes a plan whose spare is not negative.
func (pl *plan) chooseSteps() {
	block := pl.block
	pl.mapped = slices.Clone(pl.segment.mapped)
	// Chunks that have been here before come back for nothing.
	pl.earlierMappings(func(m *mapping) {
		beyond := m.size() - max(0, min(m.hi, block.hi)-max(m.lo, block.lo))
		if m.chunk.offered == pl && beyond <= pl.spare {
			pl.addStep(m.chunk, m.span, beyond)
		}
	})
	for at := pl.next(block.lo, block.hi, false); at < block.hi; at = pl.next(at, block.hi, false) {
		vacant := pl.next(at, min(pl.segment.size, block.hi+pl.spare), true) - at
		needed := min(vacant, block.hi-at)
		size := min(vacant, pl.maxChunk, needed+pl.ahead)
		var c *chunk
		if size > pl.room {
			if c = pl.idleChunk(vacant); c != nil {
				size = c.size
			} else if size = pl.room; size < min(needed, pl.maxChunk) && pl.releaseOne() {
				continue
			}
		}
		pl.addStep(c, span{at, at + size}, max(0, size-needed))
	}
}

// next is the first address from at on that will have memory behind it, or that will have none; or else end.
func (pl *plan) next(at, end int64, mapped bool) int64 {
	log := pl.segment.pageLog
	return pl.mapped.next(at>>log, end>>log, mapped) << log
}

// addStep puts an idle chunk, or if that is nil a new one, at some pages, so many bytes of which lie beyond the block.
func (pl *plan) addStep(c *chunk, pages span, beyond int64) {
	if c == nil {
		pl.newChunks = append(pl.newChunks, pages)
		pl.newBytes += pages.size()
		pl.room -= pages.size()
	} else {
		c.offered, pl.moves = nil, append(pl.moves, move{c, pages})
	}
	pl.spare -= beyond
	pl.mapped.set(pages.lo>>pl.segment.pageLog, pages.hi>>pl.segment.pageLog, true)
}

// idleChunk is the first still on offer that is no larger than size, or nil.
func (pl *plan) idleChunk(size int64) *chunk {
	for len(pl.idle) != 0 && pl.idle[0].offered != pl {
		pl.idle = pl.idle[1:]
	}
	for _, c := range pl.idle {
		if c.offered == pl && c.size <= size {
			return c
		}
	}
	return nil
}

// releaseOne turns an idle chunk into room, for when all are too large for the place.
func (pl *plan) releaseOne() bool {
	c := pl.idleChunk(maxLimit)
	if c != nil {
		c.offered, pl.releases = nil, append(pl.releases, c)
		pl.room += c.size
	}
	return c != nil
}
