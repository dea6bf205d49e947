package devmgr_test

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// everyUse tries each call that takes a buffer, with other for the far end of a copy.
func everyUse(l *lab, b, other devmgr.Buffer[uint32]) map[string]error {
	host := make([]uint32, b.Len())
	other = other.Slice(0, b.Len())
	_, release, exportErr := b.Export()
	release()
	return map[string]error{
		"Upload":       devmgr.Upload(l.q, b, host),
		"Download":     devmgr.Download(l.q, host, b),
		"Copy to":      devmgr.Copy(l.q, b, other),
		"Copy from":    devmgr.Copy(l.q, other, b),
		"CopyBox":      devmgr.CopyBox(l.q, b, other, devmgr.Box(b.Len())),
		"Fill":         devmgr.Fill(l.q, b, 1),
		"Launch":       launchAdd(l.q, l.kernel(l.q, "add"), b, other, 1),
		"Launch on it": launchAdd(l.q, l.kernel(l.q, "add"), other, b, 1),
		"Do":           l.q.Do(func(devmgr.Native) error { return nil }, b),
		"Export":       exportErr,
	}
}

func TestAnEmptyPartitionNeedsNoSpecialCase(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := noise[uint32](64)
		full := holding(l, l.q, values)
		l.kernel(l.q, "add")
		before := l.d.Stats()
		for name, empty := range map[string]devmgr.Buffer[uint32]{
			"zero": {}, "allocated": allocate[uint32](l, l.q, 0), "pinned": allocatePinned[uint32](l, l.q, 0),
			"view": full.Slice(3, 3), "view of the end": full.Slice(64, 64),
			"view of zero": devmgr.Buffer[uint32]{}.Slice(0, 0),
			"cast":         devmgr.Cast[uint32](devmgr.Buffer[float64]{}),
		} {
			assert.Zero(l, empty.Len(), name)
			for call, err := range everyUse(l, empty, full) {
				assert.NoError(l, err, "%s of %s", call, name)
			}
		}
		var zero devmgr.Buffer[uint32]
		assert.Empty(l, hostSlice(l, zero))
		assert.Nil(l, zero.Device())
		l.ok(zero.Free(), zero.Free(), l.q.Wait(devmgr.Event{}), l.q.After(), devmgr.Event{}.Sync(background))
		assert.True(l, l.done(devmgr.Event{}))
		for _, grid := range []devmgr.Grid{devmgr.Range(0), devmgr.Range(8, 0), devmgr.Range(8, 8, 0).Group(2)} {
			l.ok(l.q.Launch(l.kernel(l.q, "add"), grid, full, full, uint32(1), uint32(64)))
		}
		assert.Equal(l, before.Device.Buffers, l.d.Stats().Device.Buffers)
		same(l, values, contents(l, l.q, full))
	})
}

func TestAFreedBufferCannotHurtItsBlocksNextOwner(t *testing.T) {
	eachLab(t, func(l *lab) {
		other := allocate[uint32](l, l.q, 256)
		old := allocate[uint32](l, l.q, 256)
		view, address := old.Slice(0, 128), addressOf(l, old)
		l.ok(old.Free())
		values := noise[uint32](256)
		next := holding(l, l.q, values)
		require.Equal(l, address, addressOf(l, next), "the block is reused")
		assert.NotEqual(l, old, next)

		refusal(l, old.Free(), devmgr.ErrFreed, `^devmgr: Free on device 0`)
		for _, stale := range []devmgr.Buffer[uint32]{old, view, view.Slice(0, 0)} {
			for call, err := range everyUse(l, stale, other) {
				assert.ErrorIs(l, err, devmgr.ErrFreed, call)
			}
		}
		pinned := allocatePinned[byte](l, l.q, 1)
		l.ok(pinned.Free())
		refusal(l, errorOf(pinned.Host(background)), devmgr.ErrFreed)
		assert.EqualValues(l, 2, l.d.Stats().Device.Buffers)
		same(l, values, contents(l, l.q, next))
	})
}

func addressOf[T any](l *lab, b devmgr.Buffer[T]) uintptr {
	l.Helper()
	address, release, err := b.Export()
	l.ok(err)
	release()
	return address
}

