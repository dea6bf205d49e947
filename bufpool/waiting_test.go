package bufpool

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/progress"
)

// gate is a test double for a wait that lasts until it is opened.
type gate struct {
	reached, opened chan struct{}
	once            sync.Once
}

func newGate() *gate { return &gate{reached: make(chan struct{}), opened: make(chan struct{})} }

func (g *gate) pass() {
	g.once.Do(func() { close(g.reached) })
	<-g.opened
}

// allocLater allocates on another goroutine.
func allocLater(q *queueDouble, size int64) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := q.Alloc(size)
		done <- err
	}()
	return done
}

// leaveBusy frees a buffer that the queue has yet to finish with, and pins the bytes after it.
func leaveBusy(t *testing.T, q *queueDouble, size int64) {
	h := q.alloc(t, size)
	q.alloc(t, 4*mib)
	q.use(t, h)
	require.NoError(t, h.Free())
}

func TestARequestThatWaitsForMemoryHoldsUpNoneThatHasRoom(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		slow, large, small := newQueueDouble(p), newQueueDouble(p), newQueueDouble(p)
		slow.gate = newGate()
		leaveBusy(t, slow, 100*mib)
		done := allocLater(large, 200*mib)
		<-slow.gate.reached
		small.alloc(t, 16*mib)
		small.alloc(t, 100)
		assert.EqualValues(t, 100*mib, p.Stats().Waiting)
		close(slow.gate.opened)
		require.NoError(t, <-done)
	})
}

func TestTrimHoldsUpNoRequestWhileItWaits(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		slow, done := newQueueDouble(p), make(chan error)
		slow.gate = newGate()
		leaveBusy(t, slow, 100*mib)
		go func() { done <- p.Trim() }()
		<-slow.gate.reached
		newQueueDouble(p).alloc(t, 120*mib)
		close(slow.gate.opened)
		require.NoError(t, <-done)
	})
}

func TestASlowReleaseHoldsUpOnlyRequestsThatNeedItsMemory(t *testing.T) {
	p, source := newPool(t, Options{Limit: 256 * mib})
	q := newQueueDouble(p)
	require.NoError(t, q.alloc(t, 200*mib).Free())
	source.freeing = newGate()
	first := allocLater(q, 202*mib)
	<-source.freeing.reached
	require.NoError(t, q.alloc(t, 30*mib).Free())
	second := allocLater(q, 40*mib)
	close(source.freeing.opened)
	require.NoError(t, errors.Join(<-first, <-second))
}

func TestGrowthReleasesNothingAndWaitsForNoQueue(t *testing.T) {
	eachGrowth(t, Options{Limit: 8192 * mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		source.releasing = func(*regionDouble, span) { t.Error("memory is released, for which a driver may wait") }
		slow, q := newQueueDouble(p), newQueueDouble(p)
		leaveBusy(t, slow, 8*mib)
		old := q.alloc(t, 4*mib)
		for size := int64(4 * mib); size < 300*mib; size += size / 8 {
			grown := q.alloc(t, size)
			require.NoError(t, old.Free())
			old = grown
		}
		assert.Zero(t, slow.awaits.Load())
	})
}

func TestAShortageTakesMemoryThatHasBecomeIdleBeforeItWaits(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		slow, quick := newQueueDouble(p), newQueueDouble(p)
		first, _, second := slow.alloc(t, 100*mib), slow.alloc(t, 4*mib), quick.alloc(t, 100*mib)
		quick.alloc(t, 4*mib)
		slow.use(t, first)
		quick.use(t, second)
		require.NoError(t, errors.Join(first.Free(), second.Free()))
		quick.ran.Store(1)
		newQueueDouble(p).alloc(t, 120*mib)
		assert.Zero(t, slow.awaits.Load()+quick.awaits.Load())
	})
}

func TestBusyMemoryAtTheEndIsExtendedWithNoWaitOnTheHost(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 256 * mib, PageSize: 2 * mib})
	slow, q := newQueueDouble(p), newQueueDouble(p)
	h := slow.alloc(t, 100*mib)
	slow.use(t, h)
	require.NoError(t, h.Free())
	assert.Equal(t, []progress.Mark{{Clock: slow.clock, Seq: 1}}, q.use(t, q.alloc(t, 200*mib)))
	assert.Zero(t, slow.awaits.Load())
}

