package bufpool

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// piece is a chunk or a slab that no buffer has a part of.
type piece struct {
	block *block // that it lies in, until the heap next changes
	span
	chunk   *chunk // nil for a slab
	segment *segment
	freedAt uint64 // of the last work that may still use it; 0 if there is none
}

func (p piece) overlaps(s *segment, bytes span) bool { return p.segment == s && p.span.overlaps(bytes) }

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

// loose is the memory that the pool could move or release, in the order in which it should.
type loose struct{ idle, busy []piece }

// loosePieces starts with the largest free blocks, which best fit comes to last, and at the end of each, since requests
// are placed at the start. The caller holds both locks.
func (p *Pool) loosePieces(yield func(piece) bool) {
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
			if at = m.lo; m == m.chunk.home && b.contains(m) && !found(b, m.span, m.chunk) {
				return
			}
		}
	}
}

// findLoose puts the busy pieces in the order in which they were freed.
func (p *Pool) findLoose() (l loose) {
	for found := range p.loosePieces {
		if found.freedAt == 0 {
			l.idle = append(l.idle, found)
		} else {
			l.busy = append(l.busy, found)
		}
	}
	slices.SortStableFunc(l.busy, func(a, b piece) int { return cmp.Compare(a.freedAt, b.freedAt) })
	return l
}

func (b *block) contains(m *mapping) bool {
	return b.segment == m.segment && b.offset <= m.lo && m.hi <= b.end()
}

// blockAround is the free block that contains a mapping, or nil.
func (a *arena) blockAround(m *mapping) *block {
	for b := range a.falling {
		if b.contains(m) {
			return b
		}
		if b.bin < binOf(m.size()) {
			break
		}
	}
	return nil
}

// only is the pieces that pass a test.
func (l loose) only(test func(piece) bool) loose {
	fails := func(p piece) bool { return !test(p) }
	return loose{slices.DeleteFunc(slices.Clone(l.idle), fails), slices.DeleteFunc(slices.Clone(l.busy), fails)}
}

// claim takes pieces out of every other request's reach. The caller holds both locks.
func (p *Pool) claim(pieces []piece) (claims []*block) {
	// Carving leaves what follows in the same free block, so going upwards keeps each piece's block right.
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.lo, b.lo) })
	for _, piece := range pieces {
		claims = append(claims, p.heap.carve(piece.block, piece.lo, piece.size()))
		p.claimed += piece.size()
	}
	return claims
}

// endClaim wakes the requests that found no memory while some was claimed. The caller holds the pool's lock.
func (p *Pool) endClaim(bytes int64) {
	p.claimed -= bytes
	if p.unclaimed != nil {
		close(p.unclaimed)
		p.unclaimed = nil
	}
}

// release gives the source idle pieces. The caller holds both locks, and this releases the pool's. If the source
// allows it, growing is released for a while too.
func (p *Pool) release(idle []piece) (err error) {
	all := loose{idle: idle}
	chunks := all.only(func(p piece) bool { return p.chunk != nil }).idle
	slabs := p.claim(all.only(func(p piece) bool { return p.chunk == nil }).idle)
	for _, piece := range chunks {
		piece.chunk.setUsable(false)
		p.addReserved(piece.chunk.maker, -piece.size())
	}
	for _, b := range slabs {
		p.segments = slices.DeleteFunc(p.segments, func(s *segment) bool { return s == b.segment })
	}
	p.mu.Unlock()
	for _, piece := range chunks {
		err = errors.Join(err, piece.chunk.release())
	}
	if len(slabs) == 0 {
		return err
	}

	// A driver may wait until the device is idle to release a slab, which must hold up no other request.
	p.releasing.Add(1)
	p.growing.Unlock()
	for _, b := range slabs {
		err = errors.Join(err, b.segment.region.Free())
	}
	p.releasing.Done()
	p.growing.Lock()
	p.lock()
	defer p.mu.Unlock()
	for _, b := range slabs {
		if !p.closed.Load() {
			p.addReserved(b.segment.arena, -b.size)
		}
		p.heap.taken -= b.size
		p.heap.retire(b)
		p.endClaim(b.size)
	}
	return err
}
