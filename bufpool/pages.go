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

// addRange reserves addresses for an arena. If the source has too few, the arena grows by slabs from then on.
func (p *Pool) addRange(a *arena) error {
	page := p.options.PageSize
	size := roundUp(p.options.Limit*rangeFactor, page)
	if a == &p.heap.small {
		size = roundUp(p.options.Limit/smallRangeShare+maxSmall, page)
	}
	region, err := p.source.Reserve(size)
	p.lock()
	defer p.mu.Unlock()
	if errors.Is(err, ErrOutOfMemory) {
		a.slabs = true
		return nil
	}
	if err == nil {
		s := &segment{region: region, arena: a, size: size, pageLog: uint(bits.TrailingZeros64(uint64(page)))}
		p.segments = append(p.segments, s)
		p.heap.add(s)
	}
	return err
}

// growByChunks is for a caller that holds growing.
func (p *Pool) growByChunks(a *arena, r *request) (*block, error) {
	p.lock()
	s := p.address(a, r.user, r.size)
	if s.block == nil {
		p.mu.Unlock()
		if err := p.addRange(a); err != nil {
			return nil, err
		}
		return p.takeMore(a, r)
	}
	l := p.newLayout(s.block.segment, s.bytes(r.size), r.size)
	if r.detour {
		l.ahead = 0
	}
	if l.allow(p.room()); l.spare < 0 {
		p.mu.Unlock()
		return nil, errNoRoom
	}
	return p.back(r, s, l)
}

// mapFree puts new memory behind free pages. Buffers of any size may land there, so the chunks are those that suit the
// smallest. The caller holds growing.
func (p *Pool) mapFree(s *segment, pages span) error {
	l := p.newLayout(s, pages, 0)
	l.allow(pages.size())
	l.fill()
	made, err := l.carryOut(p.options.AliasesChunks)
	p.lock()
	defer p.mu.Unlock()
	p.account(l, made)
	return err
}

// back takes a spot and puts memory behind it. The caller holds both locks, and this releases the pool's.
func (p *Pool) back(r *request, s spot, l *layout) (*block, error) {
	b := p.heap.carve(s.block, s.at, r.size)
	if b.segment.backed(b.offset, b.size) {
		p.mu.Unlock()
		return b, nil
	}
	l.fill()
	for _, c := range l.releases {
		c.setUsable(false)
	}
	for _, s := range l.steps {
		if s.chunk != nil {
			s.chunk.setUsable(false)
		}
	}
	p.mu.Unlock()

	made, err := l.carryOut(p.options.AliasesChunks)

	p.lock()
	defer p.mu.Unlock()
	p.account(l, made)
	if err != nil {
		p.heap.restore(b)
		r.noteRefusal(err, l.newBytes())
		return nil, err
	}
	if l.called {
		p.misses++
	}
	return b, nil
}

// carryOut calls the source. It takes new memory before it moves any, so that a refusal leaves every chunk where it
// was. The caller holds growing.
func (l *layout) carryOut(aliases bool) (made []*chunk, err error) {
	for _, c := range l.releases {
		err = errors.Join(err, c.release())
	}
	for _, s := range l.steps {
		if s.chunk == nil && err == nil {
			var c *chunk
			if c, err = newChunk(l.segment, s.span); err == nil {
				made = append(made, c)
			}
		}
	}
	l.called = len(made) != 0
	for _, s := range l.steps {
		if s.chunk != nil && err == nil {
			l.called = l.called || !s.chunk.isMappedAt(l.segment, s.span)
			err = s.chunk.move(l.segment, s.span, aliases)
		}
	}
	for ; err != nil && len(made) != 0; made = made[1:] {
		err = errors.Join(err, made[0].release())
	}
	return made, err
}

// account brings the pool up to date with what a layout did. The caller holds both locks.
func (p *Pool) account(l *layout, made []*chunk) {
	for _, c := range l.releases {
		p.addReserved(c.maker, -c.size)
	}
	for _, c := range made {
		p.addReserved(c.maker, c.size)
		c.setUsable(true)
	}
	for _, s := range l.steps {
		switch c := s.chunk; {
		case c == nil:
		case c.home.real:
			c.setUsable(true)
		default:
			p.addReserved(c.maker, -c.size)
			_ = c.release() // a failed move has lost it, so this calls nothing
		}
	}
}