func TestAQueueNeverWaitsForOneOutsideItsCircle(t *testing.T) {
	check := func(t *testing.T, p *Pool, _ *sourceDouble) {
		producer, consumer := newQueueDouble(p), newQueueDouble(p)
		consumer.clock.JoinCircle(consumer.clock)
		for round := range 100 {
			h := producer.alloc(t, 16*mib)
			require.Empty(t, producer.use(t, h))
			require.Equal(t, round >= 32, consumer.awaits.Load() != 0, "the caller waits only at the limit; round %d", round)
			consumer.use(t, h)
			require.NoError(t, h.Free())
		}
	}
	eachGrowth(t, Options{Limit: 512 * mib}, check)
	eachGrowth(t, Options{Limit: 512 * mib, HostMemory: true}, check)
}

func TestAllocReadyGrowsPastTheBudgetAndIsRefusedRatherThanWait(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		slow := newQueueDouble(p)
		for range 16 {
			h, err := slow.AllocReady(nil, 16*mib)
			require.NoError(t, err)
			require.True(t, h.lease.block.readyFor(nil))
			slow.use(t, h)
			require.NoError(t, h.Free())
		}
		_, err := slow.AllocReady(nil, 16*mib)
		require.ErrorIs(t, err, ErrOutOfMemory)

		slow.ran.Store(1)
		_, err = slow.AllocReady(nil, 16*mib)
		require.NoError(t, err)
		assert.Zero(t, slow.awaits.Load())
	})
}

func TestAnAllocationSleepsWhileLongWorkHoldsThePool(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 64 * mib})
	p.lock()
	done, stacks := allocLater(newQueueDouble(p), 1), make([]byte, 1<<16)
	require.Eventually(t, func() bool {
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("[sync.RWMutex.RLock"))
	}, time.Minute, time.Millisecond)
	p.unlock()
	require.NoError(t, <-done)
}

func TestARefusalChangesNothing(t *testing.T) {
	for name, c := range map[string]struct{ limit, capacity int64 }{
		"at the limit": {256 * mib, 0}, "on a card that others have filled": {4096 * mib, 290 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			eachGrowth(t, Options{Limit: c.limit}, func(t *testing.T, p *Pool, source *sourceDouble) {
				source.capacity = c.capacity
				q := newQueueDouble(p)
				hole := q.alloc(t, 150*mib)
				q.alloc(t, 100*mib)
				require.NoError(t, hole.Free())
				before := p.Stats()
				_, err := q.Alloc(200 * mib)
				require.ErrorIs(t, err, ErrOutOfMemory)
				assert.Equal(t, before, p.Stats())
				p.Seal()
				q.alloc(t, 150*mib)
			})
		})
	}
}

func TestAHopelessRequestWaitsForNothing(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, _ *sourceDouble) {
		q := newQueueDouble(p)
		leaveBusy(t, q, 100*mib)
		_, err := q.Alloc(253 * mib)
		require.ErrorIs(t, err, ErrOutOfMemory)
		assert.Zero(t, q.awaits.Load())
	})
}

func TestAPoolThatIsRefusedAddressesGrowsBySlabs(t *testing.T) {
	for _, initial := range []int64{0, 8 * mib} {
		source := &sourceDouble{t: t, page: 2 * mib, noAddresses: true}
		p, err := New(source, Options{Limit: 64 * mib, Initial: initial, PageSize: 2 * mib})
		require.NoError(t, err)
		q := newQueueDouble(p)
		for _, size := range []int64{4, 64 * mib, 4} {
			require.NoError(t, q.alloc(t, size).Free())
		}
	}
}

