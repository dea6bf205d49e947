package bufpool

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/progress"
)

func eachGrowth(t *testing.T, o Options, test func(t *testing.T, p *Pool, source *sourceDouble)) {
	for name, page := range map[string]int64{"pages": 2 * mib, "slabs": 0} {
		t.Run(name, func(t *testing.T) {
			o.PageSize = page
			p, source := newPool(t, o)
			test(t, p, source)
		})
	}
}

func TestAnEmptyPoolServesItsWholeLimit(t *testing.T) {
	for _, limit := range []int64{256, mib, 64 * mib, 65*mib + 512} {
		eachGrowth(t, Options{Limit: limit, Initial: min(limit, mib)}, func(t *testing.T, p *Pool, _ *sourceDouble) {
			q := newQueueDouble(p)
			for range 2 {
				require.NoError(t, q.alloc(t, limit).Free())
				require.NoError(t, q.alloc(t, 1).Free())
			}
		})
	}
}

func TestARefusalTellsWhatWasInTheWay(t *testing.T) {
	eachGrowth(t, Options{Limit: 64 * mib, Initial: mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		q := newQueueDouble(p)
		var last Handle
		for range 8 {
			last = q.alloc(t, 8*mib)
		}
		_, err := q.Alloc(8 * mib)
		var refusal *OutOfMemoryError
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, int64(64*mib), refusal.Stats.Live)
		assert.NoError(t, refusal.Refusal)

		require.NoError(t, last.Free())
		require.NoError(t, p.Trim())
		source.capacity = 60 * mib
		_, err = q.Alloc(8 * mib)
		require.ErrorAs(t, err, &refusal)
		assert.ErrorContains(t, refusal.Refusal, "the double is full")
	})
}

func TestAbsurdSizesChangeNothing(t *testing.T) {
	p, source := newPool(t, Options{Limit: 64 * mib})
	q := newQueueDouble(p)
	for _, size := range []int64{-4, 0, 64*mib + 1, math.MaxInt64, math.MinInt64} {
		_, err := q.Alloc(size)
		require.Error(t, err)
	}
	assert.Equal(t, Stats{Limit: 64 * mib}, p.Stats())
	assert.Zero(t, source.calls)
}

func TestAQueueReusesItsOwnBusyBlocksWithNoCall(t *testing.T) {
	eachGrowth(t, Options{Limit: 1024 * mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		q := newQueueDouble(p)
		step := func() {
			a, b := q.alloc(t, 3*mib), q.alloc(t, 100)
			assert.Empty(t, append(q.use(t, a), q.use(t, b)...))
			require.NoError(t, a.Free())
			require.NoError(t, b.Free())
		}
		step()
		step()
		calls, polls := source.calls, q.polls.Load()
		for range 100 {
			step()
		}
		assert.Equal(t, calls, source.calls)
		assert.Equal(t, polls, q.polls.Load())
	})
}

func TestGrowthIsPreferredToAWaitOnlyWithinABudget(t *testing.T) {
	eachGrowth(t, Options{Limit: 8192 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		producer, consumer := newQueueDouble(p), newQueueDouble(p)
		for round := range 100 {
			h := producer.alloc(t, 16*mib)
			waits := producer.use(t, h)
			if round <= overlapRequests {
				require.Empty(t, waits)
			} else {
				oldest := progress.Mark{Clock: consumer.clock, Seq: uint64(round - overlapRequests)}
				require.Equal(t, []progress.Mark{oldest}, waits)
			}
			consumer.use(t, h)
			require.NoError(t, h.Free())
		}
		assert.Equal(t, int64((overlapRequests+1)*16*mib), p.Stats().PeakReserved)
		assert.Equal(t, p.Stats().Reserved, p.Stats().Waiting)
		assert.Zero(t, consumer.awaits.Load())
	})
}

