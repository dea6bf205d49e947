package ops_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
)

func TestMain(m *testing.M) { testrig.Main(m) }

const tile = builtin.Tile

// bench is a test's queue. It frees its buffers at the end.
type bench struct {
	*testing.T
	q     *devmgr.Queue
	other *devmgr.Queue // on another device
	scope devmgr.Scope
}

func newBench(t *testing.T, cfg config.Config) *bench {
	b, devices := &bench{T: t}, testrig.Open(t, cfg).Devices()
	var err error
	b.q, err = devices[0].Queue("compute")
	require.NoError(t, err)
	b.other, err = devices[1].Queue("compute")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.scope.Free()) })
	return b
}

func each(t *testing.T, f func(*bench)) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) { f(newBench(t, cfg)) })
}

func holding[T any](b *bench, values ...T) devmgr.Buffer[T] {
	buffer, err := devmgr.AllocIn[T](&b.scope, b.q, len(values))
	require.NoError(b, err)
	require.NoError(b, devmgr.Upload(b.q, buffer, values))
	return buffer
}

func read[T any](b *bench, buffer devmgr.Buffer[T]) []T {
	values := make([]T, buffer.Len())
	require.NoError(b, devmgr.Download(b.q, values, buffer))
	return values
}

func reduced[T ops.Number](b *bench, f func(*devmgr.Queue, devmgr.Buffer[T], devmgr.Buffer[T]) error,
	src devmgr.Buffer[T],
) T {
	dst := holding[T](b, 77)
	require.NoError(b, f(b.q, dst, src))
	return read(b, dst)[0]
}

func dot[T ops.Number](b *bench, x, y devmgr.Buffer[T]) T {
	return reduced(b, func(q *devmgr.Queue, dst, x devmgr.Buffer[T]) error { return ops.Dot(q, dst, x, y) }, x)
}

func drawn[T any](n int, draw func(*rand.Rand) T) []T {
	random, values := rand.New(rand.NewPCG(uint64(n), 1)), make([]T, n)
	for i := range values {
		values[i] = draw(random)
	}
	return values
}

// shortOr keeps sizes small under -short, for a simulated device.
func shortOr[T any](short, usual T) T {
	if testing.Short() {
		return short
	}
	return usual
}

// agreesWithALoop needs values that add up exactly, in any order.
func agreesWithALoop[T ops.Number](b *bench, draw func(*rand.Rand) T) {
	usual := []int{1, 2, 257, tile - 1, tile, tile + 1, 5*tile + 3, 258*tile + 9}
	for _, n := range shortOr([]int{257, tile + 1}, usual) {
		both := drawn(2*n, draw)
		x, y := both[:n], both[n:]
		var sum, product T
		sums := make([]T, n)
		for i := range x {
			sums[i], sum, product = sum, sum+x[i], product+x[i]*y[i]
		}
		bx, by, label := holding(b, x...), holding(b, y...), fmt.Sprintf("%d of %T", n, sum)
		assert.Equal(b, sum, reduced(b, ops.Sum, bx), label)
		assert.Equal(b, slices.Min(x), reduced(b, ops.Min, bx), label)
		assert.Equal(b, slices.Max(x), reduced(b, ops.Max, bx), label)
		assert.Equal(b, product, dot(b, bx, by), label)
		require.NoError(b, ops.Scan(b.q, by, bx))
		require.NoError(b, ops.Scan(b.q, bx, bx))
		assert.True(b, slices.Equal(sums, read(b, by)), "the scan of %s", label)
		assert.True(b, slices.Equal(sums, read(b, bx)), "the scan in place of %s", label)
		require.NoError(b, b.scope.Free())
	}
}

type celsius float32

func TestEveryOperationAgreesWithALoopOnEveryType(t *testing.T) {
	each(t, func(b *bench) {
		agreesWithALoop(b, func(r *rand.Rand) int32 { return int32(r.Uint32()) })
		if slow.Wanted() { // each type has kernels of its own to compile
			agreesWithALoop(b, (*rand.Rand).Uint32)
			agreesWithALoop(b, func(r *rand.Rand) int { return int(r.Uint64()) })
			agreesWithALoop(b, (*rand.Rand).Uint64)
			agreesWithALoop(b, func(r *rand.Rand) celsius { return celsius(r.IntN(9) - 4) })
			agreesWithALoop(b, func(r *rand.Rand) float64 { return float64(r.IntN(2001) - 1000) })
		}
	})
}