func TestThousandsOfBusyQueuesAreNeitherAllSearchedNorAllPolled(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 8192 * mib, PageSize: 2 * mib})
	random, queues := rand.New(rand.NewPCG(1, 1)), make([]*queueDouble, 1000)
	for i := range queues {
		queues[i] = newQueueDouble(p)
	}
	polls := func() (total int64) {
		for _, q := range queues {
			total += q.polls.Load()
		}
		return total
	}
	for i := range 4000 {
		q := queues[i%len(queues)]
		h := q.alloc(t, 1024+random.Int64N(64*kib))
		require.Empty(t, q.use(t, h))
		require.NoError(t, h.Free())
	}
	assert.LessOrEqual(t, polls(), pollQueues*p.Stats().Misses)

	// A search that passed every mark would find the idle bytes in the middle.
	var list busyList
	for i := range int64(1000) {
		if i != 500 {
			p.heap.addSpan(&list, queues[i].submit(), span{i * kib, (i + 1) * kib}, 1)
		}
	}
	at, found := list.ready(nil, span{0, mib}, kib)
	assert.True(t, found)
	assert.EqualValues(t, 1000*kib, at)
}

func TestAQueueFindsItsOwnBytesBehindManyBusyOnes(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 1024 * mib, Initial: 64 * mib})
	slow, q := newQueueDouble(p), newQueueDouble(p)
	var all []Handle
	for range 10 * busyScan {
		all = append(all, slow.alloc(t, kib))
	}
	for _, h := range all {
		slow.use(t, h)
		require.NoError(t, h.Free())
	}
	for range 200 {
		h := q.alloc(t, mib)
		require.Empty(t, q.use(t, h))
		require.NoError(t, h.Free())
		p.Stats() // which gives it back to the heap
	}
	assert.Zero(t, p.Stats().Misses)
}

func TestASubmissionTakesNoLockOfThePool(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 64 * mib})
	q := newQueueDouble(p)
	h := q.alloc(t, 100)
	hold, _, err := h.Hold()
	require.NoError(t, err)
	p.growing.Lock()
	p.mu.Lock()
	q.use(t, h)
	_, own, _, err := h.Marks(nil, nil)
	require.NoError(t, err)
	assert.Equal(t, []progress.Mark{{Clock: q.clock, Seq: 1}}, own)
	assert.Empty(t, hold.Inherited(nil))
}

func TestAUseThatRacesWithFreeIsRefusedOrMarked(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 256})
	user, next := newQueueDouble(p), newQueueDouble(p)
	for range 2000 {
		h, at := next.alloc(t, 1), user.submit()
		var group sync.WaitGroup
		var err error
		group.Go(func() { _, err = stamp(h, at) })
		require.NoError(t, h.Free())
		group.Wait()
		h = next.alloc(t, 1)
		_, _, inherited, _ := h.Marks(nil, nil)
		require.Equal(t, err == nil, len(inherited) == 1 && inherited[0] == at)
		require.NoError(t, h.Free())
	}
}

// Each goroutine holds one buffer of at most a fifth of the limit, so no request may be refused for want of pages.
func TestManyGoroutinesAtTheLimitAllMakeProgress(t *testing.T) {
	eachGrowth(t, Options{Limit: 256 * mib}, func(t *testing.T, p *Pool, source *sourceDouble) {
		var group sync.WaitGroup
		for seed := range uint64(4) {
			q, random := newQueueDouble(p), rand.New(rand.NewPCG(seed, 2))
			group.Go(func() {
				for round := range 1500 {
					h, err := q.Alloc(1 + random.Int64N(50*mib>>random.IntN(3)))
					if p.options.PageSize == 0 && errors.Is(err, ErrOutOfMemory) {
						continue // the others' buffers pin the slabs
					}
					if !assert.NoError(t, err) {
						return
					}
					q.use(t, h)
					runtime.Gosched()
					place, _ := h.Place()
					assert.True(t, place.Region.(*regionDouble).backs(span{place.Offset, place.Offset + place.Size}))
					assert.NoError(t, h.Free())
					if round%100 == 0 {
						assert.NoError(t, p.Trim())
					}
				}
			})
		}
		group.Wait()
		require.NoError(t, p.Trim())
		assert.Equal(t, []int64{0, 0, 0}, []int64{source.used, p.heap.taken, p.claimed})
	})
}
