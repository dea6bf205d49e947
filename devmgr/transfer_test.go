package devmgr_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// roundTrip uploads into the middle of a buffer, and downloads that part and the whole.
func roundTrip(l *lab, q *devmgr.Queue, b devmgr.Buffer[byte]) {
	size := b.Len() - 2
	sent := noise[byte](size)
	want := slices.Concat([]byte{1}, sent, []byte{1})
	l.ok(devmgr.Upload(q, b.Slice(0, 1), []byte{1}), devmgr.Upload(q, b.Slice(size+1, size+2), []byte{1}))
	l.sync(q)
	l.ok(devmgr.Upload(q, b.Slice(1, size+1), sent))
	clear(sent)
	same(l, want[1:size+1], contents(l, q, b.Slice(1, size+1)))
	same(l, want, contents(l, q, b))
}

func TestSlicesOfAnySizeGoUpAndComeDown(t *testing.T) {
	eachLab(t, func(l *lab) {
		for _, p := range l.places() {
			for _, size := range []int{1, 4095, mib, mib + 1, 4*mib + 3} {
				l.run(fmt.Sprint(p, " ", size), func(l *lab) {
					roundTrip(l, l.q, allocateWith(l, p.alloc, p.q, size+2))
				})
			}
		}
		roundTrip(l, l.q, allocate[byte](l, l.q, 9*mib))
		assert.Zero(l, l.d.Stats().Pinned.Live)
	})
}

func TestTransfersWorkWithLittleOrNoPinnedMemory(t *testing.T) {
	eachLab(t, func(l *lab) {
		b := allocate[byte](l, l.q, 5*mib)
		roundTrip(l, l.q, b)
		assert.Empty(l, l.warnings.String())
		allocatePinned[byte](l, l.q, 32*kib)
		roundTrip(l, l.q, b)
		assert.Equal(l, 1, strings.Count(l.warnings.String(), "raise pinned.max"), l.warnings.String())
	}, pinnedMax(32*kib))
}

func TestTransfersKeepTheQueuesOrder(t *testing.T) {
	eachLab(t, func(l *lab) {
		for _, n := range []int{16, mib / 2} {
			first, second := noise[uint32](n), noise[uint32](n)
			in, out := holding(l, l.q, first), allocate[uint32](l, l.q, n)
			l.busy(l.q, 10)
			l.add(l.q, out, in, 1)
			l.ok(devmgr.Upload(l.q, in, second))
			l.busy(l.q, 10)
			l.add(l.q, in, in, 2)
			same(l, plus(second, 2), contents(l, l.q, in))
			same(l, plus(first, 1), contents(l, l.q, out))
		}
	})
}

func TestASmallUploadDoesNotWaitForTheQueue(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		release := l.block(l.q)
		values := noise[byte](4 * kib)
		b := holding(l, l.q, values)
		release()
		same(l, values, contents(l, l.q, b))
	})
}

func TestAKernelNeverReadsStaleDataAfterAnUploadOrAFill(t *testing.T) {
	labsOn(t, gpuTargets, func(l *lab) {
		out := allocate[uint32](l, l.q, mib)
		for round := range uint32(200) {
			in, want := allocate[uint32](l, l.q, mib), noise[uint32](mib)
			if round%2 == 0 {
				l.ok(devmgr.Upload(l.q, in, want))
			} else {
				want = slices.Repeat([]uint32{round}, mib)
				l.ok(devmgr.Fill(l.q, in, round))
			}
			l.add(l.q, out, in, 0)
			l.ok(in.Free())
			same(l, want, contents(l, l.q, out))
		}
	})
}

func TestGoroutinesMayTransferOnOneQueue(t *testing.T) {
	eachLab(t, func(l *lab) {
		const workers, share = 6, 600 * kib
		want := noise[byte](workers * share)
		whole, got := allocate[byte](l, l.q, len(want)), make([]byte, len(want))
		l.together(workers, func(worker int) error {
			lo, hi := devmgr.Divide(len(want), worker, workers)
			if err := devmgr.Upload(l.q, whole.Slice(lo, hi), want[lo:hi]); err != nil {
				return err
			}
			return devmgr.Download(l.q, got[lo:hi], whole.Slice(lo, hi))
		})
		same(l, want, got)
	}, pinnedMax(mib))
}

func TestASmallDownloadFromABusyQueueGivesEveryValue(t *testing.T) {
	eachLabAndTheDouble(t, func(l *lab) {
		if !engine.Of(l.d).Plan.Info.CopiesAreVisible {
			l.Skip("the host does not watch for this device's copies")
		}
		b := allocate[uint32](l, l.q, 17)
		// Whatever byte marks memory as unwritten, some of these hold it in one place, and some in all.
		for i := range uint32(256 * 33) {
			value, n := []uint32{i / 33 * 0x01010101, i / 33 << 8}[i%2], 1+int(i%17)
			l.ok(devmgr.Fill(l.q, b, value))
			require.Equal(l, slices.Repeat([]uint32{value}, n), contents(l, l.q, b.Slice(0, n)))
		}
	})
}