func TestAViewReachesExactlyItsElements(t *testing.T) {
	eachLab(t, func(l *lab) {
		eachMemory(l, func(l *lab, alloc allocator[uint32]) {
			want, patch := noise[uint32](1000), noise[uint32](7)
			b := allocateWith(l, alloc, l.q, len(want))
			l.ok(devmgr.Upload(l.q, b, want), devmgr.Upload(l.q, b.Slice(16, 900).Slice(1, 8), patch),
				devmgr.Copy(l.q, b.Slice(993, 1000), b.Slice(17, 24)))
			copy(want[17:], patch)
			copy(want[993:], patch)
			same(l, want, contents(l, l.q, b))
			same(l, want[16:33], contents(l, l.q, b.Slice(16, 33)))

			assert.True(l, b.Slice(2, 9).Slice(1, 3) == b.Slice(3, 5), "views are comparable")
			assert.Same(l, l.d, b.Slice(1, 2).Device())
			refusal(l, b.Slice(0, b.Len()).Free(), devmgr.ErrInvalid, "a view cannot be freed")
			refusal(l, devmgr.Cast[int32](b).Free(), devmgr.ErrInvalid, "a view cannot be freed")
			l.ok(b.Free())
		})
	})
}

func TestABadViewIsAnErrorWhereverItIsUsed(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, bytes := allocatePinned[uint32](l, l.q, 8), allocate[byte](l, l.q, 64)
		other := allocate[uint32](l, l.q, 8)
		for cause, views := range map[string][]devmgr.Buffer[uint32]{
			"Slice with bounds outside": {
				b.Slice(-1, 2), b.Slice(3, 2), b.Slice(0, 9), b.Slice(math.MaxInt, math.MaxInt),
				b.Slice(1, math.MinInt),
				b.Slice(0, 4).Slice(0, 5), b.Slice(0, 9).Slice(0, 0), devmgr.Buffer[uint32]{}.Slice(0, 1),
				devmgr.Cast[uint32](bytes.Slice(0, 65)),
			},
			"does not divide": {devmgr.Cast[uint32](bytes.Slice(0, 7))},
			"not aligned":     {devmgr.Cast[uint32](bytes.Slice(1, 9))},
			"holds pointers":  {devmgr.Cast[uint32](devmgr.Cast[*int](b))},
			"has no size":     {devmgr.Cast[uint32](devmgr.Cast[struct{}](b))},
		} {
			for i, view := range views {
				assert.Zero(l, view.Len())
				refusal(l, errorOf(view.Host(background)), devmgr.ErrInvalid, cause)
				assert.ErrorIs(l, view.Free(), devmgr.ErrInvalid)
				for call, err := range everyUse(l, view, other) {
					assert.ErrorContains(l, err, cause, "%s of view %d", call, i)
				}
			}
		}
		l.sync(l.q)
	})
}

func TestCastShowsTheSameBytesAsAnotherType(t *testing.T) {
	eachLab(t, func(l *lab) {
		floats := holding(l, l.q, []float32{1, 2, 3, 4})
		bits := devmgr.Cast[uint32](floats)
		l.add(l.q, bits, bits, 1<<23) // one more in the exponent
		assert.Equal(l, []float32{2, 4, 6, 8}, contents(l, l.q, floats))
		assert.Equal(l, [][2]float32{{4, 6}}, contents(l, l.q, devmgr.Cast[[2]float32](floats.Slice(1, 3))))
		assert.Equal(l, 16, devmgr.Cast[byte](floats).Len())
	})
	assert.False(t, reflect.TypeFor[devmgr.Buffer[float32]]().ConvertibleTo(reflect.TypeFor[devmgr.Buffer[float64]]()))
}

