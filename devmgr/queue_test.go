package devmgr_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestConfiguredQueuesAreMadeOnceAtOpen(t *testing.T) {
	eachLab(t, func(l *lab) {
		assert.Same(l, l.q, l.queue(l.d, "compute"))
		assert.Same(l, l.d, l.queue(l.d, "halo").Device())
		assert.Equal(l, "copy", l.side.Name())
		assert.EqualValues(l, 3, l.d.Stats().QueuesCreated)
		refusal(l, errorOf(l.d.Queue("comptue")), devmgr.ErrInvalid,
			`no queue "comptue", only \["compute", "copy", "halo"\]`)
		made := l.newQueue("extra")
		assert.Same(l, made, l.queue(l.d, "extra"))
		assert.NotEqual(l, l.newQueue("").Name(), l.newQueue("").Name())
	}, func(c *config.Config) { c.Queues = append(c.Queues, "halo") })
}

func TestAnyPriorityGivesAWorkingQueue(t *testing.T) {
	eachLab(t, func(l *lab) {
		for _, priority := range []int{math.MinInt, -1, 1, math.MaxInt} {
			q, err := l.d.NewQueue(devmgr.QueueOptions{Priority: priority})
			l.ok(err)
			b := holding(l, q, []uint32{1})
			l.add(q, b, b, 2)
			assert.Equal(l, []uint32{3}, contents(l, q, b))
		}
	})
}

func TestADeviceHasALimitOnOpenQueues(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		for range config.MaxQueues - len(l.cfg.Queues) {
			l.newQueue("one of many")
		}
		refusal(l, errorOf(l.d.NewQueue(devmgr.QueueOptions{})), devmgr.ErrInvalid,
			fmt.Sprint(config.MaxQueues, " queues"))
		l.ok(l.side.Close())
		l.sync(l.newQueue("successor"))
	})
}

// everyCommand tries each call that takes a queue.
func everyCommand(q *devmgr.Queue, add *devmgr.Kernel, b devmgr.Buffer[uint32]) map[string]error {
	return map[string]error{
		"Alloc":       errorOf(devmgr.Alloc[byte](q, 1)),
		"AllocPinned": errorOf(devmgr.AllocPinned[byte](q, 1)),
		"Upload":      devmgr.Upload(q, b.Slice(0, 1), []uint32{1}),
		"Download":    devmgr.Download(q, []uint32{1}, b.Slice(0, 1)),
		"Copy":        devmgr.Copy(q, b.Slice(0, 1), b.Slice(1, 2)),
		"CopyBox":     devmgr.CopyBox(q, b, b.Slice(1, 2), devmgr.Box(1)),
		"Fill":        devmgr.Fill(q, b, 1),
		"Launch":      launchAdd(q, add, b, b, 1),
		"Record":      errorOf(q.Record()),
		"Wait":        q.Wait(devmgr.Event{}),
		"After":       q.After(),
		"Sync":        q.Sync(background),
		"Do":          q.Do(func(devmgr.Native) error { return nil }),
		"Capture":     errorOf(q.Capture(func(*devmgr.Queue) error { return nil })),
		"Replay":      q.Replay(nil),
		"NewTimer":    errorOf(q.NewTimer()),
	}
}

func refusesEveryCommand(l *lab, q *devmgr.Queue, b devmgr.Buffer[uint32], class error, patterns ...string) {
	l.Helper()
	for call, err := range everyCommand(q, l.kernel(l.q, "add"), b) {
		refusal(l, err, class, append(patterns, "^devmgr: "+call+`\b`)...)
	}
}

func TestClosingAQueueDrainsItAndKeepsItsBuffersAndEvents(t *testing.T) {
	eachLab(t, func(l *lab) {
		b := holding(l, l.side, []uint32{1, 2})
		l.busy(l.side, 10)
		l.add(l.side, b, b, 1)
		e := l.record(l.side)
		l.ok(l.side.Close(), l.side.Close())
		assert.True(l, l.done(e))
		l.ok(e.Sync(background), l.far.Wait(e))
		assert.Equal(l, []uint32{2, 3}, contents(l, l.q, b))
		refusesEveryCommand(l, l.side, b, devmgr.ErrClosed, `queue "copy"`)
		refusal(l, l.q.After(l.side), devmgr.ErrClosed)
		l.ok(b.Free())
	})
}

