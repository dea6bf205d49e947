package group_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// shapes has parts that are thick, thinner than their ghosts and empty, and ghosts that go round more than once.
var shapes = []group.Layout{
	{Planes: 33, PlaneLen: 33, Ghosts: 1}, {Planes: 9, PlaneLen: 5, Ghosts: 3}, {Planes: 3, PlaneLen: 7, Ghosts: 2},
	{Planes: 2, PlaneLen: 1, Ghosts: 5}, {Planes: 1, PlaneLen: 3, Ghosts: 1}, {Planes: 6, PlaneLen: 2},
	{PlaneLen: 4, Ghosts: 1}, {Planes: 8, PlaneLen: 1 << 16, Ghosts: 1},
}

// requireExchanged compares every part with the whole, whose ghosts beyond the ends must have kept a value.
func requireExchanged[T comparable](r *rig, l group.Layout, a *group.Array[T], whole []T, beyond T) {
	r.Helper()
	for i := range r.qs {
		var want []T
		lo, hi := a.Range(i)
		for plane := lo - l.Ghosts; plane < hi+l.Ghosts; plane++ {
			if l.Planes > 0 && (l.Periodic || plane >= 0 && plane < l.Planes) {
				want = append(want, whole[(plane%l.Planes+l.Planes)%l.Planes*l.PlaneLen:][:l.PlaneLen]...)
			} else {
				want = append(want, slices.Repeat([]T{beyond}, l.PlaneLen)...)
			}
		}
		require.True(r, slices.Equal(want, read(r, i, a.Part(i))), "part %d of %d of %+v", i, len(r.qs), l)
	}
}

func exchangesEveryShape[T comparable](r *rig, beyond T, draw func(*rand.Rand) T) {
	for _, l := range shapes {
		for _, l.Periodic = range []bool{false, true} {
			a, back := arrayOf[T](r, l, nil), make([]T, l.Planes*l.PlaneLen)
			r.ok(r.g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, a.Part(i), beyond) }))
			values := drawn(len(back), draw)
			r.ok(group.Upload(r.g, a, values), group.Exchange(r.g, a))
			requireExchanged(r, l, a, values, beyond)

			slices.Reverse(values)
			r.ok(group.Upload(r.g, a, values), group.ExchangeDuring(r.g, a, func() error { return nil }))
			requireExchanged(r, l, a, values, beyond)
			r.ok(group.Download(r.g, back, a))
			require.True(r, slices.Equal(values, back))
		}
	}
}

func TestExchangeFillsTheGhostsOfEveryShape(t *testing.T) {
	everywhere(t, func(r *rig) {
		exchangesEveryShape(r, -1, (*rand.Rand).Float32)
		exchangesEveryShape(r.first(1), -1, (*rand.Rand).Float64)
		exchangesEveryShape(r.first(3), [3]byte{}, func(r *rand.Rand) [3]byte { return [3]byte{1, byte(r.Int()), 2} })
	})
}

func TestANewArrayIsZeroAndDividedEvenly(t *testing.T) {
	everywhere(t, func(r *rig) {
		a := arrayOf[int32](r, group.Layout{Planes: 7, PlaneLen: 3, Ghosts: 2}, nil)
		for i := range r.qs {
			lo, hi := a.Range(i)
			assert.Equal(r, [2]int{2 * i, min(2*i+2, 7)}, [2]int{lo, hi})
			assert.Equal(r, make([]int32, (hi-lo+4)*3), read(r, i, a.Part(i)))
			assert.Equal(r, a.Part(i).Slice(6, 6+3*(hi-lo)), a.Interior(i))
		}
	})
}

func TestExchangeWaitsForNeighboursAloneAndNotOnTheHost(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	l := group.Layout{Planes: 8, PlaneLen: 2, Ghosts: 1}
	values := drawn(16, (*rand.Rand).Uint32)
	a := arrayOf(r, l, values)
	release := r.hold(0)
	r.ok(group.Exchange(r.g, a))
	r.ok(r.qs[3].Sync(r.ctx))
	assert.False(t, r.done(1))
	release()
	requireExchanged(r, l, a, values, 0)
}

func (r *rig) done(i int) bool {
	e, err := r.qs[i].Record()
	r.ok(err)
	done, err := e.Done()
	r.ok(err)
	return done
}

func TestWorkDuringAnExchangeDoesNotWaitForIt(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	l := group.Layout{Planes: 8, PlaneLen: 2, Ghosts: 1}
	values := drawn(16, (*rand.Rand).Uint32)
	a := arrayOf(r, l, values)
	release, failure := r.hold(0), errors.New("the work failed")
	assert.ErrorIs(t, group.ExchangeDuring(r.g, a, func() error {
		r.runGo(1, func() {})
		r.ok(r.qs[1].Sync(r.ctx))
		return failure
	}), failure)
	assert.False(t, r.done(1), "later work waits for the ghosts, even after an error")
	release()
	requireExchanged(r, l, a, values, 0)
}

func TestWorkThatTouchesTheGhostsDuringAnExchangeWaitsForThem(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	a := arrayOf(r, group.Layout{Planes: 4, PlaneLen: 1, Ghosts: 1}, []uint32{1, 2, 3, 4})
	seen, release := buffersOf[uint32](r, 3), r.hold(0)
	r.ok(devmgr.Fill(r.qs[0], a.Interior(0), 7))
	r.ok(group.ExchangeDuring(r.g, a, func() error { return devmgr.Copy(r.qs[1], seen[1], a.Part(1)) }))
	release()
	assert.Equal(t, []uint32{7, 2, 3}, read(r, 1, seen[1]))
}

func TestANewArraysZeroesComeBeforeAnotherGroupsUpload(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	copies, err := group.All(r.m, "copy")
	r.ok(err)
	release := r.hold(1)
	a, want, got := arrayOf[int32](r, group.Layout{Planes: 4, PlaneLen: 1}, nil), []int32{1, 2, 3, 4}, make([]int32, 4)
	r.ok(group.Upload(copies, a, want))
	release()
	r.ok(group.Download(r.g, got, a))
	assert.Equal(t, want, got)
}

func TestALeakedArrayIsReportedByItsNameAndTheProgramsLine(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	cfg.Pool.Sites = true
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	g, err := group.All(m, "compute")
	require.NoError(t, err)
	a, err := group.NewArray[float32](g, group.Layout{Planes: 2, PlaneLen: 2})
	require.NoError(t, err)
	require.NoError(t, a.SetName("pressure"))
	err = m.Close()
	assert.ErrorContains(t, err, "pressure")
	assert.ErrorContains(t, err, "array_test.go")
}

func TestAnArrayTellsOfItsParts(t *testing.T) {
	r := newRig(t, machines[0].config(t))
	a := arrayOf[int32](r, group.Layout{Planes: 10, PlaneLen: 1, Shares: group.Weights(3, 0, 1, 1)}, nil)
	assert.Equal(t, []int{0, 6, 6, 8, 10}, a.Starts())
	assert.ErrorContains(t, devmgr.Fill(r.qs[0], a.Interior(4), 0), "part 4, and this process has 4 devices")
}
