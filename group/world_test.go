package group_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
)

// newWorldRig is newRig for a world.
func newWorldRig(t *testing.T, cfg config.Config) *rig {
	r := newRig(t, cfg)
	var err error
	r.g, err = group.World(r.m, "compute")
	r.ok(err)
	return r
}

// unlikeRanks gives the ranks different numbers of devices, and one of them debug.
func unlikeRanks(t *testing.T, target string) config.Config {
	place, err := config.DetectRank()
	require.NoError(t, err)
	cfg := testrig.Config(t, target)
	cfg.Split, cfg.Debug = 1+place.Global%2, place.Global == 1
	if cfg.Host.Devices = 1 + place.Global%3; len(cfg.Devices.List) > cfg.Host.Devices {
		cfg.Devices.List = cfg.Devices.List[:1]
	}
	cfg.Pool.Max = config.Bytes(1 << 30)
	return cfg
}

// randomLayout is the same on every rank. It has parts that are empty, thinner than their ghosts, and within one tile.
func randomLayout(random *rand.Rand, parts int) group.Layout {
	l := group.Layout{
		Planes: random.IntN(3 * parts), PlaneLen: 1 + random.IntN(1<<random.IntN(14)), Ghosts: random.IntN(4),
		Periodic: random.IntN(2) == 0,
	}
	cuts, weights := make([]int, parts-1), []float64{1}
	for i := range cuts {
		cuts[i], weights = random.IntN(l.Planes+1), append(weights, float64(random.IntN(4)))
	}
	slices.Sort(cuts)
	l.Shares = []group.Shares{{}, group.Cuts(cuts...), group.Weights(weights...)}[random.IntN(3)]
	return l
}

// requireGhosts checks every plane that this rank holds.
func requireGhosts(r *rig, l group.Layout, a *group.Array[float32], whole []float32) {
	for i := range r.qs {
		var want []float32
		lo, hi := a.Range(i)
		for z := lo - l.Ghosts; z < hi+l.Ghosts; z++ {
			if l.Planes != 0 && (l.Periodic || z >= 0 && z < l.Planes) {
				want = append(want, whole[(z%l.Planes+l.Planes)%l.Planes*l.PlaneLen:][:l.PlaneLen]...)
			} else {
				want = append(want, make([]float32, l.PlaneLen)...)
			}
		}
		require.True(r, slices.Equal(want, read(r, i, a.Part(i))), "part %d of %+v", i, l)
	}
}

// reducedByOps gives the sum, the dot product with itself, the least and the greatest, from one device.
func reducedByOps(r *rig, values []float32) []float32 {
	q := r.qs[0]
	var scope devmgr.Scope
	x, xErr := devmgr.AllocIn[float32](&scope, q, len(values))
	y, yErr := devmgr.AllocIn[float32](&scope, q, 4)
	r.ok(xErr, yErr, devmgr.Upload(q, x, values), ops.Sum(q, y.Slice(0, 1), x), ops.Dot(q, y.Slice(1, 2), x, x),
		ops.Min(q, y.Slice(2, 3), x), ops.Max(q, y.Slice(3, 4), x))
	defer func() { r.ok(scope.Free()) }()
	return read(r, 0, y)
}

// arraysMatchOneDevice runs a step of every call on random arrays: submitted, batched and replayed.
func arraysMatchOneDevice(r *rig, rounds int) {
	rank, ranks := r.g.Rank()
	_, parts := r.g.Parts()
	random := rand.New(rand.NewPCG(uint64(parts), 1))
	results := []group.Buffers[float32]{
		buffersOf[float32](r, 1), buffersOf[float32](r, 1), buffersOf[float32](r, 1), buffersOf[float32](r, 1),
	}
	for round := range rounds {
		l := randomLayout(random, parts)
		a, b := arrayOf[float32](r, l, nil), arrayOf[float32](r, l, nil)
		step := func(g *group.Group) error {
			return errors.Join(group.Exchange(g, a), group.Sum(g, results[0], a), g.Barrier(),
				group.ExchangeDuring(g, b, func() error { return group.Dot(g, results[1], a, b) }),
				group.Min(g, results[2], a), group.Max(g, results[3], b))
		}
		graph := r.capture(step)
		for way, run := range []func() error{
			func() error { return step(r.g) },
			func() error { return r.g.Replay(graph) },
			func() error { return errors.Join(r.g.Replay(graph), r.g.Replay(graph)) },
			func() error { return r.g.Batch(func() error { return step(r.g) }) },
		} {
			values := drawn(l.Planes*l.PlaneLen+way,
				func(r *rand.Rand) float32 { return float32(r.NormFloat64()) })[way:]
			r.ok(group.Upload(r.g, a, values), group.Upload(r.g, b, values), run())
			requireGhosts(r, l, a, values)
			requireGhosts(r, l, b, values)
			for i, want := range reducedByOps(r, values) {
				require.Equal(r, math.Float32bits(want), math.Float32bits(agreed(r, results[i])), "%d of %+v", i, l)
			}
			var got []float32
			if asks := way == 0 || ranks == 1 || rank%way == round%ranks; asks {
				got = make([]float32, len(values))
			}
			r.ok(group.Download(r.g, got, a))
			require.True(r, got == nil || slices.Equal(values, got), "%+v", l)
		}
	}
}

