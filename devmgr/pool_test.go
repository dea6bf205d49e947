package devmgr_test

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/internal/trace"
)

func (l *lab) outOfMemory(err error) *devmgr.OutOfMemoryError {
	l.Helper()
	refusal(l, err, devmgr.ErrOutOfMemory)
	var details *devmgr.OutOfMemoryError
	require.ErrorAs(l, err, &details)
	return details
}

func TestElementsWithPointersAndAbsurdSizesAreRefused(t *testing.T) {
	type nested struct {
		Mass float64
		Name [2]struct{ Text string }
	}
	eachLab(t, func(l *lab) {
		before := l.d.Stats()
		for _, err := range []error{
			errorOf(devmgr.Alloc[*int](l.q, 1)), errorOf(devmgr.Alloc[[]byte](l.q, 0)),
			errorOf(devmgr.Alloc[any](l.q, 1)),
			errorOf(devmgr.AllocPinned[nested](l.q, 1)), errorOf(devmgr.Alloc[devmgr.Buffer[int]](l.q, 1)),
		} {
			refusal(l, err, devmgr.ErrInvalid, "holds pointers")
		}
		refusal(l, errorOf(devmgr.Alloc[struct{}](l.q, 1)), devmgr.ErrInvalid, "has no size")
		refusal(l, errorOf(devmgr.Alloc[byte](l.q, -4)), devmgr.ErrInvalid,
			`^devmgr: Alloc on device 0 \(.+\), queue "compute": the length -4 is negative$`)
		refusal(l, errorOf(devmgr.AllocPinned[float64](l.q, math.MinInt)), devmgr.ErrInvalid, "AllocPinned.*negative")
		for _, err := range []error{
			errorOf(devmgr.Alloc[byte](l.q, math.MaxInt)), errorOf(devmgr.Alloc[float64](l.q, 1<<61)),
			errorOf(devmgr.Alloc[float64](l.q, 1<<61+1)), errorOf(devmgr.AllocPinned[byte](l.q, math.MaxInt-100)),
			errorOf(devmgr.Alloc[byte](l.q, 1<<60)), errorOf(devmgr.AllocPinned[byte](l.q, 1<<50)),
		} {
			refusal(l, err, devmgr.ErrOutOfMemory)
		}
		assert.Equal(l, before, l.d.Stats())
	})
}

func TestARecycledBlockIsNotOverwrittenWhileAnotherQueueReadsIt(t *testing.T) {
	const n = 2 * mib // elements: there is room for two such buffers and no third
	eachLab(t, func(l *lab) {
		values := noise[uint32](n)
		x, seen := holding(l, l.q, values), allocate[uint32](l, l.side, n)
		l.ok(l.side.After(l.q))
		l.busy(l.side, 30)
		l.add(l.side, seen, x, 0)
		l.ok(x.Free())
		// The marks must outlast an owner that never uses the block.
		l.ok(allocate[uint32](l, l.q, n).Free())
		l.ok(devmgr.Fill(l.q, allocate[uint32](l, l.q, n), 0xBB))
		same(l, values, contents(l, l.side, seen))
	}, poolMax(22*mib))
}

func TestReuseMakesTheQueueWaitAndNeverTheCaller(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		release := l.block(l.side)
		reuse := func(q *devmgr.Queue, value byte) {
			b := allocate[byte](l, q, 8*mib)
			l.ok(devmgr.Fill(q, b, value), b.Free())
		}
		reuse(l.side, 1)
		reuse(l.side, 2)
		assert.Zero(l, l.d.Stats().PoolWaits, "a queue follows its own work anyway")
		assert.EqualValues(l, 8*mib, l.d.Stats().Device.Waiting)

		reuse(l.q, 3)
		assert.EqualValues(l, 1, l.d.Stats().PoolWaits)
		assert.False(l, l.done(l.record(l.q)))
		release()
		l.sync(l.q)
	}, poolMax(8*mib))
}

func TestThePoolGrowsRatherThanUndoAnOverlap(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		l.block(l.side)
		busy := allocate[byte](l, l.side, 4*mib)
		l.ok(devmgr.Fill(l.side, busy, 1), busy.Free(), devmgr.Fill(l.q, allocate[byte](l, l.q, 4*mib), 2))
		require.Zero(l, l.d.Stats().PoolWaits)
		l.sync(l.q)
	})
}

