package devmgr

import (
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/timeline"
)

// Stats is a snapshot of a device. Counts run from Open. It is comparable.
type Stats struct {
	Device PoolStats `json:"device"`
	Pinned PoolStats `json:"pinned"`

	// DriverCalls is every call into the backend, counted where it crosses.
	DriverCalls int64 `json:"driver_calls"`
	// DriverAllocations is those calls that asked for memory.
	DriverAllocations int64 `json:"driver_allocations"`
	// ContextsCreated is the contexts made for the physical device while any manager has had it open. Devices that
	// share it, through split or from other managers, all count the same one.
	ContextsCreated int64 `json:"contexts_created"`
	QueuesCreated   int64 `json:"queues_created"`
	// PoolWaits is how often a queue was made to wait for another because it got memory that was still in use.
	PoolWaits int64 `json:"pool_waits"`
	// OrderWaits is how often a queue was made to wait for another because both used the same bytes, one of them
	// writing. A timeline names the buffer and the commands of each.
	OrderWaits int64 `json:"order_waits"`
}

// PoolStats is a snapshot of a pool. Sizes are in bytes.
type PoolStats struct {
	// Live is what the buffers that are not freed asked for.
	Live int64 `json:"live_bytes"`
	// PeakLive is exact while one goroutine at a time allocates, and always on one queue. Queues that allocate at
	// the same time report in batches until the next Stats, or for 50 ms, and each may meanwhile put it out by up to
	// 1/128 of Limit, or 128 MiB if that is less.
	PeakLive int64 `json:"peak_live_bytes"`
	// Reserved is what the pool holds from the driver.
	Reserved     int64 `json:"reserved_bytes"`
	PeakReserved int64 `json:"peak_reserved_bytes"`
	// Waiting is freed, but held by an export or a graph, or not yet known to be out of every queue's use.
	Waiting int64 `json:"waiting_bytes"`
	// LargestFree is the largest request that fits with no driver call.
	LargestFree int64 `json:"largest_free_bytes"`
	Limit       int64 `json:"limit_bytes"`
	Buffers     int64 `json:"buffers"` // live
	Allocations int64 `json:"allocations"`
	// Misses is the allocations that had to call the driver.
	Misses int64 `json:"misses"`
	Sealed bool  `json:"sealed"`
}

// Stats calls no driver, and works after Close.
func (d *Device) Stats() Stats {
	counts := d.core().Driver.Counts()
	return Stats{
		Device: poolStats(d.core().Memory.Stats()), Pinned: poolStats(d.core().Pinned.Stats()),
		DriverCalls: counts.Calls, DriverAllocations: counts.Allocations,
		ContextsCreated: counts.Contexts, QueuesCreated: counts.Queues,
		PoolWaits: d.core().Streams.Waits(timeline.CausePool), OrderWaits: d.core().Streams.Waits(timeline.CauseOrder),
	}
}

func poolStats(s bufpool.Stats) PoolStats {
	return PoolStats{
		Live: s.Live, PeakLive: s.PeakLive, Reserved: s.Reserved, PeakReserved: s.PeakReserved, Waiting: s.Waiting,
		LargestFree: s.LargestFree, Limit: s.Limit, Buffers: s.Buffers, Allocations: s.Allocations, Misses: s.Misses,
		Sealed: s.Sealed,
	}
}

// QueueStats is a snapshot of a queue.
type QueueStats struct {
	Name      string `json:"name"`
	Submitted int64  `json:"submitted"`
	// Depth is the commands not known to be complete. It may overstate by a few dozen.
	Depth  int64 `json:"depth"`
	Failed bool  `json:"failed"`
}

// QueueStats describes the open queues, including those made for staging. It asks the driver how far busy ones have
// run, and does not wait for them.
func (d *Device) QueueStats() []QueueStats {
	all := []QueueStats{}
	for _, s := range d.core().Streams.Streams() {
		s.Observe()
		submitted := s.Latest().Seq
		all = append(all, QueueStats{
			Name: s.Name(), Submitted: int64(submitted), Depth: int64(submitted - min(submitted, s.Clock().Done())),
			Failed: s.Failure() != nil,
		})
	}
	return all
}
