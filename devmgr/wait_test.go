package devmgr_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// These tests hold a queue with a gate that stays shut until they are done, so a call that breaks the waiting rule
// never returns. The only clock is the one that reports that.

// returns fails the test unless f returns, and gives its error.
func (l *lab) returns(what string, f func() error) error {
	l.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		return err
	case <-time.After(20 * time.Second):
		l.Fatalf("%s is blocked", what)
		return nil
	}
}

// timesOut checks that f gives up when its context ends.
func (l *lab) timesOut(what string, f func(context.Context) error) {
	l.Helper()
	ctx, cancel := context.WithTimeout(background, 2*time.Millisecond)
	defer cancel()
	assert.ErrorIs(l, l.returns(what, func() error { return f(ctx) }), context.DeadlineExceeded, what)
}

// beyondAnyBacklog is more commands than a driver that has a bound takes.
const beyondAnyBacklog = 6000

// holdBack shuts a queue, and repeats a command on it until the driver blocks that, if it ever does. Release opens the
// queue, and gives how often the command was accepted before then.
func (l *lab) holdBack(q *devmgr.Queue, command func() error) (release func() int64) {
	l.Helper()
	l.ok(command(), q.Sync(background)) // a driver may wait for the device at the first command of a kind
	open := l.block(q)
	var accepted atomic.Int64
	result := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && accepted.Load() < beyondAnyBacklog; accepted.Add(1) {
			err = command()
		}
		result <- err
	}()
	for seen := int64(0); seen == 0 || seen != accepted.Load(); time.Sleep(30 * time.Millisecond) {
		seen = accepted.Load()
	}
	release = sync.OnceValue(func() int64 {
		held := accepted.Load()
		open()
		assert.NoError(l, <-result)
		return held
	})
	l.Cleanup(func() { release() })
	return release
}

// counting gives a buffer of one element, and a launch on q that adds 1 to it.
func (l *lab) counting(q *devmgr.Queue) (devmgr.Buffer[uint32], func() error) {
	b, add := holding(l, q, []uint32{0}), l.kernel(q, "add")
	return b, func() error { return launchAdd(q, add, b, b, 1) }
}

// warmTransfers takes pinned memory beforehand, since a GPU's driver may wait for the whole device to make more.
func warmTransfers(c *config.Config) { c.Pinned.Initial = config.Bytes(16 * mib) }

func TestEveryDeadlineHoldsWhileALaunchIsHeldBack(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, launch := l.counting(l.q)
		other, pinned, timer := holding(l, l.q, []uint32{7}), allocatePinned[uint32](l, l.q, 1), l.newTimer(l.q)
		l.ok(devmgr.Copy(l.q, pinned, other))
		first := true
		var inQueue sync.Once
		release := l.holdBack(l.q, func() (err error) {
			if !first {
				inQueue.Do(func() { err = errors.Join(timer.Start(), devmgr.Copy(l.q, pinned, other), timer.Stop()) })
			}
			first = false
			return errors.Join(err, launch())
		})
		patient := make(chan error, 2)
		go func() { patient <- l.q.Sync(background) }()
		go func() { patient <- errorOf(timer.Elapsed(background)) }()

		var e devmgr.Event
		l.ok(l.returns("Record", func() (err error) { e, err = l.q.Record(); return err }))
		l.timesOut("Sync", l.q.Sync)
		l.timesOut("Event.Sync", e.Sync)
		l.timesOut("Host", func(ctx context.Context) error { return errorOf(pinned.Host(ctx)) })
		l.timesOut("Elapsed", func(ctx context.Context) error { return errorOf(timer.Elapsed(ctx)) })
		got := []uint32{99}
		l.timesOut("DownloadContext", func(ctx context.Context) error {
			return devmgr.DownloadContext(ctx, l.q, got, b)
		})
		l.ok(l.returns("polling", func() error {
			done, err := e.Done()
			assert.False(l, done)
			assert.Positive(l, l.d.QueueStats()[0].Depth)
			return err
		}))

		release()
		l.ok(<-patient, <-patient)
		assert.Equal(l, []uint32{1 + beyondAnyBacklog}, contents(l, l.q, b))
		assert.Equal(l, []uint32{99}, got, "the download that timed out never touched its slice")
	}, warmTransfers)
}

