package devmgr_test

import (
	"context"
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// groupWork makes every call of package group, submitted and replayed, for the tests that fail each driver call.
func groupWork(queues ...*devmgr.Queue) (err error) {
	var g *group.Group
	var a *group.Array[uint64]
	var each group.Buffers[uint64]
	var graph *group.Graph
	defer func() { err = errors.Join(err, graph.Close(), each.Free(), a.Free()) }()
	got := make([]uint64, 1)
	step := func(g *group.Group) error {
		return steps(
			func() error { return group.ExchangeDuring(g, a, func() error { return group.Dot(g, each, a, a) }) },
			func() error { return ops.Sum(g.Queues()[0], each[0], a.Part(0)) },
			func() error { return group.AllReduce(g, group.OpSum, each) },
		)
	}
	// The first part ends up as 3, 1, 2 and 3, and the dot product is 14.
	check := func() error {
		err := devmgr.Download(queues[1], got, each[1])
		if err == nil && !slices.Equal(got, []uint64{9 + 14}) {
			return errWrongByte
		}
		return err
	}
	return steps(
		func() (err error) { g, err = group.New(queues...); return err },
		func() (err error) {
			a, err = group.NewArray[uint64](g, group.Layout{Planes: 3, PlaneLen: 1, Ghosts: 1, Periodic: true})
			return err
		},
		func() (err error) { each, err = group.Alloc[uint64](g, 1); return err },
		func() error { return group.Upload(g, a, []uint64{1, 2, 3}) },
		func() error { return step(g) },
		check,
		func() (err error) { graph, err = g.Capture(step); return err },
		func() error { return g.Replay(graph) },
		check,
		func() error { return g.Do(func([]devmgr.Native) error { return nil }) },
		func() error { return g.Sync(context.Background()) },
	)
}
