package order

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// queueDouble numbers submissions and waits, and runs nothing.
type queueDouble struct {
	clock     *progress.Clock
	submitted uint64
}

func newQueues(n int) []queueDouble {
	queues := make([]queueDouble, n)
	for i := range queues {
		queues[i].clock = progress.NewClock(nil)
	}
	return queues
}

// submit makes the waits that a use needs, and returns them and the use's mark.
func (q *queueDouble) submit(h *History, u *Use) ([]Wait, progress.Mark) {
	q.submitted++
	at := progress.Mark{Clock: q.clock, Seq: q.submitted}
	waits := h.Admit(at, u, nil)
	for _, w := range waits {
		q.clock.FollowResult(w.Mark, at.Seq)
	}
	if len(waits) != 0 && len(h.Admit(at, u, nil)) != 0 {
		panic("a use that has made its waits is given more")
	}
	return waits, at
}

func column(start, rows, pitch int64, access Access) *Use {
	extent := geometry.ExtentOf(start, backend.Box{Width: 1, Rows: rows, Planes: 1},
		backend.Pitch{Row: pitch, Plane: rows * pitch})
	u := &Use{Box: &extent, Access: access}
	u.Start, u.End = extent.Bounds()
	return u
}

func TestAUseFollowsEveryConflictAndWaitsForNothingElse(t *testing.T) {
	type past struct {
		*Use
		at progress.Mark
	}
	for seed := range uint64(50) {
		random, queues := rand.New(rand.NewPCG(seed, 0)), newQueues(4)
		var h History
		var all []past
		before := map[progress.Mark]map[progress.Mark]bool{} // all that each submission runs after
		for range 120 {
			q, start, access := &queues[random.IntN(len(queues))], random.Int64N(60), Access(1+random.IntN(3))
			u := &Use{Start: start, End: start + 1 + random.Int64N(1<<random.IntN(6)), Access: access}
			if random.IntN(4) == 0 {
				u = column(start, 2+random.Int64N(4), 2+random.Int64N(6), access)
			}
			waits, at := q.submit(&h, u)
			before[at] = map[progress.Mark]bool{}
			for _, w := range append(waits, Wait{Mark: progress.Mark{Clock: at.Clock, Seq: at.Seq - 1}}) {
				before[at][w.Mark] = true
				for earlier := range before[w.Mark] {
					before[at][earlier] = true
				}
			}
			conflicts := map[progress.Mark]bool{}
			for _, old := range all {
				if (old.Access|u.Access)&Write != 0 && old.extent().Overlaps(u.extent()) && old.at.Pending() {
					conflicts[old.at] = true
					require.True(t, before[at][old.at], "seed %d: a conflict is not ordered", seed)
				}
			}
			for _, w := range waits {
				require.True(t, conflicts[w.Mark], "seed %d: a wait is for no conflict", seed)
			}
			if all = append(all, past{u, at}); random.IntN(30) == 0 {
				for earlier := range before[at] {
					earlier.Clock.Advance(earlier.Seq)
				}
			}
		}
	}
}

func TestAHistoryIsBoundedAndStillLosesNoConflict(t *testing.T) {
	const n = 8 * maxRuns
	queues := newQueues(2)
	var h History
	for i := range int64(n) {
		queues[0].submit(&h, &Use{Start: 2 * i, End: 2*i + 1, Access: Write})
	}
	for i := range int64(4 * maxBoxes) {
		queues[0].submit(&h, column(2*n+i, 2, 1000, Write))
	}
	assert.Less(t, cap(h.queues[0].writes.runs), 4*maxRuns)
	assert.Len(t, h.queues[0].writes.boxes, maxBoxes)
	follows := func(at int64) uint64 {
		return h.Conflicts(queues[1].clock, &Use{Start: at, End: at + 1, Access: Read}, nil)[0].Seq
	}
	for i := range int64(n) {
		require.Greater(t, follows(2*i), uint64(i))
	}
	for i := range int64(4 * maxBoxes) {
		require.Greater(t, follows(2*n+i+1000), uint64(n+i))
	}
}

func TestAFailedWriteIsRememberedUntilItsBytesAreReplaced(t *testing.T) {
	queues := newQueues(2)
	var h History
	_, failed := queues[0].submit(&h, &Use{End: 8, Access: Write})
	failed.Clock.Fail()
	failed.Clock.Stop()
	waits, _ := queues[1].submit(&h, &Use{End: 4, Access: Write})
	assert.Empty(t, waits)
	assert.Empty(t, h.Conflicts(queues[1].clock, &Use{End: 4, Access: Read}, nil))
	assert.Equal(t, []Wait{{Mark: failed, ForResult: true}}, h.Conflicts(queues[1].clock, &Use{End: 5, Access: Read}, nil))
}

// BenchmarkViews has 16 queues write their own views of one buffer, none of which ever completes.
func BenchmarkViews(b *testing.B) {
	for _, views := range []int{16, 100, 1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(views), func(b *testing.B) {
			var h History
			queues, order := newQueues(16), rand.New(rand.NewPCG(1, 2)).Perm(views)
			for i := 0; b.Loop(); i++ {
				view := order[i%views]
				queues[view%len(queues)].submit(&h, &Use{Start: int64(view), End: int64(view + 1), Access: Write})
			}
		})
	}
}
