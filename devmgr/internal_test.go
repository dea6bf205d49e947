package devmgr

import (
	"math"
	"runtime"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// RemoveMarkWaits breaks the ordering and the pool's safety, to prove that a test would notice: it tells them that each
// queue has already waited for everything that the others will ever run.
func RemoveMarkWaits(queues []*Queue) {
	for _, q := range queues {
		for _, other := range queues {
			everything := progress.Mark{Clock: other.core().Stream().Clock(), Seq: math.MaxUint64}
			q.core().Stream().Clock().FollowResult(everything, math.MaxUint64)
		}
	}
}

// OnStreamCollected has f called once the bulk of a queue is garbage.
func OnStreamCollected(q *Queue, f func()) {
	runtime.AddCleanup(q.core().Stream(), func(f func()) { f() }, f)
}

// HasWholeHandles reports whether a device lends other libraries copies of views.
func HasWholeHandles(d *Device) bool { return d.core().Plan.Info.WholeHandles }

// PretendWholeHandles has a device treated as NVIDIA's OpenCL is when memory is handed out.
func PretendWholeHandles(d *Device) { d.core().Plan.Info.WholeHandles = true }
