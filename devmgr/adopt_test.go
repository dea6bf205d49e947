package devmgr_test

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

// withOwner runs f on every driver, and on the CUDA double. The owner is another manager in the same contexts, which
// plays the other library: l sees nothing of the work that it submits.
func withOwner(t *testing.T, f func(l, owner *lab), settings ...setting) {
	run := func(owner *lab) { f(newLab(owner.T, owner.cfg, settings...), owner) }
	labsOn(t, driverTargets, run)
	labOnDouble(t, "cuda-double", cudadouble.Options{Devices: 2}, run)
}

func (l *lab) handleOf(q *devmgr.Queue) (handle uintptr) {
	l.Helper()
	l.ok(q.Do(func(n devmgr.Native) error {
		handle = n.Queue
		return nil
	}))
	return handle
}

func (l *lab) adopt(theirs *devmgr.Queue) *devmgr.Queue {
	l.Helper()
	q, err := l.d.AdoptQueue(l.handleOf(theirs), devmgr.QueueOptions{Name: "adopted"})
	l.ok(err)
	return q
}

// lend gives the handle of a buffer, until the test ends.
func lend[T any](l *lab, b devmgr.Buffer[T]) uintptr {
	l.Helper()
	l.sync(l.q)
	handle, release, err := b.Export()
	l.ok(err)
	l.Cleanup(release)
	return handle
}

func imported(l *lab, handle uintptr, n int, release func()) devmgr.Buffer[uint32] {
	l.Helper()
	b, err := devmgr.Import[uint32](l.d, handle, n, release)
	l.ok(err)
	return b
}

// delay delays a queue's later work: until release if it can, and on a real GPU for a good while.
func (l *lab) delay(q *devmgr.Queue) (release func()) {
	if info := q.Device().Info(); info.GPU && info.Name != doubleName {
		l.busy(q, 300)
		return func() {}
	}
	return l.block(q)
}

func TestAnAdoptedQueueRunsCommandsAndStaysItsOwners(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		q, values := l.adopt(owner.q), noise[uint32](1000)
		l.ok(l.m.StartTimeline(l.TempDir() + "/run.json"))
		b := holding(l, q, values)
		l.add(q, b, b, 7)
		same(l, plus(values, 7), contents(l, q, b))
		assert.Same(l, q, l.queue(l.d, "adopted"))
		l.ok(q.Close())
		same(l, values, contents(owner, owner.q, holding(owner, owner.q, values)))
	})
}

func TestWaitsOnAnAdoptedQueueTakeInTheOwnersWork(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		q, theirs := l.adopt(owner.q), holding(owner, owner.q, make([]uint32, 1000))
		ours, copied := imported(l, lend(owner, theirs), 1000, nil), allocate[uint32](l, l.q, 1000)
		for round, wait := range []func(){
			func() { l.ok(l.q.After(q)) },
			func() { l.ok(l.q.Wait(l.record(q))) },
		} {
			l.sync(q)
			release := owner.delay(owner.q)
			owner.add(owner.q, theirs, theirs, 1)
			wait()
			l.ok(devmgr.Copy(l.q, copied, ours))
			assert.False(l, l.done(l.record(l.q)))
			release()
			same(l, slices.Repeat([]uint32{uint32(round + 1)}, 1000), contents(l, l.q, copied))
		}
		owner.busy(owner.q, 20)
		theirWork := owner.record(owner.q)
		l.sync(q)
		assert.True(l, owner.done(theirWork))
		l.ok(ours.Free())
	})
}

func TestATimerOnAnAdoptedQueueMeasuresTheOwnersWorkOnTheDevice(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		const held = 30 * time.Millisecond
		q := l.adopt(owner.q)
		owner.busy(owner.q, 0) // building its kernel later could pass for the time on the device
		timer, err := q.NewTimer()
		l.ok(err, timer.Start())
		l.sync(q)
		release := owner.delay(owner.q)
		l.ok(timer.Stop())
		time.Sleep(2 * held)
		release()
		elapsed, err := timer.Elapsed(background)
		l.ok(err)
		assert.Greater(l, elapsed, held)
	})
}

func TestWatchingAnAdoptedQueueRecordsNothingOnIt(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		b, err := devmgr.AllocNative(l.adopt(owner.q), 1000)
		l.ok(err, b.Free())
		before := l.d.Stats().DriverCalls
		l.d.QueueStats()
		assert.Equal(l, before, l.d.Stats().DriverCalls)
	})
}

