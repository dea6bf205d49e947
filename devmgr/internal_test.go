package devmgr

import (
	"math"
	"runtime"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// RemoveMarkWaits breaks the pool's safety, to prove that a test would notice: it tells the pool that each queue has
// already waited for everything that the others will ever run.
func RemoveMarkWaits(queues []*Queue) {
	for _, q := range queues {
		for _, other := range queues {
			everything := progress.Mark{Clock: other.runner.stream.Clock(), Seq: math.MaxUint64}
			q.runner.stream.Clock().Follow(everything, math.MaxUint64)
		}
	}
}

// ClosedQueuesKnownToDebug counts what the debug setting would keep for ever.
func ClosedQueuesKnownToDebug(m *Manager) int { return m.races.StoppedQueues() }

// OnStreamCollected has f called once the bulk of a queue is garbage.
func OnStreamCollected(q *Queue, f func()) {
	runtime.AddCleanup(q.runner.stream, func(f func()) { f() }, f)
}

// PretendFragileWindows has a device treated as NVIDIA's OpenCL is when memory is handed out.
func PretendFragileWindows(d *Device) { d.plan.Info.FragileWindows = true }
