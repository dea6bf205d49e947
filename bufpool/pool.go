package bufpool

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"
)

// maxLimit keeps every sum and multiple of sizes far from overflow.
const maxLimit = 1 << 56

// Options describes a pool. Sizes are in bytes.
type Options struct {
	Limit     int64 // the most memory to hold
	Initial   int64 // taken by New
	Alignment int64 // of every block; a power of two, raised to 256 if it is less
	Padding   int64 // added to every buffer, and not counted as live
	PageSize  int64 // a power of two to grow by pages, or 0 to grow by slabs
	MaxSlab   int64 // the largest slab that the source makes; 0 for any size
	// AliasesChunks says that Region.Alias works.
	AliasesChunks bool
	// CopyChunk, unless nil, copies idle pages at once. It lets Resize move a buffer chunk by chunk without aliases.
	CopyChunk func(to Region, toOffset int64, from Region, fromOffset, size int64)
	// HostMemory says that the CPU uses the buffers. A block is then busy even for the queue that last used it, and
	// Close leaves the memory of leaked buffers in place, because slices of it may still be in use.
	HostMemory bool
	// Allowance, unless nil, lowers Limit for a pool that shares its device with processes that come later. It is asked
	// only at a miss and by Stats, from any goroutine. A pool that holds more keeps it, and does not grow.
	Allowance func() int64
}

// Pool is an allocator. It is safe across goroutines.
type Pool struct {
	source  Source
	options Options
	closed  atomic.Bool // changes under both locks

	// Private fronts read the fields above at every call, and waiters read the lock, so each has its own cache lines.
	_      [128]byte
	mu     spinLock
	waiter atomic.Pointer[Front] // whose allocation is waiting for mu, if any is
	_      [128]byte

	// last is the block that was allocated last. If it is freed next, it stays out of the heap: should the same size be
	// asked for again, as it is in a loop, the heap need not merge and split it only to reach the same state.
	last      *block
	lastFreed bool
	usage
	peakLive   int64
	sealed     bool
	contention contention
	segments   []*segment
	held       map[*lease]struct{}
	// limit is Options.Limit, or the allowance at the last miss. It is never below reserved.
	limit, reserved, peakReserved int64
	grownForOverlap               int64 // by all fronts since the last Trim; see [overlapBudget]
	trims                         int
	misses                        int64
	// claimed is the free bytes that requests have set aside while they wait for them, or for their release.
	claimed    int64
	claimEnded chan struct{} // made by a request that waits for a claim to end, and closed when one does
	heap       heap
	vacated    []vacated // changes under both locks

	// growing is held while the pool takes or moves memory, and never while it waits for a queue.
	growing sync.Mutex
	// releasing counts the releases of slabs that are under way. One begins only under growing.
	releasing sync.WaitGroup
}

// New makes a pool and takes its initial memory. The caller closes it.
func New(source Source, o Options) (*Pool, error) {
	o.Alignment = max(o.Alignment, minAlignment)
	switch {
	case bits.OnesCount64(uint64(o.Alignment)) != 1:
		return nil, fmt.Errorf("bufpool: the alignment, %d, is not a power of two", o.Alignment)
	case o.PageSize != 0 && (o.PageSize < o.Alignment || bits.OnesCount64(uint64(o.PageSize)) != 1):
		return nil, fmt.Errorf("bufpool: the page size, %d, is not a power of two of at least the alignment",
			o.PageSize)
	case o.Padding < 0 || o.Padding > maxLimit:
		return nil, fmt.Errorf("bufpool: a padding of %d is out of range", o.Padding)
	case o.Limit < 0 || o.Limit > maxLimit || o.Initial < 0 || o.Initial > o.Limit:
		return nil, fmt.Errorf("bufpool: an initial size of %d and a limit of %d are out of range", o.Initial, o.Limit)
	}
	o.Limit = roundDown(o.Limit, o.Alignment)
	if o.MaxSlab <= 0 || o.MaxSlab > maxLimit {
		o.MaxSlab = maxLimit
	}
	o.MaxSlab = max(roundDown(o.MaxSlab, o.Alignment), o.Alignment)
	p := &Pool{source: source, options: o, limit: o.Limit, held: map[*lease]struct{}{}}
	slabs := o.PageSize == 0 || o.Limit < o.PageSize
	p.heap.small.slabs, p.heap.large.slabs = slabs, slabs
	p.heap.whole.slabs, p.heap.whole.whole = true, true
	if err := p.takeInitial(); err != nil {
		_, closeErr := p.Close()
		return nil, errors.Join(err, closeErr)
	}
	return p, nil
}