func TestTheManagerClosesAfterTheOwnerHasDestroyedTheQueue(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		theirs := owner.newQueue("theirs")
		q := l.adopt(theirs)
		b, err := devmgr.Alloc[uint32](q, 1000)
		l.ok(err, devmgr.Fill(q, b, 1), b.Free(), theirs.Close(), l.m.Close())
	})
}

func TestTheNextOwnerOfNativeMemoryWaitsForWorkThatGpuyardNeverSaw(t *testing.T) {
	const n = 6 * mib / 4 // the pool has room for one such buffer
	withOwner(t, func(l, owner *lab) {
		q, seen := l.adopt(owner.q), allocate[uint32](owner, owner.q, n)
		native, err := devmgr.AllocNative(l.side, 4*n)
		l.ok(err, native.UseOn(q))
		theirs := imported(owner, native.Handle(), n, nil)
		l.ok(devmgr.Fill(owner.q, theirs, 1))
		release := owner.delay(owner.q)
		l.ok(devmgr.Copy(owner.q, seen, theirs), theirs.Free(), native.Free())
		refusal(l, native.Free(q), devmgr.ErrFreed)

		l.ok(devmgr.Fill(l.side, allocate[uint32](l, l.side, n), 2))
		assert.False(l, l.done(l.record(l.side)))
		release()
		same(l, slices.Repeat([]uint32{1}, n), contents(owner, owner.q, seen))
	}, poolMax(8*mib))
}

func TestNativeMemoryRefusesAnotherManagersQueueAndStaysLive(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, err := devmgr.AllocNative(l.q, 1000)
		l.ok(err)
		stranger := newLab(l.T, l.cfg).q
		refusal(l, b.UseOn(stranger), devmgr.ErrInvalid, "another manager")
		refusal(l, b.Free(stranger), devmgr.ErrInvalid, "another manager")
		refusal(l, b.Free(nil), devmgr.ErrInvalid, "nil")
		refusal(l, errorOf(devmgr.AllocNative(nil, 1)), devmgr.ErrInvalid, "nil")
		refusal(l, errorOf(devmgr.AllocNativePinned(l.q, -1)), devmgr.ErrInvalid, "negative")
		l.ok(l.q.Close(), l.side.Close(), b.Free(l.side), devmgr.NativeBuffer{}.Free())
	})
}

func TestAnImportedBufferWorksLikeAnyOther(t *testing.T) {
	for name, change := range map[string]setting{"plain": func(*config.Config) {}, "debug": withDebug} {
		t.Run(name, func(t *testing.T) {
			withOwner(t, func(l, owner *lab) {
				// On CUDA it starts at an odd element, and on OpenCL it is a sub-buffer.
				values, skip := noise[uint32](4000), 3
				if l.cfg.Backend == config.BackendOpenCL {
					skip = int(l.d.Info().Alignment) / 4
				}
				theirs := holding(owner, owner.q, values)
				b := imported(l, lend(owner, theirs.Slice(skip, 4000)), 3000, nil)
				assert.Zero(l, l.d.Stats().Device.Live)
				l.add(l.q, b, b, 1)
				l.add(l.q, b.Slice(1024, 2048), b.Slice(1024, 2048), 1)
				l.ok(devmgr.Fill(l.q, b.Slice(2048, 3000), 9), l.far.After(l.q))
				want := slices.Concat(plus(values[skip:][:1024], 1), plus(values[skip+1024:][:1024], 2),
					slices.Repeat([]uint32{9}, 3000-2048))
				far := allocate[uint32](l, l.far, 3000)
				l.ok(devmgr.Copy(l.far, far, b))
				same(l, want, contents(l, l.far, far))
				// Where the export is a copy, its owner can read only within it.
				same(l, slices.Concat(want, values[skip+3000:]), contents(owner, owner.q, theirs.Slice(skip, 4000)))
				same(l, values[:skip], contents(owner, owner.q, theirs.Slice(0, skip)))

				refusal(l, b.Slice(0, 10).Free(), devmgr.ErrInvalid, "view")
				l.ok(b.Free())
				refusal(l, b.Free(), devmgr.ErrFreed)
				refusal(l, devmgr.Fill(l.q, b, 0), devmgr.ErrFreed)
			}, change)
		})
	}
}

