package main

import (
	"context"
	"errors"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
)

// join keeps only the first card, and starts MPI.
func (w *worker) join(arguments) (reply, error) {
	cfg := w.config()
	cfg.Devices.List = []config.Selector{{Backend: w.backend}}
	if err := w.open(cfg); err != nil {
		return nil, err
	}
	g, err := group.World(w.manager, "compute")
	w.rank, _ = g.Rank()
	return nil, err
}

// ranks-cg SIZE ITERATIONS replays the iterations of examples/cg on all the ranks.
func (w *worker) ranksCG(a arguments) (_ reply, err error) {
	g, err := group.World(w.manager, "compute")
	if err != nil {
		return nil, err
	}
	s := &solver{n: int32(a.number(0)), dot: group.Dot[float64]}
	defer func() { err = errors.Join(err, s.free()) }()
	if err := s.setUp(g); err != nil {
		return nil, err
	}
	graph, err := g.Capture(s.iterate)
	if err != nil {
		return nil, err
	}
	r, err := w.timeIterations(g, s, a.number(1), func(g *group.Group) error { return g.Replay(graph) })
	if err == nil {
		r["result"] = r["residual"]
	}
	return r, errors.Join(err, graph.Close())
}

// slab is one of two ranks' half of the cube of examples/heat.
type slab struct {
	group       *group.Group
	queue       *devmgr.Queue
	diffuse     *devmgr.Kernel
	field, next *group.Array[float32]
	n, rank     int
}

func (s *slab) update(lo, hi int, below, above floatBuffer) error {
	grid := devmgr.Range(s.n, s.n, (hi-lo+heatDepth-1)/heatDepth).Group(64, 4, 1)
	return s.queue.Launch(s.diffuse, grid, s.next.Interior(0), s.field.Interior(0), below, above, int32(s.n),
		int32(s.n/2), int32(lo), int32(hi), heatRate)
}

func (s *slab) step() error {
	planes, area, part := s.n/2, s.n*s.n, s.field.Part(0)
	var none floatBuffer
	err := group.ExchangeDuring(s.group, s.field, func() error { return s.update(s.rank, planes-1+s.rank, none, none) })
	if err == nil && s.rank == 0 {
		err = s.update(planes-1, planes, none, part.Slice(part.Len()-area, part.Len()))
	} else if err == nil {
		err = s.update(0, 1, part.Slice(0, area), none)
	}
	s.field, s.next = s.next, s.field
	return err
}

// run returns once both ranks have made the steps.
func (s *slab) run(steps int) (err error) {
	for i := 0; i < steps && err == nil; i++ {
		err = s.step()
	}
	return errors.Join(err, s.group.Barrier(), s.group.Sync(context.Background()))
}

// ranks-heat SIZE STEPS does the steps of examples/heat on two ranks, the second of which starts out warmer. It also
// gives a cell beside the cut after warm-up.
func (w *worker) ranksHeat(a arguments) (_ reply, err error) {
	s := &slab{queue: w.queue, n: a.number(0), rank: w.rank}
	if s.group, err = group.World(w.manager, "compute"); err != nil {
		return nil, err
	}
	if s.diffuse, err = w.kernel("diffuse"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.field.Free(), s.next.Free()) }()
	layout := group.Layout{Planes: s.n, PlaneLen: s.n * s.n, Ghosts: 1}
	if s.field, err = group.NewArray[float32](s.group, layout); err != nil {
		return nil, err
	}
	if s.next, err = group.NewArray[float32](s.group, layout); err != nil {
		return nil, err
	}
	if err := errors.Join(devmgr.Fill(w.queue, s.field.Interior(0), float32(1+s.rank)), s.run(cgWarmUp)); err != nil {
		return nil, err
	}
	var cell [1]float32
	last := (s.n/2 - 1) * layout.PlaneLen
	if err := devmgr.Download(w.queue, cell[:], s.field.Interior(0).Slice(last, last+1)); err != nil {
		return nil, err
	}
	r, err := w.timed(a.number(1), func() error { return s.run(a.number(1)) })
	r["result"] = float64(cell[0])
	return r, err
}
