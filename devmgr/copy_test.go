package devmgr_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// place is one of the four kinds of memory that two devices have.
type place struct {
	name  string
	q     *devmgr.Queue
	alloc allocator[byte]
}

func (p place) String() string { return p.name }

func (l *lab) places() []place {
	return []place{
		{"near", l.q, devmgr.Alloc[byte]}, {"near-pinned", l.q, devmgr.AllocPinned[byte]},
		{"far", l.far, devmgr.Alloc[byte]}, {"far-pinned", l.far, devmgr.AllocPinned[byte]},
	}
}

// copyEveryWay copies between unaligned views of every two places, on the queue of each.
func copyEveryWay(l *lab, size int) {
	for _, from := range l.places() {
		for _, to := range l.places() {
			for _, q := range slices.Compact([]*devmgr.Queue{from.q, to.q}) {
				l.run(fmt.Sprintf("%d from %s to %s on %d", size, from, to, q.Device().Info().Index), func(l *lab) {
					src, dst := allocateWith(l, from.alloc, from.q, size+5), allocateWith(l, to.alloc, to.q, size+10)
					sent, want := noise[byte](size+5), make([]byte, size+10)
					l.ok(devmgr.Upload(from.q, src, sent), devmgr.Fill(to.q, dst, 0), q.After(from.q, to.q),
						devmgr.Copy(q, dst.Slice(3, size+3), src.Slice(5, size+5)))
					// Whatever follows the copy on its queue must find it complete.
					l.ok(from.q.After(q), devmgr.Fill(from.q, src, 0xEE), to.q.After(q))
					copy(want[3:], sent[5:])
					same(l, want, contents(l, to.q, dst))
				})
			}
		}
	}
}

// Enough for a staged copy to go round its ring of chunks.
const severalPieces = 3*mib + 4321

func TestCopyJoinsAnyTwoBuffers(t *testing.T) {
	eachLab(t, func(l *lab) {
		copyEveryWay(l, 1)
		copyEveryWay(l, severalPieces)
	})
}

func TestCopyCanBeMadeToStage(t *testing.T) {
	labsOn(t, []string{testrig.Host, testrig.CUDA, testrig.OpenCLGPU}, func(l *lab) {
		assert.Equal(l, devmgr.RouteStaged, l.route())
		copyEveryWay(l, severalPieces)
	}, routed(config.RouteStaged))
}

func (l *lab) route() devmgr.Route {
	l.Helper()
	there, err := l.d.Route(l.far.Device())
	back, backErr := l.far.Device().Route(l.d)
	l.ok(err, backErr)
	assert.Equal(l, there, back)
	return there
}

// copyAcross sends size bytes to the far device and back, once on each side's queue.
func copyAcross(l *lab, size int) {
	for _, q := range []*devmgr.Queue{l.q, l.far} {
		values := noise[byte](size)
		start, there, back := holding(l, l.q, values), allocate[byte](l, l.far, size), allocate[byte](l, l.q, size)
		l.ok(q.After(l.q), devmgr.Copy(q, there, start), start.Free(), devmgr.Copy(q, back, there), l.q.After(q))
		same(l, values, contents(l, l.q, back))
	}
}

func TestAStagedCopyFitsATinyPinnedLimit(t *testing.T) {
	eachLab(t, func(l *lab) {
		copyAcross(l, mib+17)
		stats := l.d.Stats().Pinned
		assert.LessOrEqual(l, stats.PeakReserved, int64(64*kib))
		assert.Zero(l, stats.Live)
	}, pinnedMax(64*kib), routed(config.RouteStaged))
}

func TestAStagedCopyWithNoPinnedMemoryIsRefusedAndHarmless(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := noise[byte](64 * kib)
		dst := holding(l, l.q, values)
		allocatePinned[byte](l, l.far, 64*kib)
		err := devmgr.Copy(l.q, dst, allocate[byte](l, l.far, len(values)))
		refusal(l, err, devmgr.ErrOutOfMemory, "staging through the pinned memory of device 1", `raise pinned\.max`)
		same(l, values, contents(l, l.q, dst))
		assert.Zero(l, l.d.Stats().Pinned.Live)
	}, pinnedMax(64*kib), routed(config.RouteStaged))
}

