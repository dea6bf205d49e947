package devmgr_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func resized(l *lab, q *devmgr.Queue, b devmgr.Buffer[uint32], n int) devmgr.Buffer[uint32] {
	l.Helper()
	return allocateWith(l, func(q *devmgr.Queue, n int) (devmgr.Buffer[uint32], error) {
		return devmgr.Resize(q, b, n)
	}, q, n)
}

// numbered is n words that all differ.
func numbered(n int) []uint32 {
	words := make([]uint32, n)
	for i := range words {
		words[i] = uint32(i)
	}
	return words
}

// onPages runs f on each kind of pool that grows by pages.
func onPages(t *testing.T, limit int64, f func(*lab), settings ...setting) {
	settings = append(settings, poolMax(limit))
	labsOn(t, []string{testrig.Host, testrig.CUDA}, f, settings...)
	t.Run("double", func(t *testing.T) {
		if cudadouble.Run(t, cudadouble.Options{Devices: 1}) {
			cfg := config.Default()
			cfg.Backend, cfg.Kernels.Cache = config.BackendCUDA, config.CacheOff
			f(newLab(t, cfg, settings...))
		}
	})
}

func TestResizeKeepsTheStartAndEndsTheOldBuffer(t *testing.T) {
	check := func(l *lab) {
		eachMemory(l, func(l *lab, alloc allocator[uint32]) {
			b, want := allocateWith(l, alloc, l.q, 100), noise[uint32](100)
			for i, n := range []int{100, 101, 5000, 70, 400_000, 900_000, 910_000, 1_500_000, 600_000, 3, 0, 9} {
				q := []*devmgr.Queue{l.q, l.side}[i%2]
				l.ok(devmgr.Upload(l.q, b, want))
				allocateWith(l, alloc, l.q, n/(1+i%3)) // a neighbour
				old, kept := b.Slice(0, min(b.Len(), 1)), min(b.Len(), n)
				b = resized(l, q, b, n)
				require.Equal(l, n, b.Len())
				same(l, want[:kept], contents(l, l.side, b.Slice(0, kept)))
				if old.Len() != 0 {
					refusal(l, devmgr.Fill(q, old, 0), devmgr.ErrFreed)
				}
				want = noise[uint32](n)
			}
		})
	}
	t.Run("plain", func(t *testing.T) { eachLab(t, check, poolMax(128*mib)) })
	t.Run("debug", func(t *testing.T) { eachLab(t, check, poolMax(128*mib), withDebug) })
}

func TestALargeBufferGrowsWithNoRoomForTwo(t *testing.T) {
	const limit = 128 * mib
	check := func(l *lab) {
		before, want := holding(l, l.q, numbered(mib/3)), numbered(limit/4*60/100)
		b := holding(l, l.q, want)
		after := holding(l, l.q, want[:mib/3])
		l.ok(devmgr.Fill(l.side, b.Slice(5*mib, 6*mib), 0))
		clear(want[5*mib : 6*mib])
		b = resized(l, l.q, b, limit/4*85/100)
		l.ok(devmgr.Fill(l.q, b.Slice(len(want), b.Len()), 1), devmgr.Fill(l.q, allocate[uint32](l, l.q, mib), 2))

		kept, err := devmgr.Resize(l.q, b, limit/4*99/100)
		refusal(l, err, devmgr.ErrOutOfMemory, "Resize")
		require.Equal(l, b, kept)
		l.ok(l.d.Trim())
		same(l, want, contents(l, l.side, b.Slice(0, len(want))))
		same(l, want[:mib/3], contents(l, l.q, before))
		same(l, want[:mib/3], contents(l, l.q, after))
	}
	t.Run("plain", func(t *testing.T) { onPages(t, limit, check) })
	t.Run("debug", func(t *testing.T) { onPages(t, limit, check, withDebug) })
}

func TestArraysThatGrowTogetherWasteLittle(t *testing.T) {
	onPages(t, gib, func(l *lab) {
		var arrays [8]devmgr.Buffer[uint32]
		n := 15 * mib
		for range 20 {
			n += n / 50
			for i := range arrays {
				arrays[i] = resized(l, l.q, arrays[i], n)
			}
			l.sync(l.q)
		}
		assert.Less(l, float64(l.d.Stats().Device.PeakReserved), 1.05*float64(len(arrays)*4*n))
	})
}

func TestResizeDoesNotWaitForTheQueue(t *testing.T) {
	onPages(t, 256*mib, func(l *lab) {
		b, other := holding(l, l.q, numbered(8*mib)), allocate[uint32](l, l.q, mib)
		l.ok(devmgr.Fill(l.q, other, 0), devmgr.Copy(l.q, other.Slice(0, 9), other.Slice(9, 18)))
		l.busy(l.side, 20)
		if l.d.Info().Backend == config.BackendHost { // a driver may wait for the device when it maps
			defer l.block(l.q)()
		}
		l.ok(devmgr.Fill(l.side, b.Slice(4*mib, 4*mib+1), 7))
		b = resized(l, l.q, b, 12*mib)
		l.ok(devmgr.Fill(l.q, allocate[uint32](l, l.q, 8*mib), 9))
		l.Cleanup(func() { same(l, []uint32{7, 4*mib + 1}, contents(l, l.q, b.Slice(4*mib, 4*mib+2))) })
	})
}

