package bufpool

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// change frees the buffer in a slot, if any, and puts a new one there.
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

func TestASmallBufferPinsNoLargeChunk(t *testing.T) {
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

func TestSizesThatKeepOutgrowingTheirSlabsGetRoomierOnes(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 72 << 30})
	var changes []change
	for i := range 800 {
		changes = append(changes, change{i % 9, int64(32 * mib * math.Pow(1.0025, float64(i)))})
	}
	play(t, p, changes)
	s := p.Stats()
	assert.Less(t, s.PeakReserved, 4*s.PeakLive)
}
