package bufpool

import (
	"errors"
	"slices"
)

// leastRelocated is the size from which a buffer that cannot grow in place takes its chunks along. Copying a smaller
// one is quicker than mapping, and room for two is not missed.
func (p *Pool) leastRelocated() int64 { return max(min(32<<20, p.options.Limit/64), 2*maxSmall) }

// relocation is a buffer on its way to addresses with room to grow.
type relocation struct {
	pool     *Pool
	from, to *block
	// leaving are the mappings of the chunks that go along, which follow each other. Arriving are their new ones.
	leaving, arriving []*mapping
}

// vacated is addresses that chunks have left, and through which earlier work may still reach them. Until that is
// complete they stay taken and count as mapped, so that nothing unmaps them.
type vacated struct {
	*block
	mappings []*mapping
}

func (f *Front) relocate(h Handle, size, padded int64, copyPart func(to, from Handle, lo, hi int64) error,
) (resized Handle, err error) {
	p := f.pool
	r := &relocation{pool: p, from: h.lease.block}
	if r.from.segment.isSlab() || padded < p.leastRelocated() {
		return Handle{}, errHemmedIn
	}
	h.uses().poll()
	earlier := h.uses() // the copies of the edges touch no chunk that goes along
	if err = r.prepare(padded, len(earlier.all) == 0); err == nil {
		err = r.copyEdges(Handle{lease: &lease{front: f, block: r.to, size: size}}, h, copyPart)
	}
	if err == nil && !p.options.AliasesChunks && len(r.leaving) != 0 {
		if err = earlier.await(); err == nil {
			p.growing.Lock()
			err = r.copyChunks(r.arriving, r.leaving)
			p.growing.Unlock()
		}
	}
	if err == nil {
		resized, err = h.renew(size, func() {
			r.to.inheritUses(r.from.marks)
			r.to.passOnMarks()
			h.lease.block = r.to
		})
	}
	p.lockBoth()
	defer p.unlockBoth()
	switch {
	case p.closed.Load() || r.to == nil:
	case err != nil:
		err = errors.Join(err, r.undo())
	default:
		r.finish()
	}
	return resized, err
}

// uses is the work that may still use the buffer.
func (h Handle) uses() (work markSet) {
	held, err := h.Lock()
	if err != nil {
		return work // the pool has closed, as the next step finds
	}
	defer held.Unlock()
	for _, m := range h.lease.block.marks {
		if m.Pending() {
			work.add(m.Mark)
		}
	}
	return work
}

// prepare takes the new block, and puts behind it the chunks that go along and memory for the rest.
func (r *relocation) prepare(size int64, idle bool) (err error) {
	p, from := r.pool, r.from
	p.lockBoth()
	defer p.unlockBoth()
	if p.closed.Load() {
		return ErrClosed
	} else if p.sealed {
		return errNoRoom
	}
	s, err := p.bareSpot(size+p.headroomFor(size), from.offset%p.options.PageSize)
	if err != nil {
		return err
	}
	r.to = p.heap.carve(s.block, s.at, size)
	// Without aliases the chunks can go only once the buffer is idle, which is worth waiting for only if memory is short.
	if p.options.AliasesChunks || p.options.CopyChunk != nil && (idle || p.room() < size) {
		from.segment.mappingsIn(from.bytes(), func(m *mapping) {
			if from.contains(m) {
				r.leaving = append(r.leaving, m)
			}
		})
	}
	to, shift := r.to.segment, r.to.offset-from.offset
	for _, old := range r.leaving {
		m := &mapping{segment: to, span: span{old.lo + shift, old.hi + shift}, chunk: old.chunk, unmapped: true}
		p.unlocked(func() {
			if err = to.unmapAll(m.span); err == nil && p.options.AliasesChunks {
				err = to.region.Alias(m.lo, from.segment.region, old.lo, m.size())
				m.unmapped = err != nil
			}
		})
		if err != nil {
			return err
		}
		r.arriving, m.chunk.mappings = append(r.arriving, m), append(m.chunk.mappings, m)
		to.setMapping(m.span, m)
		to.setMapped(m.span, true)
		p.heap.taken -= m.size() // both blocks have these bytes, which count once
	}
	return p.back(r.to, size)
}