func TestInputOfMoreTilesThanATileHolds(t *testing.T) {
	each(t, func(b *bench) {
		n := shortOr(tile, tile*tile) + tile + 5
		x, err := devmgr.AllocIn[uint32](&b.scope, b.q, n)
		require.NoError(b, err)
		require.NoError(b, devmgr.Fill(b.q, x, 3))
		assert.EqualValues(b, 3*n, reduced(b, ops.Sum, x))
		require.NoError(b, ops.Scan(b.q, x, x))
		for i, v := range read(b, x) {
			if v != uint32(3*i) {
				b.Fatalf("element %d is %d", i, v)
			}
		}
	})
}

func TestEmptyInputGivesTheIdentity(t *testing.T) {
	each(t, func(b *bench) {
		floats, signed, unsigned := holding[float64](b), holding[int32](b), holding[uint64](b, 1).Slice(0, 0)
		assert.Zero(b, reduced(b, ops.Sum, floats))
		assert.Zero(b, dot(b, floats, floats))
		assert.Equal(b, math.Inf(1), reduced(b, ops.Min, floats))
		assert.Equal(b, math.Inf(-1), reduced(b, ops.Max, floats))
		assert.EqualValues(b, math.MaxInt32, reduced(b, ops.Min, signed))
		assert.EqualValues(b, math.MinInt32, reduced(b, ops.Max, signed))
		assert.Equal(b, uint64(math.MaxUint64), reduced(b, ops.Min, unsigned))
		assert.Zero(b, reduced(b, ops.Max, unsigned))
		assert.NoError(b, ops.Scan(b.q, floats, floats))
	})
}

func TestANaNAnywhereGivesNaNAndZerosKeepTheirOrder(t *testing.T) {
	each(t, func(b *bench) {
		for _, at := range shortOr([]int{tile}, []int{0, 1, 300, tile, 3*tile - 1}) {
			values := drawn(3*tile, (*rand.Rand).NormFloat64)
			values[at] = math.NaN()
			x := holding(b, values...)
			for _, got := range []float64{reduced(b, ops.Sum, x), reduced(b, ops.Min, x), reduced(b, ops.Max, x)} {
				assert.True(b, math.IsNaN(got), "%v with a NaN at %d", got, at)
			}
			require.NoError(b, ops.Scan(b.q, x, x))
			first := slices.IndexFunc(append(read(b, x), math.NaN()), math.IsNaN)
			assert.Equal(b, at+1, first, "only the later sums are NaN")
		}
		negative := math.Copysign(0, -1)
		for _, zeros := range [][]float64{{0, negative}, {negative, 0}} {
			assert.True(b, math.Signbit(reduced(b, ops.Min, holding(b, zeros...))))
			assert.False(b, math.Signbit(reduced(b, ops.Max, holding(b, zeros...))))
		}
	})
}

func TestRoundingIsTheSameEveryTimeAndOnEveryBackend(t *testing.T) {
	n := shortOr(2, 300)*tile + 17
	values := drawn(n, func(r *rand.Rand) float64 { return r.NormFloat64() * math.Exp(8*r.Float64()) })
	results := func(b *bench) [2]float64 {
		x := holding(b, values...)
		return [2]float64{reduced(b, ops.Sum, x), dot(b, x, x)}
	}
	want := results(newBench(t, testrig.Config(t, testrig.Host)))
	each(t, func(b *bench) {
		var scans [2][]float64
		for i := range scans {
			assert.Equal(b, want, results(b))
			x := holding(b, values...)
			require.NoError(b, ops.Scan(b.q, x, x))
			scans[i] = read(b, x)
		}
		assert.True(b, slices.Equal(scans[0], scans[1]))
	})
}

func addingZeroChangesNoSum[T float32 | float64](b *bench) {
	weights := drawn(5*tile+9, func(r *rand.Rand) T { return T(r.IntN(2)) * T(r.Float64()) })
	// Zeros end the first tile, fill the second, and fill more than half of the fourth.
	clear(weights[tile-3 : 2*tile+5])
	clear(weights[3*tile+100 : 4*tile])
	x := holding(b, weights...)
	require.NoError(b, ops.Scan(b.q, x, x))
	sums, want := read(b, x), 0.0
	for i, weight := range weights[:len(weights)-1] {
		if want += float64(weight); weight == 0 && sums[i+1] != sums[i] || math.Abs(float64(sums[i+1])-want) > 0.05 {
			b.Fatalf("weight %d is %v, and takes the sum from %v to %v, not %v", i, weight, sums[i], sums[i+1], want)
		}
	}
}

