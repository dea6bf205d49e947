package bufpool

import (
	"errors"
	"math/bits"
)

// An address range spans rangeFactor times the limit, so that holes between buffers cost addresses only. One for small
// buffers is one part in smallRangeShare of it, since they can as well lie in several.
const (
	rangeFactor     = 4
	smallRangeShare = 16
)

// The callers of this file's methods of Pool hold both of its locks.

// addRange reserves addresses for an arena. If the source has too few, the arena grows by slabs from then on.
func (p *Pool) addRange(a *arena) (err error) {
	page, limit := p.options.PageSize, p.options.Limit
	s := &segment{arena: a, size: roundUp(limit*rangeFactor, page), pageLog: uint(bits.TrailingZeros64(uint64(page)))}
	if a == &p.heap.small {
		s.size = roundUp(limit/smallRangeShare+maxSmall, page)
	}
	p.unlocked(func() { s.region, err = p.source.Reserve(s.size) })
	if errors.Is(err, ErrOutOfMemory) {
		a.slabs = true
		return nil
	}
	if err == nil {
		p.segments = append(p.segments, s)
		p.heap.add(s)
	}
	return err
}

func (p *Pool) growByChunks(r *request) (*block, error) {
	s := p.usualSpot(r.arena, r.user, r.size)
	if s.block == nil {
		if err := p.addRange(r.arena); err != nil {
			return nil, err
		}
		if r.arena.slabs {
			return p.growBySlab(r)
		}
		return p.growByChunks(r)
	}
	pl := p.newPlan(s.block.segment, s.bytes(r.size), r.size)
	if r.forOverlap {
		pl.ahead = 0
	}
	if pl.allow(p.room()); pl.spare < 0 {
		return nil, errNoRoom
	}
	return p.takeAndMap(r, s, pl)
}

// mapFree puts new memory behind free pages. Buffers of any size may land there, so the chunks are those that suit the
// smallest.
func (p *Pool) mapFree(s *segment, pages span) error {
	pl := p.newPlan(s, pages, 0)
	pl.allow(pages.size())
	return p.carryOut(pl)
}

// takeAndMap takes a spot, and puts memory behind it as a plan says.
func (p *Pool) takeAndMap(r *request, s spot, pl *plan) (*block, error) {
	b := p.heap.carve(s.block, s.at, r.size)
	if b.segment.backed(b.offset, b.size) {
		return b, nil
	}
	if err := p.carryOut(pl); err != nil {
		p.heap.restore(b)
		r.noteRefusal(err, pl.newBytes)
		return nil, err
	}
	if pl.calledSource {
		p.misses++
	}
	return b, nil
}

// carryOut keeps blocks out of the chunks that a plan releases or moves, while the source does that.
func (p *Pool) carryOut(pl *plan) (err error) {
	pl.chooseSteps()
	for _, c := range pl.releases {
		c.setUsable(false)
		p.addReserved(c.maker, -c.size)
	}
	for _, m := range pl.moves {
		m.chunk.setUsable(false)
	}
	var made []*chunk
	p.unlocked(func() { made, err = pl.callSource(p.options.AliasesChunks) })
	for _, c := range made {
		c.setUsable(true)
		p.addReserved(c.maker, c.size)
	}
	for _, m := range pl.moves {
		if c := m.chunk; c.current.unmapped {
			p.addReserved(c.maker, -c.size)
			_ = c.release() // a failed move has lost it, so this calls nothing
		} else {
			c.setUsable(true)
		}
	}
	return err
}

// callSource takes new memory before it moves any, so that a refusal leaves every chunk where it was.
func (pl *plan) callSource(aliases bool) (made []*chunk, err error) {
	for _, c := range pl.releases {
		err = errors.Join(err, c.release())
	}
	for i := 0; i < len(pl.newChunks) && err == nil; i++ {
		var c *chunk
		if c, err = newChunk(pl.segment, pl.newChunks[i]); err == nil {
			made, pl.calledSource = append(made, c), true
		}
	}
	for i := 0; i < len(pl.moves) && err == nil; i++ {
		m := pl.moves[i]
		pl.calledSource = pl.calledSource || !m.chunk.isMappedAt(pl.segment, m.to)
		err = m.chunk.move(pl.segment, m.to, aliases)
	}
	for ; err != nil && len(made) != 0; made = made[1:] {
		err = errors.Join(err, made[0].release())
	}
	return made, err
}
