package main

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/cufft"
)

// The size of a step's FFTs, as in peers/cuda_data.cpp.
const transformWidth, transformHeight = 256, 64

// warmSteps is enough for a batch to have made its graphs, and for a group's graph to have chosen how it is replayed.
const warmSteps = 8

// steps times count steps that each end with a wait. The way is "batch" or "plain".
func (w *worker) steps(way string, count int, step func() error) (reply, error) {
	once := func() error { return errors.Join(step(), w.sync()) }
	if way == "batch" {
		once = func() error { return errors.Join(w.queue.Batch(step), w.sync()) }
	}
	_, warmErr := w.repeat(warmSteps, 1, once)
	before := w.device.Stats().DriverAllocations
	r, err := w.repeat(count, 1, once)
	r["driver-allocs"] = float64(w.device.Stats().DriverAllocations - before)
	return r, errors.Join(warmErr, err)
}

// step WAY KERNELS ONE-IN TRANSFORMS COUNT runs steps of small kernels with FFTs spread among them. One kernel in so
// many has a new value in each step.
func (w *worker) step(a arguments) (_ reply, err error) {
	kernels, oneIn, transforms := a.number(1), a.number(2), a.number(3)
	var scope devmgr.Scope
	defer func() { err = errors.Join(err, scope.Free()) }()
	small, err := w.newSmallWork(&scope)
	if err != nil {
		return nil, err
	}
	var plan cufft.Plan
	var arrays []devmgr.AnyBuffer
	if transforms != 0 {
		if plan, arrays, err = w.newTransform(&scope); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, w.queue.Do(func(devmgr.Native) error { return plan.Close() })) }()
	}
	transform := func(n devmgr.Native) error { return plan.Forward(n.Queue, n.Buffers[0], n.Buffers[1]) }
	var now float32
	return w.steps(a[0], a.number(4), func() (err error) {
		now++
		for i := 0; i < kernels && err == nil; i++ {
			value := float32(i)
			if i%oneIn == 0 {
				value = now
			}
			if err = small.launch(w.queue, i, value); err == nil && (i+1)*transforms/kernels != i*transforms/kernels {
				err = w.queue.Enqueue("FFT", transform, arrays...)
			}
		}
		return err
	})
}

func (w *worker) newTransform(scope *devmgr.Scope) (plan cufft.Plan, arrays []devmgr.AnyBuffer, err error) {
	for range 2 {
		array, err := devmgr.AllocIn[complex64](scope, w.queue, transformWidth*transformHeight)
		if err = errors.Join(err, devmgr.Fill(w.queue, array, 0)); err != nil {
			return plan, nil, err
		}
		arrays = append(arrays, array)
	}
	err = w.queue.Do(func(devmgr.Native) (err error) {
		plan, err = cufft.NewPlan(transformWidth, transformHeight)
		return err
	})
	return plan, arrays, err
}

// unrepeated WAY KERNELS COUNT runs steps whose kernels come in a new order each time.
func (w *worker) unrepeated(a arguments) (reply, error) {
	var scope devmgr.Scope
	small, err := w.newSmallWork(&scope)
	if err != nil {
		return nil, err
	}
	kernels := a.number(1)
	r, err := w.steps(a[0], a.number(2), func() (err error) {
		for i := 0; i < kernels && err == nil; i++ {
			err = small.launch(w.queue, rand.IntN(len(smallKernels)), float32(i))
		}
		return err
	})
	return r, errors.Join(err, scope.Free())
}

// long WAY KERNELS COUNT runs steps whose kernels take 200 microseconds each.
func (w *worker) long(a arguments) (reply, error) {
	spin, buildErr := w.kernel("spin")
	out, err := devmgr.Alloc[uint64](w.queue, 1)
	if err = errors.Join(buildErr, err); err != nil {
		return nil, err
	}
	r, err := w.steps(a[0], a.number(2), func() (err error) {
		for i := 0; i < a.number(1) && err == nil; i++ {
			err = w.queue.Launch(spin, devmgr.Range(1).Group(1), out, uint64(200_000))
		}
		return err
	})
	return r, errors.Join(err, out.Free())
}

// parts WAY PARTS COUNT runs steps on the parts of a split device. In a step each part has two runs of five kernels
// that take 20 microseconds and leave the card nearly empty, with a barrier after each run. The way may also be
// "replay".
func (w *worker) parts(a arguments) (_ reply, err error) {
	if cfg := w.config(); len(w.manager.Devices()) != a.number(1) {
		cfg.Split = a.number(1)
		if err := w.open(cfg); err != nil {
			return nil, err
		}
	}
	g, groupErr := group.All(w.manager, "compute")
	if groupErr != nil {
		return nil, groupErr
	}
	out, allocErr := group.Alloc[uint64](g, 1)
	defer func() { err = errors.Join(err, out.Free()) }()
	spins, buildErr := g.BuildKernel(w.sources()["spin"], "spin")
	if err := errors.Join(allocErr, buildErr); err != nil {
		return nil, err
	}
	run := func(i int, q *devmgr.Queue) (err error) {
		for k := 0; k < 5 && err == nil; k++ {
			err = q.Launch(spins[i], devmgr.Range(1).Group(1), out[i], uint64(20_000))
		}
		return err
	}
	plain := func(g *group.Group) error { return errors.Join(g.Each(run), g.Barrier(), g.Each(run), g.Barrier()) }
	step := func() error { return plain(g) }
	switch a[0] {
	case "batch":
		step = func() error { return g.Batch(func() error { return plain(g) }) }
	case "replay":
		graph, captureErr := g.Capture(plain)
		if captureErr != nil {
			return nil, captureErr
		}
		defer func() { err = errors.Join(err, graph.Close()) }()
		step = func() error { return g.Replay(graph) }
	}
	return w.steps("plain", a.number(2), func() error { return errors.Join(step(), g.Sync(context.Background())) })
}

// number COUNT launches a kernel and downloads one number of its result, COUNT times.
func (w *worker) number(a arguments) (reply, error) {
	var scope devmgr.Scope
	small, err := w.newSmallWork(&scope)
	if err != nil {
		return nil, err
	}
	result := make([]float32, 1)
	r, err := w.repeat(a.number(0), 1, func() error {
		return errors.Join(small.launch(w.queue, 0, 1), devmgr.Download(w.queue, result, small.buffers[0].Slice(0, 1)))
	})
	return r, errors.Join(err, scope.Free())
}

// pin BYTES takes pinned memory until the next reset.
func (w *worker) pin(a arguments) (reply, error) {
	return w.timed(1, func() error {
		_, err := devmgr.AllocPinnedIn[byte](&w.scope, w.queue, a.number(0))
		return err
	})
}
