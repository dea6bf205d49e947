package devmgr_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// capture gives a graph that is closed when the test ends, unless the test does so first.
func (l *lab) capture(q *devmgr.Queue, record func(*devmgr.Queue) error) *devmgr.Graph {
	l.Helper()
	g, err := q.Capture(record)
	l.ok(err)
	l.Cleanup(func() { assert.NoError(l, g.Close()) })
	return g
}

// mixedStep has one of each command that a graph can hold, and a scratch buffer.
func mixedStep(q *devmgr.Queue, add *devmgr.Kernel, state, pinned devmgr.Buffer[uint32]) error {
	scratch, err := devmgr.Alloc[uint32](q, state.Len())
	return errors.Join(err,
		launchAdd(q, add, scratch, state, 3),
		devmgr.Fill(q, scratch.Slice(5, 9), 77),
		devmgr.Fill(q, devmgr.Cast[[3]uint32](scratch.Slice(20, 50)), [3]uint32{1, 2, 3}),
		devmgr.CopyBox(q, state.Slice(1, state.Len()), scratch, devmgr.Box(3, 4, 5).From(4, 4).To(5, 6)),
		devmgr.Copy(q, state.Slice(200, 256), scratch.Slice(0, 56)),
		launchAdd(q, add, state, state, 1),
		devmgr.Copy(q, pinned, state),
		scratch.Free(),
	)
}

func TestReplayGivesWhatDirectSubmissionDoes(t *testing.T) {
	eachLab(t, func(l *lab) {
		start, add := noise[uint32](256), l.kernel(l.q, "add")
		direct, directOut := holding(l, l.q, start), allocatePinned[uint32](l, l.q, len(start))
		replayed, replayedOut := allocate[uint32](l, l.q, len(start)), allocatePinned[uint32](l, l.q, len(start))
		g := l.capture(l.q, func(q *devmgr.Queue) error { return mixedStep(q, add, replayed, replayedOut) })
		l.ok(devmgr.Upload(l.q, replayed, start))
		for _, q := range []*devmgr.Queue{l.q, l.q, l.side, l.q} {
			l.ok(mixedStep(q, add, direct, directOut), q.Replay(g))
			same(l, hostSlice(l, directOut), hostSlice(l, replayedOut))
		}
		assert.NotEqual(l, start, hostSlice(l, replayedOut))
		l.ok(g.Close(), g.Close())
		refusal(l, l.q.Replay(g), devmgr.ErrClosed, "the graph is .*closed")
	})
}

func TestCaptureRunsNothingAndLeavesTheQueueToOtherGoroutines(t *testing.T) {
	eachLab(t, func(l *lab) {
		b := holding(l, l.q, []uint32{0})
		var standIn *devmgr.Queue
		g := l.capture(l.q, func(q *devmgr.Queue) error {
			standIn = q
			l.add(q, b, b, 10)
			l.together(1, func(int) error {
				l.add(l.q, b, b, 1)
				assert.Equal(l, []uint32{1}, contents(l, l.q, b))
				return nil
			})
			return nil
		})
		refusal(l, devmgr.Fill(standIn, b, 0), devmgr.ErrClosed, "the capture has ended")
		refusal(l, l.far.Replay(g), devmgr.ErrInvalid, "another device")
		l.ok(l.q.Replay(g), l.q.Replay(l.capture(l.q, func(*devmgr.Queue) error { return nil })), l.q.Replay(g))
		assert.Equal(l, []uint32{21}, contents(l, l.q, b))
	})
}

func TestACommandForARealQueueSpoilsTheCapture(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b, timer := holding(l, l.q, []uint32{1}), l.newTimer(l.q)
		empty := l.capture(l.q, func(*devmgr.Queue) error { return nil })
		fill := func() error { return devmgr.Fill(l.q, b, 2) }
		for name, stray := range map[string]func() error{
			"Fill": fill, "Timer": timer.Start,
			"Launch":   func() error { return launchAdd(l.side, l.kernel(l.q, "add"), b, b, 1) },
			"Copy":     func() error { return devmgr.Copy(l.q, b, allocate[uint32](l, l.q, 1)) },
			"Upload":   func() error { return devmgr.Upload(l.q, b, []uint32{2}) },
			"Download": func() error { return devmgr.Download(l.q, []uint32{0}, b) },
			"Do":       func() error { return l.q.Do(func(devmgr.Native) error { return nil }) },
			"Replay":   func() error { return l.q.Replay(empty) },
			"After":    func() error { return l.q.After(l.side) },
			"Each": func() error {
				return l.m.Each(background, func(context.Context, *devmgr.Device) error { return fill() })
			},
		} {
			_, err := l.q.Capture(func(*devmgr.Queue) error {
				assert.ErrorIs(l, stray(), devmgr.ErrInvalid, name)
				return nil
			})
			refusal(l, err, devmgr.ErrInvalid, `the command at \S+_test.go:\d+ .* from inside a capture`)
		}
		assert.Equal(l, []uint32{1}, contents(l, l.q, b))
	})
}

