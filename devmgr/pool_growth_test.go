package devmgr_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// Where a test holds a queue behind a gate, a call that waited for it would never return.

func eachGrowthOn(t *testing.T, targets []string, f func(*lab), settings ...setting) {
	labsOn(t, targets, f, settings...)
	t.Run("slabs", func(t *testing.T) { labsOn(t, targets, f, append(settings, withSlabs)...) })
}

func TestThePoolsGrowBesideAKernelThatDoesNotEnd(t *testing.T) {
	eachGrowthOn(t, everyTarget, func(l *lab) {
		release := l.block(l.side)
		var device, pinned devmgr.Buffer[byte]
		for size := 2 * mib; size < 12*mib; size += size / 4 {
			grown, grownPinned := allocate[byte](l, l.q, size), allocatePinned[byte](l, l.q, size)
			l.ok(device.Free(), pinned.Free())
			device, pinned = grown, grownPinned
		}
		assert.False(l, l.done(l.record(l.side)))
		release()
	})
}

// A release in a GPU's driver would hold up every launch and allocation until the gate opened.
func TestARequestThatWaitsForMemoryHoldsUpNoOtherQueue(t *testing.T) {
	eachGrowthOn(t, everyTarget, func(l *lab) {
		third, busy := l.newQueue("third"), allocate[byte](l, l.side, 100*mib)
		allocate[byte](l, l.side, 4*mib)
		l.ok(devmgr.Fill(l.side, busy.Slice(0, kib), 1))
		l.sync(l.side)
		release, done := l.block(l.side), make(chan error)
		l.ok(devmgr.Fill(l.side, busy.Slice(0, kib), 2), busy.Free())
		go func() {
			b, err := devmgr.Alloc[byte](third, 200*mib)
			done <- errors.Join(err, b.Free())
		}()
		require.Eventually(l, func() bool { return l.d.Stats().Device.LargestFree < 100*mib }, time.Minute,
			time.Millisecond, "the request claims the busy memory")

		l.ok(devmgr.Fill(l.q, allocate[byte](l, l.q, 16*mib).Slice(0, kib), 3))
		l.sync(l.q)
		release()
		l.ok(<-done)
	}, poolMax(256*mib))
}

func TestAGPUIsIdleBeforeASlabIsReleased(t *testing.T) {
	testrig.On(t, gpuTargets, func(t *testing.T, cfg config.Config) {
		withSlabs(&cfg)
		var opened, early atomic.Bool
		l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
			early.Store(early.Load() || call.Name == "Free" && !opened.Load())
			return nil
		})
		l.ok(allocate[byte](l, l.q, 8*mib).Free())
		release, done := l.block(l.side), make(chan error)
		go func() { done <- l.d.Trim() }()
		require.Eventually(l, func() bool { return l.d.Stats().Device.LargestFree == 0 }, time.Minute, time.Millisecond)
		l.ok(devmgr.Fill(l.q, allocate[byte](l, l.q, 4*mib), 1))
		l.sync(l.q)
		opened.Store(true)
		release()
		l.ok(<-done)
		assert.False(l, early.Load())
	})
}

func TestARefusalKeepsTheIdleMemory(t *testing.T) {
	eachGrowthOn(t, everyTarget, func(l *lab) {
		hole := allocate[byte](l, l.q, 36*mib)
		allocate[byte](l, l.q, 24*mib)
		l.ok(hole.Free())
		before := l.d.Stats()
		refusal(l, errorOf(devmgr.Alloc[byte](l.q, 48*mib)), devmgr.ErrOutOfMemory)
		assert.Equal(l, before, l.d.Stats())
	}, poolMax(64*mib))
}

func TestDataSurvivesChunksMovingAroundIt(t *testing.T) {
	slow.Test(t)
	labsOn(t, []string{testrig.Host, testrig.CUDA}, func(l *lab) {
		hole, values := allocate[byte](l, l.q, 20*mib), noise[byte](3*mib)
		kept := holding(l, l.q, values)
		l.ok(hole.Free())
		for round := range byte(4) {
			b := allocate[byte](l, l.q, []int{56 * mib, 20 * mib}[round%2])
			l.ok(devmgr.Fill(l.q, b, round))
			assert.Equal(l, []byte{round}, slices.Compact(contents(l, l.q, b)))
			l.ok(devmgr.Fill(l.q, b, 0xFF), b.Free())
		}
		same(l, values, contents(l, l.q, kept))
	}, poolMax(64*mib))
}

func TestTooFewAddressesMeanSlabsOrAdviceOnUlimit(t *testing.T) {
	refuse := func(call devmgr.DriverCall) error {
		if call.Name == "Reserve" {
			return backend.ErrOutOfMemory
		}
		return nil
	}
	cfg := testrig.Config(t, testrig.Host)
	l := newLabWith(t, cfg, refuse)
	same(l, []byte{1, 2}, contents(l, l.q, holding(l, l.q, []byte{1, 2})))
	allocate[byte](l, l.q, 8*mib)
	assert.Equal(t, 1, strings.Count(l.warnings.String(), "grows by slabs"))

	cfg.Pool.Growth = config.GrowthPages
	l = newLabWith(t, cfg, refuse)
	assert.ErrorContains(t, l.outOfMemory(errorOf(devmgr.Alloc[byte](l.q, 1))), "raise ulimit -v")
}

func TestASmallBufferKeepsOnePageHoweverThePoolIsSized(t *testing.T) {
	for name, pool := range map[string]config.Pool{
		"a share": {Max: config.Percent(90)}, "bytes": {Max: config.Bytes(72 * gib)},
		"initial": {Max: config.Bytes(72 * gib), Initial: config.Bytes(2 * gib)},
	} {
		t.Run(name, func(t *testing.T) {
			labsOn(t, hostTarget, func(l *lab) {
				l.ok(allocate[byte](l, l.q, gib).Free())
				allocate[byte](l, l.q, kib)
				l.ok(l.d.Trim())
				assert.EqualValues(l, 2*mib, l.d.Stats().Device.Reserved)
			}, func(c *config.Config) {
				c.Host.Memory, c.Pool.Max, c.Pool.Initial = config.Bytes(80*gib), pool.Max, pool.Initial
			})
		})
	}
}
