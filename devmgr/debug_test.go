package devmgr_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// overrun has a kernel write one element past the end of b.
func overrun(l *lab, b devmgr.Buffer[uint32]) {
	n := b.Len() + 1
	zeroes := holding(l, l.q, make([]uint32, n))
	l.ok(l.q.Launch(l.kernel(l.q, "add"), devmgr.Range(n).Group(64), b, zeroes, uint32(0), uint32(n)))
}

func TestAnOverrunIsReportedWithItsBuffersCallSite(t *testing.T) {
	eachLab(t, func(l *lab) {
		site := nextLine()
		b, err := devmgr.Alloc[uint32](l.q, 25)
		l.ok(err)
		neighbour := holding(l, l.q, []uint32{1, 2})
		overrun(l, b)
		refusal(l, b.Free(), devmgr.ErrOverrun, "byte 100, past the end", "100 bytes allocated at .*"+site)
		assert.Regexp(l, "buffer overrun.*"+site, l.warnings.String())
		assert.ErrorIs(l, b.Free(), devmgr.ErrFreed)
		assert.Equal(l, []uint32{1, 2}, contents(l, l.q, neighbour))

		pinned := allocatePinned[uint32](l, l.q, 4)
		wordsAt(addressOf(l, pinned)-4, 1)[0] = 0
		refusal(l, pinned.Free(), devmgr.ErrOverrun, "byte -1, before the start")

		overrun(l, allocate[uint32](l, l.q, 64))
		refusal(l, l.m.Close(), devmgr.ErrOverrun, "byte 256, past the end", "leaked")
	}, withDebug)
}

func TestNewAndFreedMemoryIsPoisoned(t *testing.T) {
	eachLab(t, func(l *lab) {
		l.ok(holding(l, l.q, make([]float32, 3)).Free())
		for _, v := range contents(l, l.q, allocate[float32](l, l.q, 3)) {
			assert.True(l, math.IsNaN(float64(v)), v)
		}
		pinned := allocatePinned[int32](l, l.q, 2)
		dangling := hostSlice(l, pinned)
		assert.Equal(l, []int32{-1, -1}, dangling)
		clear(dangling)
		l.ok(pinned.Free())
		assert.NotContains(l, dangling, int32(0))
	}, withDebug)
}

func TestDebuggingChangesNoResult(t *testing.T) {
	eachLab(t, func(l *lab) {
		copyEveryWay(l, 1000)
		copyAcross(l, 2*mib+1)
		handsOver(l, l.q, l.far)
		roundTrip(l, l.q, allocate[byte](l, l.q, mib))
		fillsViews(l, [3]float32{1, 2, 3})
		state, pinned := holding(l, l.q, noise[uint32](256)), allocatePinned[uint32](l, l.q, 256)
		g := l.capture(l.q, func(q *devmgr.Queue) error { return mixedStep(q, l.kernel(q, "add"), state, pinned) })
		l.ok(l.q.Replay(g), l.side.After(l.q), l.side.Replay(g))
		same(l, contents(l, l.side, state), hostSlice(l, pinned))
	}, withDebug, routed(config.RouteStaged))
}
