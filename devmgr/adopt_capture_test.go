//go:build cgo && linux

package devmgr_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/cudaraw"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// withCUDAOwner is withOwner for the drivers that have captures.
func withCUDAOwner(t *testing.T, f func(l, owner *lab), settings ...setting) {
	run := func(owner *lab) { f(newLab(owner.T, owner.cfg, settings...), owner) }
	labsOn(t, []string{testrig.CUDA}, run)
	labOnDouble(t, "cuda-double", cudadouble.Options{Devices: 2}, run)
}

// whileCapturing captures a queue's stream as another library would, and sees that f leaves the capture whole.
func (l *lab) whileCapturing(q *devmgr.Queue, f func()) {
	l.Helper()
	l.ok(q.Do(func(n devmgr.Native) error {
		assert.Zero(l, cudaraw.BeginCapture(n.Queue))
		defer func() { assert.Zero(l, cudaraw.EndCapture(n.Queue)) }()
		f()
		return nil
	}))
}

func TestCommandsAreRefusedWhileAnAdoptedQueueIsCapturedAndWorkAfterwards(t *testing.T) {
	withCUDAOwner(t, func(l, owner *lab) {
		q, values := l.adopt(owner.q), noise[uint32](1000)
		b := holding(l, q, values)
		l.add(q, b, b, 1)
		owner.whileCapturing(owner.q, func() {
			refusal(l, devmgr.Fill(q, b, 0), devmgr.ErrInvalid, "capturing")
			refusal(l, devmgr.Upload(q, b, values), devmgr.ErrInvalid, "capturing")
			refusal(l, q.Do(func(devmgr.Native) error { return nil }), devmgr.ErrInvalid, "capturing")
			l.d.QueueStats()
			l.sync(q)
			same(l, plus(values, 1), contents(l, l.side, b))
		})
		l.add(q, b, b, 1)
		same(l, plus(values, 2), contents(l, q, b))
	})
}

func TestALibraryMayCaptureTheStreamThatDoLendsIt(t *testing.T) {
	withCUDAOwner(t, func(l, _ *lab) {
		b := allocate[uint32](l, l.q, 1000)
		for i := range 100 { // so many that the last has no event after it
			l.ok(devmgr.Fill(l.q, b, uint32(i)))
		}
		l.whileCapturing(l.q, func() {
			l.d.QueueStats()
			same(l, slices.Repeat([]uint32{99}, 1000), contents(l, l.side, b))
		})
		l.sync(l.q)
	})
}

func TestACaptureThatOutlastsDoIsReportedAndUnharmed(t *testing.T) {
	withCUDAOwner(t, func(l, _ *lab) {
		q, stream := l.newQueue("kept"), uintptr(0)
		l.ok(l.q.Do(func(devmgr.Native) error { // for a locked thread with a current context
			refusal(l, q.Do(func(n devmgr.Native) error {
				stream = n.Queue
				assert.Zero(l, cudaraw.BeginCapture(stream))
				return nil
			}), devmgr.ErrInvalid, "capturing")
			l.sync(q)
			assert.Zero(l, cudaraw.EndCapture(stream))
			return nil
		}))
		same(l, []uint32{7}, contents(l, q, holding(l, q, []uint32{7})))
	})
}

func TestNativeMemoryOfAnotherLibrarysGraphIsNotReused(t *testing.T) {
	for name, settings := range map[string][]setting{"plain": nil, "debug": {withDebug}} {
		t.Run(name, func(t *testing.T) {
			withCUDAOwner(t, func(l, owner *lab) {
				q := l.adopt(owner.q)
				b, err := devmgr.AllocNative(q, 4096)
				l.ok(err)
				owner.whileCapturing(owner.q, func() {
					var addresses []uintptr
					for range 3 {
						assert.NotContains(l, addresses, b.Handle())
						addresses = append(addresses, b.Handle())
						l.ok(b.Free())
						b, err = devmgr.AllocNative(q, 4096)
						l.ok(err)
					}
				})
				l.ok(b.Free())
			}, settings...)
		})
	}
}

func TestClosingSpoilsNoCapture(t *testing.T) {
	withCUDAOwner(t, func(l, owner *lab) {
		captured := l.adopt(owner.q)
		l.adopt(owner.side)
		l.ok(errorOf(l.d.AdoptQueue(0, devmgr.QueueOptions{})))
		owner.whileCapturing(owner.q, func() { l.ok(captured.Close(), l.m.Close()) })
	})
}