func allReduceTakesThePartsInOrder(r *rig) {
	first, parts := r.g.Parts()
	for _, n := range []int{0, 1, 40, 5003} {
		each := buffersOf[float32](r, n)
		valuesOf := func(part int) []float32 { return drawn(n+part, (*rand.Rand).Float32)[part:] }
		want := valuesOf(0)
		for part := 1; part < parts; part++ {
			for i, x := range valuesOf(part) {
				want[i] += x
			}
		}
		r.ok(r.g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Upload(q, each[i], valuesOf(first+i)) }))
		r.ok(r.g.Replay(r.capture(func(g *group.Group) error { return group.AllReduce(g, group.OpSum, each) })))
		for i := range each {
			require.True(r, slices.Equal(want, read(r, i, each[i])), "%d elements", n)
		}
	}
	numbers := buffersOf[int64](r, 1)
	for op, want := range []int{group.OpSum: parts * (parts - 1) / 2, group.OpMin: 0, group.OpMax: parts - 1} {
		r.ok(r.g.Each(func(i int, q *devmgr.Queue) error {
			return devmgr.Upload(q, numbers[i],
				[]int64{int64(first + i)})
		}))
		r.ok(group.AllReduce(r.g, group.Op(op), numbers))
		require.EqualValues(r, want, agreed(r, numbers))
	}
}

func oneRankInterruptsAll(r *rig) {
	rank, ranks := r.g.Rank()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.ok(r.g.Interrupted(ctx))
	if rank == ranks-1 {
		cancel()
	}
	require.ErrorIs(r, r.g.Interrupted(ctx), context.Canceled)
	r.ok(r.g.Barrier(), r.g.Sync(r.ctx))
}

func worldWorks(r *rig, rounds int) {
	arraysMatchOneDevice(r, rounds)
	allReduceTakesThePartsInOrder(r)
	oneRankInterruptsAll(r)
}

func TestWithNoLauncherAWorldIsAllAndItsPartsMayBeUneven(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		cfg.Split, cfg.MPI.Library = 2, "libabsent.so"
		r := newWorldRig(t, cfg)
		rank, ranks := r.g.Rank()
		assert.Equal(t, []int{0, 1}, []int{rank, ranks})
		assert.Equal(t, r.qs, r.g.Queues())
		worldWorks(r, slow.Pick(6, 30))
		assert.Zero(t, r.g.Traffic())
	})
}

func TestAWorldGivesWhatOneDeviceDoes(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		for _, ranks := range slow.Pick([]int{3}, []int{2, 5}) {
			t.Run(fmt.Sprint(ranks), func(t *testing.T) {
				if m.OnRanks(t, ranks) {
					worldWorks(newWorldRig(t, unlikeRanks(t, testrig.Host)), slow.Pick(6, 25))
				}
			})
		}
	})
}

func TestAWorldWorksOnEveryBackend(t *testing.T) {
	slow.Test(t)
	testrig.On(t, []string{testrig.PoCL, testrig.CUDA, testrig.OpenCLGPU}, func(t *testing.T, _ config.Config) {
		if mpitest.OpenMPI(t).OnRanks(t, 3) {
			r := newWorldRig(t, unlikeRanks(t, path.Base(t.Name())))
			worldWorks(r, 8)
			largeArraysWork(r)
		}
	})
}

// largeArraysWork has too many tiles for kernels to use pinned memory, and parts that take several of MPI's messages.
func largeArraysWork(r *rig) {
	l := group.Layout{Planes: 2, PlaneLen: 18<<20 + 1, Periodic: true}
	_, parts := r.g.Parts()
	l.Shares = group.Weights(slices.Concat([]float64{1}, make([]float64, parts-2), []float64{1})...)
	values := make([]uint64, l.Planes*l.PlaneLen)
	for i := range values {
		values[i] = uint64(i)
	}
	a, sum := arrayOf(r, l, values), buffersOf[uint64](r, 1)
	clear(values)
	r.ok(group.Sum(r.g, sum, a), group.Download(r.g, values, a))
	require.EqualValues(r, len(values)*(len(values)-1)/2, agreed(r, sum))
	for i, x := range values {
		if x != uint64(i) {
			r.Fatalf("element %d is %d", i, x)
		}
	}
}

