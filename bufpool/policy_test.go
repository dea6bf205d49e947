package bufpool

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// change frees the buffer in a slot, if any, and puts a new one there unless the size is 0.
type change struct {
	slot int
	size int64
}

const churnSlots = 256

// churn has sizes from 4 KiB to 256 MiB that never repeat, and gives the most that is live at once.
func churn(seed uint64) (changes []change, peak int64) {
	random, live := rand.New(rand.NewPCG(seed, 1)), int64(0)
	var sizes [churnSlots]int64
	for range 4000 {
		c := change{random.IntN(churnSlots), (1<<12 + random.Int64N(1<<12)) << random.IntN(16)}
		live += c.size - sizes[c.slot]
		changes, sizes[c.slot], peak = append(changes, c), c.size, max(peak, live)
	}
	return changes, peak
}

// play gives the offset of each buffer, and leaves none live.
func play(t *testing.T, p *Pool, changes []change) (offsets []int64) {
	q := newQueueDouble(p)
	var live [churnSlots]Handle
	free := func(h Handle) {
		if !h.IsZero() {
			require.NoError(t, h.Free())
		}
	}
	for _, c := range changes {
		free(live[c.slot])
		if live[c.slot] = (Handle{}); c.size == 0 {
			continue
		}
		live[c.slot] = q.alloc(t, c.size)
		place, _ := live[c.slot].Place()
		offsets = append(offsets, place.Offset)
	}
	for _, h := range live {
		free(h)
	}
	return offsets
}

// bestFit is the plainest best fit, of the large buffers alone. It gives the highest address that they reach.
func bestFit(changes []change) (top int64) {
	var live [churnSlots]span
	for _, c := range changes {
		if live[c.slot] = (span{}); c.size <= maxSmall {
			continue
		}
		size, best, at := roundUp(c.size, largeAlignment), span{0, math.MaxInt64}, int64(0)
		byAddress := func(a, b span) int { return cmp.Or(cmp.Compare(a.lo, b.lo), cmp.Compare(a.hi, b.hi)) }
		for _, next := range append(slices.SortedFunc(slices.Values(live[:]), byAddress), span{lo: math.MaxInt64 - 1}) {
			if hole := (span{at, next.lo}); hole.size() >= size && hole.size() < best.size() {
				best = hole
			}
			at = next.hi
		}
		live[c.slot], top = span{best.lo, best.lo + size}, max(top, best.lo+size)
	}
	return top
}

func TestAFirstPassTakesFewChunksAndLittleMoreThanBestFitNeeds(t *testing.T) {
	for seed := range uint64(3) {
		changes, _ := churn(seed)
		p, source := newPool(t, Options{Limit: 72 << 30, PageSize: 2 * mib})
		first := play(t, p, changes)
		s, top := p.Stats(), bestFit(changes)
		assert.GreaterOrEqual(t, s.PeakReserved, top)
		assert.Less(t, s.PeakReserved, top+top/50)
		assert.Less(t, source.calls, s.PeakReserved/(48*mib))

		calls := source.calls
		assert.Equal(t, first, play(t, p, changes))
		assert.Equal(t, calls, source.calls, "the second pass is warm")
	}
}

func TestATightLimitIsEnoughWhetherOrNotTheSourceAliases(t *testing.T) {
	for seed := range uint64(3) {
		changes, peak := churn(seed)
		var offsets [2][]int64
		for i := range offsets {
			p, _ := newPool(t, Options{Limit: peak + peak/20, PageSize: 2 * mib})
			p.options.AliasesChunks = i == 1
			offsets[i] = play(t, p, changes)
		}
		assert.Equal(t, offsets[0], offsets[1])
	}
}

