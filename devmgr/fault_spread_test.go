package devmgr_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestAFailureFromAnotherDriverPassesAlongAChainOfWaits(t *testing.T) {
	eachLab(t, func(l *lab) {
		gate := make(chan struct{})
		other := newLab(l.T, testrig.Config(l, testrig.Host))
		l.ok(other.q.Launch(other.goKernel(func(devmgr.Part) { <-gate; panic("planted") }), devmgr.Range(1)))
		l.ok(l.q.Wait(other.record(other.q)), l.side.After(l.q))
		close(gate)
		assert.ErrorIs(l, l.side.Sync(background), devmgr.ErrQueueFailed)
		assert.ErrorIs(l, l.m.Close(), devmgr.ErrQueueFailed)
		assert.ErrorIs(l, other.m.Close(), devmgr.ErrQueueFailed)
	})
}

func TestAStagedCopyReportsThatItsSourceFailed(t *testing.T) {
	testrig.NeedPoCL(t)
	testrig.On(t, poclTarget, func(t *testing.T, cfg config.Config) {
		var lost atomic.Bool
		m, err := devmgr.Open(cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
			if lost.Load() && call.Device == 0 && (call.Name == "Await" || call.Name == "Poll") {
				return errInjected
			}
			return nil
		}))
		require.NoError(t, err)
		l := &lab{T: t}
		from, to := l.queue(m.Devices()[0], "compute"), l.queue(m.Devices()[1], "compute")
		src, srcErr := devmgr.Alloc[uint32](from, mib/2)
		dst, dstErr := devmgr.Alloc[uint32](to, mib/2)
		l.ok(srcErr, dstErr)
		lost.Store(true)
		if err = devmgr.Copy(to, dst, src); err == nil {
			err = devmgr.Download(to, make([]uint32, dst.Len()), dst)
		}
		assert.ErrorIs(t, err, errInjected)
		l.ok(src.Free(), dst.Free())
		assert.ErrorIs(t, m.Close(), errInjected)
	})
}

func TestATrimThatWaitsDoesNotHoldUpOtherQueues(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := allocate[byte](l, l.q, 8*mib)
		release := l.block(l.q)
		l.ok(devmgr.Fill(l.q, b, 1), b.Free())
		trimmed, calls := make(chan error), l.d.Stats().DriverCalls
		go func() { trimmed <- l.d.Trim() }()
		for l.d.Stats().DriverCalls == calls {
			runtime.Gosched()
		}
		allocate[byte](l, l.side, 16*mib)
		release()
		l.ok(<-trimmed)
	})
}

func TestDebugCountsNoGuards(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		allocate[byte](l, l.q, 100)
		assert.Equal(l, int64(100), l.d.Stats().Device.Live)
	}, withDebug)
}

func TestHandlesThatWereNeverMadeDoNotPanic(t *testing.T) {
	assert.NoError(t, (*devmgr.Manager)(nil).Close())
	assert.NoError(t, (*devmgr.Scope)(nil).Free())
	assert.ErrorIs(t, (*devmgr.Timer)(nil).Start(), devmgr.ErrInvalid)
	assert.ErrorIs(t, errorOf(new(devmgr.Timer).Elapsed(background)), devmgr.ErrInvalid)
}