func TestAWeightOfZeroLeavesAScansSumAsItIs(t *testing.T) {
	each(t, func(b *bench) {
		addingZeroChangesNoSum[float32](b)
		addingZeroChangesNoSum[float64](b)
	})
}

func TestConfiguredMacrosDoNotReachTheLibrarysKernels(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		cfg.Kernels.Defines = map[string]string{"n": "100", "add": "?"}
		b := newBench(t, cfg)
		assert.EqualValues(b, 6, reduced(b, ops.Sum, holding[uint32](b, 1, 2, 3)))
	})
}

func TestBadArgumentsAreRefusedAndChangeNothing(t *testing.T) {
	each(t, func(b *bench) {
		one, four := holding[uint32](b, 9), holding[uint32](b, 1, 2, 3, 4)
		far, err := devmgr.AllocIn[uint32](&b.scope, b.other, 1)
		require.NoError(b, err)
		freed, err := devmgr.Alloc[uint32](b.q, 4)
		require.NoError(b, err)
		require.NoError(b, freed.Free())
		wide := holding(b, make([]uint32, 2*tile)...)
		front, back := wide.Slice(0, tile+1), wide.Slice(tile-1, 2*tile)
		for want, err := range map[string]error{
			"ops.Sum: the destination: its length is 4, and must be 1":   ops.Sum(b.q, four, four),
			"ops.Min: the destination: its length is 0":                  ops.Min(b.q, one.Slice(0, 0), four),
			"ops.Max: the destination: the buffer is on device 1":        ops.Max(b.q, far, four),
			"ops.Sum: the source: the buffer is on device 1":             ops.Sum(b.q, one, far),
			"ops.Sum: the source: the view was made by Slice":            ops.Sum(b.q, one, four.Slice(0, 5)),
			"ops.Dot: the second source: its length is 1, and must be 4": ops.Dot(b.q, one, four, one),
			"ops.Dot: the second source: its length is 0":                ops.Dot(b.q, one, four, four.Slice(0, 0)),
			"ops.Scan: the destination: its length is 1":                 ops.Scan(b.q, one, four),
			"ops.Scan: the source and the destination overlap":           ops.Scan(b.q, front, back),
			"ops.Sum: the queue is nil":                                  ops.Sum(nil, one, four),
		} {
			assert.ErrorIs(b, err, devmgr.ErrInvalid, want)
			assert.ErrorContains(b, err, want)
		}
		assert.ErrorIs(b, ops.Sum(b.q, one, freed), devmgr.ErrFreed)
		assert.ErrorIs(b, ops.Scan(b.q, freed, four), devmgr.ErrFreed)
		assert.Equal(b, []uint32{9}, read(b, one))
		assert.Equal(b, []uint32{1, 2, 3, 4}, read(b, four))
	})
}

func TestOperationsCanBeCapturedAndAreCleanUnderDebug(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		cfg.Debug = true
		b := newBench(t, cfg)
		const n = 2*tile + 1
		x, sum := holding(b, make([]uint32, n)...), holding[uint32](b, 0)
		graph, err := b.q.Capture(func(q *devmgr.Queue) error {
			require.NoError(t, ops.Scan(q, x, x))
			return ops.Sum(q, sum, x)
		})
		require.NoError(t, err)
		for v := range uint32(3) {
			require.NoError(t, devmgr.Fill(b.q, x, v))
			require.NoError(t, b.q.Replay(graph))
			assert.Equal(t, []uint32{v * (n * (n - 1) / 2)}, read(b, sum))
		}
		require.NoError(t, graph.Close())
	})
}

func TestAWarmCallAllocatesNothing(t *testing.T) {
	testrig.SkipUnderRaceDetector(t)
	if testing.Short() {
		t.Skip("-short is for a simulated device, whose kernels take so long that waiting for them allocates")
	}
	each(t, func(b *bench) {
		x, sum := holding(b, make([]uint32, 2*tile)...), holding[uint32](b, 0)
		step := func() {
			if ops.Dot(b.q, sum, x, x) != nil || ops.Scan(b.q, x, x) != nil || b.q.Sync(b.Context()) != nil {
				b.Fail()
			}
		}
		step()
		require.NoError(b, b.q.Device().Seal())
		assert.Zero(b, testing.AllocsPerRun(20, step))
	})
}
