package bufpool

import (
	"iter"
	"math/bits"
)

const (
	minAlignmentLog = 8
	minAlignment    = 1 << minAlignmentLog
	subBinsLog      = 5
	binCount        = (63 - minAlignmentLog) << subBinsLog
	noBin           = -1
	// fitScan bounds the search of a request's own bin, the only one whose blocks may be too small for it.
	fitScan = 6
	// bestScan bounds the search of a bin for the very best fit.
	bestScan = 64
)

// bins indexes free blocks by size: 32 lists for each doubling, under a two-level bitmap.
type bins struct {
	usedWords uint64
	used      [binCount/64 + 1]uint64
	heads     [binCount]*block
}

func binOf(size int64) int {
	log := bits.Len64(uint64(size)) - 1
	return (log-minAlignmentLog-1)<<subBinsLog + int(size>>(uint(log-subBinsLog)&63))
}

// roundUpToClass gives the largest aligned size of a class, of which each doubling has 1<<perDoublingLog.
func roundUpToClass(size, alignment int64, perDoublingLog int) int64 {
	return roundUp(size, max(alignment, 1<<(bits.Len64(uint64(size))-1-perDoublingLog)))
}

// rightBin is the bin of a free block's size. The end of a slab of initial memory goes last instead, as the end of an
// address range does, so that a pool.initial which is enough for pages is enough for slabs.
func (b *block) rightBin() int {
	if s := b.segment; b.next == nil && s.initial != 0 && s.isSlab() && b.arena == s.arena {
		return binCount - 1
	}
	return binOf(b.size)
}

func (x *bins) insert(b *block, bin int) {
	head := x.heads[bin]
	b.bin, b.prevFree, b.nextFree = bin, nil, head
	x.heads[bin] = b
	if head != nil {
		head.prevFree = b
		return
	}
	x.used[bin>>6] |= 1 << (bin & 63)
	x.usedWords |= 1 << (bin >> 6 & 63)
}

func (x *bins) remove(b *block) {
	bin := b.bin
	b.bin = noBin
	if b.nextFree != nil {
		b.nextFree.prevFree = b.prevFree
	}
	if b.prevFree != nil {
		b.prevFree.nextFree = b.nextFree
		return
	}
	if x.heads[bin] = b.nextFree; b.nextFree == nil {
		if x.used[bin>>6] &^= 1 << (bin & 63); x.used[bin>>6] == 0 {
			x.usedWords &^= 1 << (bin >> 6 & 63)
		}
	}
}

// resized refiles a free block whose size has changed.
func (x *bins) resized(b *block) {
	if bin := b.rightBin(); bin != b.bin {
		x.remove(b)
		x.insert(b, bin)
	}
}

// from is the first bin in use at or above bin, or noBin.
func (x *bins) from(bin int) int {
	word := bin >> 6
	if rest := x.used[word] >> (bin & 63); rest != 0 {
		return bin + bits.TrailingZeros64(rest)
	}
	above := x.usedWords >> ((word + 1) & 63)
	if above == 0 {
		return noBin
	}
	word += 1 + bits.TrailingZeros64(above)
	return word<<6 + bits.TrailingZeros64(x.used[word])
}

// bestFit is the smallest free block that will do, and the lowest of equals; or nil.
func (x *bins) bestFit(size int64) (best *block) {
	for bin := x.from(binOf(size)); bin != noBin; bin = x.from(bin + 1) {
		for b, seen := x.heads[bin], 0; b != nil && seen < bestScan; b, seen = b.nextFree, seen+1 {
			if b.size >= size && (best == nil || b.size < best.size || b.size == best.size && b.offset < best.offset) {
				best = b
			}
		}
		if best != nil {
			break
		}
	}
	return best
}

// goodFit is bestFit for small blocks, of which a bin may hold thousands. It looks at only a few, and so may be out by
// the width of a bin.
func (x *bins) goodFit(size int64) *block {
	bin := binOf(size)
	var best *block
	for b, seen := x.heads[bin], 0; b != nil && seen < fitScan; b, seen = b.nextFree, seen+1 {
		if b.size == size {
			return b
		}
		if b.size > size && (best == nil || b.size < best.size) {
			best = b
		}
	}
	if best == nil {
		if bin = x.from(bin + 1); bin != noBin {
			best = x.heads[bin]
		}
	}
	return best
}

// rising yields the free blocks from the bin of size upwards.
func (x *bins) rising(size int64) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		for bin := x.from(binOf(size)); bin != noBin; bin = x.from(bin + 1) {
			for b := x.heads[bin]; b != nil; b = b.nextFree {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// falling yields the free blocks from the largest bin downwards.
func (x *bins) falling(yield func(*block) bool) {
	for word := bits.Len64(x.usedWords) - 1; word >= 0; word-- {
		for used := x.used[word]; used != 0; {
			bit := bits.Len64(used) - 1
			used &^= 1 << bit
			for b := x.heads[word<<6+bit]; b != nil; b = b.nextFree {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// largest is a free block from the largest bin, of which there must be one.
func (x *bins) largest() *block {
	word := bits.Len64(x.usedWords) - 1
	return x.heads[word<<6+bits.Len64(x.used[word])-1]
}