func TestAnUploadOutlivesItsSource(t *testing.T) {
	want := bytes.Repeat([]byte{0xAA}, 4*mib)
	eachLab(t, func(l *lab) {
		fromPinned, fromSlice := allocate[byte](l, l.q, len(want)), allocate[byte](l, l.q, len(want))
		pinned, slice := allocatePinned[byte](l, l.q, len(want)), bytes.Clone(want)
		copy(hostSlice(l, pinned), want)
		l.busy(l.q, 30)
		l.ok(devmgr.Copy(l.q, fromPinned, pinned), pinned.Free())
		pinned = allocatePinned[byte](l, l.side, len(want))
		clear(hostSlice(l, pinned))
		l.ok(pinned.Free())

		l.busy(l.q, 30)
		l.ok(devmgr.Upload(l.q, fromSlice, slice))
		clear(slice)
		runtime.GC()
		same(l, want, contents(l, l.q, fromPinned))
		same(l, want, contents(l, l.q, fromSlice))
	}, pinnedMax(6*mib))
}

func TestAnEmptyPoolServesItsWholeLimit(t *testing.T) {
	check := func(l *lab) {
		assert.GreaterOrEqual(l, l.d.Stats().Device.Reserved, int64(mib), "pool.initial")
		l.ok(allocate[byte](l, l.q, 64*mib).Free())
		for range 8 {
			allocate[byte](l, l.q, 8*mib)
		}
		err := errorOf(devmgr.Alloc[byte](l.q, 8*mib))
		details := l.outOfMemory(err)
		assert.Equal(l, []int64{8 * mib, 64 * mib, 0, 0, 64 * mib},
			[]int64{details.Requested, details.Live, details.Cached, details.Waiting, details.Limit})
		assert.Regexp(l, `requested 8.*live 64.*cached 0.*waiting on a queue 0.*limit 64.*raise pool\.max`, err.Error())
		assert.EqualValues(l, 64*mib, l.d.Stats().Device.PeakReserved)
		l.sync(l.q)
	}
	initial := func(c *config.Config) { c.Pool.Initial = config.Bytes(int64(c.Split) * mib) }
	eachLab(t, check, poolMax(64*mib), initial)
	t.Run("slabs", func(t *testing.T) { eachLab(t, check, poolMax(64*mib), initial, withSlabs) })
}

func TestMemoryIsNeverStrandedOnAnotherQueue(t *testing.T) {
	eachLab(t, func(l *lab) {
		for _, closed := range []bool{false, true} {
			other := l.newQueue("other")
			b := allocate[byte](l, other, 48*mib)
			l.ok(devmgr.Fill(other, b.Slice(0, mib), 1), b.Free())
			if closed {
				l.ok(other.Close())
			}
			l.ok(allocate[byte](l, l.q, 60*mib).Free(), l.d.Trim())
		}
	}, poolMax(64*mib))
}

func TestMappedPagesMakeFragmentsUsableAndLiveBuffersStayPut(t *testing.T) {
	labsOn(t, []string{testrig.Host, testrig.CUDA}, func(l *lab) {
		var all [8]devmgr.Buffer[byte]
		for i := range all {
			all[i] = allocate[byte](l, l.q, 4*mib)
		}
		values := noise[byte](4 * mib)
		l.ok(devmgr.Upload(l.q, all[3], values), all[0].Free(), all[2].Free(), all[4].Free(), all[6].Free())
		address := addressOf(l, all[3])
		l.ok(devmgr.Fill(l.q, allocate[byte](l, l.q, 16*mib), 1))
		assert.Equal(l, address, addressOf(l, all[3]))
		same(l, values, contents(l, l.q, all[3]))
	}, poolMax(32*mib))
}

func TestPinnedMemoryIsNotRoundedToAPowerOfTwo(t *testing.T) {
	const size = 129*mib + mib/2
	eachLab(t, func(l *lab) {
		assert.Len(l, hostSlice(l, allocatePinned[byte](l, l.q, size)), size)
		stats := l.d.Stats()
		assert.EqualValues(l, size, stats.Pinned.Live)
		assert.Less(l, stats.Pinned.Reserved, int64(146*mib))
		assert.Zero(l, stats.Device.Reserved)
		err := errorOf(devmgr.AllocPinned[byte](l.q, 32*mib))
		assert.True(l, l.outOfMemory(err).Pinned)
		assert.ErrorContains(l, err, "raise pinned.max")
	}, pinnedMax(160*mib))
}