func TestReplayIsRefusedOnceABufferThatTheCaptureWasGivenIsFreed(t *testing.T) {
	eachLab(t, func(l *lab) {
		in, out := holding(l, l.q, []uint32{1}), holding(l, l.q, []uint32{2})
		g := l.capture(l.q, func(q *devmgr.Queue) error { return devmgr.Copy(q, out, in) })
		l.ok(in.Free())
		allocate[uint32](l, l.q, 1)
		refusal(l, l.q.Replay(g), devmgr.ErrFreed, "capture it again")
		assert.Equal(l, []uint32{2}, contents(l, l.q, out))
	})
}

func TestCloseReportsAGraphThatWasNeverClosed(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[byte](l, l.q, mib)
		l.capture(l.q, func(q *devmgr.Queue) error { return devmgr.Fill(q, b, 1) })
		l.ok(b.Free())
		var leak *devmgr.LeakError
		if assert.ErrorAs(l, l.m.Close(), &leak) {
			assert.Equal(l, devmgr.LeakError{Graphs: 1}, *leak)
		}
	})
}

func TestAGraphKeepsTheMemoryOfItsFreedBuffersUntilItIsClosed(t *testing.T) {
	eachLab(t, func(l *lab) {
		values, out := noise[uint32](mib), allocate[uint32](l, l.q, 1024)
		var in devmgr.Buffer[uint32]
		g := l.capture(l.q, func(q *devmgr.Queue) error {
			in = allocate[uint32](l, q, mib)
			return devmgr.Copy(q, out, in.Slice(0, 1024))
		})
		l.ok(devmgr.Upload(l.q, in, values), in.Free(), l.d.Trim())
		other := allocate[uint32](l, l.q, mib)
		l.ok(devmgr.Fill(l.q, other, 0), other.Free())
		assert.GreaterOrEqual(l, l.d.Stats().Device.Waiting, int64(4*mib))
		l.busy(l.q, 10)
		l.ok(l.q.Replay(g))
		replayed := l.record(l.q)
		l.ok(g.Close())
		assert.True(l, l.done(replayed), "Close waits for replays")
		same(l, values[:1024], contents(l, l.q, out))
		l.ok(l.d.Trim())
		assert.Zero(l, l.d.Stats().Device.Waiting)
	})
}

func TestAReplayMarksItsBuffersAsALaunchDoes(t *testing.T) {
	eachLab(t, func(l *lab) {
		pinned, b := allocatePinned[uint32](l, l.q, 4), allocate[uint32](l, l.q, 4)
		g := l.capture(l.q, func(q *devmgr.Queue) error { return devmgr.Copy(q, pinned, b) })
		for round := range uint32(2) {
			l.ok(devmgr.Fill(l.side, b, round+1))
			l.busy(l.side, 10)
			l.ok(l.side.Replay(g))
			same(l, slices.Repeat([]uint32{round + 1}, 4), hostSlice(l, pinned))
		}
	})
}

func TestWhatAGraphCannotHoldIsRefusedAndNothingIsKept(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, pinned, far := allocate[uint32](l, l.q, 2), allocatePinned[uint32](l, l.q, 2), allocate[uint32](l, l.far, 2)
		mine := errors.New("the step is wrong")
		_, err := l.q.Capture(func(q *devmgr.Queue) error {
			for _, err := range []error{
				q.Sync(background), errorOf(q.Record()), q.Wait(devmgr.Event{}), l.side.After(q), q.Close(),
				devmgr.Upload(q, b, []uint32{1, 2}), devmgr.Download(q, []uint32{1, 2}, b), errorOf(q.NewTimer()),
				devmgr.Fill(q, pinned, 1), devmgr.Copy(q, pinned.Slice(0, 1), pinned.Slice(1, 2)),
				devmgr.Copy(q, far, b),
				q.Do(func(devmgr.Native) error { return nil }), errorOf(q.Capture(nil)), q.Replay(nil),
			} {
				refusal(l, err, devmgr.ErrInvalid, "a capture takes only")
			}
			return errors.Join(devmgr.Fill(q, b, 1), mine)
		})
		refusal(l, err, mine)
		assert.PanicsWithValue(l, mine, func() {
			l.capture(l.q, func(q *devmgr.Queue) error {
				l.ok(devmgr.Fill(q, b, 1))
				panic(mine)
			})
		})
		l.ok(b.Free(), l.d.Trim())
		assert.Zero(l, l.d.Stats().Device.Reserved)
		l.sync(l.q)
	}, routed(config.RouteStaged))
}