func TestACopyBetweenDevicesDoesNotBlockTheCaller(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		src, dst := allocate[byte](l, l.q, 2*severalPieces), allocate[byte](l, l.far, 2*severalPieces)
		release := l.block(l.q)
		l.ok(devmgr.Fill(l.q, src, 9), devmgr.Copy(l.q, dst, src), src.Free())
		copied := l.record(l.q)
		assert.False(l, l.done(copied))
		l.ok(devmgr.Fill(l.far, allocate[byte](l, l.far, 1), 1), l.far.Sync(background))
		release()
		l.ok(l.far.Wait(copied))
		same(l, slices.Repeat([]byte{9}, dst.Len()), contents(l, l.far, dst))
	}, routed(config.RouteStaged))
}

func TestRouteSaysHowBytesTravel(t *testing.T) {
	eachLab(t, func(l *lab) {
		want := devmgr.RouteStaged
		if l.cfg.Split > 1 {
			want = devmgr.RouteLocal
		} else if l.cfg.Backend == config.BackendHost {
			want = devmgr.RoutePeer
		}
		assert.Equal(l, want, l.route())
		own, err := l.d.Route(l.d)
		l.ok(err)
		assert.Equal(l, devmgr.RouteLocal, own)
		refusal(l, errorOf(l.d.Route(nil)), devmgr.ErrInvalid)
		refusal(l, errorOf(l.d.Route(newLab(l.T, l.cfg).d)), devmgr.ErrInvalid, "another manager")
		assert.Empty(l, l.warnings.String())
	})
}

func TestDemandingPeerCopiesThatCannotBeHadIsAnError(t *testing.T) {
	testrig.NeedPoCL(t)
	labsOn(t, poclTarget, func(l *lab) {
		err := devmgr.Copy(l.q, allocate[byte](l, l.q, 1), allocate[byte](l, l.far, 1))
		refusal(l, err, devmgr.ErrInvalid, `copy\.route is peer`, "use auto or staged")
		l.sync(l.q)
	}, routed(config.RoutePeer))
}

func TestAWrongCopyIsRefusedAndChangesNothing(t *testing.T) {
	eachLab(t, func(l *lab) {
		values := noise[uint32](100)
		b, far := holding(l, l.q, values), allocate[uint32](l, l.far, 100)
		refusal(l, devmgr.Copy(l.q, b, far.Slice(0, 99)), devmgr.ErrInvalid,
			"destination has 100 elements and the source 99")
		refusal(l, devmgr.Copy(l.q, b, devmgr.Buffer[uint32]{}), devmgr.ErrInvalid, "the source 0")
		refusal(l, devmgr.Upload(l.q, b, values[1:]), devmgr.ErrInvalid,
			"destination has 100 elements and the source 99")
		refusal(l, devmgr.Download(l.q, values[1:], b), devmgr.ErrInvalid,
			"destination has 99 elements and the source 100")
		refusal(l, devmgr.Copy(l.q, b, b), devmgr.ErrInvalid, "overlap")
		refusal(l, devmgr.Copy(l.q, b.Slice(0, 50), b.Slice(49, 99)), devmgr.ErrInvalid, "overlap")
		refusal(l, devmgr.Copy(l.q, b.Slice(49, 99), b.Slice(0, 50)), devmgr.ErrInvalid, "overlap")
		refusal(l, devmgr.Copy(l.far, b.Slice(0, 50), b.Slice(50, 100)), devmgr.ErrInvalid,
			"use a queue of one of those")
		refusal(l, devmgr.Fill(l.far, b, 0), devmgr.ErrInvalid, "use a queue of that device")
		same(l, values, contents(l, l.q, b))
	})
}

// eachMixture runs f on managers whose two devices are of different backends.
func eachMixture(t *testing.T, f func(*lab)) {
	for _, pair := range [][2]string{
		{testrig.Host, testrig.PoCL}, {testrig.CUDA, testrig.OpenCLGPU}, {testrig.CUDA, testrig.Host},
	} {
		t.Run(pair[0]+"+"+pair[1], func(t *testing.T) {
			cfg := testrig.Config(t, testrig.Host)
			cfg.Backend = config.BackendAuto
			for _, target := range pair {
				selected := append(testrig.Config(t, target).Devices.List, config.Selector{Backend: config.BackendHost})
				cfg.Devices.List = append(cfg.Devices.List, selected[0])
			}
			l := newLab(t, cfg)
			assert.NotEqual(l, l.d.Info().Backend, l.far.Device().Info().Backend)
			f(l)
		})
	}
}

func TestCopyCrossesBackends(t *testing.T) {
	eachMixture(t, func(l *lab) {
		assert.Equal(l, devmgr.RouteStaged, l.route())
		copyEveryWay(l, severalPieces)
	})
}