func TestReleaseWaitsForQueuesAndExports(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		handle := lend(owner, allocate[uint32](owner, owner.q, 1000))
		var use devmgr.Event
		useWasDone := make(chan bool, 2)
		b := imported(l, handle, 1000, func() {
			done, _ := use.Done()
			useWasDone <- done
		})
		q, release := l.adopt(owner.side), owner.delay(owner.side)
		l.ok(devmgr.Fill(q, b, 1))
		use = l.record(q)
		l.ok(b.Free())
		l.sync(l.q)
		release()
		assert.True(l, <-useWasDone)

		b = imported(l, handle, 1000, func() { useWasDone <- true })
		_, unexport, err := b.Export()
		l.ok(err, b.Free(), l.m.Close())
		assert.Empty(l, useWasDone)
		unexport()
		assert.True(l, <-useWasDone)
	})
}

func TestCloseRunsEveryReleaseAndReportsAnImportThatLeaked(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		var released atomic.Int32
		handle, release := lend(owner, allocate[uint32](owner, owner.q, 1000)), func() { released.Add(1) }
		freed, leaked := imported(l, handle, 1000, release), imported(l, handle, 10, release)
		l.ok(imported(l, 0, 0, release).Free(), devmgr.Fill(l.q, freed, 1), freed.Free())
		var leak *devmgr.LeakError
		require.ErrorAs(l, l.m.Close(), &leak)
		assert.Equal(l, devmgr.LeakError{Buffers: 1, Bytes: 40}, *leak)
		assert.EqualValues(l, 3, released.Load())
		refusal(l, leaked.Free(), devmgr.ErrClosed)
		refusal(l, errorOf(devmgr.Import[uint32](l.d, handle, 1, nil)), devmgr.ErrClosed)
		refusal(l, errorOf(l.d.AdoptQueue(owner.handleOf(owner.q), devmgr.QueueOptions{})), devmgr.ErrClosed)
	})
}

func TestWrongHandlesAreRefusedWithTheirCause(t *testing.T) {
	withOwner(t, func(l, owner *lab) {
		importing := func(handle uintptr, n int) error {
			return errorOf(devmgr.Import[uint32](l.d, handle, n, func() { l.Error("release ran") }))
		}
		adopting := func(handle uintptr) error { return errorOf(l.d.AdoptQueue(handle, devmgr.QueueOptions{})) }
		handle := lend(owner, allocate[uint32](owner, owner.q, 1000))
		refusal(l, importing(handle, 1<<40), devmgr.ErrInvalid, "ends after|has only")
		refusal(l, importing(handle, -1), devmgr.ErrInvalid, "-1")
		refusal(l, importing(handle, math.MaxInt), devmgr.ErrInvalid, "no memory holds")
		refusal(l, importing(handle+1, 1), devmgr.ErrInvalid, "not aligned|not a cl_mem")
		refusal(l, importing(0, 1), devmgr.ErrInvalid, "it is not")
		refusal(l, importing(lend(owner, allocatePinned[uint32](owner, owner.q, 10)), 1), devmgr.ErrInvalid, "not")
		refusal(l, errorOf(devmgr.Import[*int](l.d, handle, 1, nil)), devmgr.ErrInvalid, "pointers")
		refusal(l, errorOf(devmgr.Import[uint32](nil, handle, 1, nil)), devmgr.ErrInvalid, "nil")
		refusal(l, adopting(0x1230), devmgr.ErrInvalid, "0x1230", "it is not")
		if l.cfg.Split == 1 {
			refusal(l, adopting(owner.handleOf(owner.far)), devmgr.ErrInvalid, "another context")
			refusal(l, importing(lend(owner, allocate[uint32](owner, owner.far, 10)), 1), devmgr.ErrInvalid,
				"another context")
		}
	})
	labsOn(t, hostTarget, func(l *lab) {
		refusal(l, errorOf(l.d.AdoptQueue(0, devmgr.QueueOptions{})), devmgr.ErrInvalid, "host backend")
		refusal(l, errorOf(devmgr.Import[byte](l.d, 1, 1, nil)), devmgr.ErrInvalid, "host backend")
	})
}
