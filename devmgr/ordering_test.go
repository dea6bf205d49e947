package devmgr_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
	"github.com/gpuyard/gpuyard/timeline"
)

// bufferUse is one way for a queue to use a buffer.
type bufferUse struct {
	name   string
	writes bool
	submit func(q *devmgr.Queue, b devmgr.Buffer[uint32]) error
}

// everyUse lists the ways to use a buffer of n elements that do not block their caller.
func (l *lab) everyUse(n int) []bufferUse {
	type buffer = devmgr.Buffer[uint32]
	add := l.kernel(l.q, "add")
	fresh := func() buffer { return allocate[uint32](l, l.q, n) }
	replay := func(q *devmgr.Queue, dst, src buffer) error {
		return q.Replay(l.capture(q, func(q *devmgr.Queue) error { return devmgr.Copy(q, dst, src) }))
	}
	far := func() buffer { return allocate[uint32](l, l.far, n) }
	return []bufferUse{
		{"fill", true, func(q *devmgr.Queue, b buffer) error { return devmgr.Fill(q, b, 1) }},
		{"copy to", true, func(q *devmgr.Queue, b buffer) error { return devmgr.Copy(q, b, fresh()) }},
		{"copy from", false, func(q *devmgr.Queue, b buffer) error { return devmgr.Copy(q, fresh(), b) }},
		{"copy from afar", true, func(q *devmgr.Queue, b buffer) error { return devmgr.Copy(q, b, far()) }},
		{"copy to afar", false, func(q *devmgr.Queue, b buffer) error { return devmgr.Copy(q, far(), b) }},
		{"box", true, func(q *devmgr.Queue, b buffer) error {
			return devmgr.CopyBox(q, b, fresh(), devmgr.Box(1, n/2).To(2))
		}},
		{"kernel's output", true, func(q *devmgr.Queue, b buffer) error { return launchAdd(q, add, b, fresh(), 1) }},
		{"kernel's input", false, func(q *devmgr.Queue, b buffer) error { return launchAdd(q, add, fresh(), b, 1) }},
		{"replay to", true, func(q *devmgr.Queue, b buffer) error { return replay(q, b, fresh()) }},
		{"replay from", false, func(q *devmgr.Queue, b buffer) error { return replay(q, fresh(), b) }},
	}
}

// waitsForQ reports whether a command of the side queue waits for one that l.q was given before, and cannot run yet.
func (l *lab) waitsForQ(first, second func() error) bool {
	l.Helper()
	l.sync(l.q, l.side, l.far)
	release := l.block(l.q)
	defer release()
	l.ok(first())
	before := l.orderWaits()
	l.ok(second())
	if l.orderWaits() == before {
		l.ok(l.returns("the second command", func() error { return l.side.Sync(background) }))
		return false
	}
	l.timesOut("the second command", l.side.Sync)
	return true
}

func (l *lab) orderWaits() (n int64) {
	for _, d := range l.m.Devices() {
		n += d.Stats().OrderWaits
	}
	return n
}

func TestTwoUsesOfOneBufferAreOrderedIfEitherWrites(t *testing.T) {
	for _, route := range []string{config.RouteAuto, config.RouteStaged} {
		labsOn(t, hostTarget, func(l *lab) {
			uses := l.everyUse(4)
			for _, first := range uses {
				for _, second := range uses {
					b := allocate[uint32](l, l.q, 4)
					assert.Equal(l, first.writes || second.writes, l.waitsForQ(
						func() error { return first.submit(l.q, b) }, func() error { return second.submit(l.side, b) },
					), "%s, then %s", first.name, second.name)
				}
			}
		}, routed(route))
	}
}