func TestAHeldBackLaunchBlocksNoCallerOnAnotherQueue(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, launch := l.counting(l.q)
		mine, launchMine := l.counting(l.side)
		follower, seen := l.newQueue("follower"), allocate[uint32](l, l.q, 1)
		l.ok(launchMine(), follower.After(l.q), devmgr.Copy(follower, seen, b), follower.Sync(background))
		l.ok(l.far.After(l.q), l.far.Sync(background))
		release := l.holdBack(l.q, launch)

		l.ok(l.returns("the same kernel on another queue", launchMine))
		l.ok(l.returns("Download", func() error { return devmgr.Download(l.side, make([]uint32, 1), mine) }))
		l.ok(l.returns("After", func() error { return errors.Join(follower.After(l.q), l.far.After(l.q)) }))
		l.ok(l.returns("Copy behind the wait", func() error { return devmgr.Copy(follower, seen, b) }))
		l.timesOut("Sync behind the wait", follower.Sync)
		l.timesOut("Sync on another device", l.far.Sync)

		l.ok(l.returns("NewQueue", func() error { return errorOf(l.d.NewQueue(devmgr.QueueOptions{})) }))

		held := release()
		if l.d.Info().GPU {
			assert.Less(l, held, int64(1000), "the caller was held back before the driver's backlog was full")
		}
		assert.GreaterOrEqual(l, int64(contents(l, follower, seen)[0]), held, "the wait covered what was submitted")
	}, warmTransfers)
}

func TestQueuesThatWaitForEachOtherWhileOneIsHeldBackDoNotDeadlock(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		_, launch := l.counting(l.q)
		release := l.holdBack(l.q, launch)
		l.ok(l.side.After(l.q))
		back := make(chan error, 1)
		go func() { back <- l.q.After(l.side) }()
		release()
		l.ok(<-back)
		l.ok(l.returns("Sync", func() error { return errors.Join(l.q.Sync(background), l.side.Sync(background)) }))
	})
}

func TestMemoryOfAHeldBackQueueIsReusedWithoutBlockingTheCaller(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		whole, add := allocate[uint32](l, l.q, mib), l.kernel(l.q, "add")
		release := l.holdBack(l.q, func() error {
			if err := launchAdd(l.q, add, whole.Slice(0, 1), whole, 1); !errors.Is(err, devmgr.ErrFreed) {
				return err
			}
			return nil
		})
		l.ok(whole.Free())
		var next devmgr.Buffer[uint32]
		l.ok(l.returns("Alloc and Fill", func() (err error) {
			next, err = devmgr.Alloc[uint32](l.side, mib)
			return errors.Join(err, devmgr.Fill(l.side, next, 5))
		}))
		release()
		assert.Equal(l, []uint32{5}, contents(l, l.side, next.Slice(0, 1)))
		assert.EqualValues(l, 1, l.d.Stats().PoolWaits)
		l.ok(next.Free())
	}, poolMax(4*mib))
}

func TestMemoryOfAFailedQueueIsReusedWithoutBlockingTheCaller(t *testing.T) {
	var failing atomic.Bool
	cfg := testrig.Config(t, testrig.Host)
	cfg.Pool.Max = config.Bytes(4 * mib)
	l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
		if call.Name == "Fill" && failing.CompareAndSwap(true, false) {
			return errInjected
		}
		return nil
	})
	whole, gate := allocate[uint32](l, l.q, mib), make(chan struct{})
	slow := l.kernelFrom(l.d, devmgr.Source{Go: map[string]devmgr.GoKernel{
		"slow": devmgr.GoFunc(func(_ devmgr.Part, out []uint32) { <-gate; out[0] = 1 }),
	}}, "slow")
	l.ok(l.q.Launch(slow, devmgr.Range(1), whole))
	failing.Store(true)
	require.ErrorIs(t, devmgr.Fill(l.q, whole, 2), devmgr.ErrQueueFailed)
	l.ok(whole.Free())
	next := allocate[uint32](l, l.side, mib)
	err := l.returns("Fill", func() error { return devmgr.Fill(l.side, next, 5) })
	close(gate)
	l.ok(err)
	assert.Equal(t, []uint32{5}, contents(l, l.side, next.Slice(0, 1)))
	assert.ErrorIs(t, l.q.Close(), errInjected)
}

