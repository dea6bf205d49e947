package devmgr_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// wordsAt is how a C library would see memory outside the Go heap.
func wordsAt(address uintptr, n int) []uint32 {
	return unsafe.Slice(*(**uint32)(unsafe.Pointer(&address)), n)
}

func TestDoLendsTheDriversHandles(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, pinned := allocate[uint32](l, l.q, 1024), allocatePinned[uint32](l, l.q, 8)
		native := func(q *devmgr.Queue) (lent devmgr.Native) {
			l.ok(q.Do(func(n devmgr.Native) error {
				lent = n
				return nil
			}, b.ReadOnly(), devmgr.Buffer[int]{}, pinned.Slice(2, 4), b.Slice(512, 1024).ReadOnly()))
			return lent
		}
		first, second := native(l.q), native(l.side)
		assert.Equal(l, l.cfg.Backend, first.Backend)
		require.Len(l, first.Buffers, 4)
		assert.Equal(l, []uintptr{0, uintptr(unsafe.Pointer(&hostSlice(l, pinned)[2]))}, first.Buffers[1:3])
		if first.Backend != config.BackendOpenCL {
			assert.Equal(l, addressOf(l, b), first.Buffers[0])
			assert.Equal(l, first.Buffers[0]+2048, first.Buffers[3])
		}
		if first.Backend != config.BackendHost {
			assert.NotContains(l, []uintptr{first.Context, first.Queue, second.Queue, first.Buffers[3]}, uintptr(0))
			assert.Equal(l, first.Context, second.Context)
			assert.NotEqual(l, first.Queue, second.Queue)
		}
	})
}

func TestAFailureInDoLeavesTheQueueUsableAndTheBuffersFree(t *testing.T) {
	eachLab(t, func(l *lab) {
		b, mine := allocate[uint32](l, l.q, 4), errors.New("the library said no")
		refusal(l, l.q.Do(func(devmgr.Native) error { return mine }, b), mine)
		assert.PanicsWithValue(l, mine, func() { l.ok(l.q.Do(func(devmgr.Native) error { panic(mine) }, b)) })
		err := l.far.Do(func(devmgr.Native) error { return mine }, devmgr.Buffer[int]{}, b)
		refusal(l, err, devmgr.ErrInvalid, "buffer 2: it is on device 0")

		l.ok(l.q.Do(func(devmgr.Native) error { return errors.Join(devmgr.Fill(l.q, b, 1), b.Free()) }, b), l.d.Trim())
		assert.Zero(l, l.d.Stats().Device.Reserved)
	})
}

func TestDoMarksTheBuffersThatItIsGiven(t *testing.T) {
	labsOn(t, poclTarget, func(l *lab) {
		pinned := allocatePinned[uint32](l, l.q, 1)
		release := l.block(l.q)
		l.ok(l.q.Do(func(devmgr.Native) error { return nil }, pinned))
		refusal(l, errorOf(pinned.Host(cancelled())), context.Canceled)
		release()
		assert.Len(l, hostSlice(l, pinned), 1)
	})
}

func TestDoOnTheHostBackendSeesEarlierWork(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := holding(l, l.q, []uint32{1, 2})
		l.busy(l.q, 10)
		l.add(l.q, b, b, 10)
		l.ok(l.q.Do(func(n devmgr.Native) error {
			slices.Reverse(wordsAt(n.Buffers[0], 2))
			return nil
		}, b))
		assert.Equal(l, []uint32{12, 11}, contents(l, l.q, b))
	})
}

func TestExportedMemoryIsNeitherReusedNorTrimmedUntilRelease(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := noise[uint32](mib)
		pinned := allocatePinned[uint32](l, l.q, len(values))
		copy(hostSlice(l, pinned), values)
		address, release, err := pinned.Slice(1, len(values)).Export()
		_, releaseOther, otherErr := pinned.Export()
		l.ok(err, otherErr, pinned.Free())
		releaseOther()
		releaseOther()

		next := allocatePinned[uint32](l, l.q, len(values))
		clear(hostSlice(l, next))
		l.ok(next.Free(), l.d.Trim())
		same(l, values[1:], wordsAt(address, len(values)-1))
		release()
		l.ok(l.d.Trim())
		assert.Zero(l, l.d.Stats().Pinned.Reserved)
	})
}

func TestExportWaitsForTheWorkOfTheMemorysLastOwner(t *testing.T) {
	eachLab(t, func(l *lab) {
		old := allocate[byte](l, l.q, 6*mib)
		l.busy(l.q, 20)
		l.ok(devmgr.Fill(l.q, old, 1))
		filled := l.record(l.q)
		l.ok(old.Free())
		assert.NotZero(l, addressOf(l, allocate[byte](l, l.q, 6*mib)))
		assert.True(l, l.done(filled))
	}, poolMax(8*mib))
}