func TestViewsThatShareNoWrittenByteKeepTheirOverlap(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		b, add, in := allocate[uint32](l, l.q, 64), l.kernel(l.q, "add"), allocate[uint32](l, l.q, 64)
		fill := func(q *devmgr.Queue, view devmgr.Buffer[uint32]) func() error {
			return func() error { return devmgr.Fill(q, view, 1) }
		}
		column := func(q *devmgr.Queue, x int) func() error {
			return func() error { return devmgr.CopyBox(q, b.Slice(x, 64), in, devmgr.Box(1, 8).To(4)) }
		}
		// It writes no element, whatever its parameter says.
		read := func(q *devmgr.Queue, view devmgr.Buffer[uint32]) func() error {
			return func() error { return q.Launch(add, devmgr.Range(64).Group(64), view, in, uint32(0), uint32(0)) }
		}
		for name, c := range map[string]struct {
			first, second func() error
			waits         bool
		}{
			"neighbours":          {fill(l.q, b.Slice(0, 32)), fill(l.side, b.Slice(32, 64)), false},
			"one shared element":  {fill(l.q, b.Slice(0, 33)), fill(l.side, b.Slice(32, 64)), true},
			"two columns":         {column(l.q, 0), column(l.side, 3), false},
			"one column":          {column(l.q, 0), column(l.side, 28), true},
			"between rows":        {column(l.q, 0), fill(l.side, b.Slice(1, 4)), false},
			"not const":           {read(l.q, b), read(l.side, b), true},
			"read only":           {read(l.q, b.ReadOnly()), read(l.side, b.ReadOnly().Slice(0, 64)), false},
			"read only and write": {read(l.q, b.ReadOnly()), fill(l.side, b), true},
			"unordered first":     {fill(l.q, b.Unordered()), fill(l.side, b), false},
			"unordered second":    {fill(l.q, b), fill(l.side, devmgr.Cast[uint32](b.Unordered())), false},
		} {
			assert.Equal(l, c.waits, l.waitsForQ(c.first, c.second), name)
		}
	})
}

func TestAWaitTakesInNoWorkThatCameAfterTheCommandThatItNeeds(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		x, y := allocate[uint32](l, l.q, 1), allocate[uint32](l, l.q, 1)
		l.ok(devmgr.Fill(l.q, x, 7))
		l.block(l.q)
		l.ok(devmgr.Copy(l.side, y, x), l.returns("the copy", func() error { return l.side.Sync(background) }))

		// A queue that has run for long has to learn that again.
		q := l.newQueue("old")
		for range 100 {
			l.ok(devmgr.Fill(q, y, 7))
		}
		for round := range 2 {
			earlier := l.block(q)
			l.ok(devmgr.Fill(q, y, 7))
			later := l.block(q)
			l.ok(devmgr.Fill(l.side, y, 8))
			if earlier(); round != 0 {
				l.ok(l.returns("the fill", func() error { return l.side.Sync(background) }))
			}
			later()
		}
	})
}

func TestAProgramThatOrdersItsQueuesItselfGainsNoWait(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, pinned := allocate[uint32](l, l.q, 64), allocatePinned[uint32](l, l.q, 64)
		for name, order := range map[string]func(){
			"After":          func() { l.ok(l.side.After(l.q)) },
			"Wait":           func() { l.ok(l.side.Wait(l.record(l.q))) },
			"a third queue":  func() { l.ok(l.far.After(l.q), l.side.After(l.far)) },
			"Sync":           func() { l.sync(l.q) },
			"a third's Sync": func() { l.ok(l.far.After(l.q), l.far.Sync(background)) },
			"Download":       func() { contents(l, l.q, b) },
			"Host": func() {
				l.ok(devmgr.Copy(l.q, pinned, b))
				hostSlice(l, pinned)
			},
		} {
			l.busy(l.q, 2)
			l.ok(l.q.After(l.side), devmgr.Fill(l.q, b, 1))
			order()
			l.add(l.side, b, b, 1)
			assert.Zero(l, l.orderWaits(), name)
		}
	})
}

func TestCallsThatBlockFollowOtherQueuesToo(t *testing.T) {
	eachLab(t, func(l *lab) {
		for _, n := range []int{4, 5 * mib / 4} {
			for _, q := range []*devmgr.Queue{l.side, l.far} {
				b, values := allocate[uint32](l, l.q, n), noise[uint32](n)
				l.busy(l.q, 3)
				l.ok(devmgr.Fill(l.q, b, 7))
				same(l, slices.Repeat([]uint32{7}, n), contents(l, q, b))
				l.busy(l.q, 3)
				l.ok(devmgr.Fill(l.q, b, 8), devmgr.Upload(q, b, values))
				same(l, values, contents(l, l.q, b))
			}
		}
	})
}