// bareSpot finds free addresses with no memory behind them, so many bytes into a page. The caller holds both locks.
func (p *Pool) bareSpot(size, intoPage int64) (spot, error) {
	a, page := &p.heap.large, p.options.PageSize
	for added := false; ; added = true {
		for b := range a.rising(size) {
			if b.segment.isSlab() {
				continue
			}
			for run := range b.segment.runs(false, b.bytes()) {
				if at := max(run.lo, roundUp(b.offset, page)) + intoPage; at+size <= min(run.hi, b.end()) {
					return spot{b, at}, nil
				}
			}
		}
		if added || a.slabs {
			return spot{}, errHemmedIn
		}
		if err := p.addRange(a); err != nil {
			return spot{}, err
		}
	}
}

// carried is the bytes of the old block whose chunks go along.
func (r *relocation) carried() span {
	if len(r.leaving) == 0 {
		return span{r.from.end(), r.from.end()}
	}
	return span{r.leaving[0].lo, r.leaving[len(r.leaving)-1].hi}
}

func (r *relocation) copyEdges(to, from Handle, copyPart func(to, from Handle, lo, hi int64) error) error {
	carried, start := r.carried(), r.from.offset
	if err := copyPart(to, from, 0, carried.lo-start); err != nil {
		return err
	}
	return copyPart(to, from, carried.hi-start, r.from.size)
}

// copyChunks moves idle chunks one by one, for a source that has no aliases. It passes over those that are where they
// should be. The caller holds growing.
func (r *relocation) copyChunks(to, from []*mapping) error {
	for i, m := range to {
		if !m.unmapped {
			continue
		}
		if err := m.segment.region.Map(m.lo, m.size()); err != nil {
			return err
		}
		m.unmapped = false
		r.pool.options.CopyChunk(m.segment.region, m.lo, from[i].segment.region, from[i].lo, m.size())
		if err := from[i].unmap(); err != nil {
			return err
		}
	}
	return nil
}

// undo leaves the chunks where they were, and frees the new block. The caller holds both locks.
func (r *relocation) undo() (err error) {
	r.pool.unlocked(func() {
		err = r.copyChunks(r.leaving, r.arriving)
		for _, m := range r.arriving {
			err = errors.Join(err, m.remove())
		}
	})
	for _, m := range r.arriving {
		m.segment.setMapped(m.span, false)
		r.pool.heap.taken += m.size()
	}
	r.to.passOnMarks()
	r.pool.heap.restore(r.to)
	return err
}

// finish makes the chunks' new mappings current, and frees the old block. The caller holds both locks.
func (r *relocation) finish() {
	p, h, old, carried := r.pool, &r.pool.heap, r.from, r.carried()
	p.keepHeadroom(r.to)
	old.passOnMarks()
	if len(r.leaving) == 0 {
		h.restore(old)
		return
	}
	for i, m := range r.arriving {
		m.chunk.current, r.leaving[i].vacated = m, true
	}
	h.shrink(old, carried.hi-old.offset)
	if carried.lo > old.offset {
		head := h.cut(old, carried.lo-old.offset)
		head.inheritUses(old.marks)
		h.restore(head)
	}
	p.vacated = append(p.vacated, vacated{old, r.leaving})
	p.freeVacated()
}

// freeVacated frees the addresses that no work uses any more. The caller holds both locks.
func (p *Pool) freeVacated() {
	p.vacated = slices.DeleteFunc(p.vacated, func(v vacated) bool {
		if v.passOnMarks(); len(v.marks) != 0 {
			return false
		}
		for _, m := range v.mappings {
			m.vacated = false
		}
		v.segment.setMapped(v.bytes(), false)
		p.heap.taken += v.size
		p.heap.restore(v.block)
		return true
	})
}