func TestCallsOfAWorldWaitForNoOtherRank(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 2) {
		return
	}
	r := newWorldRig(t, testrig.Config(t, testrig.Host))
	other, err := group.World(r.m, "copy")
	r.ok(err)
	l := group.Layout{Planes: 8, PlaneLen: 10, Ghosts: 1}
	a, sum := arrayOf(r, l, slices.Repeat([]float32{1}, 80)), buffersOf[float32](r, 1)
	release := func() {}
	if rank, _ := r.g.Rank(); rank == 1 {
		release = r.hold(0)
	}
	r.ok(group.Exchange(r.g, a), group.Sum(r.g, sum, a), r.g.Barrier(), group.AllReduce(r.g, group.OpSum, sum))
	event, err := r.qs[0].Record()
	r.ok(err)
	done, err := event.Done()
	r.ok(err)
	assert.False(t, done, "the second rank is held")

	r.ok(other.Barrier(), other.Sync(r.ctx)) // the world of another queue is not
	release()
	assert.EqualValues(t, 4*80, agreed(r, sum))

	alone, err := group.All(r.m, "compute")
	r.ok(err)
	assert.ErrorContains(t, group.Sum(alone, sum, a), "divided among several ranks")
}

func TestRanksMayRunAheadInDifferentWorlds(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 2) {
		return
	}
	cfg := testrig.Config(t, testrig.Host)
	cfg.Host.Devices = 1
	r := newWorldRig(t, cfg)
	other, err := group.World(r.m, "copy")
	r.ok(err)
	worlds := []*group.Group{r.g, other}
	if rank, _ := r.g.Rank(); rank == 1 {
		slices.Reverse(worlds)
	}
	// The first world's buffers are freed behind messages that cannot arrive yet, and are more than a queue may grow past.
	for _, g := range worlds {
		var scope devmgr.Scope
		for range 20 {
			b, err := devmgr.AllocIn[int32](&scope, g.Queues()[0], 1<<20)
			r.ok(err, devmgr.Fill(g.Queues()[0], b, 1), group.AllReduce(g, group.OpSum, group.Buffers[int32]{b.Slice(0, 1)}))
		}
		r.ok(scope.Free())
	}
	// Nor may two queues of no world pass memory on, since each may be waiting for a world.
	release := r.hold(0)
	for range 2 {
		helper, err := r.m.Devices()[0].NewQueue(devmgr.QueueOptions{})
		r.ok(err, helper.After(r.qs[0]))
		var scope devmgr.Scope
		for range 20 {
			b, err := devmgr.AllocIn[int32](&scope, helper, 1<<20)
			r.ok(err, devmgr.Fill(helper, b, 1))
		}
		r.ok(scope.Free())
	}
	release()
	require.Zero(t, r.m.Devices()[0].Stats().PoolWaits)
	r.ok(r.g.Sync(r.ctx), other.Sync(r.ctx))
}

func TestSharesAreRefusedUnlessTheyFitTheParts(t *testing.T) {
	r := newRig(t, four(t, testrig.Host))
	for shares, want := range map[group.Shares]string{
		group.Cuts(1, 2):                    "2 cuts, and needs 3 for 4 parts",
		group.Cuts(3, 2, 4):                 "must be in order",
		group.Cuts(-1, 2, 4):                "from 0 to 10",
		group.Cuts(1, 2, 11):                "from 0 to 10",
		group.Weights():                     "0 weights for 4 parts",
		group.Weights(0, 0, 0, 0):           "nor all 0",
		group.Weights(1, -1, 1, 1):          "negative",
		group.Weights(1, math.NaN(), 1, 1):  "NaN",
		group.Weights(1, math.Inf(1), 1, 1): "infinite",
	} {
		_, err := group.NewArray[float32](r.g, group.Layout{Planes: 10, PlaneLen: 1, Shares: shares})
		assert.ErrorContains(t, err, want)
	}
	for shares, want := range map[group.Shares][]int{
		group.Cuts(0, 7, 7): {0, 7, 7, 10}, group.Weights(3, 0, 1, 1): {6, 6, 8, 10},
	} {
		a := arrayOf[float32](r, group.Layout{Planes: 10, PlaneLen: 1, Shares: shares}, nil)
		for i := range r.qs {
			_, hi := a.Range(i)
			assert.Equal(t, want[i], hi, shares)
		}
	}
}