func TestNilArgumentsAreErrorsRatherThanPanics(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocatePinned[uint32](l, l.q, 2)
		refusesEveryCommand(l, nil, b, devmgr.ErrInvalid, "the queue is nil")
		refusesEveryCommand(l, &devmgr.Queue{}, b, devmgr.ErrInvalid)
		var (
			ctx     context.Context
			queue   *devmgr.Queue
			program *devmgr.Program
			graph   *devmgr.Graph
		)
		for _, err := range []error{
			l.q.Sync(ctx), errorOf(b.Host(ctx)), l.m.Each(ctx, nil), queue.Close(), l.q.After(nil), l.q.Do(nil),
			l.q.Launch(nil, devmgr.Range(1)), errorOf(program.Kernel("add")), errorOf(l.q.Capture(nil)),
			l.q.Replay(graph),
			l.q.Do(func(devmgr.Native) error { return nil }, nil), new(devmgr.Timer).Start(),
		} {
			refusal(l, err, devmgr.ErrInvalid, "nil")
		}
		l.ok(graph.Close())
	})
}

// handsOver has one queue produce slowly and another consume, with only the consumer synchronised.
func handsOver(l *lab, producer, consumer *devmgr.Queue) {
	values := noise[uint32](1000)
	made, seen := holding(l, producer, values), allocate[uint32](l, consumer, len(values))
	// The first copy between two devices may wait for both.
	l.ok(consumer.After(producer), devmgr.Copy(consumer, seen, made), producer.After(consumer))
	l.busy(producer, 20)
	l.add(producer, made, made, 7)
	l.ok(consumer.Wait(l.record(producer)), devmgr.Copy(consumer, seen, made))
	same(l, plus(values, 7), contents(l, consumer, seen))
}

func TestEventsOrderQueuesDevicesAndBackends(t *testing.T) {
	check := func(l *lab) {
		handsOver(l, l.q, l.side)
		handsOver(l, l.q, l.far)
		handsOver(l, l.far, l.q)
	}
	eachLab(t, check)
	eachMixture(t, check)
}

func TestQueuesMayWaitForEachOtherInTurn(t *testing.T) {
	const rounds = 100
	check := func(l *lab) {
		near, far := holding(l, l.q, []uint32{0}), allocate[uint32](l, l.far, 1)
		l.kernel(l.q, "add")
		l.kernel(l.far, "add")
		for range rounds {
			l.add(l.q, near, near, 1)
			l.ok(l.far.After(l.q), devmgr.Copy(l.far, far, near))
			l.add(l.far, far, far, 1)
			l.ok(devmgr.Copy(l.far, near, far), l.q.After(l.far, l.q))
		}
		assert.Equal(l, []uint32{2 * rounds}, contents(l, l.q, near))
	}
	eachLab(t, check)
	eachMixture(t, check)
}

func TestPollingAloneSeesAnEventComplete(t *testing.T) {
	eachLab(t, func(l *lab) {
		l.busy(l.q, 2)
		l.ok(l.far.After(l.q))
		e := l.record(l.far)
		for !l.done(e) {
			runtime.Gosched()
		}
		l.ok(e.Sync(cancelled()), e.Sync(background))
		assert.True(l, e == l.record(l.far), "nothing has been submitted since")
	})
}

func TestAnEventCoversOnlyEarlierWorkHoweverManyFollow(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		b := allocate[byte](l, l.q, 1)
		l.ok(devmgr.Fill(l.q, b, 1))
		early := l.record(l.q)
		release := l.block(l.q)
		var later []devmgr.Event
		for i := range 1500 {
			l.ok(devmgr.Fill(l.q, b, byte(i)))
			later = append(later, l.record(l.q))
		}
		l.ok(early.Sync(background), l.side.Wait(early), l.side.Sync(background), l.far.Wait(later[1200]))
		assert.False(l, l.done(later[0]) || l.done(later[1499]) || l.done(l.record(l.far)))
		assert.GreaterOrEqual(l, l.d.QueueStats()[0].Depth, int64(len(later)))
		release()
		l.sync(l.far, l.q)
		assert.True(l, l.done(later[1499]))
		assert.Zero(l, l.d.QueueStats()[0].Depth)
	})
}

