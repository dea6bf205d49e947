package bufpool

import (
	"math/bits"

	"github.com/gpuyard/gpuyard/internal/progress"
)

const (
	maxCacheBytes = 128 << 20
	// cacheShare is the part of the pool's limit that one cache may hold.
	cacheShare = 128
	// classesLog gives 8 classes for each doubling, so that rounding a size up to its class wastes at most an eighth.
	classesLog = 3
	classCount = 256
	// classReach is how many classes a request tries, and cacheScan how many busy blocks it passes in each.
	classReach = 3
	cacheScan  = 4
)

// cache is a private front's freed blocks, by size class.
type cache struct {
	bytes, limit int64
	used         [classCount / 64]uint64
	heads        [classCount]*block
}

func newCache(poolLimit int64) *cache { return &cache{limit: min(maxCacheBytes, poolLimit/cacheShare)} }

func classOf(size int64) int { return binOf(size) >> (subBinsLog - classesLog) }

func (c *cache) suits(size int64) bool { return size <= c.limit/8 }

func (c *cache) overfull() bool { return c.bytes > c.limit }

// take finds a block that user can work on at once. Failing that, it gives the size to ask the pool for.
func (c *cache) take(user *progress.Clock, size, alignment int64) (*block, int64) {
	if !c.suits(size) {
		return nil, size
	}
	size = roundUpToClass(size, alignment, classesLog)
	first := classOf(size)
	for class := first; class < first+classReach; class++ {
		link := &c.heads[class]
		for seen := 0; *link != nil && seen < cacheScan; seen++ {
			b := *link
			if len(b.marks) == 0 || b.readyFor(user) {
				c.unlink(link, class)
				return b, size
			}
			link = &b.nextFree
		}
	}
	return nil, size
}

func (c *cache) unlink(link **block, class int) {
	c.bytes -= (*link).size
	if *link = (*link).nextFree; c.heads[class] == nil {
		c.used[class>>6] &^= 1 << (class & 63)
	}
}

// put keeps a block, unless it is too large, or of a kind that no request looks for here.
func (c *cache) put(b *block) bool {
	if !c.suits(b.size) || b.arena.whole {
		return false
	}
	class := classOf(b.size)
	b.nextFree, c.heads[class] = c.heads[class], b
	c.used[class>>6] |= 1 << (class & 63)
	c.bytes += b.size
	return true
}

// shrink makes room in an overfull cache, enough that the next few frees need not visit the pool.
func (c *cache) shrink(h *heap) {
	if c.overfull() {
		c.evict(h, c.limit-c.limit/16)
	}
}

// evict gives blocks to the heap until at most keep bytes remain. The largest go first: that costs the fewest hits.
func (c *cache) evict(h *heap, keep int64) {
	for word := len(c.used) - 1; c.bytes > keep; {
		if c.used[word] == 0 {
			word--
			continue
		}
		class := word<<6 + bits.Len64(c.used[word]) - 1
		b := c.heads[class]
		c.unlink(&c.heads[class], class)
		h.restore(b)
	}
}
