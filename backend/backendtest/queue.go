package backendtest

import (
	"errors"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var queuePromises = []promise{
	{name: "CommandsRunInOrderAtAnyPriority", check: commandsRunInOrder},
	{name: "FinishWaitsForEverything", check: func(r *rig) {
		q, slow, result := r.queue(), r.slow(), r.pinned(4)
		r.ok(q.Finish())
		r.ok(q.Launch(slow))
		r.ok(q.Copy(result, slow.Args[0].Ref, backend.Linear(4)))
		r.ok(q.Finish())
		r.same(words(churned(slowRounds)), result.Bytes(4))
	}},
	{name: "CommandsKeepNothingOfTheirArguments", check: commandsKeepNothing},
	{name: "ARefusedCommandLeavesTheQueueAsItWas", check: func(r *rig) {
		q, k := r.queue(), r.kernel("add")
		data := r.holding(q, words(1))
		tooLarge := Add(k, data, data, 100)
		tooLarge.Group[0] = 2 * r.info.MaxGroupItems
		require.ErrorIs(r, q.Launch(tooLarge), backend.ErrRefused)
		r.ok(q.Launch(Add(k, data, data, 1)))
		r.expect(q, data, words(2))
	}},
	{name: "WarmCommandsMakeNoGoAllocation", check: warmCommandsMakeNoAllocation},
	{name: "DoPassesHandlesErrorsAndPanics", check: doPassesEverything},
	{name: "DoRunsBesideOtherCalls", check: func(r *rig) {
		q := r.queue()
		data := r.holding(q, words(0))
		l := Add(r.kernel("add"), data, data, 1)
		r.ok(q.Do(func(backend.Native) error {
			r.together(2, func(i int) {
				for range 100 {
					if i == 0 {
						r.ok(q.Launch(l))
					} else {
						r.ok(q.Do(func(backend.Native) error { return nil }))
					}
				}
			})
			return nil
		}))
		r.expect(q, data, words(100))
	}},
	{name: "AnyGoroutineMayMakeAnyCall", check: anyGoroutineMayCall},
}

func commandsRunInOrder(r *rig) {
	k := r.kernel("add")
	for _, priority := range []int{0, 1, -1, math.MaxInt, math.MinInt} {
		q, a, b := r.queueOf(r.ctx, priority), r.device(8), r.device(8)
		r.ok(q.Fill(a, 8, []byte{0}))
		for range 50 {
			r.ok(q.Launch(Add(k, b, a, 1)))
			r.ok(q.Fill(a, 8, []byte{0xFF}))
			r.ok(q.Copy(a, b, backend.Linear(8)))
		}
		r.expect(q, a, words(50, 50))
	}
}

func commandsKeepNothing(r *rig) {
	q := r.queue()
	data := r.device(8)
	l, pattern := Add(r.kernel("add"), data, data, 5), []byte{1}
	submit := func() {
		r.ok(q.Fill(data, 8, pattern))
		r.ok(q.Launch(l))
	}
	submit()
	r.ok(q.Finish())
	g := r.shut(q)
	pattern[0] = 2
	submit()
	clear(pattern)
	clear(l.Values)
	clear(l.Args)
	*l = backend.Launch{}
	runtime.GC()
	g.open()
	r.expect(q, data, words(0x02020207, 0x02020207))
}

func warmCommandsMakeNoAllocation(r *rig) {
	q, e, t := r.queue(), r.event(), r.timer()
	a, b, pinned, bytes := r.device(1024), r.device(1024), r.pinned(1024), make([]byte, 4)
	l, box := Add(r.kernel("add"), a, b, 1), boxes[2]
	r.ok(q.Fill(b, b.Size, bytes[:1]))
	r.ok(q.Record(e))
	for _, command := range []struct {
		name string
		call func() error
	}{
		{"Launch", func() error { return q.Launch(l) }},
		{"Copy", func() error { return q.Copy(a, b, box) }},
		{"Copy to pinned memory", func() error { return q.Copy(pinned, a, backend.Linear(1024)) }},
		{"Fill", func() error { return q.Fill(a, 1024, bytes[:1]) }},
		{"Write", func() error { return q.Write(a, bytes) }},
		{"Read", func() error { return q.Read(bytes, a) }},
		{"Record", func() error { return q.Record(e) }},
		{"Wait", func() error { return q.Wait(e) }},
		{"Gate", func() error { return errors.Join(q.Gate(), q.OpenGate()) }},
		{"a timed Launch", func() error { q.Time(t); return q.Launch(l) }},
	} {
		var err error
		allocations := testing.AllocsPerRun(50, func() { err = errors.Join(err, command.call(), q.Finish()) })
		require.NoError(r, err, command.name)
		assert.Zero(r, allocations, command.name)
	}
}

func doPassesEverything(r *rig) {
	q, own := r.queue(), errors.New("the function's own")
	assert.ErrorIs(r, q.Do(func(n backend.Native) error {
		if r.info.Backend != backend.Host {
			assert.NotZero(r, n.Context)
			assert.NotZero(r, n.Queue)
		}
		return own
	}), own)
	assert.PanicsWithValue(r, own, func() { r.ok(q.Do(func(backend.Native) error { panic(own) })) })
	r.expect(q, r.holding(q, words(1)), words(1))
}

func anyGoroutineMayCall(r *rig) {
	step := func(err error) {
		r.ok(err)
		runtime.Gosched() // invites another thread to make the next call
	}
	r.together(8, func(i int) {
		for round := range uint32(10) {
			q, err := r.ctx.NewQueue(0)
			step(err)
			m, err := r.ctx.Alloc(4)
			step(err)
			e, err := r.ctx.NewEvent()
			step(err)
			step(q.Write(Whole(m), words(round)))
			step(q.Launch(Add(r.kernel("add"), Whole(m), Whole(m), uint32(i))))
			step(q.Record(e))
			step(r.ctx.Await(e))
			r.expect(q, Whole(m), words(round+uint32(i)))
			step(r.ctx.ReleaseEvent(e))
			step(r.ctx.Free(m))
			step(q.Close())
		}
	})
}