// blockSize is the room that a buffer takes.
func (p *Pool) blockSize(size int64) int64 {
	return roundUp(size+p.options.Padding, p.options.Alignment)
}

func roundUp(n, unit int64) int64   { return (n + unit - 1) &^ (unit - 1) }
func roundDown(n, unit int64) int64 { return n &^ (unit - 1) }

// lock takes the pool's lock for work that may be long, and brings the heap up to date.
func (p *Pool) lock() {
	p.mu.lockLong()
	p.restoreLast()
}

func (p *Pool) unlock() { p.mu.unlockLong() }

func (p *Pool) lockBoth() {
	p.growing.Lock()
	p.lock()
	p.freeVacated()
}

func (p *Pool) unlockBoth() {
	p.unlock()
	p.growing.Unlock()
}

// unlocked calls f without the pool's lock, which the caller holds.
func (p *Pool) unlocked(f func()) {
	p.unlock()
	defer p.lock()
	f()
}

// bothUnlocked calls f without either lock, both of which the caller holds. The pool may be closed meanwhile.
func (p *Pool) bothUnlocked(f func()) {
	p.unlockBoth()
	defer p.lockBoth()
	f()
}

func (p *Pool) restoreLast() {
	if p.lastFreed {
		p.heap.restore(p.last)
	}
	p.last, p.lastFreed = nil, false
}

func (p *Pool) addReserved(a *arena, bytes int64) {
	a.reserved += bytes
	p.reserved += bytes
	p.peakReserved = max(p.peakReserved, p.reserved)
}

// room is how much more the limit lets the pool take.
func (p *Pool) room() int64 { return p.limit - p.reserved }

// allowance may make system calls, so the caller holds no lock.
func (p *Pool) allowance() int64 {
	if p.options.Allowance == nil {
		return p.options.Limit
	}
	return min(p.options.Limit, roundDown(p.options.Allowance(), p.options.Alignment))
}

// Trim gives the source every chunk and slab that no buffer needs. It waits for work that still uses freed buffers.
func (p *Pool) Trim() error {
	p.lockBoth()
	defer p.unlockBoth()
	p.endPrivacy()
	p.emptyIdleCaches()
	p.heap.dropHeadrooms()
	if err := p.awaitUnlocked(p.workOnFreeBlocks()); err != nil {
		return err
	}
	p.grownForOverlap = 0
	p.trims++
	for _, s := range p.segments {
		if !s.isSlab() {
			s.initial = 0
		}
	}
	idle, _ := p.findUnused()
	return p.release(idle)
}

// Seal makes Alloc fail with ErrSealed wherever it would have called the source.
func (p *Pool) Seal() {
	p.lockBoth()
	defer p.unlockBoth()
	p.sealed = true
}

// Unseal undoes Seal.
func (p *Pool) Unseal() {
	p.lock()
	defer p.unlock()
	p.sealed = false
}

// Close refuses further calls and releases the memory, which no work may be using. It leaves in place any region
// with a hold on it, or with a live buffer in HostMemory, and reports whether it left one. It is safe to repeat.
func (p *Pool) Close() (left bool, err error) {
	p.lockBoth()
	defer p.growing.Unlock()
	p.unlocked(p.releasing.Wait)
	p.endPrivacy()
	p.emptyIdleCaches()
	p.contention.stop()
	keep := map[*segment]bool{}
	for l := range p.held {
		keep[l.block.segment] = true
	}
	for _, s := range p.segments {
		keep[s] = keep[s] || p.options.HostMemory
	}
	for b := range p.heap.freeBlocks {
		if b.size == b.segment.size {
			keep[b.segment] = false
		}
	}
	segments := p.segments
	p.closed.Store(true)
	p.segments, p.reserved, p.vacated, p.heap.headrooms = nil, 0, nil, nil
	p.heap.small.bins, p.heap.large.bins, p.heap.whole.bins = bins{}, bins{}, bins{}
	p.endClaim(0)
	p.unlock()

	for _, s := range segments {
		if keep[s] {
			left = true
			continue
		}
		err = errors.Join(err, s.unmapAll(span{0, s.size}), s.region.Free())
	}
	return left, err
}
