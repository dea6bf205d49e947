package bufpool

// layoutWithMoves starts a plan that may use idle chunks, or is nil if they and the room are too little. The caller
// holds both locks.
func (p *Pool) layoutWithMoves(r *request, s spot) *layout {
	l := p.newLayout(s.block.segment, s.bytes(r.size), r.size)
	l.allow(p.sureRoom(r))
	var last *block
	l.formerHomes(func(m *mapping) {
		if home := m.chunk.home; last == nil || !last.contains(home) {
			last = home.segment.arena.blockAround(home)
		}
		if last != nil && last.busy.delay(nil, m.chunk.home.span, 1) == 0 {
			l.offer(m.chunk)
		}
	})
	for piece := range p.loosePieces {
		// A little to spare gives a choice of sizes, and lets the last chunk reach past the block.
		if l.spare >= maxChunk {
			break
		}
		if piece.chunk != nil && piece.freedAt == 0 {
			l.offer(piece.chunk)
		}
	}
	// A source that has refused is asked for no more than must be.
	if l.spare < 0 && r.refusal != nil && -l.spare <= p.hopedRoom(r) {
		l.allow(-l.spare)
	}
	if l.spare < 0 {
		return nil
	}
	return l
}

// move carries out a plan that may move chunks.
func (p *Pool) move(r *request, s spot, l *layout) outcome {
	if len(l.idle) != 0 {
		p.maxSmall = max(p.maxSmall, maxTiny)
	}
	ceiling := p.hopedRoom(r)
	b, err := p.back(r, s, l)
	return r.unlessRefused(b, err, ceiling)
}

// bestMoves finds the address where moving chunks can do the most, and waits for busy ones if they are needed.
func (p *Pool) bestMoves(a *arena, r *request, free loose) outcome {
	var best option
	p.scan(a, r.size, fullScan, func(b *block) bool {
		for _, at := range [...]int64{b.offset, b.end() - r.size} {
			// The far end of a range is of no use, since nothing is mapped there.
			if b.segment.isSlab() || at != b.offset && b.next == nil {
				break
			}
			o := p.weigh(r, spot{b, at}, free)
			if best.block == nil || o.lacksIdle <= 0 || o.lacksAll < best.lacksAll {
				if best = o; o.lacksIdle <= 0 {
					return true
				}
			}
		}
		return false
	})
	switch {
	case best.block == nil:
		p.mu.Unlock()
		return outcome{err: p.addRange(a)}
	case best.lacksIdle <= 0:
		return p.move(r, best.spot, p.layoutWithMoves(r, best.spot))
	case best.lacksAll <= 0:
		return p.waitFor(r, free.only(best.canUse), best.missing-roundDown(p.sureRoom(r), p.options.PageSize))
	}
	return p.exactSlab(a, r, free)
}

// option is a spot in an address range, and what it would take to put memory behind it.
type option struct {
	spot
	bytes   span
	missing int64
	// What would still be missing with the room and the idle chunks, and with the busy ones too.
	lacksIdle, lacksAll int64
}

func (o option) canUse(p piece) bool { return p.chunk != nil && !p.overlaps(o.block.segment, o.bytes) }

func (p *Pool) weigh(r *request, s spot, free loose) option {
	o := option{spot: s, bytes: s.bytes(r.size)}
	usable := func(pieces []piece) (total int64) {
		for i := range pieces {
			if o.canUse(pieces[i]) {
				total += pieces[i].size()
			}
		}
		return total
	}
	o.missing = s.block.segment.missing(o.bytes)
	o.lacksIdle = o.missing - usable(free.idle) - p.hopedRoom(r)
	o.lacksAll = o.lacksIdle - usable(free.busy)
	return o
}
