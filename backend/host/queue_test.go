package host_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func TestAKernelThatStopsFailsItsQueueAndWhoeverWaits(t *testing.T) {
	r := open(t, page)
	for cause, run := range map[string]backend.GoKernel{
		"panic: broken":          func(backend.Part, []backend.GoArg) { panic("broken") },
		"ended its goroutine":    func(backend.Part, []backend.GoArg) { runtime.Goexit() },
		"invalid memory address": func(_ backend.Part, args []backend.GoArg) { *(*byte)(args[0].Pointer) = 1 },
	} {
		q, waiter, bystander, before, after := r.queue(), r.queue(), r.queue(), r.event(), r.event()
		timer, err := r.NewTimer()
		r.ok(err)
		r.ok(q.Gate())
		r.ok(q.Record(before))
		r.ok(q.Launch(r.launch(run, buffer(backend.Ref{}))))
		r.ok(q.Gate())
		q.Time(timer)
		r.ok(q.Launch(r.launch(func(backend.Part, []backend.GoArg) { t.Error("a later kernel ran") })))
		r.ok(q.Record(after))
		r.ok(waiter.Wait(after))
		r.ok(bystander.Wait(before))
		r.ok(q.OpenGate())

		failure := r.Await(after)
		assert.Regexp(t, "kernel mine: .*"+cause+`.*, at .*queue_test\.go:\d+`, failure)
		assert.NotErrorIs(t, failure, backend.ErrRefused)
		_, pollErr := r.Poll(after)
		_, _, _, timerErr := r.ReadTimer(timer)
		for _, err := range []error{pollErr, timerErr, q.Finish(), waiter.Finish(), q.Launch(r.launch(nothing))} {
			assert.Equal(t, failure, err)
		}
		r.ok(q.OpenGate())
		r.ok(r.Await(before))
		r.ok(bystander.Finish())
	}
}

func TestAWildAccessFailsTheQueueNotTheProcess(t *testing.T) {
	r := open(t, page)
	q, data := r.queue(), r.whole(r.Alloc(1))
	r.ok(q.Launch(r.launch(func(_ backend.Part, args []backend.GoArg) { poke(args[0].Pointer) }, buffer(data))))
	assert.ErrorContains(t, q.Finish(), "kernel mine: panic")
}

// poke writes near the start of the address space, which no system maps and Go does not take for nil.
//
//go:norace
//go:nocheckptr
func poke(from unsafe.Pointer) { *(*byte)(unsafe.Add(from, 8192-int(uintptr(from)))) = 1 }

func TestPartsRunInParallelEachWithItsOwnArguments(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	r := open(t, page)
	var together sync.WaitGroup
	together.Add(3)
	l := r.launch(func(part backend.Part, args []backend.GoArg) {
		value, local := (*byte)(args[0].Pointer), (*byte)(args[1].Pointer)
		assert.EqualValues(t, 7, *value)
		assert.Zero(t, uintptr(args[1].Pointer)%backend.LocalAlignment)
		*value, *local = byte(part.Lo[1]), byte(part.Lo[1])
		together.Done()
		together.Wait()
		assert.EqualValues(t, part.Lo[1], *value)
		assert.EqualValues(t, part.Lo[1], *local)
	}, backend.Arg{Kind: backend.ArgValue, Size: 1}, backend.Arg{Kind: backend.ArgLocal, Size: 1})
	l.Groups[1], l.Values = 3, []byte{7}
	q := r.queue()
	r.ok(q.Launch(l))
	r.ok(q.Finish())
}

func TestABacklogBehindAnyGateNeverBlocksTheCaller(t *testing.T) {
	r := open(t, page)
	gated, q, e := r.queue(), r.queue(), r.event()
	r.ok(gated.Gate())
	r.ok(gated.Record(e))
	r.ok(q.Wait(e))
	var ran atomic.Int64
	l := r.launch(func(backend.Part, []backend.GoArg) { ran.Add(1) })
	for range 20_000 {
		r.ok(q.Launch(l))
	}
	require.Zero(t, ran.Load())
	r.ok(gated.OpenGate())
	r.ok(q.Finish())
	assert.EqualValues(t, 20_000, ran.Load())
}

func TestACallerCannotRunFarAheadOfAQueue(t *testing.T) {
	r := open(t, page)
	var ran atomic.Int64
	q, l := r.queue(), r.launch(func(backend.Part, []backend.GoArg) { runtime.Gosched(); ran.Add(1) })
	var furthest int64
	for submitted := range int64(50_000) {
		r.ok(q.Launch(l))
		furthest = max(furthest, submitted-ran.Load())
	}
	assert.LessOrEqual(t, furthest, int64(4096))
}

func TestASourceWithNoGoKernelsDoesNotBuild(t *testing.T) {
	for _, kernels := range []map[string]backend.GoKernel{nil, {"hollow": nil}} {
		_, err := open(t, page).Build(backend.Source{Text: "kernel void k() {}", Go: kernels})
		assert.ErrorAs(t, err, new(*backend.BuildError))
	}
}

// BenchmarkLaunch also reports the heap after all its launches, which does not grow with their number.
func BenchmarkLaunch(b *testing.B) {
	r := open(b, page)
	q := r.queue()
	l := r.launch(nothing, buffer(r.whole(r.Alloc(1))), backend.Arg{Kind: backend.ArgValue, Size: 8})
	l.Values = make([]byte, 8)
	b.ReportAllocs()
	for b.Loop() {
		r.ok(q.Launch(l))
	}
	r.ok(q.Finish())
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.HeapAlloc), "heap-B")
}

func TestAGateLiftsTheBoundOnlyWhereTheCallerMayHaveToOpenIt(t *testing.T) {
	r := open(t, page)
	gated, q := r.queue(), r.queue()
	r.ok(gated.Gate())
	var ran atomic.Int64
	l := r.launch(func(backend.Part, []backend.GoArg) { runtime.Gosched(); ran.Add(1) })
	for submitted := range int64(20_000) {
		r.ok(q.Launch(l))
		require.LessOrEqual(t, submitted-ran.Load(), int64(4096))
	}
	r.ok(gated.OpenGate())
}
