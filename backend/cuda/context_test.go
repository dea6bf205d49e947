//go:build cgo && linux

package cuda_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

func TestGoroutinesMayMoveBetweenThreads(t *testing.T) {
	const goroutines = 64
	onBoth(t, cudadouble.Options{Devices: 2}, func(t *testing.T, r *rig) {
		k := r.kernel("add")
		var group sync.WaitGroup
		for i := range uint32(goroutines) {
			q, err := r.NewQueue(0)
			r.ok(err)
			r.later(q.Close)
			group.Go(func() { assert.NoError(t, yieldingRounds(r, q, k, i)) })
		}
		group.Wait()
	})
}

func yieldingRounds(ctx backend.Context, q backend.Queue, k backend.Kernel, value uint32) error {
	const rounds = 1000
	yield := func(err error) error { runtime.Gosched(); return err }
	got := make([]byte, 4)
	for round := range uint32(rounds) {
		m, err := ctx.Alloc(4)
		if yield(err) != nil {
			return err
		}
		data := backendtest.Whole(m)
		err = errors.Join(yield(q.Write(data, word(round))), yield(q.Launch(backendtest.Add(k, data, data, value))),
			yield(q.Read(got, data)), yield(ctx.Free(m)))
		if err != nil || string(got) != string(word(round+value)) {
			return errors.Join(err, fmt.Errorf("round %d of goroutine %d read % x", round, value, got))
		}
	}
	return nil
}

// everything makes every kind of call, stops at the first error, and then releases what it made.
func everything(driver backend.Driver, ordinal, peer int) (err error) {
	release := func(f func() error) { err = errors.Join(err, f()) }
	ctx, err := driver.Open(ordinal)
	if err != nil {
		return err
	}
	defer release(ctx.Close)
	var (
		q                    backend.Queue
		plain, pinned, pages *backend.Memory
		program              backend.Program
		k                    backend.Kernel
		e                    backend.Event
		timer                backend.Timer
		graph                backend.Graph
	)
	whole, bytes := backendtest.Whole, []byte("a 16-byte filler")
	box := backend.Box{Width: 4, Rows: 2, Planes: 1,
		Dst: backend.Pitch{Row: 8, Plane: 16}, Src: backend.Pitch{Row: 4, Plane: 8}}
	type call = func() error
	for _, step := range []struct{ do, undo call }{
		{func() (err error) { q, err = ctx.NewQueue(1); return }, func() error { return q.Close() }},
		{func() (err error) { plain, err = ctx.Alloc(64); return }, func() error { return ctx.Free(plain) }},
		{func() (err error) { pinned, err = ctx.AllocPinned(64); return }, func() error { return ctx.Free(pinned) }},
		{func() (err error) { pages, err = ctx.Reserve(2 * page); return }, func() error { return ctx.Free(pages) }},
		{func() error { return ctx.Map(pages, 0, 2*page) }, func() error { return ctx.Unmap(pages, 0, 2*page) }},
		{func() (err error) { _, err = ctx.Share(peer); return }, func() error { return ctx.Unshare(peer) }},
		{func() (err error) { e, err = ctx.NewEvent(); return }, func() error { return ctx.ReleaseEvent(e) }},
		{func() (err error) { timer, err = ctx.NewTimer(); return }, func() error { return ctx.ReleaseTimer(timer) }},
		{func() (err error) { program, err = ctx.Build(backendtest.Source(backend.CUDA)); return },
			func() error { return program.Close() }},
		{do: func() (err error) { k, err = program.Kernel("add"); return }},
		{func() (err error) {
			fill := backend.Command{Dst: whole(plain), Box: backend.Linear(64), Pattern: bytes}
			graph, err = ctx.NewGraph([]backend.Node{{Command: fill, Context: ctx}})
			return
		}, func() error { return graph.Close() }},
		{ctx.SyncClock, func() error { return q.Finish() }},
		{do: func() error { return q.Replay(graph) }},
		{do: func() error { q.Time(timer); return q.Launch(backendtest.Add(k, whole(plain), whole(plain), 1)) }},
		{do: func() error { return q.Copy(whole(pinned), whole(plain), box) }},
		{func() error { return q.Gate() }, func() error { _ = q.OpenGate(); return nil }},
		{do: func() error { return q.OpenGate() }},
		{do: func() error { return q.Write(whole(pages), bytes) }},
		{do: func() error { return q.Read(bytes, whole(pages)) }},
		{do: func() error { return q.Record(e) }},
		{do: func() error { return q.Wait(e) }},
		{do: func() error { return ctx.Await(e) }},
		{do: func() (err error) { _, err = ctx.Poll(e); return }},
		{do: func() (err error) { _, _, _, err = ctx.ReadTimer(timer); return }},
		{do: func() (err error) { _, err = ctx.Available(); return }},
		{do: func() error { return q.Do(func(backend.Native) error { return nil }) }},
	} {
		if err = step.do(); err != nil {
			return err
		}
		if step.undo != nil {
			defer release(step.undo)
		}
	}
	return nil
}

func TestCallsLeaveNoContextCurrent(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		expect := func(want uintptr) error {
			r.ok(everything(load(t), 0, 0))
			_, err := r.Alloc(1 << 60)
			require.ErrorIs(t, err, backend.ErrOutOfMemory)
			current, err := cuda.CurrentContext(r.Context)
			assert.Equal(t, want, current)
			return err
		}
		r.ok(r.q.Do(func(n backend.Native) error { return expect(n.Context) }))
		r.ok(expect(0))
	})
}

