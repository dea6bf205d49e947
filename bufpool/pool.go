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
	// HostMemory says that the CPU uses the buffers. A block is then busy even for the queue that last used it, and
	// Close leaves the memory of leaked buffers in place, because slices of it may still be in use.
	HostMemory bool
	// Segregate keeps buffers of up to 1 MiB in memory of their own, where they cannot pin a large chunk, and gives
	// larger ones the very best fit. It suits a pool whose size nobody has chosen: a limit that was found without it
	// may be too small with it, and a pool with Initial memory ignores it.
	Segregate bool
}

// Pool is an allocator. It is safe across goroutines.
type Pool struct {
	source     Source
	options    Options
	segregates bool
	closed     atomic.Bool // changes under both locks
	whole      wholeClasses

	// Private fronts read the fields above at every call, and waiters read the lock, so each has its own cache lines.
	_      [128]byte
	mu     latch
	waiter atomic.Pointer[Front] // whose allocation is waiting for mu, if any is
	_      [128]byte

	// recent is the block that was placed last. If it is freed next, it is parked: should the same size be asked for
	// again, as it is in a loop, the heap need not merge and split it only to reach the same state.
	recent *block
	parked bool
	usage
	peakLive     int64
	maxSmall     int64 // the largest block that the small arena serves
	sealed       bool
	contention   contention
	segments     []*segment
	held         map[*lease]struct{}
	reserved     int64 // changes under both locks, so either is enough to read it
	peakReserved int64
	detours      int64 // bytes grown to spare queues a wait
	trims        int
	misses       int64
	// claimed is the free bytes that requests have set aside while they wait for them, or for their release.
	claimed   int64
	unclaimed chan struct{} // made by a request that waits for a claim to end, and closed when one does
	heap      heap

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
	p := &Pool{source: source, options: o, held: map[*lease]struct{}{}}
	if o.Segregate && o.Initial == 0 {
		p.segregates, p.maxSmall, p.heap.large.exact = true, maxSmall, true
	}
	slabs := o.PageSize == 0 || o.Limit < o.PageSize
	p.heap.small.slabs, p.heap.large.slabs = slabs, slabs
	p.heap.whole.slabs, p.heap.whole.whole, p.heap.whole.exact = true, true, true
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

// lock takes the pool's lock for work other than a front's, and brings the heap up to date.
func (p *Pool) lock() {
	p.mu.Lock()
	p.unpark()
}

func (p *Pool) unpark() {
	if p.parked {
		p.heap.restore(p.recent)
	}
	p.recent, p.parked = nil, false
}

// addReserved is for a caller that holds both locks.
func (p *Pool) addReserved(a *arena, bytes int64) {
	a.reserved += bytes
	p.reserved += bytes
	p.peakReserved = max(p.peakReserved, p.reserved)
}

// room is how much more the limit lets the pool take.
func (p *Pool) room() int64 { return p.options.Limit - p.reserved }

// Trim gives the source every chunk and slab that no buffer needs. It waits for work that still uses freed buffers.
func (p *Pool) Trim() error {
	p.emptyCaches()
	work := p.pendingWork()
	work.await()

	p.growing.Lock()
	defer p.growing.Unlock()
	p.lock()
	p.detours = 0
	p.trims++
	idle := p.findLoose().idle
	return p.release(idle)
}

// pendingWork is the work that still uses free blocks.
func (p *Pool) pendingWork() (work markSet) {
	p.lock()
	defer p.mu.Unlock()
	for b := range p.heap.freeBlocks {
		for s := b.busy.first; s != nil; s = s.next {
			if s.Pending() {
				work.add(s.Mark)
			}
		}
	}
	return work
}

// Seal makes Alloc fail with ErrSealed wherever it would have called the source.
func (p *Pool) Seal() {
	p.growing.Lock()
	defer p.growing.Unlock()
	p.setSealed(true)
}

// Unseal undoes Seal.
func (p *Pool) Unseal() { p.setSealed(false) }

func (p *Pool) setSealed(sealed bool) {
	p.lock()
	p.sealed = sealed
	p.mu.Unlock()
}

// Close refuses further calls and releases the memory, which no work may be using. It leaves in place any region
// with a hold on it, or with a live buffer in HostMemory, and reports whether it left one. It is safe to repeat.
func (p *Pool) Close() (left bool, err error) {
	p.growing.Lock()
	defer p.growing.Unlock()
	p.releasing.Wait()
	p.share() // for good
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
	p.segments, p.reserved = nil, 0
	p.heap.small.bins, p.heap.large.bins, p.heap.whole.bins = bins{}, bins{}, bins{}
	p.endClaim(0)
	p.mu.Unlock()

	for _, s := range segments {
		if keep[s] {
			left = true
			continue
		}
		err = errors.Join(err, s.unmapAll(span{0, s.size}), s.region.Free())
	}
	return left, err
}
