package group_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
)

// uneven draws numbers whose sum depends on the order in which they are added.
func uneven(r *rand.Rand) float64 { return r.NormFloat64() * math.Exp(10*r.Float64()) }

// cuts has boundaries between tiles, within them, several within one, and within the last.
var cuts = []group.Layout{
	{Planes: 12, PlaneLen: builtin.Tile}, {Planes: 33, PlaneLen: 33 * 33, Ghosts: 1}, {Planes: 100_003, PlaneLen: 1},
	{Planes: 5, PlaneLen: 1000, Ghosts: 2}, {Planes: 3, PlaneLen: 7}, {Planes: 2, PlaneLen: 5000},
	{PlaneLen: 3, Ghosts: 1}, {Planes: 4, PlaneLen: builtin.Tile / 2}, {Planes: 1201, PlaneLen: 1001},
}

// sumsAsOneDeviceDoes compares groups of several sizes with ops on the first device.
func sumsAsOneDeviceDoes(r *rig, sizes ...int) {
	for _, l := range cuts {
		n := l.Planes * l.PlaneLen
		values, one := drawn(2*n, uneven), r.first(1)
		x, y, result := buffersOf[float64](one, n)[0], buffersOf[float64](one, n)[0], buffersOf[float64](one, 1)
		r.ok(devmgr.Upload(r.qs[0], x, values[:n]), devmgr.Upload(r.qs[0], y, values[n:]))
		r.ok(ops.Sum(r.qs[0], result[0], x))
		sum := agreed(r, result)
		r.ok(ops.Dot(r.qs[0], result[0], x, y))
		dot := agreed(r, result)
		for _, size := range sizes {
			r := r.first(size)
			a, b, each := arrayOf[float64](r, l, nil), arrayOf(r, l, values[n:]), buffersOf[float64](r, 1)
			r.ok(r.g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, a.Part(i), math.NaN()) }))
			r.ok(group.Upload(r.g, a, values[:n]), group.Sum(r.g, each, a))
			require.Equal(r, sum, agreed(r, each), "the sum of %+v on %d devices", l, size)
			r.ok(group.Dot(r.g, each, a, b))
			require.Equal(r, dot, agreed(r, each), "the dot product of %+v on %d devices", l, size)
		}
	}
}

func TestSumAndDotGiveTheSameBitsOnAnyNumberOfDevices(t *testing.T) {
	everywhere(t, func(r *rig) { sumsAsOneDeviceDoes(r, 1, 2, 3, 4) })
}

// many gives a rig with more devices than one kernel writes to.
func many(t *testing.T, target string) *rig {
	cfg := testrig.Config(t, target)
	cfg.Split = builtin.Fan + 2
	return newRig(t, cfg)
}

func TestReductionsOverManyDevices(t *testing.T) {
	slow.Test(t)
	for _, target := range []string{testrig.Host, testrig.CUDA} {
		t.Run(target, func(t *testing.T) {
			r := many(t, target)
			sumsAsOneDeviceDoes(r, builtin.Fan-1, builtin.Fan, len(r.qs))
			allReducesInOrder(r)
		})
	}
}

func allReducesInOrder(r *rig) {
	for op, apply := range map[group.Op]func(a, b float64) float64{
		group.OpSum: func(a, b float64) float64 { return a + b }, group.OpMin: math.Min, group.OpMax: math.Max,
	} {
		for _, n := range []int{0, 1, 1001, 1<<17 + 3} {
			each, values := buffersOf[float64](r, n), drawn(n*len(r.qs), uneven)
			want := slices.Clone(values[:n])
			for i, q := range r.qs {
				r.ok(devmgr.Upload(q, each[i], values[i*n:][:n]))
			}
			for at := n; at < len(values); at++ {
				want[at%n] = apply(want[at%n], values[at])
			}
			r.ok(group.AllReduce(r.g, op, each))
			for i := range r.qs {
				require.True(r, slices.Equal(want, read(r, i, each[i])), "op %d of %d on device %d", op, n, i)
			}
		}
	}
}

func TestAllReduceTakesTheDevicesInOrder(t *testing.T) {
	everywhere(t, func(r *rig) {
		allReducesInOrder(r)
		allReducesInOrder(r.first(1))
	})
}

func TestReductionsAndBarriersWaitOnTheDevicesAndNotOnTheHost(t *testing.T) {
	for _, machine := range machines[:2] {
		r := newRig(t, machine.config(t))
		a, each := arrayOf(r, group.Layout{Planes: 4, PlaneLen: 1}, []int64{1, 2, 3, 4}), buffersOf[int64](r, 1)
		for name, call := range map[string]func() error{
			"Barrier":   r.g.Barrier,
			"Sum":       func() error { return group.Sum(r.g, each, a) },
			"AllReduce": func() error { return group.AllReduce(r.g, group.OpMax, each) },
		} {
			release := r.hold(2)
			r.ok(call())
			for i := range r.qs {
				assert.False(t, r.done(i), "%s on device %d", name, i)
			}
			release()
			r.ok(r.g.Sync(r.ctx))
		}
		assert.EqualValues(t, 10, agreed(r, each))
	}
}

func TestMaxAbsLeavesOutTheGhosts(t *testing.T) {
	everywhere(t, func(r *rig) {
		a, each := arrayOf[float32](r, group.Layout{Planes: 3, PlaneLen: 2, Ghosts: 1}, nil), buffersOf[float32](r, 1)
		r.ok(r.g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, a.Part(i), 99) }))
		r.ok(group.Upload(r.g, a, []float32{1, 2, 3, -7, 5, 6}), group.MaxAbs(r.g, each, a))
		assert.Equal(r, math.Float32bits(7), math.Float32bits(agreed(r, each)))
		r.ok(group.Upload(r.g, a, []float32{1, 2, 3, -7, float32(math.NaN()), 6}), group.MaxAbs(r.g, each, a))
		assert.True(r, math.IsNaN(float64(read(r, 0, each[0])[0])))
	})
}
