package devmgr_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestStagedCopiesShareThePinnedBudget(t *testing.T) {
	const copiers, rounds = 6, 4
	for _, budget := range slow.Pick([]int64{64 * kib}, []int64{64 * kib, 2 * mib, 6 * mib}) {
		eachLab(t, func(l *lab) {
			l.together(copiers, func(int) error {
				q, values := l.newQueue(""), noise[uint32](int(min(2*budget, 2*mib)/4))
				src, dst := holding(l, q, values), allocate[uint32](l, l.far, len(values))
				for range rounds {
					if err := errors.Join(devmgr.Copy(q, dst, src), q.Sync(background)); err != nil {
						return err
					}
				}
				same(l, values, contents(l, q, dst))
				return nil
			})
		}, routed(config.RouteStaged), pinnedMax(budget))
	}
}

func TestAStagedCopyWaitsItsTurnAndIsRefusedOnlyForTheProgramsOwnBuffers(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		values := noise[uint32](kib)
		src, dst := holding(l, l.side, values), allocate[uint32](l, l.far, len(values))
		// The download's chunk takes all that is left.
		own, release := allocatePinned[byte](l, l.q, 60*kib), l.block(l.q)
		downloaded, copied := make(chan error, 1), make(chan error, 1)
		go func() { downloaded <- devmgr.Download(l.q, make([]uint32, len(values)), src) }()
		for l.d.Stats().Pinned.Live != 64*kib {
			runtime.Gosched()
		}
		go func() { copied <- devmgr.Copy(l.side, dst, src) }()
		third := l.newQueue("")
		l.ok(l.returns("Download", func() error { return devmgr.DownloadContext(l.Context(), third, values, src) }))
		release()
		l.ok(<-downloaded, <-copied)
		same(l, values, contents(l, l.side, dst))

		rest := allocatePinned[byte](l, l.q, 4*kib)
		l.together(4, func(int) error {
			assert.ErrorIs(l, devmgr.Copy(l.side, dst, src), devmgr.ErrOutOfMemory)
			return nil
		})
		l.ok(own.Free(), rest.Free())
	}, routed(config.RouteStaged), pinnedMax(64*kib))
}

func TestATransferDoesNotWaitForChunksThatAnotherQueueIsStillUsing(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		values := noise[uint32](2 * mib)
		stuck, mine := allocate[uint32](l, l.q, mib), allocate[uint32](l, l.side, len(values))
		whole := allocatePinned[uint32](l, l.q, mib)
		l.block(l.q)
		l.ok(devmgr.Copy(l.q, stuck, whole), whole.Free())
		got := make([]uint32, len(values))
		l.ok(l.returns("Upload", func() error { return devmgr.Upload(l.side, mine, values) }))
		l.ok(l.returns("Download", func() error { return devmgr.DownloadContext(l.Context(), l.side, got, mine) }))
		same(l, values, got)
	}, pinnedMax(4*mib))
}

func TestTransfersWithAContextMoveTheSameBytes(t *testing.T) {
	check := func(l *lab) {
		for _, n := range slow.Pick([]int{0, 1, 1000}, []int{0, 1, 1000, 5 * mib / 4}) {
			buffers := []devmgr.Buffer[uint32]{allocate[uint32](l, l.q, n), allocate[uint32](l, l.far, n)}
			if l.d.Stats().Pinned.Live == 0 {
				buffers = append(buffers, allocatePinned[uint32](l, l.q, n))
			}
			for _, b := range buffers {
				values, got := noise[uint32](n + 1)[:n], make([]uint32, n)
				l.ok(devmgr.UploadContext(l.Context(), l.q, b, values))
				l.ok(devmgr.DownloadContext(l.Context(), l.q, got, b))
				require.True(l, assert.ObjectsAreEqual(values, got), "%d elements", n)
				l.ok(b.Free())
			}
		}
	}
	eachLab(t, check)
	eachLab(t, func(l *lab) {
		allocatePinned[byte](l, l.q, mib)
		check(l)
	}, pinnedMax(mib))
}

func TestATransferThatIsCutShortLeavesItsSliceAndLaterWorkAlone(t *testing.T) {
	for _, pinnedInUse := range []int{0, 16 * mib} {
		labsOn(t, hostTarget, func(l *lab) {
			const n = 16 * mib
			allocatePinned[byte](l, l.q, pinnedInUse)
			b, host := allocate[uint32](l, l.q, n), make([]uint32, n)
			_, launch := l.counting(l.q)
			release := l.holdBack(l.q, launch)
			l.timesOut("UploadContext", func(ctx context.Context) error {
				return devmgr.UploadContext(ctx, l.q, b, host)
			})
			l.timesOut("DownloadContext", func(ctx context.Context) error {
				return devmgr.DownloadContext(ctx, l.q, host, b)
			})
			host[0] = 3 // the race detector watches this
			filled := make(chan error, 1)
			go func() { filled <- devmgr.Fill(l.q, b.Slice(0, 1), 5) }()
			release()
			l.ok(<-filled, l.q.Close())
			assert.Equal(l, []uint32{5}, contents(l, l.side, b.Slice(0, 1)))
			assert.EqualValues(l, 3, host[0])
			assert.EqualValues(l, pinnedInUse, l.d.Stats().Pinned.Live)
		}, pinnedMax(16*mib))
	}
}

func TestAPieceThatIsWithTheDriverWhenItsUploadIsCancelledComesBeforeLaterWork(t *testing.T) {
	for _, far := range []bool{false, true} {
		ctx, cancel := context.WithCancel(background)
		defer cancel()
		gate := make(chan struct{})
		l := newLabWith(t, testrig.Config(t, testrig.Host), func(call devmgr.DriverCall) error {
			if call.Name == "Copy" && ctx.Err() == nil {
				cancel()
				<-gate
			}
			return nil
		})
		later := l.side
		if far {
			later = l.far
		}
		b := allocate[uint32](l, later, 1)
		assert.ErrorIs(t, devmgr.UploadContext(ctx, l.q, b, []uint32{1}), context.Canceled)
		assert.NoError(t, errors.Join(later.After(l.q), devmgr.Fill(later, b, 2)))
		l.timesOut("Sync behind the piece", later.Sync)
		close(gate)
		l.ok(l.q.Close())
		assert.Equal(t, []uint32{2}, contents(l, later, b))
	}
}

func TestATransferRefusesAContextThatIsNilOrHasEnded(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		var none context.Context
		b, got := holding(l, l.q, []uint32{1}), []uint32{2}
		refusal(l, devmgr.UploadContext(none, l.q, b, got), devmgr.ErrInvalid, "context is nil")
		refusal(l, devmgr.UploadContext(cancelled(), l.q, b, got), context.Canceled, "^devmgr: UploadContext")
		refusal(l, devmgr.DownloadContext(cancelled(), l.q, got, b), context.Canceled, "^devmgr: DownloadContext")
		assert.Equal(l, []uint32{2}, got)
		assert.Equal(l, []uint32{1}, contents(l, l.q, b))
	})
}