func TestAWaitCanBeCancelledAndHoldsUpNobodyElse(t *testing.T) {
	for _, mode := range []string{config.WaitAuto, config.WaitSpin, config.WaitSleep} {
		t.Run(mode, func(t *testing.T) {
			eachLab(t, func(l *lab) {
				b, other, release := holding(l, l.side, []uint32{1}), allocate[byte](l, l.q, 1), func() {}
				l.add(l.side, b, b, 1) // a driver may wait for the device at the first command of a kind
				l.ok(devmgr.Fill(l.q, other, 1), l.q.After(l.side), l.q.Sync(background))
				if l.d.Info().GPU {
					l.busy(l.q, 300)
				} else {
					release = l.block(l.q)
				}
				e, patient := l.record(l.q), make(chan error, 1)
				go func() { patient <- e.Sync(background) }()

				brief, cancel := context.WithTimeout(background, time.Millisecond)
				defer cancel()
				refusal(l, l.q.Sync(brief), context.DeadlineExceeded, `queue "compute"`)
				refusal(l, e.Sync(cancelled()), context.Canceled)
				l.add(l.side, b, b, 1)
				l.ok(devmgr.Fill(l.q, other, 1))
				assert.False(l, l.done(e), "neither submission waited")
				assert.Equal(l, []uint32{3}, contents(l, l.side, b))
				release()
				l.ok(<-patient, l.q.Sync(l.Context()))
			}, func(c *config.Config) { c.Wait = mode })
		})
	}
}

func (l *lab) newTimer(q *devmgr.Queue) *devmgr.Timer {
	l.Helper()
	timer, err := q.NewTimer()
	l.ok(err)
	return timer
}

func TestATimerMeasuresTheWorkBetweenItsPoints(t *testing.T) {
	eachLab(t, func(l *lab) {
		outer, inner := l.newTimer(l.q), l.newTimer(l.q)
		refusal(l, inner.Stop(), devmgr.ErrInvalid, "not been started")
		for range 2 {
			l.ok(outer.Start())
			refusal(l, errorOf(outer.Elapsed(background)), devmgr.ErrInvalid, "started and stopped")
			l.busy(l.q, 5)
			l.ok(inner.Start())
			l.busy(l.q, 5)
			l.ok(inner.Stop(), outer.Stop())
			whole, err := outer.Elapsed(background)
			part, partErr := inner.Elapsed(l.Context())
			l.ok(err, partErr)
			assert.Positive(l, part)
			assert.Greater(l, whole, part)
		}
		l.ok(l.q.Close())
		refusal(l, outer.Start(), devmgr.ErrClosed)
		refusal(l, errorOf(outer.Elapsed(background)), devmgr.ErrClosed)
	})
}

func TestATimerMakesNobodyWait(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		timer := l.newTimer(l.q)
		release := l.block(l.q)
		l.ok(timer.Start(), timer.Stop())
		refusal(l, errorOf(timer.Elapsed(cancelled())), context.Canceled)
		release()
		l.ok(errorOf(timer.Elapsed(background)))
	})
}

func TestAFailureSticksToItsQueueAndPassesToThoseThatWait(t *testing.T) {
	testrig.On(t, cpuTargets, func(t *testing.T, cfg config.Config) {
		l, failing := newLab(t, cfg), newLab(t, testrig.Config(t, testrig.Host))
		b := allocate[uint32](failing, failing.q, 2)
		failing.kernel(failing.q, "add")
		before := failing.record(failing.q)
		release := failing.block(failing.q)
		l.ok(failing.q.Launch(failing.goKernel(func(devmgr.Part) { panic("the solver diverged") }), devmgr.Range(1)))
		after := failing.record(failing.q)
		l.ok(l.q.Wait(after))
		release()

		refusal(l, l.q.Sync(background), devmgr.ErrQueueFailed, "waited for work that failed", "the solver diverged")
		refusal(l, after.Sync(background), devmgr.ErrQueueFailed, "recent kernels.*custom")
		refusal(l, errorOf(after.Done()), devmgr.ErrQueueFailed)
		refusesEveryCommand(failing, failing.q, b, devmgr.ErrQueueFailed, "the solver diverged")
		assert.True(l, failing.d.QueueStats()[0].Failed)
		l.ok(before.Sync(background), b.Free())
		require.Equal(l, []uint32{5}, contents(failing, failing.side, holding(failing, failing.side, []uint32{5})))
		l.sync(l.side)
		refusal(l, l.m.Close(), devmgr.ErrQueueFailed)
		refusal(l, failing.q.Close(), devmgr.ErrQueueFailed)
	})
}

func TestTimersThatTheProgramDropsAreReleased(t *testing.T) {
	var kept atomic.Int64
	l := newLabWith(t, testrig.Config(t, testrig.Host), func(call devmgr.DriverCall) error {
		kept.Add(map[string]int64{"NewTimer": 1, "ReleaseTimer": -1}[call.Name])
		return nil
	})
	used := l.newTimer(l.q)
	one := kept.Load()
	for range 100 {
		l.ok(l.newTimer(l.q).Start())
	}
	l.ok(l.returns("collecting", func() error {
		for kept.Load() > one {
			runtime.GC()
		}
		return nil
	}))
	l.ok(used.Start(), used.Stop(), errorOf(used.Elapsed(background)), l.q.Close())
	assert.Zero(t, kept.Load())
}