func TestSmallNeighboursAndAnyViewsWorkInKernels(t *testing.T) {
	eachLab(t, func(l *lab) {
		var buffers []devmgr.Buffer[uint32]
		for _, n := range []int{1, 25, 33, 100, 129} {
			buffers = append(buffers, holding(l, l.q, make([]uint32, n)))
		}
		for i, b := range slices.Backward(buffers) {
			l.add(l.q, b, b, uint32(i+1))
		}
		for i, b := range buffers {
			same(l, slices.Repeat([]uint32{uint32(i + 1)}, b.Len()), contents(l, l.q, b))
		}

		alignment := int(l.d.Info().Alignment)
		want := noise[uint32](alignment)
		whole, add := holding(l, l.q, want), l.kernel(l.q, "add")
		for _, start := range []int{alignment / 4, 16, 33} {
			view := whole.Slice(start, start+10)
			l.ok(launchAdd(l.q, add, view, view, 5))
			copy(want[start:], plus(want[start:start+10], 5))
			same(l, want, contents(l, l.q, whole))
		}
	})
}

func TestThePlanesOfAnOddFieldAreArgumentsOfDifferentQueues(t *testing.T) {
	const side = 33
	eachLab(t, func(l *lab) {
		want := noise[uint32](side * side)
		field := holding(l, l.q, want)
		edge, interior := field.Slice(side, 2*side), field.Slice(2*side, side*(side-1))
		l.add(l.q, interior, interior, 1)
		l.add(l.side, edge, edge, 2)
		across := field.Slice(2*side-1, 2*side+1)
		l.add(l.side, across, across, 3)
		copy(want[side:], slices.Concat(plus(want[side:2*side], 2), plus(want[2*side:side*(side-1)], 1)))
		copy(want[2*side-1:], plus(want[2*side-1:2*side+1], 3))
		same(l, want, contents(l, l.q, field))
	}, withDebug)
}

func TestAViewThatMisalignsVectorsOrAHandleIsRefused(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		k, err := l.d.BuildKernel(devmgr.Source{OpenCL: "kernel void twice(global uint4 *x) { *x *= 2; }"}, "twice")
		l.ok(err)
		b := holding(l, l.q, []uint32{0, 1, 2, 3, 4, 5, 6, 7})
		refusal(l, l.q.Launch(k, devmgr.Range(1), b.Slice(1, 5)), devmgr.ErrInvalid, "starts 4 .*multiples of 16")
		l.ok(l.q.Launch(k, devmgr.Range(1), b.Slice(4, 8)))
		assert.Equal(l, []uint32{0, 1, 2, 3, 8, 10, 12, 14}, contents(l, l.q, b))
		if l.cfg.Backend == config.BackendOpenCL {
			_, _, err := b.Slice(4, 8).Export()
			refusal(l, err, devmgr.ErrInvalid, "starts 16 bytes", fmt.Sprint("alignment of ", l.d.Info().Alignment))
		}
	})
}

func TestHostWaitsForTheWorkOnAnyPartOfTheBuffer(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := noise[uint32](512)
		source, pinned := holding(l, l.side, values), allocatePinned[uint32](l, l.q, 1024)
		whole := hostSlice(l, pinned)
		clear(whole)
		l.busy(l.side, 20)
		l.ok(devmgr.Copy(l.side, pinned.Slice(512, 1024), source))
		front := hostSlice(l, pinned.Slice(1, 2))
		same(l, values, whole[512:])
		assert.Same(l, &whole[1], &front[0])
		assert.Equal(l, 1, cap(front))
		refusal(l, errorOf(source.Host(background)), devmgr.ErrInvalid, "use AllocPinned, or Download")
	})
}

func TestHostWaitsOnlyForItsOwnBufferAndCanBeCancelled(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		idle, used := allocatePinned[int32](l, l.q, 2), allocatePinned[int32](l, l.q, 2)
		release := l.block(l.q)
		l.ok(devmgr.Fill(l.q, used, 7))
		assert.Len(l, hostSlice(l, idle), 2)
		refusal(l, errorOf(used.Host(cancelled())), context.Canceled)
		release()
		assert.Equal(l, []int32{7, 7}, hostSlice(l, used))
	})
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(background)
	cancel()
	return ctx
}

func TestABufferOfAnotherManagerIsRefused(t *testing.T) {
	eachLab(t, func(l *lab) {
		stranger := newLab(l.T, l.cfg)
		for call, err := range everyUse(l, allocate[uint32](stranger, stranger.q, 8), allocate[uint32](l, l.q, 8)) {
			if call != "Export" {
				assert.ErrorContains(l, err, "belongs to another manager", call)
			}
		}
	})
}
