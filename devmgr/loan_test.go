package devmgr_test

// These tests are of a driver that lends only whole cl_mems. That is NVIDIA's OpenCL, for which PoCL stands in.

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// aligned is a number of words at which a cl_mem can start on any device.
const aligned = 1024

func wholeHandleLabs(t *testing.T, f func(*lab), settings ...setting) {
	if !cltest.HasLibrary {
		t.Skip("this build cannot call OpenCL by itself")
	}
	labsOn(t, []string{testrig.PoCL, testrig.OpenCLGPU}, func(l *lab) {
		if l.d.Info().GPU && !strings.Contains(l.d.Info().Platform, "NVIDIA") {
			l.Skip("this driver lends sub-buffers")
		}
		devmgr.PretendWholeHandles(l.d)
		f(l)
	}, settings...)
}

func (l *lab) checkWhole(handles ...uintptr) {
	for _, handle := range handles {
		isPart, err := cltest.IsSubBuffer(handle)
		assert.NoError(l, err)
		assert.False(l, isPart)
	}
}

// wordRuns has so many aligned runs of words as it has values.
func wordRuns(values ...uint32) (words []uint32) {
	for _, v := range values {
		words = append(words, slices.Repeat([]uint32{v}, aligned)...)
	}
	return words
}

func TestDoLendsWholeCopiesAndBringsBackThoseThatMayBeWritten(t *testing.T) {
	check := func(l *lab) {
		b := holding(l, l.side, wordRuns(1, 2, 3, 4))
		to, from := b.Slice(aligned, 2*aligned), b.Slice(3*aligned, 4*aligned)
		var misses int64
		for step := range 3 {
			misses = l.d.Stats().Device.Misses
			l.ok(l.q.Do(func(n devmgr.Native) error {
				l.checkWhole(n.Buffers...)
				assert.Equal(l, n.Buffers[0], n.Buffers[2], "views with one start are one cl_mem")
				return errors.Join(cltest.Copy(n.Queue, n.Buffers[0], n.Buffers[1], aligned),
					cltest.Fill(n.Queue, n.Buffers[1], aligned, 9))
			}, to.Slice(0, 1), from.ReadOnly(), to))
			if step == 1 {
				l.sync(l.q)
			}
		}
		same(l, wordRuns(1, 4, 3, 4), contents(l, l.side, b))
		assert.Equal(l, misses, l.d.Stats().Device.Misses, "a loop reuses the copies' memory")
		l.ok(b.Free(), l.d.Trim())
		assert.Zero(l, l.d.Stats().Device.Reserved)
	}
	wholeHandleLabs(t, check)
	wholeHandleLabs(t, check, withDebug)
}

func TestCommandsOnAViewThatIsLentAsACopyReachTheCopy(t *testing.T) {
	wholeHandleLabs(t, func(l *lab) {
		b := holding(l, l.q, wordRuns(1, 2, 3))
		lent, got := b.Slice(aligned, 3*aligned), make([]uint32, 2*aligned)
		l.ok(l.q.Do(func(n devmgr.Native) error {
			l.ok(cltest.Fill(n.Queue, n.Buffers[0], aligned, 5))
			l.add(l.q, lent.Slice(aligned, 2*aligned), lent.Slice(0, aligned), 1)
			l.ok(cltest.Read(n.Queue, got, n.Buffers[0]), devmgr.Fill(l.side, b.Slice(0, aligned), 7))
			return devmgr.Fill(l.side, lent.Slice(0, aligned), 8)
		}, lent))
		same(l, wordRuns(5, 6), got)
		same(l, wordRuns(7, 8, 6), contents(l, l.q, b))
	})
}

func TestAnExportedCopyIsTheBufferUntilRelease(t *testing.T) {
	wholeHandleLabs(t, func(l *lab) {
		b, got := holding(l, l.q, wordRuns(1, 2)), make([]uint32, 2*aligned)
		library := l.handleOf(l.newQueue("library"))
		handle, release, err := b.Export()
		l.ok(err)
		l.checkWhole(handle)
		l.add(l.side, b, b, 10)
		l.sync(l.side)
		l.ok(cltest.Fill(library, handle, aligned, 3), cltest.Read(library, got, handle))
		same(l, wordRuns(3, 12), got)
		l.ok(l.q.Do(func(n devmgr.Native) error {
			assert.Equal(l, handle, n.Buffers[0])
			return nil
		}, b))
		l.add(l.q, b, b, 1)
		release()
		same(l, wordRuns(4, 13), contents(l, l.side, b))
	})
}

func TestWhatACopyCannotDoIsRefusedAndChangesNothing(t *testing.T) {
	wholeHandleLabs(t, func(l *lab) {
		b := holding(l, l.q, wordRuns(1, 2, 3))
		inner, never := b.Slice(aligned, 2*aligned), func(devmgr.Native) error { return errors.New("it was called") }
		graph, err := l.q.Capture(func(q *devmgr.Queue) error { return devmgr.Fill(q, inner, 9) })
		l.ok(err)
		defer func() { l.ok(graph.Close()) }()

		refusal(l, l.q.Do(never, b, inner.ReadOnly()), devmgr.ErrUnordered, "buffer 2: it overlaps another view")
		refusal(l, l.q.Do(never, inner.Unordered()), devmgr.ErrUnordered, "cannot be Unordered")
		l.ok(l.q.Do(func(devmgr.Native) error {
			refusal(l, devmgr.Fill(l.q, b, 9), devmgr.ErrUnordered, "only within the lent view")
			refusal(l, l.side.Replay(graph), devmgr.ErrUnordered, "not by a graph")
			return nil
		}, inner))
		l.ok(l.d.Seal())
		refusal(l, l.q.Do(never, b.Slice(aligned, aligned+1), b.Slice(2*aligned, 2*aligned+1), b.Slice(0, 1)),
			devmgr.ErrSealed, "whole cl_mem")
		l.d.Unseal()
		same(l, wordRuns(1, 2, 3), contents(l, l.q, b))
	})
}

func TestWritesBesideLoansThatComeAndGoAreNeverLost(t *testing.T) {
	wholeHandleLabs(t, func(l *lab) {
		const rounds = 100
		b, add := holding(l, l.q, wordRuns(0)), l.kernel(l.q, "add")
		queues := []*devmgr.Queue{l.q, l.side, l.newQueue("third")}
		l.together(len(queues), func(worker int) (err error) {
			for range rounds {
				err = errors.Join(err, launchAdd(queues[worker], add, b, b, 1),
					queues[worker].Do(func(devmgr.Native) error { return nil }, b))
			}
			return err
		})
		same(l, wordRuns(3*rounds), contents(l, l.q, b))
	})
}

func TestNativeMemoryIsWholeFromTheStart(t *testing.T) {
	check := func(l *lab) {
		native, err := devmgr.AllocNative(l.q, 4*aligned)
		l.ok(err)
		l.checkWhole(native.Handle())
		b := imported(l, native.Handle(), aligned, nil)
		l.ok(l.q.Do(func(n devmgr.Native) error {
			assert.Equal(l, native.Handle(), n.Buffers[0], "it needs no copy")
			return cltest.Fill(n.Queue, n.Buffers[0], aligned, 1)
		}, b), l.q.Sync(background), b.Free(), native.Free())
	}
	wholeHandleLabs(t, check)
	wholeHandleLabs(t, check, withDebug)
}
