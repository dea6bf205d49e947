package group_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

const mib = 1 << 20

func stagedWithin(t *testing.T, pinned int64) config.Config {
	cfg := staged(four(t, testrig.Host))
	cfg.Pinned.Max = config.Bytes(pinned)
	return cfg
}

func TestACallThatIsRefusedPinnedMemoryChangesNothing(t *testing.T) {
	r := newRig(t, stagedWithin(t, 4*mib))
	a := arrayOf(r, group.Layout{Planes: 4, PlaneLen: 1, Ghosts: 1}, []int32{1, 2, 3, 4})
	small, large := buffersOf[int32](r, 1), buffersOf[int32](r, mib/4)
	state := func() (all []int32) {
		for i := range r.qs {
			all = slices.Concat(all, read(r, i, a.Part(i)), read(r, i, small[i]), read(r, i, large[i].Slice(0, 1)))
		}
		return all
	}
	for name, call := range map[string]func() error{
		"Exchange":        func() error { return group.Exchange(r.g, a) },
		"ExchangeDuring":  func() error { return group.ExchangeDuring(r.g, a, func() error { return nil }) },
		"Sum":             func() error { return group.Sum(r.g, small, a) },
		"small AllReduce": func() error { return group.AllReduce(r.g, group.OpMax, small) },
		"large AllReduce": func() error { return group.AllReduce(r.g, group.OpMax, large) },
	} {
		for full, q := range r.qs {
			for i, q := range r.qs {
				r.ok(devmgr.Fill(q, a.Part(i), int32(i)), devmgr.Fill(q, small[i], int32(i)), devmgr.Fill(q, large[i], int32(i)))
			}
			before := state()
			pinned, err := devmgr.AllocPinned[byte](q, 4*mib)
			r.ok(err)
			assert.ErrorIs(t, call(), devmgr.ErrOutOfMemory, "%s with device %d full", name, full)
			r.ok(pinned.Free())
			assert.Equal(t, before, state(), "%s with device %d full", name, full)
			r.ok(call())
		}
	}
}

func TestCapturedExchangesShareTheirPinnedMemory(t *testing.T) {
	r := newRig(t, stagedWithin(t, 64*mib))
	l := group.Layout{Planes: 4, PlaneLen: mib / 4, Ghosts: 1}
	values := make([]uint32, l.Planes*l.PlaneLen)
	for i := range values {
		values[i] = uint32(i)
	}
	a := arrayOf(r, l, values)
	exchanges := func(n int) *group.Graph {
		return r.capture(func(g *group.Group) (err error) {
			for range n {
				err = errors.Join(err, group.Exchange(g, a))
			}
			return err
		})
	}
	graphs, pinned := []*group.Graph{exchanges(1)}, r.qs[1].Device().Stats().Pinned.Live
	require.Positive(t, pinned)
	for range 20 {
		graphs = append(graphs, exchanges(5))
	}
	assert.Equal(t, pinned, r.qs[1].Device().Stats().Pinned.Live)
	r.ok(graphs[0].Close(), r.g.Replay(graphs[1]), r.g.Replay(graphs[2]))
	requireExchanged(r, l, a, values, 0)
	for _, graph := range graphs {
		r.ok(graph.Close())
	}
	assert.Zero(t, r.qs[1].Device().Stats().Pinned.Live)
}

func TestAFreeDuringAReductionLeavesTheGroupUsable(t *testing.T) {
	var victim atomic.Pointer[devmgr.Buffer[int32]]
	r := newRig(t, stagedWithin(t, 4*mib), devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if b := victim.Load(); call.Name == "Copy" && b != nil && victim.CompareAndSwap(b, nil) {
			return b.Free()
		}
		return nil
	}))
	each, err := group.Alloc[int32](r.g, 1)
	r.ok(err)
	victim.Store(&each[3])
	assert.ErrorIs(t, group.AllReduce(r.g, group.OpSum, each), devmgr.ErrFreed)
	r.ok(r.g.Sync(r.ctx), each[:3].Free())
}

func TestOnlyTheRoutesThatAreUsedAreTried(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	cfg.Host.Devices = 8
	var shares atomic.Int64
	r := newRig(t, cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Share" {
			shares.Add(1)
		}
		return nil
	}))
	assert.Zero(t, shares.Load())
	r.ok(group.Exchange(r.g, arrayOf[int32](r, group.Layout{Planes: 8, PlaneLen: 1, Ghosts: 1}, nil)))
	assert.EqualValues(t, 2*7, shares.Load(), "each way between neighbours")
}

func TestAReplayFollowsACancelledUploadFromAnotherDevice(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var armed atomic.Bool
	gate := make(chan struct{})
	r := newRig(t, four(t, testrig.Host), devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Copy" && armed.CompareAndSwap(true, false) {
			cancel()
			<-gate
		}
		return nil
	}))
	x := buffersOf[int32](r, 1)[3]
	step := r.capture(func(g *group.Group) error { return devmgr.Fill(g.Queues()[3], x, 2) })
	r.ok(r.g.Replay(step), r.g.Sync(r.ctx))
	armed.Store(true)
	assert.ErrorIs(t, devmgr.UploadContext(ctx, r.qs[0], x, []int32{1}), context.Canceled)
	assert.NoError(t, r.g.Replay(step))
	assert.False(t, r.done(3))
	close(gate)
	assert.Equal(t, []int32{2}, read(r, 3, x))
}
