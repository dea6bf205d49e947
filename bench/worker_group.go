package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

//go:embed kernels/cg.cl
var cgText string // a test keeps it equal to the example's

var cgSource = devmgr.Source{Name: "cg.cl", OpenCL: cgText}

// cgWarmUp is the iterations before those that are timed, as in peers/cuda_graph.cpp.
const cgWarmUp = 10

// sum LENGTH COUNT adds up that many doubles, COUNT times.
func (w *worker) sum(a arguments) (reply, error) { return timeOp(w, a, 1, ops.Sum[float64]) }

// scan LENGTH COUNT scans that many words, COUNT times.
func (w *worker) scan(a arguments) (reply, error) { return timeOp(w, a, a.number(0), ops.Scan[uint32]) }

// timeOp runs an operation on ones, and also gives the last element of its result.
func timeOp[T ops.Number](w *worker, a arguments, results int,
	op func(_ *devmgr.Queue, dst, src devmgr.Buffer[T]) error,
) (_ reply, err error) {
	var scope devmgr.Scope
	defer func() { err = errors.Join(err, scope.Free()) }()
	src, srcErr := devmgr.AllocIn[T](&scope, w.queue, a.number(0))
	dst, dstErr := devmgr.AllocIn[T](&scope, w.queue, results)
	fillErr := devmgr.Fill(w.queue, src, 1)
	r, err := w.timeWarm(a.number(1), func() error { return op(w.queue, dst, src) })
	if err = errors.Join(srcErr, dstErr, fillErr, err); err != nil {
		return nil, err
	}
	var last [1]T
	err = devmgr.Download(w.queue, last[:], dst.Slice(results-1, results))
	r["result"] = float64(last[0])
	return r, err
}

// solver does the iterations of examples/cg, for a source of ones.
type solver struct {
	n                       int32
	u, r, p, ap             *group.Array[float64]
	rr, pap, old            group.Buffers[float64]
	multiply, advance, turn []*devmgr.Kernel
	dot                     func(_ *group.Group, each []devmgr.Buffer[float64], a, b *group.Array[float64]) error
}

func (s *solver) setUp(g *group.Group) (err error) {
	note := func(failure error) { err = errors.Join(err, failure) }
	var failure error
	for _, a := range []**group.Array[float64]{&s.u, &s.r, &s.p, &s.ap} {
		*a, failure = group.NewArray[float64](g, group.Layout{Planes: int(s.n), PlaneLen: int(s.n * s.n), Ghosts: 1})
		note(failure)
	}
	for _, each := range []*group.Buffers[float64]{&s.rr, &s.pap, &s.old} {
		*each, failure = group.Alloc[float64](g, 1)
		note(failure)
	}
	for name, k := range map[string]*[]*devmgr.Kernel{"multiply": &s.multiply, "advance": &s.advance, "turn": &s.turn} {
		*k, failure = g.BuildKernel(cgSource, name)
		note(failure)
	}
	if err != nil {
		return err
	}
	return errors.Join(g.Each(func(i int, q *devmgr.Queue) error {
		return errors.Join(devmgr.Fill(q, s.r.Interior(i), 1), devmgr.Fill(q, s.p.Interior(i), 1))
	}), s.dot(g, s.rr, s.r, s.r))
}

func (s *solver) free() error {
	return errors.Join(s.u.Free(), s.r.Free(), s.p.Free(), s.ap.Free(), s.rr.Free(), s.pap.Free(), s.old.Free())
}

func (s *solver) iterate(g *group.Group) error {
	cells := func(i int) int32 { return int32(s.u.Interior(i).Len()) }
	grid := func(i int) devmgr.Grid { return devmgr.Range(int(cells(i))) }
	return errors.Join(group.Exchange(g, s.p), g.Each(func(i int, q *devmgr.Queue) error {
		return q.Launch(s.multiply[i], grid(i), cells(i), s.ap.Interior(i), s.p.Part(i), s.n)
	}), s.dot(g, s.pap, s.p, s.ap), g.Each(func(i int, q *devmgr.Queue) error {
		return q.Launch(s.advance[i], grid(i), cells(i), s.u.Interior(i), s.r.Interior(i), s.old[i], s.p.Interior(i),
			s.ap.Interior(i), s.rr[i], s.pap[i])
	}), s.dot(g, s.rr, s.r, s.r), g.Each(func(i int, q *devmgr.Queue) error {
		return q.Launch(s.turn[i], grid(i), cells(i), s.p.Interior(i), s.r.Interior(i), s.rr[i], s.old[i])
	}))
}

func dotOnHost(g *group.Group, each []devmgr.Buffer[float64], a, b *group.Array[float64]) error {
	var part, total [1]float64
	return errors.Join(
		g.Each(func(i int, q *devmgr.Queue) error { return ops.Dot(q, each[i], a.Interior(i), b.Interior(i)) }),
		g.Each(func(i int, q *devmgr.Queue) error {
			err := devmgr.Download(q, part[:], each[i])
			total[0] += part[0]
			return err
		}),
		g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Upload(q, each[i], total[:]) }))
}

// cg SIZE PARTS ITERATIONS MODE splits the device, and times iterations in a mode: replay or host-sum. It also gives
// the squared residual after warm-up.
func (w *worker) cg(a arguments) (_ reply, err error) {
	g, err := w.splitInto(a.number(1))
	if err != nil {
		return nil, err
	}
	s := &solver{n: int32(a.number(0)), dot: group.Dot[float64]}
	if a[3] == "host-sum" {
		s.dot = dotOnHost
	}
	defer func() { err = errors.Join(err, s.free()) }()
	if err := s.setUp(g); err != nil {
		return nil, err
	}
	if a[3] == "host-sum" {
		return w.timeIterations(g, s, a.number(2), s.iterate)
	}
	graph, err := g.Capture(s.iterate)
	if err != nil {
		return nil, err
	}
	r, err := w.timeIterations(g, s, a.number(2), func(g *group.Group) error { return g.Replay(graph) })
	return r, errors.Join(err, graph.Close())
}

func (w *worker) timeIterations(g *group.Group, s *solver, count int, step func(*group.Group) error) (reply, error) {
	run := func(count int) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = step(g)
		}
		return errors.Join(err, g.Sync(context.Background()))
	}
	allocations := func() (n int64) {
		for _, d := range w.manager.Devices() {
			n += d.Stats().DriverAllocations
		}
		return n
	}
	var residual [1]float64
	if err := errors.Join(run(cgWarmUp), devmgr.Download(w.queue, residual[:], s.rr[0]), run(count)); err != nil {
		return nil, err
	}
	before := allocations()
	r, err := w.timed(count, func() error { return run(count) })
	r["residual"], r["driver-allocs"] = residual[0], float64(allocations()-before)
	return r, err
}