func TestDoAndExportCountAsWritesUnlessTheirViewsSayLess(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		b, copied := allocatePinned[uint32](l, l.q, 1), allocate[uint32](l, l.q, 1)
		export := func(view devmgr.Buffer[uint32]) error {
			_, release, err := view.Export()
			release()
			return err
		}
		do := func(view devmgr.Buffer[uint32]) error {
			return errors.Join(l.side.Do(func(devmgr.Native) error { return nil }, view), l.side.Sync(background))
		}
		for _, use := range []func(devmgr.Buffer[uint32]) error{export, do} {
			release := l.block(l.q)
			l.ok(devmgr.Copy(l.q, copied, b))
			read := l.record(l.q)
			l.ok(l.returns("a reader", func() error { return errors.Join(use(b.ReadOnly()), use(b.Unordered())) }))
			go release()
			l.ok(use(b))
			assert.True(l, l.done(read))
		}
	})
}

func TestAReadOnlyViewIsNoDestination(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b, other := holding(l, l.q, []uint32{1}), holding(l, l.q, []uint32{2})
		view := b.ReadOnly()
		for _, err := range []error{
			devmgr.Fill(l.q, view, 2), devmgr.Copy(l.q, view, other), devmgr.Upload(l.q, view, []uint32{2}),
			devmgr.CopyBox(l.q, view.Slice(0, 1), other, devmgr.Box(1)), ops.Sum(l.q, view, other),
		} {
			assert.ErrorIs(l, err, devmgr.ErrInvalid)
			assert.ErrorContains(l, err, "ReadOnly")
		}
		refusal(l, view.Free(), devmgr.ErrInvalid, "a view cannot be freed")
		assert.Equal(l, []uint32{1}, contents(l, l.q, view))
		assert.Zero(l, devmgr.Buffer[uint32]{}.ReadOnly().Unordered())
	})
}

func TestFreeingAfterAnUnorderedUseIsStillSafe(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b, release := allocate[uint32](l, l.side, mib/4), l.block(l.q)
		l.ok(devmgr.Fill(l.q, b.Unordered(), 1), b.Free())
		next := allocate[uint32](l, l.side, mib/4)
		l.ok(devmgr.Fill(l.side, next, 2))
		release()
		l.sync(l.q)
		assert.EqualValues(l, 2, contents(l, l.side, next)[0])
	}, withSlabs, poolMax(mib))
}

func TestWhatAFailedCommandWouldHaveWrittenIsNeverReadInSilence(t *testing.T) {
	l := newLab(t, testrig.Config(t, testrig.Host))
	x, y, early := allocate[uint32](l, l.q, 2), allocate[uint32](l, l.q, 2), l.newQueue("early")
	release := l.block(l.q)
	l.ok(l.q.Launch(l.goKernel(func(devmgr.Part) { panic("planted") }), devmgr.Range(1)), devmgr.Fill(l.q, x, 1))
	l.ok(devmgr.Copy(early, y, x))
	release()
	refusal(t, early.Close(), devmgr.ErrQueueFailed, "planted")
	refusal(t, l.q.Close(), devmgr.ErrQueueFailed, "planted")

	refusal(t, devmgr.Copy(l.side, y, x), devmgr.ErrQueueFailed, "planted")
	refusal(t, devmgr.Download(l.side, make([]uint32, 2), y), devmgr.ErrQueueFailed, "planted")
	readAndReplace, err := l.side.Capture(func(q *devmgr.Queue) error {
		return errors.Join(devmgr.Copy(q, y, x), devmgr.Fill(q, x, 0))
	})
	refusal(t, l.side.Replay(readAndReplace), devmgr.ErrQueueFailed, "planted")
	l.ok(err, readAndReplace.Close())
	staged := newLab(t, l.cfg, routed(config.RouteStaged))
	z := allocate[uint32](staged, staged.q, 1)
	release = staged.block(staged.q)
	l.ok(staged.q.Launch(staged.goKernel(func(devmgr.Part) { panic("planted") }), devmgr.Range(1)), devmgr.Fill(staged.q, z, 1))
	release()
	refusal(t, staged.q.Close(), devmgr.ErrQueueFailed, "planted")
	refusal(t, devmgr.Copy(staged.far, allocate[uint32](staged, staged.far, 1), z), devmgr.ErrQueueFailed, "planted")
	staged.sync(staged.far)

	l.ok(x.SetName("pressure"), devmgr.Fill(l.side, x.Slice(0, 1), 2))
	refusal(t, devmgr.Download(l.side, make([]uint32, 2), x), devmgr.ErrQueueFailed, "pressure", "planted")
	assert.Equal(t, []uint32{2}, contents(l, l.side, x.Slice(0, 1)))
}