func TestAnIdleBufferMovesWhileItsQueueIsHeld(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		allocate[uint32](l, l.q, mib/3)
		want := numbered(4 * mib)
		b := holding(l, l.q, want)
		allocate[uint32](l, l.q, mib)
		l.sync(l.q)
		release := l.block(l.q)
		b = resized(l, l.q, b, 6*mib)
		release()
		same(l, want, contents(l, l.side, b.Slice(0, len(want))))
	}, poolMax(256*mib))
}

func TestAResizedBufferKeepsItsName(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[uint32](l, l.q, 9)
		l.ok(b.SetName("atoms"))
		resized(l, l.q, resized(l, l.q, b, 99), mib)
		assert.ErrorContains(l, errorOf(devmgr.Alloc[byte](l.q, gib)), "atoms")
	}, poolMax(64*mib))
}

func TestResizeRefuses(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b, freed := holding(l, l.q, numbered(9)), allocate[uint32](l, l.q, 9)
		l.ok(freed.Free())
		refusal(l, errorOf(devmgr.Resize(l.q, freed, 5)), devmgr.ErrFreed)
		refusal(l, errorOf(devmgr.Resize(l.q, b, -1)), devmgr.ErrInvalid, "negative")
		refusal(l, errorOf(devmgr.Resize(l.q, b, 1<<62)), devmgr.ErrOutOfMemory)
		refusal(l, errorOf(devmgr.Resize(l.q, b.Slice(0, 9), 5)), devmgr.ErrInvalid, "a view")
		refusal(l, errorOf(devmgr.Resize(l.far, b, 5)), devmgr.ErrInvalid, "on a queue of that device")
		var scope devmgr.Scope
		owned, err := devmgr.AllocIn[byte](&scope, l.q, 9)
		refusal(l, errorOf(devmgr.Resize(l.q, owned, 5)), devmgr.ErrInvalid, "a Scope owns")
		l.ok(err, scope.Free())
		resized(l, l.q, allocate[uint32](l, l.q, 9), 5) // has the record of the scope's buffer
		refusal(l, errorOf(devmgr.Resize(nil, b, 5)), devmgr.ErrInvalid)
		assert.Error(l, errorOf(l.q.Capture(func(q *devmgr.Queue) error { return errorOf(devmgr.Resize(q, b, 5)) })))
		same(l, numbered(9), contents(l, l.q, b))
	})
}

func TestAResizeThatCannotMapLosesNothing(t *testing.T) {
	var countdown atomic.Int64
	cfg := testrig.Config(t, testrig.Host)
	poolMax(64 * mib)(&cfg)
	l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
		if call.Name == "Map" && countdown.Add(-1) == 0 {
			return errInjected
		}
		return nil
	})
	want := numbered(mib)
	b := holding(l, l.q, want)
	allocate[uint32](l, l.q, mib)
	err := errInjected
	for nth := int64(1); errors.Is(err, errInjected); nth++ {
		l.ok(l.d.Trim())
		countdown.Store(nth)
		b, err = devmgr.Resize(l.q, b, 2*mib)
		countdown.Store(0)
		same(l, want, contents(l, l.q, b.Slice(0, mib)))
	}
	l.ok(err, b.Free())
}

func TestAPinnedBufferStaysPinnedThroughBeingEmpty(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b, err := devmgr.AllocPinned[uint32](l.q, 0)
		l.ok(err, b.SetName("none"), b.Free())
		for _, n := range []int{5, 0, 0, 9} {
			b = resized(l, l.q, b, n)
			elements, err := b.Host(l.Context())
			l.ok(err, devmgr.Fill(l.q, b, 1))
			require.Len(l, elements, n)
		}
	})
}

func TestABufferThatShrinksFarLeavesItsSlab(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[uint32](l, l.q, 10*mib)
		l.ok(devmgr.Upload(l.q, b.Slice(0, 99), numbered(99)))
		b = resized(l, l.q, b, mib/2)
		allocate[uint32](l, l.q, 12*mib)
		same(l, numbered(99), contents(l, l.q, b.Slice(0, 99)))
	}, poolMax(64*mib), func(cfg *config.Config) { cfg.Pool.Growth = config.GrowthSlabs })
}

func TestAResizeWithNoRoomForACopyNamesTheHold(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[uint32](l, l.q, 10*mib)
		graph, err := l.q.Capture(func(q *devmgr.Queue) error { return devmgr.Fill(q, b, 1) })
		refusal(l, errorOf(devmgr.Resize(l.q, b, 12*mib)), devmgr.ErrOutOfMemory, "a graph")
		l.ok(err, graph.Close())
		resized(l, l.q, b, 12*mib)
	}, poolMax(64*mib))
}

func TestABufferCannotBeUsedWhileItMoves(t *testing.T) {
	var whenMapping atomic.Pointer[func()]
	cfg := testrig.Config(t, testrig.Host)
	poolMax(64 * mib)(&cfg)
	l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
		if f := whenMapping.Load(); call.Name == "Map" && f != nil {
			(*f)()
		}
		return nil
	})
	b := holding(l, l.q, numbered(mib))
	allocate[uint32](l, l.q, mib)
	l.ok(l.d.Trim())
	var err error
	whenMapping.Store(new(func() { err = devmgr.Fill(l.side, b, 0) }))
	moved := resized(l, l.q, b, 2*mib)
	whenMapping.Store(nil)
	refusal(l, err, devmgr.ErrFreed)
	same(l, numbered(mib), contents(l, l.q, moved.Slice(0, mib)))
}
