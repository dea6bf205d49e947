package devmgr_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestWarmAllocAndFreeCallNoDriverAndMakeNoGarbage(t *testing.T) {
	eachLab(t, func(l *lab) {
		var scope devmgr.Scope
		round := func() {
			b, err := devmgr.Alloc[float32](l.q, mib)
			pinned, pinnedErr := devmgr.AllocPinned[[3]float64](l.side, 100)
			_, scopeErr := devmgr.AllocIn[byte](&scope, l.q, 1)
			l.ok(err, pinnedErr, scopeErr, b.Free(), pinned.Free(), scope.Free())
		}
		round()
		before := l.d.Stats()
		assert.Zero(l, testing.AllocsPerRun(200, round))
		after := l.d.Stats()
		assert.Equal(l, before.DriverCalls, after.DriverCalls)
		assert.Equal(l, before.Device.Misses, after.Device.Misses)
		assert.Equal(l, before.Device.Allocations+2*201, after.Device.Allocations)
	})
}

func TestFreeingAndReusingABusyBufferCallsNoDriver(t *testing.T) {
	eachLab(t, func(l *lab) {
		b := allocate[byte](l, l.q, mib)
		l.busy(l.q, 10)
		l.ok(devmgr.Fill(l.q, b, 1))
		before := l.d.Stats().DriverCalls
		l.ok(b.Free())
		allocate[byte](l, l.q, mib)
		assert.Equal(l, before, l.d.Stats().DriverCalls)
	})
}

func TestWarmCommandsMakeNoGarbage(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		testrig.SkipUnderRaceDetector(l)
		mirror, b := l.kernel(l.q, "mirror"), holding(l, l.q, make([]float32, 8))
		pinned, line := allocatePinned[float32](l, l.q, 8), straightLine{}
		g := l.capture(l.q, func(q *devmgr.Queue) error { return devmgr.Fill(q, b, 1) })
		for name, command := range map[string]func() error{
			"Launch": func() error {
				line.shift++
				return l.q.Launch(mirror, devmgr.Range(8).Group(4), b, b, line, line.shift, devmgr.LocalMemory(1024))
			},
			"Copy":   func() error { return devmgr.Copy(l.q, pinned, b) },
			"Fill":   func() error { return devmgr.Fill(l.q, b, line.shift) },
			"Replay": func() error { return l.q.Replay(g) },
			"After":  func() error { return errors.Join(devmgr.Fill(l.side, b, 0), l.q.After(l.side)) },
		} {
			assert.Zero(l, testing.AllocsPerRun(100, func() { l.ok(command(), l.q.Sync(background)) }), name)
		}
	})
}

func TestAWarmTimeStepCreatesNothingEvenWhenSealed(t *testing.T) {
	eachLab(t, func(l *lab) {
		values, add := noise[uint32](200*kib), l.kernel(l.q, "add")
		step := func() {
			in, out := holding(l, l.q, values), allocate[uint32](l, l.q, len(values))
			far := allocate[uint32](l, l.far, len(values))
			l.ok(launchAdd(l.q, add, out, in, 1), in.Free(), l.side.After(l.q))
			l.ok(devmgr.Copy(l.side, far, out), out.Free(), l.far.After(l.side))
			same(l, plus(values, 1), contents(l, l.far, far))
			l.ok(far.Free())
		}
		created := func() (counts []int64) {
			for _, d := range l.m.Devices() {
				s := d.Stats()
				counts = append(counts, s.ContextsCreated, s.QueuesCreated, s.DriverAllocations)
			}
			return counts
		}
		step()
		step()
		l.ok(l.d.Seal(), l.far.Device().Seal())
		before := created()
		for range 5 {
			step()
		}
		assert.Equal(l, before, created())
	}, routed(config.RouteStaged))
}

func TestASmallTransferSurvivesSealWhetherOrNotTheQueueIsBusy(t *testing.T) {
	eachLab(t, func(l *lab) {
		b := holding(l, l.q, []uint32{1})
		l.ok(l.d.Seal())
		l.add(l.q, b, b, 1)
		l.ok(devmgr.Upload(l.q, b, []uint32{5}))
		assert.Equal(l, []uint32{5}, contents(l, l.q, b))
	})
}