func TestChunksMoveBackWithNoCall(t *testing.T) {
	p, source := newPool(t, Options{Limit: 256 * mib, PageSize: 2 * mib})
	q := newQueueDouble(p)
	hole := q.alloc(t, 100*mib)
	q.alloc(t, 2*mib)
	require.NoError(t, hole.Free())
	round := func() {
		for _, size := range []int64{240 * mib, 100 * mib} {
			require.NoError(t, q.alloc(t, size).Free())
		}
	}
	round()
	calls, misses := source.calls, p.Stats().Misses
	round()
	assert.Equal(t, []int64{calls, misses}, []int64{source.calls, p.Stats().Misses})
}

func TestASmallBufferKeepsNoLargeChunk(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 72 << 30, PageSize: 2 * mib})
	q := newQueueDouble(p)
	require.NoError(t, q.alloc(t, 1024*mib).Free())
	q.alloc(t, 1000)
	require.NoError(t, p.Trim())
	assert.EqualValues(t, 2*mib, p.Stats().Reserved)
}

func TestASealedPoolServesSmallBuffersFromLargeOnesMemory(t *testing.T) {
	eachGrowth(t, Options{Limit: 72 << 30}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		q := newQueueDouble(p)
		require.NoError(t, q.alloc(t, 64*mib).Free())
		p.Seal()
		q.alloc(t, 1000)
	})
}

func TestALimitWithRoomToSpareChangesNoAddress(t *testing.T) {
	changes, peak := churn(1)
	p, _ := newPool(t, Options{Limit: 72 << 30, PageSize: 2 * mib})
	snug, _ := newPool(t, Options{Limit: peak * 3 / 2, PageSize: 2 * mib})
	assert.Equal(t, play(t, p, changes), play(t, snug, changes))
}

func TestInitialMemoryServesEverySizeAlikeOnPagesAndSlabs(t *testing.T) {
	changes, peak := churn(2)
	var offsets [][]int64
	size := roundUp(peak*5/4, 2*mib)
	eachGrowth(t, Options{Limit: size, Initial: size}, func(t *testing.T, p *Pool, source *sourceDouble) {
		calls := source.calls
		offsets = append(offsets, play(t, p, changes), play(t, p, changes))
		assert.Equal(t, calls, source.calls)
	})
	for _, later := range offsets[1:] {
		assert.Equal(t, offsets[0], later)
	}
}

func TestSmallBuffersLieTogetherInInitialMemoryAndGiveItBack(t *testing.T) {
	eachGrowth(t, Options{Limit: 66 * mib, Initial: 66 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		q := newQueueDouble(p)
		var small, large []Handle
		for range 8 {
			small, large = append(small, q.alloc(t, kib)), append(large, q.alloc(t, 8*mib))
		}
		for _, h := range large {
			require.NoError(t, h.Free())
		}
		for _, h := range append(small, q.alloc(t, 66*mib-8*kib)) {
			require.NoError(t, h.Free())
		}
		q.alloc(t, 66*mib)
		assert.Zero(t, p.Stats().Misses)
	})
}

func TestAPoolKeepsWhatItHoldsBeyondItsAllowanceAndDoesNotGrow(t *testing.T) {
	var allowance int64
	o := Options{Limit: 256 * mib, Allowance: func() int64 { return allowance }}
	eachGrowth(t, o, func(t *testing.T, p *Pool, _ *sourceDouble) {
		q := newQueueDouble(p)
		allowance = 512 * mib
		require.NoError(t, q.alloc(t, 128*mib).Free())
		assert.EqualValues(t, 256*mib, p.Stats().Limit)

		allowance = 64 * mib
		kept := q.alloc(t, 128*mib)
		_, err := q.Alloc(8 * mib)
		var refusal *OutOfMemoryError
		require.ErrorAs(t, err, &refusal)
		assert.EqualValues(t, 64*mib, refusal.Stats.Limit)

		require.NoError(t, errors.Join(kept.Free(), p.Trim()))
		_, err = q.Alloc(66 * mib)
		require.ErrorIs(t, err, ErrOutOfMemory)
		q.alloc(t, 64*mib)
	})
}
