package bufpool

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFreesAndSubmissionsAreNotContention(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 4096 * mib})
	queues := []*queueDouble{newQueueDouble(p), newQueueDouble(p)}
	handles := make(chan Handle, 256)
	var group sync.WaitGroup
	for _, q := range queues {
		group.Go(func() {
			for h := range handles {
				q.use(t, h)
				assert.NoError(t, h.Free())
				assert.NoError(t, q.Await(q.submitted.Load()))
			}
		})
	}
	for i := range 100_000 {
		handles <- queues[i%2].alloc(t, 256)
	}
	close(handles)
	group.Wait()
	assert.Nil(t, p.contention.timer, "a front turned private")
	assert.Zero(t, queues[0].collisions+queues[1].collisions)
}

func TestPeakLiveIsExactAgainOnceContentionIsOver(t *testing.T) {
	for name, end := range map[string]func(*Pool){
		"by a report": func(p *Pool) { p.Stats() },
		"by time":     func(*Pool) { time.Sleep(2 * privateTime) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, _ := newPool(t, Options{Limit: 4096 * mib})
				a, b := newQueueDouble(p), newQueueDouble(p)
				for round := range int64(2) {
					a.goPrivate()
					b.goPrivate()
					end(p)
					size := (round + 1) * 4 * mib
					for _, q := range []*queueDouble{a, b, a, b} {
						require.NoError(t, q.alloc(t, size).Free())
					}
					assert.Equal(t, size, p.Stats().PeakLive)
				}
			})
		})
	}
}

func TestAnIdleCacheIsEmptiedBeforeThePoolGrows(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 4096 * mib, Initial: 4 * mib})
	a, b := newQueueDouble(p), newQueueDouble(p)
	a.goPrivate()
	require.NoError(t, a.alloc(t, 4*mib).Free())
	assert.EqualValues(t, 4*mib, p.Stats().LargestFree)
	b.alloc(t, 4*mib)
	assert.Zero(t, p.Stats().Misses)
}

func TestAllocationsThatHoldUpAnothersTurnTheirFrontPrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := newPool(t, Options{Limit: 4096 * mib, Initial: 4 * mib})
		a, b := newQueueDouble(p), newQueueDouble(p)
		for _, waiter := range []*queueDouble{a, b} {
			p.waiter.Store(waiter.Front)
			for range collisionLimit {
				a.alloc(t, 1)
			}
			assert.Equal(t, waiter == b, a.private.Load())
		}
	})
}