func TestTrimGivesIdleMemoryBackAndKeepsTheRest(t *testing.T) {
	eachLab(t, func(l *lab) {
		available := func() int64 {
			bytes, err := l.d.AvailableMemory()
			l.ok(err)
			return bytes
		}
		large := allocate[byte](l, l.q, 256*mib)
		l.ok(devmgr.Fill(l.q, large.Slice(0, mib), 1), large.Free(), allocatePinned[byte](l, l.q, mib).Free())
		before := available()
		l.ok(l.d.Trim())
		stats := l.d.Stats()
		assert.Zero(l, stats.Device.Reserved+stats.Pinned.Reserved)
		assert.EqualValues(l, 256*mib, stats.Device.PeakLive)
		if l.cfg.Backend == config.BackendOpenCL {
			assert.EqualValues(l, -1, before)
		} else {
			assert.Greater(l, available(), before+128*mib)
		}

		values := noise[byte](1000)
		live := holding(l, l.q, values)
		l.ok(l.d.Trim())
		same(l, values, contents(l, l.q, live))
		assert.EqualValues(l, 1000, l.d.Stats().Device.Live)
	})
}

func TestTheBufferThatDoesNotFitFailsInAlloc(t *testing.T) {
	fifthFails := func(l *lab) {
		for range 4 {
			l.ok(devmgr.Fill(l.q, allocate[byte](l, l.q, 256*mib).Slice(0, kib), 1))
		}
		assert.EqualValues(l, gib, l.outOfMemory(errorOf(devmgr.Alloc[byte](l.q, 256*mib))).Live)
		l.sync(l.q)
	}
	labsOn(t, gpuTargets, fifthFails, poolMax(gib))
	testrig.On(t, poclTarget, func(t *testing.T, cfg config.Config) {
		if testrig.NeedPoCL(t); inChild(t, "POCL_MEMORY_LIMIT=1") {
			fifthFails(newLab(t, cfg, func(c *config.Config) { c.Pool.Max = config.Percent(100) }))
		}
	})
}

func TestOffsetsPassFourGibibytes(t *testing.T) {
	const n = 5 * gib / 4
	labsOn(t, []string{testrig.Host, testrig.CUDA, testrig.OpenCLGPU}, func(l *lab) {
		if l.d.Stats().Device.Limit < 6*gib || l.d.Info().MaxAllocation < 6*gib {
			l.Skip("the device is too small")
		}
		b := allocate[uint32](l, l.q, n)
		far, wrapped := b.Slice(n-1024, n), b.Slice(n-gib-1024, n-gib)
		l.ok(devmgr.Fill(l.q, far, 1), devmgr.Fill(l.q, wrapped, 2))
		l.add(l.q, far, far, 2)
		assert.Equal(l, []uint32{3, 2}, []uint32{contents(l, l.q, far)[1023], contents(l, l.q, wrapped)[1023]})
		if l.d.Stats().Device.Limit < 12*gib {
			return // the rest is for a real card
		}
		// Sizes pass it too.
		other := allocate[uint32](l, l.q, n)
		l.ok(devmgr.Fill(l.q, other, 0x01020304), devmgr.Copy(l.q, b, other))
		for at := n; at > 0; at -= n / 10 {
			assert.Equal(l, []uint32{0x01020304}, contents(l, l.q, b.Slice(at-1, at)), "at %d", at)
		}
	}, func(c *config.Config) { c.Host.Memory = config.Bytes(8 * gib) })
}

func TestSealNamesTheCallThatWouldGrowThePool(t *testing.T) {
	eachLab(t, func(l *lab) {
		l.ok(allocate[byte](l, l.q, mib).Free(), l.d.Seal())
		before := l.d.Stats()
		assert.True(l, before.Device.Sealed && before.Pinned.Sealed)
		l.ok(allocate[byte](l, l.side, mib).Free())
		site := nextLine()
		refusal(l, errorOf(devmgr.Alloc[byte](l.q, 200*mib)), devmgr.ErrSealed, site, "200.* of device memory")
		site = nextLine()
		refusal(l, errorOf(devmgr.AllocPinned[byte](l.q, 1)), devmgr.ErrSealed, site, "pinned memory")
		assert.Equal(l, before.DriverAllocations, l.d.Stats().DriverAllocations)
		allocate[byte](l, l.far, mib)
		l.d.Unseal()
		allocate[byte](l, l.q, 200*mib)
	})
}

