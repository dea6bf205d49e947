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

	// A miss maps ahead by one part in aheadShare of what its arena has. While that is little it doubles the arena
	// instead, by up to minAhead, or minAheadSmall for small buffers.
	aheadShare    = 58
	minAhead      = 24 << 20
	minAheadSmall = 4 << 20
)

// layout is a plan for putting memory behind the pages of a block that have none.
type layout struct {
	segment *segment
	block   span     // in whole pages
	largest int64    // of a new chunk
	ahead   int64    // how far past the block a new chunk may reach
	room    int64    // the new memory that it may still take
	idle    []*chunk // that it may move or release, the first by choice
	spare   int64    // how much of room and idle the block does not need
	mapped  pageSet  // as the segment's will be

	releases []*chunk
	steps    []step
	called   bool // whether carrying it out called the source
}

// step puts a chunk at some pages: one that moves there, or a new one if it is nil.
type step struct {
	span
	chunk *chunk
}

// newLayout starts a plan for some bytes of an address range, whose chunks are to suit buffers of a size.
func (p *Pool) newLayout(s *segment, bytes span, size int64) *layout {
	page, limit := p.options.PageSize, p.options.Limit
	largest := max(limit/chunkShare, min(minChunk, limit/coarseShare))
	if size < page {
		largest = limit / chunkShare / 2
	}
	grown, doubling := s.arena.reserved, int64(minAhead)
	if s.arena == &p.heap.small {
		doubling = minAheadSmall
	}
	return &layout{
		segment: s, block: span{roundDown(bytes.lo, page), roundUp(bytes.hi, page)},
		largest: max(roundDown(min(largest, maxChunk), page), page),
		ahead:   roundDown(max(grown/aheadShare, min(grown, doubling)), page),
		spare:   -s.missing(bytes), mapped: slices.Clone(s.mapped),
	}
}

// missing is how much memory some bytes lack, in whole pages.
func (s *segment) missing(bytes span) (total int64) {
	if !s.isSlab() {
		for run := range s.runs(false, bytes) {
			total += run.size()
		}
	}
	return total
}

// allow lets the layout take new memory.
func (l *layout) allow(bytes int64) {
	bytes = roundDown(bytes, 1<<l.segment.pageLog)
	l.room += bytes
	l.spare += bytes
}

// offer lets the layout use an idle chunk, unless that is behind the block already.
func (l *layout) offer(c *chunk) {
	if c.offered != l && (c.home.segment != l.segment || !c.home.overlaps(l.block)) {
		c.offered, l.idle = l, append(l.idle, c)
		l.spare += c.size
	}
}

// formerHomes yields the mappings that chunks have left in the block, and where the next requests are likely to go.
func (l *layout) formerHomes(yield func(*mapping)) {
	l.segment.mappingsIn(span{l.block.lo, l.block.hi + maxChunk}, func(m *mapping) {
		if m != m.chunk.home {
			yield(m)
		}
	})
}

// fill makes the plan. The spare must not be negative.
func (l *layout) fill() {
	block := l.block
	if len(l.idle) != 0 {
		// Chunks that have been here before come back for nothing.
		l.formerHomes(func(m *mapping) {
			beyond := m.size() - max(0, min(m.hi, block.hi)-max(m.lo, block.lo))
			if m.chunk.offered == l && beyond <= l.spare {
				l.add(step{m.span, m.chunk}, beyond)
			}
		})
	}
	for at := l.next(block.lo, block.hi, false); at < block.hi; at = l.next(at, block.hi, false) {
		vacant := l.next(at, min(l.segment.size, block.hi+l.spare), true) - at
		needed := min(vacant, block.hi-at)
		size := min(vacant, l.largest, needed+l.ahead)
		var c *chunk
		if size > l.room {
			if c = l.idleChunk(vacant); c != nil {
				size = c.size
			} else if size = l.room; size < min(needed, l.largest) && l.releaseOne() {
				continue
			}
		}
		l.add(step{span{at, at + size}, c}, max(0, size-needed))
	}
}

// next is the first address from at on that will have memory behind it, or that will have none; or else end.
func (l *layout) next(at, end int64, mapped bool) int64 {
	log := l.segment.pageLog
	return l.mapped.next(at>>log, end>>log, mapped) << log
}

// add appends a step, so much of which lies beyond the block.
func (l *layout) add(s step, beyond int64) {
	if s.chunk == nil {
		l.room -= s.size()
	} else {
		s.chunk.offered = nil
	}
	l.spare -= beyond
	l.mapped.set(s.lo>>l.segment.pageLog, s.hi>>l.segment.pageLog, true)
	l.steps = append(l.steps, s)
}

// idleChunk is the first still on offer that is no larger than size, or nil.
func (l *layout) idleChunk(size int64) *chunk {
	for len(l.idle) != 0 && l.idle[0].offered != l {
		l.idle = l.idle[1:]
	}
	for _, c := range l.idle {
		if c.offered == l && c.size <= size {
			return c
		}
	}
	return nil
}

// releaseOne turns an idle chunk into room, for when all are too large for the place.
func (l *layout) releaseOne() bool {
	c := l.idleChunk(maxLimit)
	if c != nil {
		c.offered, l.releases = nil, append(l.releases, c)
		l.room += c.size
	}
	return c != nil
}

func (l *layout) newBytes() (total int64) {
	for _, s := range l.steps {
		if s.chunk == nil {
			total += s.size()
		}
	}
	return total
}
