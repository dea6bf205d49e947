package group_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// TestASendThatOneRankRefusesChangesNothing has each part send to the next and to itself, and the last rank at fault.
func TestASendThatOneRankRefusesChangesNothing(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 3) {
		return
	}
	cfg := unlikeRanks(t, testrig.Host)
	cfg.Pool.Max = config.Bytes(64 << 20)
	r := newWorldRig(t, cfg)
	const n = 1 << 19
	first, parts := r.g.Parts()
	atFault, last := first+len(r.qs) == parts, len(r.qs)-1
	to := spreadOut(r, func(part int) []int32 {
		return slices.Repeat([]int32{int32(part), int32((part + 1) % parts)}, n/2)
	})
	routing, err := group.NewRouting(r.g, to)
	r.ok(err)
	src := spreadOut(r, func(int) []int64 { return slices.Repeat([]int64{1}, n) })
	dst := spreadOut(r, func(int) []int64 { return make([]int64, n) })
	send := func(dst, src group.Buffers[int64]) error { return group.Send(r.g, routing, dst, src) }
	cut := func(each group.Buffers[int64]) group.Buffers[int64] {
		if each = slices.Clone(each); atFault {
			each[last] = each[last].Slice(1, n)
		}
		return each
	}
	withNoMemory := func() error {
		var scope devmgr.Scope
		for err := error(nil); atFault && err == nil; {
			_, err = devmgr.AllocIn[byte](&scope, r.qs[last], 1<<20)
		}
		return errors.Join(send(dst, src), scope.Free())
	}
	refused := func(err, class error, cause string) {
		r.Helper()
		require.ErrorIs(t, err, class)
		require.ErrorContains(t, err, cause)
		r.ok(r.g.Sync(r.ctx))
		for i := range dst {
			require.False(t, slices.Contains(read(r, i, dst[i]), 1))
		}
	}
	orSync := func(err error) error {
		if require.Equal(t, atFault, err != nil); atFault {
			return err
		}
		return r.g.Sync(r.ctx)
	}
	refused(orSync(send(cut(dst), src)), devmgr.ErrInvalid, "arrive there")
	refused(orSync(r.g.Batch(func() error { return send(dst, cut(src)) })), devmgr.ErrInvalid, "the routing is for")
	refused(orSync(withNoMemory()), devmgr.ErrOutOfMemory, "group.Send")

	array, err := arrayOf[int32](r, group.Layout{Planes: 1, PlaneLen: 1}, nil), send(cut(dst), src)
	refused(errors.Join(err, group.Download(r.g, nil, array)), devmgr.ErrInvalid, "arrive there")

	// No rank is given the old contents as if they had arrived, and another world goes on.
	aside, err := group.World(r.m, "copy")
	r.ok(err)
	if err = send(cut(dst), src); !atFault {
		assert.ErrorContains(t, devmgr.Download(r.qs[last], make([]int64, n), dst[last]), "arrive there")
		pinned, err := devmgr.AllocPinned[int64](r.qs[0], 1)
		r.ok(err, devmgr.Copy(r.qs[0], pinned, dst[0].Slice(0, 1)))
		assert.ErrorContains(t, errorOf(pinned.Host(r.ctx)), "arrive there")
		r.ok(pinned.Free(), devmgr.Download(aside.Queues()[0], make([]int64, 1), src[0].Slice(0, 1)))
	}
	refused(orSync(err), devmgr.ErrInvalid, "arrive there")

	// Nothing is delivered until every rank has heard, which NewRouting sees to as well.
	err = send(cut(dst), src)
	r.ok(send(dst, src))
	refused(errors.Join(err, errorOf(group.NewRouting(r.g, to))), devmgr.ErrInvalid, "arrive there")

	r.ok(send(dst, src), r.g.Sync(r.ctx), routing.Free())
	for i := range dst {
		require.False(t, slices.Contains(read(r, i, dst[i]), 0))
	}
}

func TestCloseReportsARefusalThatNothingElseHas(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 2) {
		return
	}
	m, err := devmgr.Open(testrig.Config(t, testrig.Host))
	require.NoError(t, err)
	g, err := group.World(m, "compute")
	require.NoError(t, err)
	none := make(group.Buffers[int32], len(g.Queues()))
	routing, err := group.NewRouting(g, none)
	require.NoError(t, err)
	if rank, _ := g.Rank(); rank == 0 {
		assert.ErrorContains(t, group.Send(g, routing, none[1:], none), "1 buffer for")
		assert.NoError(t, m.Close())
	} else {
		assert.NoError(t, group.Send(g, routing, none, none))
		assert.ErrorContains(t, m.Close(), "an earlier group.Send did nothing: on rank 0")
	}
}

// TestARoutingsTrafficDoesNotGrowWithTheParts also has more parts than one launch serves or one digit numbers.
func TestARoutingsTrafficDoesNotGrowWithTheParts(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 5) {
		return
	}
	cfg := testrig.Config(t, testrig.Host)
	cfg.Host.Devices, cfg.Split = 3, 18
	r := newWorldRig(t, cfg)
	_, parts := r.g.Parts()
	to := make([][]int32, parts)
	for part := range to {
		to[part] = []int32{int32((part + 1) % parts), -1, int32(part), int32((part + parts - 1) % parts)}
	}
	to[0] = append(to[0], int32(parts/2), int32(parts/4), int32(parts*3/4))
	before := r.g.Traffic()
	routing, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 { return to[part] }))
	r.ok(err)
	assert.Less(t, r.g.Traffic().Received-before.Received, int64(400))
	sendsInOrder(r, routing, to, func(part, i int) int32 { return int32(part<<8 | i) },
		func(step func(*group.Group) error) error { return step(r.g) })
	r.ok(routing.Free())
}

func TestSendWaitsForNoOtherRank(t *testing.T) {
	if !mpitest.OpenMPI(t).OnRanks(t, 2) {
		return
	}
	r := newWorldRig(t, testrig.Config(t, testrig.Host))
	aside, err := group.World(r.m, "copy")
	r.ok(err)
	to := [][]int32{{3}, {2}, {1}, {0}}
	routing, err := group.NewRouting(r.g, spreadOut(r, func(part int) []int32 { return to[part] }))
	r.ok(err)
	sender := func(part, _ int) int32 { return int32(part) }
	sendsInOrder(r, routing, to, sender, func(send func(*group.Group) error) error {
		if rank, _ := r.g.Rank(); rank == 0 { // the other makes its call only once this one has returned
			return errors.Join(send(r.g), aside.Interrupted(r.ctx))
		}
		return errors.Join(aside.Interrupted(r.ctx), send(r.g))
	})
	r.ok(routing.Free())
}
