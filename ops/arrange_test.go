package ops_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
)

// lengths lie on both sides of the ends of tiles. A GPU also gets one whose tiles take several rounds to add up.
func lengths(b *bench, large bool) []int {
	usual := shortOr([]int{0, 2, 300}, []int{0, 1, 2, 33, tile, 2*tile + 1, 3 * tile, 5*tile - 1})
	if large && b.q.Device().Info().GPU {
		return append(usual, 1<<24+tile+5)
	}
	return usual
}

// inner is a view that starts one element into its buffer.
func inner[T any](b *bench, values []T) devmgr.Buffer[T] {
	return holding(b, append(make([]T, 1), values...)...).Slice(1, 1+len(values))
}

func sortsAsGoDoes[K ops.Number, V comparable](b *bench, key func(*rand.Rand) K, value func(int) V) {
	for _, n := range lengths(b, false) {
		keys, values, order := drawn(n, key), make([]V, n), make([]int, n)
		for i := range n {
			values[i], order[i] = value(i), i
		}
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(keys[i], keys[j]) })
		k, v := inner(b, keys), inner(b, values)
		require.NoError(b, ops.SortByKey(b.q, k, v))
		gotKeys, gotValues := read(b, k), read(b, v)
		for i, from := range order {
			if gotKeys[i] != keys[from] || gotValues[i] != values[from] {
				b.Fatalf("%T and %T: pair %d of %d is %v, %v", keys, values, i, n, gotKeys[i], gotValues[i])
			}
		}
	}
}

func TestSortByKeyIsStable(t *testing.T) {
	each(t, func(b *bench) {
		sortsAsGoDoes(b, func(r *rand.Rand) uint32 { return r.Uint32() & 0xF00303FF }, func(i int) int32 { return int32(i) })
		sortsAsGoDoes(b, func(r *rand.Rand) int64 { return r.Int64N(99)<<r.IntN(56) - 999 }, func(i int) int { return i })
		sortsAsGoDoes(b, (*rand.Rand).NormFloat64, func(i int) [3]uint16 { return [3]uint16{uint16(i), 7, uint16(-i)} })
	})
}

func TestSortByKeyOfALongArray(t *testing.T) {
	each(t, func(b *bench) {
		keys := drawn(slices.Max(lengths(b, true)), (*rand.Rand).Uint32)
		k, v := holding(b, keys...), holding(b, keys...)
		require.NoError(b, ops.SortByKey(b.q, k, v))
		slices.Sort(keys)
		assert.True(b, slices.Equal(keys, read(b, k)) && slices.Equal(keys, read(b, v)))
	})
}

func TestWhereZerosAndNaNsSort(t *testing.T) {
	const nan, negativeNaN, infinity, one, sign = 0x7FC00001, 0xFFC00000, 0x7F800000, 0x3F800000, 1 << 31
	each(t, func(b *bench) {
		keys := holding[uint32](b, negativeNaN, 0, infinity, nan, sign, sign|one, 1, sign|infinity)
		require.NoError(b, ops.SortByKey(b.q, devmgr.Cast[float32](keys), devmgr.Buffer[struct{}]{}))
		assert.Equal(b, []uint32{sign | infinity, sign | one, sign, 0, 1, infinity, negativeNaN, nan}, read(b, keys))
	})
}

func selectsAsALoopDoes[T comparable](b *bench, large bool, draw func(*rand.Rand) T) {
	for i, n := range lengths(b, large) {
		values, want := drawn(n, draw), make([]T, 0, n)
		flags := drawn(n, func(r *rand.Rand) int32 { return [...]int32{-1, r.Int32N(2) << 20, r.Int32N(9) / 8}[i%3] })
		for i, flag := range flags {
			if flag != 0 {
				want = append(want, values[i])
			}
		}
		dst, count := inner(b, make([]T, n)), holding[int64](b, -1)
		require.NoError(b, ops.Select(b.q, dst, inner(b, values), inner(b, flags), count))
		assert.EqualValues(b, len(want), read(b, count)[0])
		assert.True(b, slices.Equal(want[:n], read(b, dst)), "%d of %T", n, values)
	}
}

func TestSelectKeepsTheOrderAndLeavesTheRest(t *testing.T) {
	each(t, func(b *bench) {
		selectsAsALoopDoes(b, true, (*rand.Rand).Uint32)
		selectsAsALoopDoes(b, false, func(r *rand.Rand) [3]byte { return [3]byte{byte(r.Int()), 1, byte(r.Int())} })
	})
}

func TestMaxAbs(t *testing.T) {
	each(t, func(b *bench) {
		for _, n := range lengths(b, true) {
			values, want := drawn(n, (*rand.Rand).NormFloat64), 0.0
			for _, x := range values {
				want = max(want, math.Abs(x))
			}
			assert.Equal(b, math.Float64bits(want), math.Float64bits(reduced(b, ops.MaxAbs, inner(b, values))))
		}
		assert.True(b, math.IsNaN(reduced(b, ops.MaxAbs, holding(b, 1, math.NaN(), math.Inf(-1)))))
		assert.EqualValues(b, 9, reduced(b, ops.MaxAbs, holding[int32](b, 3, -9, 8)))
		assert.EqualValues(b, math.MinInt32, reduced(b, ops.MaxAbs, holding[int32](b, math.MaxInt32, math.MinInt32)))
	})
}

func TestARefusedSortOrSelectionChangesNothing(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	cfg.Pool.Max, cfg.Pool.Initial = config.Bytes(4<<20), config.Bytes(0)
	b := newBench(t, cfg)
	values := drawn(700_000, (*rand.Rand).Int32)
	x, count := holding(b, values...), holding[int64](b, 5)
	first, second, third := x.Slice(0, 8), x.Slice(8, 16), x.Slice(16, 24)
	for cause, err := range map[string]error{
		"the values: its length is 7, and must be 8": ops.SortByKey(b.q, first, second.Slice(0, 7)),
		"the keys and the values overlap":            ops.SortByKey(b.q, first, x.Slice(7, 15)),
		"the keys: the view was made by ReadOnly":    ops.SortByKey(b.q, first.ReadOnly(), second),
		"the keys: the buffer is on":                 ops.SortByKey(b.other, first, second),
		"needs room for all 8":                       ops.Select(b.q, first.Slice(0, 7), second, third, count),
		"the flags: its length":                      ops.Select(b.q, first, second, third.Slice(0, 1), count),
		"the count: its length":                      ops.Select(b.q, first, second, third, count.Slice(0, 0)),
		"overlaps another argument":                  ops.Select(b.q, first, first, third, count),
	} {
		assert.ErrorIs(t, err, devmgr.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	assert.ErrorIs(t, ops.SortByKey(b.q, x.Slice(0, 350_000), x.Slice(350_000, x.Len())), devmgr.ErrOutOfMemory)
	assert.True(t, slices.Equal(values, read(b, x)))
	assert.EqualValues(t, 5, read(b, count)[0])
}