func TestAReplayThatIsHeldBackBlocksNoOtherQueuesReplay(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		nothing := l.goKernel(func(devmgr.Part) {})
		g := l.capture(l.q, func(q *devmgr.Queue) error { return q.Launch(nothing, devmgr.Range(1)) })
		l.holdBack(l.q, func() error { return l.q.Replay(g) })
		l.ok(l.returns("Replay", func() error { return errors.Join(l.side.Replay(g), l.side.Sync(background)) }))
	})
}

func TestClosingAQueueDoesNotWaitForThoseThatWaitForIt(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		producer := newLab(l.T, testrig.Config(l, testrig.Host))
		openConsumer, openProducer := l.block(l.q), producer.block(producer.q)
		l.ok(l.q.After(producer.q))
		openProducer()
		l.ok(l.returns("Close", producer.q.Close))
		openConsumer()
		l.sync(l.q)
	})
}

func TestAHostQueueHoldsItsCallerBackWhateverGatesAreShut(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		_, launch := l.counting(l.q)
		l.block(l.side)
		assert.LessOrEqual(l, l.holdBack(l.q, launch)(), int64(4096))
	})
}

func TestWaitersTakeNoThreadEach(t *testing.T) {
	slow.Test(t)
	const waiters, queues = 600, 300
	labsOn(t, cpuTargets, func(l *lab) {
		b, _ := l.counting(l.q)
		release := l.block(l.q)
		followers := make([]*devmgr.Queue, queues)
		threads := pprof.Lookup("threadcreate").Count()
		for i := range followers {
			followers[i] = l.newQueue("")
			l.ok(followers[i].After(l.q))
		}
		var started, all sync.WaitGroup
		started.Add(waiters)
		for i := range waiters {
			all.Go(func() {
				started.Done()
				switch i % 4 {
				case 0:
					assert.NoError(l, devmgr.Download(l.q, make([]uint32, 1), b))
				case 1:
					assert.NoError(l, devmgr.DownloadContext(l.Context(), l.q, make([]uint32, 1), b))
				case 2:
					assert.NoError(l, followers[i/2].Sync(background))
				default:
					assert.NoError(l, followers[i/2-1].Sync(l.Context()))
				}
			})
		}
		started.Wait()
		for l.d.QueueStats()[0].Submitted < waiters/2 {
			runtime.Gosched()
		}
		release()
		all.Wait()
		assert.Less(l, pprof.Lookup("threadcreate").Count()-threads, waiters/3)
	})
}

func TestClosedQueuesThatWaitedForEachOtherAreCollected(t *testing.T) {
	eachLab(t, func(l *lab) {
		const jobs = 200
		var streams atomic.Int64
		previous := l.newQueue("")
		for range jobs {
			q := l.newQueue("")
			b, err := devmgr.Alloc[uint32](q, 64)
			l.ok(err, devmgr.Fill(previous, b, 1), q.After(previous), devmgr.Fill(q, b, 2), b.Free(), previous.Close())
			devmgr.OnStreamCollected(previous, func() { streams.Add(1) })
			previous = q
		}
		require.Eventually(l, func() bool {
			runtime.GC()
			return streams.Load() > jobs*9/10
		}, 20*time.Second, time.Millisecond)
		runtime.KeepAlive(previous)
	})
}

// Intel's driver notices a hung GPU only in such a call.
func TestALongWaitEndsUpInABlockingCall(t *testing.T) {
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	l := newLabWith(t, testrig.Config(t, testrig.Host), func(call devmgr.DriverCall) error {
		if call.Name == "Await" {
			open()
		}
		return nil
	})
	l.ok(l.q.Launch(l.goKernel(func(devmgr.Part) { <-gate }), devmgr.Range(1)))
	l.ok(l.returns("Sync", func() error { return l.q.Sync(l.Context()) }))
}
