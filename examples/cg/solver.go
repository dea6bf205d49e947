package main

import (
	"context"
	"errors"
	"math"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// lookEvery is the iterations between two looks of the host at the residual.
const lookEvery = 20

type array = group.Array[float64]

// solver has the state of the method on the devices.
type solver struct {
	manager   *devmgr.Manager
	group     *group.Group
	n         int // cells along each side
	iteration int

	// These are the solution so far, its residual, the direction of the next step, and the matrix times that.
	u, r, p, ap *array
	// Every device has the dot products r·r and p·ap, and the r·r of the iteration before.
	rr, pap, old group.Buffers[float64]

	multiply, advance, turn []*devmgr.Kernel
}

func (s *solver) allocate() (err error) {
	layout := group.Layout{Planes: s.n, PlaneLen: s.n * s.n, Ghosts: 1}
	for _, a := range []**array{&s.u, &s.r, &s.p, &s.ap} {
		if *a, err = group.NewArray[float64](s.group, layout); err != nil {
			return err
		}
	}
	for _, scalar := range []*group.Buffers[float64]{&s.rr, &s.pap, &s.old} {
		if *scalar, err = group.Alloc[float64](s.group, 1); err != nil {
			return err
		}
	}
	if s.multiply, err = s.group.BuildKernel(kernels, "multiply"); err != nil {
		return err
	}
	if s.advance, err = s.group.BuildKernel(kernels, "advance"); err != nil {
		return err
	}
	s.turn, err = s.group.BuildKernel(kernels, "turn")
	return err
}

func (s *solver) free() error {
	return errors.Join(s.u.Free(), s.r.Free(), s.p.Free(), s.ap.Free(), s.rr.Free(), s.pap.Free(), s.old.Free())
}

// solve iterates until the residual is small, or any rank is interrupted.
func (s *solver) solve(ctx context.Context) (err error) {
	g := s.group
	if err := s.dot(g, s.rr, s.r, s.r); err != nil {
		return err
	}
	step := s.iterate
	if !*hostSum {
		var graph *group.Graph
		if graph, err = g.Capture(s.iterate); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, graph.Close()) }()
		step = func(g *group.Group) error { return g.Replay(graph) }
	}
	defer s.manager.EndStep()

	rr := make([]float64, 1)
	for {
		if err := g.Interrupted(ctx); err != nil {
			return err
		}
		for range lookEvery {
			s.manager.Step("iteration")
			if err := step(g); err != nil {
				return err
			}
			s.iteration++
		}
		if err := devmgr.Download(g.Queues()[0], rr, s.rr[0]); err != nil {
			return err
		}
		if math.IsNaN(rr[0]) || math.Sqrt(rr[0]) <= 1e-9/float64(s.n*s.n) {
			return nil
		}
	}
}

// iterate queues one iteration. It takes the group, since a capture passes it a stand-in.
func (s *solver) iterate(g *group.Group) error {
	if err := group.Exchange(g, s.p); err != nil {
		return err
	}
	if err := g.Each(s.launchMultiply); err != nil {
		return err
	}
	if err := s.dot(g, s.pap, s.p, s.ap); err != nil {
		return err
	}
	if err := g.Each(s.launchAdvance); err != nil {
		return err
	}
	if err := s.dot(g, s.rr, s.r, s.r); err != nil {
		return err
	}
	return g.Each(s.launchTurn)
}

func (s *solver) launchMultiply(i int, q *devmgr.Queue) error {
	cells := s.u.Interior(i).Len()
	return q.Launch(s.multiply[i], devmgr.Range(cells), int32(cells), s.ap.Interior(i), s.p.Part(i), int32(s.n))
}

func (s *solver) launchAdvance(i int, q *devmgr.Queue) error {
	cells := s.u.Interior(i).Len()
	return q.Launch(s.advance[i], devmgr.Range(cells), int32(cells), s.u.Interior(i), s.r.Interior(i), s.old[i],
		s.p.Interior(i), s.ap.Interior(i), s.rr[i], s.pap[i])
}

func (s *solver) launchTurn(i int, q *devmgr.Queue) error {
	cells := s.u.Interior(i).Len()
	return q.Launch(s.turn[i], devmgr.Range(cells), int32(cells), s.p.Interior(i), s.r.Interior(i), s.rr[i], s.old[i])
}

func (s *solver) dot(g *group.Group, result group.Buffers[float64], a, b *array) error {
	if *hostSum {
		return s.dotOnHost(result, a, b)
	}
	return group.Dot(g, result, a, b)
}

// dotOnHost is the usual way without package group, in which the host waits for every product.
func (s *solver) dotOnHost(result group.Buffers[float64], a, b *array) error {
	defer s.manager.Region("dot").End()
	g := s.group
	err := g.Each(func(i int, q *devmgr.Queue) error {
		return ops.Dot(q, result[i], a.Interior(i), b.Interior(i))
	})
	if err != nil {
		return err
	}
	if _, ranks := g.Rank(); ranks > 1 {
		if err := group.AllReduce(g, group.OpSum, result); err != nil {
			return err
		}
		return g.Sync(context.Background())
	}
	total := 0.0
	part := make([]float64, 1)
	for i, q := range g.Queues() {
		if err := devmgr.Download(q, part, result[i]); err != nil {
			return err
		}
		total += part[0]
	}
	return g.Each(func(i int, q *devmgr.Queue) error {
		return devmgr.Upload(q, result[i], []float64{total})
	})
}
