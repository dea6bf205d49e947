package devmgr_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
	"github.com/gpuyard/gpuyard/timeline"
)

// copyByLibrary has another library copy one word.
func copyByLibrary(q *devmgr.Queue, dst, src devmgr.Buffer[uint32]) error {
	return q.Enqueue("library copy", func(n devmgr.Native) error {
		if n.Backend == config.BackendOpenCL {
			return cltest.Copy(n.Queue, n.Buffers[0], n.Buffers[1], 1)
		}
		copy(wordsAt(n.Buffers[0], 1), wordsAt(n.Buffers[1], 1))
		return nil
	}, dst, src.ReadOnly())
}

func TestEnqueueIsPartOfBatchesAndCapturesAndHasItsName(t *testing.T) {
	targets := append(slices.Clone(cpuTargets), gpuTargets[1])
	labsOn(t, targets, func(l *lab) {
		if l.d.Info().Backend == config.BackendOpenCL {
			devmgr.PretendWholeHandles(l.d)
		}
		b := holding(l, l.q, []uint32{0})
		step := func(q *devmgr.Queue) error {
			scratch, err := devmgr.Alloc[uint32](q, 1)
			return errors.Join(err, copyByLibrary(q, scratch, b), launchAdd(q, l.kernel(q, "add"), b, scratch, 1),
				scratch.Free())
		}
		graph := l.capture(l.q, step)
		g, err := group.All(l.m, "compute")
		l.ok(err)
		ofGroup, err := g.Capture(func(g *group.Group) error { return step(g.Queues()[0]) })
		l.ok(err)
		assert.Equal(l, []uint32{0}, contents(l, l.q, b), "a capture runs nothing")
		report := timeline.Analyze(l.recorded(func() {
			l.ok(l.q.Batch(func() error { return step(l.q) }), l.side.Replay(graph), l.q.Replay(graph))
			l.ok(g.Batch(func() error { return g.Replay(ofGroup) }), ofGroup.Close())
		}))
		assert.Equal(l, []uint32{4}, contents(l, l.q, b))
		i := slices.IndexFunc(report.Kernels, func(k timeline.NameTotal) bool { return k.Name == "library copy" })
		if assert.GreaterOrEqual(l, i, 0) {
			assert.EqualValues(l, 4, report.Kernels[i].Count)
		}
	})
}

func TestALibraryThatFailsInAReplayLeavesTheQueueUsableAndInOrder(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		b, mine := holding(l, l.q, []uint32{0}), errors.New("the library failed")
		library := func() error { return mine }
		graph := l.capture(l.q, func(q *devmgr.Queue) error {
			l.add(q, b, b, 1)
			defer l.add(q, b, b, 100)
			return q.Enqueue("fails", func(devmgr.Native) error { return library() })
		})
		assert.ErrorIs(l, l.q.Replay(graph), mine)
		library = func() error { panic("planted") }
		l.busy(l.q, 5)
		assert.PanicsWithValue(l, "planted", func() { _ = l.q.Replay(graph) })
		assert.Equal(l, []uint32{2}, contents(l, l.side, b))
		l.sync(l.q)
	})
}