func TestOutOfMemoryNamesWhoHoldsTheMemory(t *testing.T) {
	eachLab(t, func(l *lab) {
		site := nextLine()
		hog, err := devmgr.Alloc[byte](l.q, 12*mib)
		l.ok(err)
		allocate[byte](l, l.q, mib)
		allocatePinned[byte](l, l.q, 14*mib)
		err = errorOf(devmgr.Alloc[byte](l.q, 8*mib))
		assert.Regexp(l, `12.* in 1 buffer from .*`+site, err.Error())
		sites := l.outOfMemory(err).Sites
		require.Len(l, sites, 2)
		assert.Regexp(l, site, sites[0].String())

		_, release, err := hog.Export()
		l.ok(err, hog.Free())
		err = errorOf(devmgr.Alloc[byte](l.q, 8*mib))
		release()
		assert.EqualValues(l, 12*mib, l.outOfMemory(err).Waiting)
		assert.ErrorContains(l, err, "release exports and close graphs")
		allocate[byte](l, l.q, 8*mib)
		assert.ErrorContains(l, errorOf(devmgr.Alloc[byte](l.q, int(l.d.Info().Memory))), "no pool.max can help")

		last := l.d.Sites()[len(l.d.Sites())-1]
		assert.Equal(l, devmgr.Site{Stack: last.Stack, TotalBytes: 12 * mib, TotalBuffers: 1}, last)
	}, poolMax(16*mib), withSites)
}

func TestThePoolsLogCanBeReplayed(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		folder := t.TempDir()
		cfg.Pool.Log = filepath.Join(folder, "pool.csv")
		l := newLab(t, cfg)
		a, b := allocate[float64](l, l.q, 100), allocate[byte](l, l.side, 7)
		l.ok(a.Free(), allocatePinned[byte](l, l.q, 9).Free(), b.Free(), allocate[byte](l, l.far, 5).Free())
		assert.ErrorIs(l, a.Free(), devmgr.ErrFreed)
		l.ok(l.m.Close())

		first, err := trace.ReadFile(filepath.Join(folder, "pool.device0.csv"))
		second, secondErr := trace.ReadFile(filepath.Join(folder, "pool.device1.csv"))
		l.ok(err, secondErr)
		assert.Equal(l, []trace.Event{
			{Size: 800}, {Buffer: 1, Stream: 1, Size: 7}, {Free: true, Size: 800},
			{Free: true, Buffer: 1, Stream: 1, Size: 7},
		}, first.Events)
		assert.Equal(l, l.d.Stats().Device.PeakLive, first.PeakLive)
		assert.Len(l, second.Events, 2)
	})
}

func TestAScopeFreesItsBuffersTogether(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		var scope devmgr.Scope
		for range 2 {
			first, err := devmgr.AllocIn[float32](&scope, l.q, 10)
			l.ok(err, errorOf(devmgr.AllocPinnedIn[byte](&scope, l.q, 3)),
				errorOf(devmgr.AllocIn[byte](&scope, l.q, 0)))
			refusal(l, errorOf(devmgr.AllocIn[byte](&scope, l.q, -1)), devmgr.ErrInvalid)
			assert.Equal(l, []int64{40, 3}, []int64{l.d.Stats().Device.Live, l.d.Stats().Pinned.Live})
			l.ok(scope.Free(), scope.Free())
			assert.ErrorIs(l, first.Free(), devmgr.ErrFreed)
		}
		kept, err := devmgr.AllocIn[byte](&scope, l.q, 1)
		early, earlyErr := devmgr.AllocIn[byte](&scope, l.q, 1)
		l.ok(errors.Join(err, earlyErr), early.Free())
		assert.ErrorIs(l, scope.Free(), devmgr.ErrFreed)
		assert.ErrorIs(l, kept.Free(), devmgr.ErrFreed, "an error does not stop the scope")
		refusal(l, errorOf(devmgr.AllocIn[byte](nil, l.q, 1)), devmgr.ErrInvalid, "scope is nil")
	})
}

func TestOutOfMemorySaysWhenTheFreeMemoryIsInPieces(t *testing.T) {
	eachLab(t, func(l *lab) {
		l.ok(allocate[byte](l, l.q, 16*mib).Free())
		first, _ := allocate[byte](l, l.q, 7*mib), allocate[byte](l, l.q, 2*mib)
		l.ok(first.Free())
		err := errorOf(devmgr.Alloc[byte](l.q, 12*mib))
		assert.EqualValues(l, 14*mib, l.outOfMemory(err).Cached)
		assert.ErrorContains(l, err, "the free memory is in pieces")
		assert.Equal(l, l.d.Info().PageSize != 0, strings.Contains(err.Error(), "set pool.growth to pages"), err)
	}, poolMax(16*mib), withSlabs)
}