func TestOneBusyBlockDoesNotTaintItsIdleNeighbours(t *testing.T) {
	eachGrowth(t, Options{Limit: 1024 * mib, Initial: 1024 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		a, b := newQueueDouble(p), newQueueDouble(p)
		small := a.alloc(t, mib)
		a.use(t, small)
		require.NoError(t, small.Free())
		assert.Empty(t, b.use(t, b.alloc(t, 1000*mib)))
	})
}

func TestMarksPassThroughABufferThatIsNeverUsed(t *testing.T) {
	p, _ := newPool(t, Options{Limit: mib})
	a, b := newQueueDouble(p), newQueueDouble(p)
	h := a.alloc(t, mib)
	a.use(t, h)
	require.NoError(t, h.Free())
	require.NoError(t, b.alloc(t, mib).Free())
	assert.Equal(t, []progress.Mark{{Clock: a.clock, Seq: 1}}, b.use(t, a.alloc(t, 100)))
}

func TestMemoryIsNotStrandedOnAQueue(t *testing.T) {
	eachGrowth(t, Options{Limit: 64 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		a, b := newQueueDouble(p), newQueueDouble(p)
		a.goPrivate()
		for _, size := range []int64{48 * mib, 10 * kib} {
			h := a.alloc(t, size)
			a.use(t, h)
			require.NoError(t, h.Free())
		}
		b.alloc(t, 64*mib)
	})
}

func TestPagesMoveToWhereARequestNeedsThem(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 64 * mib, PageSize: 2 * mib})
	q := newQueueDouble(p)
	var all []Handle
	for range 16 {
		all = append(all, q.alloc(t, 4*mib))
	}
	for i := 0; i < len(all); i += 2 {
		q.use(t, all[i])
		require.NoError(t, all[i].Free())
	}
	q.alloc(t, 32*mib)
	assert.Equal(t, int64(64*mib), p.Stats().PeakReserved)
}

// randomRound allocates and frees the same random sequence each time, and ends with nothing live.
func randomRound(t *testing.T, q *queueDouble, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	live := make([]Handle, 64)
	for i := range 1000 + len(live) {
		slot := random.IntN(len(live))
		if i >= 1000 {
			slot = i - 1000
		}
		if !live[slot].IsZero() {
			assert.NoError(t, live[slot].Free())
		}
		if i < 1000 {
			h, err := q.Alloc(int64(math.Exp2(8 + 18*random.Float64())))
			if live[slot] = h; !assert.NoError(t, err) {
				return
			}
		}
	}
}

func TestRepeatedWorkStopsCallingTheSource(t *testing.T) {
	for seed := range uint64(10) {
		p, source := newPool(t, Options{Limit: 8192 * mib, PageSize: 2 * mib})
		q := newQueueDouble(p)
		randomRound(t, q, seed)
		randomRound(t, q, seed)
		calls := source.calls
		randomRound(t, q, seed)
		assert.Equal(t, calls, source.calls)
	}
}

func TestASealedPoolRepeatsItsWarmUpAndNeverGrows(t *testing.T) {
	p, source := newPool(t, Options{Limit: 8192 * mib, PageSize: 2 * mib})
	q := newQueueDouble(p)
	randomRound(t, q, 1)
	p.Seal()
	calls := source.calls
	randomRound(t, q, 1)
	_, err := q.Alloc(4096 * mib)
	require.ErrorIs(t, err, ErrSealed)
	assert.Equal(t, calls, source.calls)
	p.Unseal()
	q.alloc(t, 4096*mib)
}

func TestSlabsAreNotRoundedToAPowerOfTwo(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 1024 * mib, HostMemory: true})
	newQueueDouble(p).alloc(t, 129*mib+mib/2)
	assert.Less(t, p.Stats().Reserved, int64(131*mib))
}