func TestAFailureOfAnyCallRestoresTheThreadsContext(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 3}) {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	driver := load(t)
	open(t, driver, 2)
	cudadouble.Push(0)
	failures := 0
	for after := range 200 {
		cudadouble.Fail("", after, 999)
		if err := everything(driver, 1, 2); err != nil {
			require.ErrorContains(t, err, "CUDA_ERROR_UNKNOWN (999)", "after %d calls", after)
			failures++
		}
		current, depth := cudadouble.Current()
		require.Equal(t, []int{0, 1}, []int{current, depth}, "after %d calls", after)
	}
	cudadouble.Fail("", 0, 0)
	assert.Greater(t, failures, 75)
	assert.Less(t, failures, 200, "the loop reaches the last call")
	assert.Zero(t, cudadouble.Device(0), "nothing is done in the foreign context")
}

func TestAFailedCallLeaksNothing(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		return
	}
	driver := load(t)
	peer := open(t, driver, 1)
	for _, function := range []string{
		"cuDevicePrimaryCtxRetain", "cuMemHostAlloc", "cuMemHostGetDevicePointer_v2", "cuStreamCreateWithPriority",
		"cuEventCreate", "cuEventRecord", "cuMemCreate", "cuMemMap", "cuCtxEnablePeerAccess", "cuMemSetAccess",
		"cuModuleLoadDataEx", "cuFuncLoad", "cuGraphInstantiateWithFlags",
		"cuGraphCreate", "cuGraphAddMemsetNode", "cuLaunchKernel", "cuStreamWaitValue32_v2",
	} {
		var last error
		for after := 0; ; after++ {
			before := cudadouble.Calls(function)
			cudadouble.Fail(function, after, 2)
			err := everything(driver, 0, peer.info.Ordinal)
			requireReleased(t, 0)
			if cudadouble.Calls(function)-before <= int64(after) {
				require.NoError(t, err)
				require.NotNil(t, last, "the failure of %s is reported", function)
				break
			}
			// A shortage during one of Open's trials of pages is no error.
			if last = err; err != nil {
				require.ErrorContains(t, err, function)
			}
		}
	}
}

func TestDoRestoresTheThreadWhateverForeignCodeDoes(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r := open(t, load(t), 1)
	for _, want := range []int{-1, 0} {
		if want >= 0 {
			cudadouble.Push(want)
		}
		for name, meddle := range map[string]func(){
			"panics": func() { panic("foreign") },
			"pushes": func() { cudadouble.Push(1); cudadouble.Push(1) },
			"pops":   cudadouble.Pop,
		} {
			func() {
				defer func() { assert.Equal(t, name == "panics", recover() != nil) }()
				r.ok(r.q.Do(func(backend.Native) error {
					inside, _ := cudadouble.Current()
					assert.Equal(t, 1, inside)
					meddle()
					return nil
				}))
			}()
			current, _ := cudadouble.Current()
			require.Equal(t, want, current, name)
		}
	}
}

func TestUsingOneDeviceTouchesNoOther(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		require.NoError(t, everything(load(t), 1, 1))
		assert.Zero(t, cudadouble.Device(0))
		assert.Positive(t, cudadouble.Device(1).Calls)
		requireReleased(t, 1)
		assert.Zero(t, cudadouble.Calls("cuMemAlloc"), "the bare name is an older function")
	}
}

func TestClosingTwiceReleasesOnce(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		open(t, load(t), 0)
		ctx, err := load(t).Open(0)
		require.NoError(t, err)
		require.NoError(t, errors.Join(ctx.Close(), ctx.Close()))
		assert.Equal(t, 1, cudadouble.Device(0).Retains)
	}
}

func TestABusyDeviceNamesItsComputeModeAndSparesTheOthers(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Devices: 2, Exclusive: []int{0}}) {
		_, err := load(t).Open(0)
		assert.Regexp(t, `\(46\).*compute mode is EXCLUSIVE_PROCESS`, err)
		cudadouble.Fail("cuDevicePrimaryCtxRetain", 0, 999)
		_, err = load(t).Open(0)
		assert.Regexp(t, `\(999\).*compute mode`, err)
		assert.NoError(t, everything(load(t), 1, 1))
	}
}

func TestAFaultSticksAndEverythingStillCloses(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		return
	}
	ctx, err := load(t).Open(0)
	require.NoError(t, err)
	q, err := ctx.NewQueue(0)
	require.NoError(t, err)
	e, err := ctx.NewEvent()
	require.NoError(t, errors.Join(err, q.Gate(), q.Record(e)))

	cudadouble.Fault(0, 700)
	done, pollErr := ctx.Poll(e)
	assert.False(t, done)
	for _, err := range []error{pollErr, ctx.Await(e), q.Record(e), q.Gate(), q.Finish(), ctx.SyncClock()} {
		assert.Regexp(t, `ILLEGAL_ADDRESS \(700\).*outside its memory.*restarts`, err)
		assert.NotErrorIs(t, err, backend.ErrRefused)
	}
	assert.NoError(t, errors.Join(q.OpenGate(), q.OpenGate()))
	assert.ErrorIs(t, q.OpenGate(), backend.ErrRefused)
	assert.Error(t, errors.Join(ctx.ReleaseEvent(e), q.Close(), ctx.Close()))
	requireReleased(t, 0)
	assert.NoError(t, everything(load(t), 1, 1))
}
