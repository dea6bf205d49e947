package bufpool

import (
	"iter"
	"math/bits"
)

// Source is where a pool gets memory. Its calls, and its regions', may overlap.
// Exhaustion matches ErrOutOfMemory.
type Source interface {
	// Alloc makes a slab.
	Alloc(size int64) (Region, error)
	// Reserve makes an address range with no memory behind it. Only pools with a PageSize call it, and they grow by
	// slabs instead if it reports exhaustion.
	Reserve(size int64) (Region, error)
}

// Region is a slab or an address range. Only the latter has pages.
type Region interface {
	// Map puts one chunk of memory behind whole pages, all or none.
	Map(offset, size int64) error
	// Alias maps at offset the chunk that another range of the same source, or this one, has at fromOffset. The chunk's
	// memory lasts until its last mapping is unmapped. The pool uses one mapping at a time, and the contents carry over.
	// It is called only if Options.AliasesChunks is set.
	Alias(offset int64, from Region, fromOffset, size int64) error
	// Unmap undoes one Map or Alias, whose pages no work uses.
	Unmap(offset, size int64) error
	// Free releases a region that no work uses and that has no page mapped.
	Free() error
}

// segment is the pool's record of a region.
type segment struct {
	region       Region
	arena        *arena
	size         int64
	initial      int64   // the bytes below this are the pool's initial memory
	backedTo     int64   // every byte below this has memory behind it
	forOneBuffer bool    // whether it is a slab that was sized for one request
	pageLog      uint    // 0 for a slab
	mapped       pageSet // the pages that blocks may use: those of each chunk's current mapping
	// mappings has an entry for each page, as far as any is mapped. Pool.growing guards it.
	mappings []*mapping
}

// span is the bytes from lo up to hi.
type span struct{ lo, hi int64 }

func (s span) size() int64 { return s.hi - s.lo }

func (s span) overlaps(other span) bool { return s.lo < other.hi && other.lo < s.hi }

func (s *segment) isSlab() bool { return s.pageLog == 0 }

// backed reports whether memory is behind all these bytes.
func (s *segment) backed(at, size int64) bool {
	return at+size <= s.backedTo || s.pagesMapped(at, size)
}

func (s *segment) pagesMapped(at, size int64) bool {
	last := (at + size - 1) >> s.pageLog
	return s.mapped.next(at>>s.pageLog, last+1, false) > last
}

// setMapped notes that whole pages have been mapped or unmapped.
func (s *segment) setMapped(pages span, mapped bool) {
	s.mapped.set(pages.lo>>s.pageLog, pages.hi>>s.pageLog, mapped)
	s.backedTo = s.mapped.next(min(s.backedTo, pages.lo)>>s.pageLog, s.size>>s.pageLog, false) << s.pageLog
}

// runs yields, in whole pages, the runs that touch these bytes and have memory behind them, or that have none.
func (s *segment) runs(in bool, bytes span) iter.Seq[span] {
	return func(yield func(span) bool) {
		set, end := s.mapped, (bytes.hi-1)>>s.pageLog+1
		for page := set.next(bytes.lo>>s.pageLog, end, in); page < end; {
			stop := set.next(page, end, !in)
			if !yield(span{page << s.pageLog, stop << s.pageLog}) {
				return
			}
			page = set.next(stop, end, in)
		}
	}
}

// backedRuns yields the parts of a block that have memory behind them.
func (b *block) backedRuns(yield func(span) bool) {
	whole := b.bytes()
	if b.segment.backed(b.offset, b.size) {
		yield(whole)
		return
	}
	for run := range b.segment.runs(true, whole) {
		if !yield(span{max(run.lo, whole.lo), min(run.hi, whole.hi)}) {
			return
		}
	}
}

// pageSet is a bitmap that is only as long as its last member needs.
type pageSet []uint64

func (s *pageSet) set(lo, hi int64, member bool) {
	for member && int64(len(*s))<<6 < hi {
		*s = append(*s, 0)
	}
	for page := lo; page < min(hi, int64(len(*s))<<6); page++ {
		if member {
			(*s)[page>>6] |= 1 << (page & 63)
		} else {
			(*s)[page>>6] &^= 1 << (page & 63)
		}
	}
}

// next is the first page from page on that is a member, or that is not; or end if none comes before it.
func (s pageSet) next(page, end int64, member bool) int64 {
	for ; page < end && page>>6 < int64(len(s)); page = (page | 63) + 1 {
		word := s[page>>6]
		if !member {
			word = ^word
		}
		if word >>= page & 63; word != 0 {
			return min(end, page+int64(bits.TrailingZeros64(word)))
		}
	}
	if member {
		return end
	}
	return min(page, end)
}
