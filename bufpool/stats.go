package bufpool

// largestScan bounds the free blocks searched for the largest that has memory behind it.
const largestScan = 64

// Stats is a snapshot of a pool. Sizes are in bytes.
type Stats struct {
	Live, PeakLive         int64 // as asked for by buffers that are not freed
	Reserved, PeakReserved int64 // held from the source
	Waiting                int64 // freed, but under a hold or not yet known to be out of every queue's use
	LargestFree            int64 // the largest request that fits without calling the source
	Limit                  int64
	Buffers                int64 // live
	Allocations            int64
	Misses                 int64 // allocations that called the source
	Sealed                 bool
}

// Stats calls neither the source nor a queue. PeakLive may be out by the size of the caches of fronts that allocated
// at the same time as each other.
func (p *Pool) Stats() Stats {
	limit := p.allowance()
	p.lock()
	defer p.unlock()
	p.endPrivacy()
	s := Stats{
		Live: p.live, PeakLive: p.peakLive, Reserved: p.reserved, PeakReserved: p.peakReserved,
		Buffers: p.allocations - p.frees, Allocations: p.allocations, Misses: p.misses,
		Limit: limit, Sealed: p.sealed, Waiting: p.claimed + p.heap.allWaiting(),
		LargestFree: max(p.heap.small.largestBacked(), p.heap.large.largestBacked(), p.heap.whole.largestBacked()),
	}
	for l := range p.held {
		if l.freed {
			s.Waiting += l.block.size
		}
	}
	for _, f := range p.contention.caching {
		f.cache.report(&s)
	}
	return s
}

func (c *cache) report(s *Stats) {
	for _, b := range c.heads {
		for ; b != nil; b = b.nextFree {
			if !b.readyFor(nil) {
				s.Waiting += b.size
			}
			s.LargestFree = max(s.LargestFree, b.size)
		}
	}
}

func (h *heap) allWaiting() (bytes int64) {
	if h.mayWait {
		for b := range h.freeBlocks {
			bytes += h.waiting(&b.busy)
		}
		h.mayWait = bytes != 0
	}
	return bytes
}

func (a *arena) largestBacked() (largest int64) {
	seen := 0
	for b := range a.falling {
		if seen++; seen > largestScan || largest != 0 && b.bin < binOf(largest) {
			break
		}
		for run := range b.backedRuns {
			largest = max(largest, run.size())
		}
	}
	return largest
}

// Usage is Stats' Live and Reserved, at less cost and as last told by private fronts.
func (p *Pool) Usage() (live, reserved int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.live, p.reserved
}