func TestCloseLeavesOnlyMemoryThatMayStillBeInUse(t *testing.T) {
	for _, hostMemory := range []bool{false, true} {
		p, source := newPool(t, Options{Limit: 64 * mib, HostMemory: hostMemory})
		q := newQueueDouble(p)
		leaked, held := q.alloc(t, 4*mib), q.alloc(t, 8*mib)
		require.NoError(t, q.alloc(t, 16*mib).Free())
		hold, _, err := held.Hold()
		require.NoError(t, err)
		require.NoError(t, held.Free())

		left, err := p.Close()
		require.NoError(t, err)
		assert.True(t, left)
		assert.Equal(t, map[bool]int64{false: 8 * mib, true: 12 * mib}[hostMemory], source.used)
		hold.Release()
		require.ErrorIs(t, leaked.Free(), ErrClosed)
		_, err = q.Alloc(1)
		require.ErrorIs(t, err, ErrClosed)
	}
}

func TestManyGoroutinesKeepExactBooks(t *testing.T) {
	eachGrowth(t, Options{Limit: 16384 * mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		var group sync.WaitGroup
		for seed := range uint64(8) {
			q := newQueueDouble(p)
			group.Go(func() {
				for round := range 4 {
					if round%2 == 1 {
						q.goPrivate()
					}
					randomRound(t, q, seed)
					p.Stats()
				}
				assert.NoError(t, p.Trim())
				q.Close()
			})
		}
		group.Wait()
		require.NoError(t, p.Trim())
		s := p.Stats()
		assert.Equal(t, []int64{0, 0, 0, 32000}, []int64{s.Live, s.Reserved, source.used, s.Allocations})
	})
}

func TestAWaitPassesOnOnlyWhatCameBeforeIt(t *testing.T) {
	a, b, early, late := progress.NewClock(nil), progress.NewClock(nil), progress.NewClock(nil), progress.NewClock(nil)
	b.Follow(progress.Mark{Clock: a, Seq: 7}, 3)
	early.FollowResult(progress.Mark{Clock: b, Seq: 2}, 1)
	late.FollowResult(progress.Mark{Clock: b, Seq: 3}, 1)
	assert.False(t, early.RunsAfter(progress.Mark{Clock: a, Seq: 1}))
	assert.True(t, late.RunsAfter(progress.Mark{Clock: a, Seq: 7}))
	assert.False(t, late.RunsAfter(progress.Mark{Clock: a, Seq: 8}))
}

func TestASmallBufferDoesNotPinMostOfTheLimit(t *testing.T) {
	// With pages, the first request needs a slab because the limit is not a whole number of them.
	eachGrowth(t, Options{Limit: 65 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		q := newQueueDouble(p)
		first := map[bool]int64{true: 40 * mib, false: 65 * mib}[p.options.PageSize == 0]
		require.NoError(t, q.alloc(t, first).Free())
		before := q.alloc(t, 4)
		if p.options.PageSize != 0 {
			hole := q.alloc(t, 30*mib)
			q.alloc(t, 4)
			require.NoError(t, errors.Join(before.Free(), hole.Free()))
		}
		q.alloc(t, 56*mib)
	})
}

func TestPeakLiveSeesALargeBufferOfAPrivateFront(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 4096 * mib, Initial: 2048 * mib})
	q := newQueueDouble(p)
	q.goPrivate()
	require.NoError(t, q.alloc(t, 1024*mib).Free())
	assert.Equal(t, int64(1024*mib), p.Stats().PeakLive)
}

func TestALoopThatNeverWaitsStopsPollingItsQueues(t *testing.T) {
	eachGrowth(t, Options{Limit: 8192 * mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		maker, user := newQueueDouble(p), newQueueDouble(p)
		callsOver := func(rounds int) int64 {
			before := source.calls + user.polls.Load()
			for range rounds {
				h := maker.alloc(t, 8*mib)
				user.use(t, h)
				require.NoError(t, h.Free())
				user.ran.Store(user.submitted.Load())
			}
			return source.calls + user.polls.Load() - before
		}
		callsOver(pollLimit + overlapRequests + 2)
		assert.Zero(t, callsOver(100))
	})
}