func TestAFreeDuringACopyOfManyPiecesDoesNotCutItShort(t *testing.T) {
	var victim atomic.Pointer[devmgr.Buffer[uint32]]
	cfg := testrig.Config(t, testrig.Host)
	cfg.Copy.Route = config.RouteStaged
	l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
		if b := victim.Load(); call.Name == "Copy" && b != nil && victim.CompareAndSwap(b, nil) {
			return b.Free()
		}
		return nil
	})
	values := noise[uint32](5 * mib / 4)
	src, dst := holding(l, l.q, values), allocate[uint32](l, l.far, len(values))
	victim.Store(&src)
	l.ok(devmgr.Copy(l.q, dst, src))
	victim.Store(&dst)
	same(l, values, contents(l, l.far, dst))
	assert.ErrorIs(t, dst.Free(), devmgr.ErrFreed)
	l.sync(l.q, l.far)
}

// BenchmarkViews has 16 queues fill their own views of one buffer.
func BenchmarkViews(b *testing.B) {
	for _, views := range []int{16, 10_000} {
		b.Run(fmt.Sprint(views), func(b *testing.B) {
			d := testrig.Open(b, testrig.Config(b, testrig.Host)).Devices()[0]
			queues := make([]*devmgr.Queue, 16)
			for i := range queues {
				queues[i], _ = d.NewQueue(devmgr.QueueOptions{})
			}
			whole, err := devmgr.Alloc[uint32](queues[0], views)
			for i := 0; b.Loop() && err == nil; i++ {
				view := i * 7919 % views
				err = devmgr.Fill(queues[view%len(queues)], whole.Slice(view, view+1), 1)
			}
			assert.NoError(b, errors.Join(err, whole.Free()))
			assert.Zero(b, d.Stats().OrderWaits)
		})
	}
}

func TestAWaitThatWasAddedIsCountedAndNamed(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		x, y := allocate[uint32](l, l.q, 256), allocate[uint32](l, l.q, 64)
		l.ok(x.SetName("pressure"))
		report := timeline.Analyze(l.recorded(func() {
			release := l.block(l.q)
			l.add(l.q, x, x, 1)
			l.ok(devmgr.Copy(l.side, y, x.Slice(64, 128)))
			release()
		}))
		assert.EqualValues(l, 1, l.d.Stats().OrderWaits)
		if assert.Len(l, report.Devices[0].OrderWaits, 1) {
			assert.Equal(l, "copy waits for add, to use pressure (bytes 256 to 512)", report.Devices[0].OrderWaits[0].Name)
		}
	})
}

func TestAQueueThatFailsBetweenTwoWritersLeavesThemInOrder(t *testing.T) {
	l := newLab(t, testrig.Config(t, testrig.Host))
	x, middle, doom := allocate[uint32](l, l.q, 1), l.newQueue("middle"), make(chan struct{})
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	l.ok(l.q.Launch(l.goKernel(func(devmgr.Part) { <-gate }), devmgr.Range(1)))
	l.ok(devmgr.Fill(l.q, x, 1), middle.Launch(l.goKernel(func(devmgr.Part) { <-doom; panic("planted") }), devmgr.Range(1)))
	l.ok(devmgr.Copy(middle, allocate[uint32](l, middle, 1), x), devmgr.Fill(middle, x, 2))
	close(doom)
	refusal(t, middle.Close(), devmgr.ErrQueueFailed, "planted")
	before := l.d.Stats().OrderWaits
	l.ok(devmgr.Fill(l.side, x, 3))
	assert.Greater(t, l.d.Stats().OrderWaits, before)
	assert.False(t, l.done(l.record(l.side)))
	release()
	l.sync(l.q)
	assert.Equal(t, []uint32{3}, contents(l, l.side, x))
}
