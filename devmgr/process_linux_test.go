package devmgr_test

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestSignalsAndPanicsStillWorkOnceOpenCLIsOpen(t *testing.T) {
	if !isChild() {
		testrig.Config(t, testrig.PoCL) // the child must not load the driver before Notify
	}
	if !inChild(t) {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGTERM)
	l := newLab(t, testrig.Config(t, testrig.PoCL))
	divide := l.kernelFrom(l.d, devmgr.Source{OpenCL: "kernel void divide(global int *x) { x[0] /= x[1]; }"}, "divide")
	l.ok(l.q.Launch(divide, devmgr.Range(1), holding(l, l.q, []int32{7, 0})), l.q.Sync(background))

	for _, want := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGTERM} {
		l.ok(syscall.Kill(os.Getpid(), want))
		assert.Equal(t, want, <-signals)
	}
	var nobody *lab
	assert.Panics(t, func() { t.Log(nobody.cfg) })
}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A slow or crowded machine can only lower the share that is measured.
func TestASleepingWaitLeavesItsCoreToOthers(t *testing.T) {
	labsOn(t, gpuTargets, func(l *lab) {
		l.busy(l.q, 1)
		l.sync(l.q)
		l.busy(l.q, 2000)
		start, before := time.Now(), processorTime(l.T)
		l.sync(l.q)
		used, waited := processorTime(l.T)-before, time.Since(start)
		assert.Less(l, used, waited/5, "waiting for %v", waited)
	}, func(c *config.Config) { c.Wait = config.WaitSleep })
}
