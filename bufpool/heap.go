package bufpool

import "github.com/gpuyard/gpuyard/internal/progress"

// block is a range of one segment. The pool's lock guards it, except that whoever has taken it owns its marks and
// nextFree, and may read where it lies.
type block struct {
	offset, size       int64
	segment            *segment
	arena              *arena // its segment's, unless it is initial memory that is lent to small buffers
	bin                int    // noBin unless the block is free
	prev, next         *block
	prevFree, nextFree *block
	busy               busyList // while it is free
	marks              []mark   // while it is taken
	inline             [2]mark
}

func (b *block) end() int64 { return b.offset + b.size }

func (b *block) bytes() span { return span{b.offset, b.end()} }

func (b *block) isIn(a *arena) bool { return b != nil && b.arena == a }

func (b *block) isFreeIn(a *arena) bool { return b.isIn(a) && b.bin != noBin }

// arena is the blocks that serve one kind of request.
type arena struct {
	reserved int64 // the bytes that it took from the source and has not lost again
	slabs    bool  // whether it grows by slabs, as it must if the source has no pages or refuses addresses
	whole    bool  // whether a request takes all of a slab
	bins
}

// heap splits and merges blocks. Free neighbours of one arena are always merged.
type heap struct {
	taken int64  // bytes of the blocks that are not free
	frees uint64 // of blocks with marks
	// mayWait is false only if no free block has a mark, which spares reports a walk over them all.
	mayWait    bool
	spare      *block
	spareSpans *busySpan
	scratch    [fewMarks]progress.Mark
	history    sizeHistory
	// headrooms keep addresses for the buffers that they follow, which have grown. They are not free, nor counted as taken.
	headrooms []*block
	// Blocks of up to maxSmall bytes are small. Those of Front.AllocWhole are whole, whatever their size.
	small, large, whole arena
}

const blockBatch = 64

// freeBlocks yields each arena's free blocks, the largest first.
func (h *heap) freeBlocks(yield func(*block) bool) {
	for _, a := range [...]*arena{&h.large, &h.small, &h.whole} {
		for b := range a.falling {
			if !yield(b) {
				return
			}
		}
	}
}

func (h *heap) newBlock(s *segment, a *arena, offset, size int64) *block {
	if h.spare == nil {
		h.addSpares()
	}
	b := h.spare
	h.spare = b.nextFree
	b.segment, b.arena, b.offset, b.size = s, a, offset, size
	return b
}

func (h *heap) addSpares() {
	batch := make([]block, blockBatch)
	for i := range batch {
		batch[i].bin, batch[i].marks = noBin, batch[i].inline[:0]
		h.recycle(&batch[i])
	}
}

// recycle keeps a block that has no marks for reuse.
func (h *heap) recycle(b *block) { b.nextFree, h.spare = h.spare, b }

// add gives the heap a new segment, and returns the free block that covers it.
func (h *heap) add(s *segment) *block {
	b := h.newBlock(s, s.arena, 0, s.size)
	b.prev, b.next = nil, nil
	s.arena.insert(b, b.rightBin())
	return b
}

// carve takes size bytes at an offset within a free block. The bytes after them, if any, stay in that block.
func (h *heap) carve(free *block, at, size int64) *block {
	a := free.arena
	if a.whole {
		size = free.size
	}
	h.taken += size
	if at > free.offset {
		gap := h.cut(free, at-free.offset)
		gap.busy = h.splitSpans(&free.busy, at)
		a.insert(gap, binOf(gap.size))
	}
	b := free
	if free.size == size {
		a.remove(free)
	} else {
		b = h.cut(free, size)
		a.resized(free)
	}
	if free.busy.first != nil {
		h.inherit(b, &free.busy)
	}
	return b
}

// cut makes a block of the first bytes of another.
func (h *heap) cut(from *block, size int64) *block {
	b := h.newBlock(from.segment, from.arena, from.offset, size)
	from.offset, from.size = from.offset+size, from.size-size
	b.prev, b.next = from.prev, from
	if b.prev != nil {
		b.prev.next = b
	}
	from.prev = b
	return b
}

// restore frees a block.
func (h *heap) restore(b *block) {
	if b.size > maxSmall {
		h.history.noteFree(b.size)
		h.dropHeadroom(b)
	}
	b = h.enter(b)
	// Initial memory that was lent to small blocks goes back as soon as they have left it.
	if a := b.arena; a != b.segment.arena && (b.size >= loanSize || !b.prev.isIn(a) && !b.next.isIn(a)) {
		h.endLoan(b)
	}
}

// endLoan moves a free block from the small arena back to the large one.
func (h *heap) endLoan(b *block) {
	h.small.remove(b)
	b.arena = &h.large
	h.taken += b.size
	h.enter(b)
}

// enter puts a taken block among its arena's free ones, and gives the free block that it is then part of.
func (h *heap) enter(b *block) *block {
	h.taken -= b.size
	if len(b.marks) != 0 {
		h.frees++
		h.mayWait = true
		for i := range b.marks {
			h.addSpan(&b.busy, b.marks[i].Mark, b.bytes(), h.frees)
			b.marks[i].Clock = nil
		}
		b.marks = b.marks[:0]
	}
	a, before, after := b.arena, b.prev, b.next
	switch {
	case after.isFreeIn(a):
		h.merge(after, b, after)
		if before.isFreeIn(a) {
			a.remove(before)
			h.merge(after, before, after)
		}
		a.resized(after)
		return after
	case before.isFreeIn(a):
		h.merge(before, before, b)
		a.resized(before)
		return before
	}
	a.insert(b, b.rightBin())
	return b
}

// merge makes one block of two neighbours, of which into is the one that stays.
func (h *heap) merge(into, before, after *block) {
	if before.busy.first != nil || after.busy.first != nil {
		joined := h.joinSpans(before.busy, after.busy)
		before.busy, after.busy = busyList{}, busyList{}
		into.busy = joined
	}
	into.offset, into.size = before.offset, before.size+after.size
	if into == before {
		if into.next = after.next; into.next != nil {
			into.next.prev = into
		}
		h.recycle(after)
	} else {
		if into.prev = before.prev; into.prev != nil {
			into.prev.next = into
		}
		h.recycle(before)
	}
}
