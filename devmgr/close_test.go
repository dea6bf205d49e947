package devmgr_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

var leakyPairs = flag.Int("leaky-pairs", 1, "how many pairs of processes to end with leaked buffers, on each target")

// closeWithLeaks closes a manager that has work in flight and three live buffers.
func closeWithLeaks(l *lab) {
	site := nextLine()
	pinned, err := devmgr.AllocPinned[uint32](l.q, 100)
	l.ok(err)
	b := holding(l, l.q, make([]uint32, 100))
	slice := hostSlice(l, pinned)
	l.busy(l.q, 20)
	l.add(l.q, b, b, 9)
	l.ok(devmgr.Copy(l.q, pinned, b))
	e := l.record(l.q)

	err = l.m.Close()
	var leak *devmgr.LeakError
	require.ErrorAs(l, err, &leak)
	assert.Equal(l, []int64{3, 804}, []int64{leak.Buffers, leak.Bytes})
	if l.cfg.Pool.Sites {
		assert.Regexp(l, `(?s)Close on device 0 .*leaked 3 buffers.*`+site, err.Error())
	} else {
		assert.ErrorContains(l, err, "set pool.sites")
	}
	same(l, slices.Repeat([]uint32{9}, 100), slice)
	assert.True(l, l.done(e))
	refusal(l, b.Free(), devmgr.ErrClosed)
	refusal(l, errorOf(pinned.Host(background)), devmgr.ErrClosed)
	l.ok(l.m.Close(), l.q.Close())
}

// Leaked pinned memory keeps its context for good, so these run in processes of their own.
func TestCloseDrainsAndReportsLeaksAndTheProcessStillExitsCleanly(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		if isChild() {
			closeWithLeaks(newLab(t, cfg))
			closeWithLeaks(newLab(t, cfg, withSites))
			return
		}
		for range *leakyPairs {
			require.NoError(t, passTogether(t, 2))
		}
	})
}

func TestEveryCallAfterCloseSaysSo(t *testing.T) {
	eachLab(t, func(l *lab) {
		program, err := l.d.Build(kernels)
		l.kernel(l.q, "add")
		b := allocate[uint32](l, l.q, 2)
		g := l.capture(l.q, func(q *devmgr.Queue) error { return devmgr.Fill(q, b, 1) })
		select {
		case <-l.m.Done():
			l.Error("the manager is still open")
		default:
		}
		l.ok(err, b.Free())
		assert.ErrorContains(l, l.m.Close(), "leaked 1 graph")
		l.ok(g.Close())
		<-l.m.Done()
		refusesEveryCommand(l, l.q, b, devmgr.ErrClosed)
		_, _, exportErr := b.Export()
		for _, err := range []error{
			errorOf(l.d.Queue("compute")), errorOf(l.d.NewQueue(devmgr.QueueOptions{})), errorOf(l.d.Build(kernels)),
			errorOf(program.Kernel("add")), l.d.Trim(), l.d.Seal(), errorOf(l.d.AvailableMemory()),
			errorOf(l.d.Route(l.d)),
			l.m.StartTimeline("unused.json"), exportErr,
		} {
			refusal(l, err, devmgr.ErrClosed)
		}
		l.d.Unseal()
		assert.Zero(l, l.d.Stats().Device.Reserved)
		assert.EqualValues(l, 8, l.d.Stats().Device.PeakLive)
		assert.Empty(l, l.d.QueueStats())
	})
}

func TestAnExportOutlivesItsManager(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		b := holding(l, l.q, []uint32{4, 5})
		address, release, err := b.Export()
		l.ok(err, b.Free(), l.m.Close())
		assert.Equal(l, []uint32{4, 5}, wordsAt(address, 2))
		release()
	})
}
