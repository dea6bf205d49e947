package bufpool

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// piece is a chunk or a slab that no buffer has a part of. It is idle, or busy if work may still use it.
type piece struct {
	block *block // that it lies in, until the heap next changes
	span
	chunk   *chunk // nil for a slab
	segment *segment
	freedAt uint64 // of the last work that may still use it; 0 if it is idle
}

func (p piece) isChunk() bool { return p.chunk != nil }

func totalSize(pieces []piece) (total int64) {
	for i := range pieces {
		total += pieces[i].size()
	}
	return total
}

// enough is the first pieces that add up to so many bytes, or all of them.
func enough(pieces []piece, bytes int64) []piece {
	n := 0
	for ; n < len(pieces) && bytes > 0; n++ {
		bytes -= pieces[n].size()
	}
	return pieces[:n]
}

// unusedPieces starts with the largest free blocks, which best fit comes to last, and at the end of each, since
// requests are placed at the start. The caller holds both locks, as for the rest of this file.
func (p *Pool) unusedPieces(yield func(piece) bool) {
	found := func(b *block, bytes span, c *chunk) bool {
		return yield(piece{b, bytes, c, b.segment, b.busy.delay(nil, bytes, math.MaxUint64)})
	}
	for b := range p.heap.freeBlocks {
		s := b.segment
		if s.isSlab() && b.size == s.size && !found(b, b.bytes(), nil) {
			return
		}
		for at := min(b.end(), int64(len(s.mappings))<<s.pageLog); at-b.offset >= 1<<s.pageLog; {
			m := s.mappingAt(at - 1)
			if m == nil {
				at = roundDown(at-1, 1<<s.pageLog)
				continue
			}
			if at = m.lo; m == m.chunk.current && b.contains(m) && !found(b, m.span, m.chunk) {
				return
			}
		}
	}
}

// findUnused puts the busy pieces in the order in which they were freed.
func (p *Pool) findUnused() (idle, busy []piece) {
	for found := range p.unusedPieces {
		if found.freedAt == 0 {
			idle = append(idle, found)
		} else {
			busy = append(busy, found)
		}
	}
	slices.SortStableFunc(busy, func(a, b piece) int { return cmp.Compare(a.freedAt, b.freedAt) })
	return idle, busy
}

func (p *Pool) workOnFreeBlocks() (work markSet) {
	for b := range p.heap.freeBlocks {
		for s := b.busy.first; s != nil; s = s.next {
			if s.Pending() {
				work.add(s.Mark)
			}
		}
	}
	return work
}

func (b *block) contains(m *mapping) bool {
	return b.segment == m.segment && b.offset <= m.lo && m.hi <= b.end()
}

// blockAround is the free block that contains a mapping, or nil.
func blockAround(m *mapping) *block {
	for b := range m.segment.arena.rising(m.size()) {
		if b.contains(m) {
			return b
		}
	}
	return nil
}

// claim takes pieces out of every other request's reach.
func (p *Pool) claim(pieces []piece) (claims []*block) {
	// Carving leaves what follows in the same free block, so going upwards keeps each piece's block right.
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.lo, b.lo) })
	for _, piece := range pieces {
		claims = append(claims, p.heap.carve(piece.block, piece.lo, piece.size()))
		p.claimed += piece.size()
	}
	return claims
}

// endClaim wakes the requests that found no memory while some was claimed.
func (p *Pool) endClaim(bytes int64) {
	p.claimed -= bytes
	if p.claimEnded != nil {
		close(p.claimEnded)
		p.claimEnded = nil
	}
}

// release gives the source idle pieces. A driver may wait until the device is idle to release a slab, so that is done
// under no lock.
func (p *Pool) release(idle []piece) (err error) {
	var chunks []*chunk
	for _, piece := range idle {
		if c := piece.chunk; c != nil {
			c.setUsable(false)
			p.addReserved(c.maker, -c.size)
			chunks = append(chunks, c)
		}
	}
	slabs := p.claim(slices.DeleteFunc(slices.Clone(idle), piece.isChunk))
	for _, b := range slabs {
		p.segments = slices.DeleteFunc(p.segments, func(s *segment) bool { return s == b.segment })
	}
	p.unlocked(func() {
		for _, c := range chunks {
			err = errors.Join(err, c.release())
		}
	})
	if len(slabs) == 0 {
		return err
	}
	p.releasing.Add(1)
	p.bothUnlocked(func() {
		defer p.releasing.Done()
		for _, b := range slabs {
			err = errors.Join(err, b.segment.region.Free())
		}
	})
	for _, b := range slabs {
		if !p.closed.Load() {
			p.addReserved(b.arena, -b.size)
		}
		p.heap.taken -= b.size
		p.heap.recycle(b)
		p.endClaim(b.size)
	}
	return err
}
