package main

import (
	"context"
	_ "embed"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/cufft"
)

//go:embed schroedinger.cl
var kernelText string

// solver holds a field of n by n cells on one queue.
type solver struct {
	q                  *devmgr.Queue
	n                  int
	psi                devmgr.Buffer[complex64]
	plan               cufft.Plan
	interact, disperse *devmgr.Kernel
}

// newSolver starts from the given field. The caller closes the solver.
func newSolver(q *devmgr.Queue, n int, field []complex64) (*solver, error) {
	s := &solver{q: q, n: n}
	program, err := q.Device().Build(devmgr.Source{Name: "schroedinger.cl", OpenCL: kernelText})
	if err != nil {
		return nil, err
	}
	if s.interact, err = program.Kernel("interact"); err != nil {
		return nil, err
	}
	if s.disperse, err = program.Kernel("disperse"); err != nil {
		return nil, err
	}
	// Making a plan does more than enqueue work, so it goes in Do.
	if err := q.Do(func(devmgr.Native) (err error) { s.plan, err = cufft.NewPlan(n, n); return err }); err != nil {
		return nil, err
	}
	if s.psi, err = devmgr.Alloc[complex64](q, n*n); err == nil {
		err = devmgr.Upload(q, s.psi, field)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// step advances the field by dt, which may differ each time. It is the same code inside a batch as outside.
func (s *solver) step(dt float32) error {
	waves, err := devmgr.Alloc[complex64](s.q, s.psi.Len())
	if err != nil {
		return err
	}
	forward := func(n devmgr.Native) error { return s.plan.Forward(n.Queue, n.Buffers[0], n.Buffers[1]) }
	inverse := func(n devmgr.Native) error { return s.plan.Inverse(n.Queue, n.Buffers[0], n.Buffers[1]) }
	return errors.Join(
		s.q.Launch(s.interact, devmgr.Range(s.psi.Len()), s.psi, dt/2),
		s.q.Enqueue("forward FFT", forward, s.psi.ReadOnly(), waves),
		s.q.Launch(s.disperse, devmgr.Range(s.n, s.n), waves, int32(s.n), dt),
		s.q.Enqueue("inverse FFT", inverse, waves.ReadOnly(), s.psi),
		s.q.Launch(s.interact, devmgr.Range(s.psi.Len()), s.psi, dt/2),
		waves.Free(),
	)
}

// field blocks until the steps so far are complete.
func (s *solver) field() ([]complex64, error) {
	field := make([]complex64, s.psi.Len())
	return field, devmgr.Download(s.q, field, s.psi)
}

func (s *solver) close() error {
	return errors.Join(s.q.Sync(context.Background()), s.psi.Free(), s.q.Do(func(devmgr.Native) error { return s.plan.Close() }))
}
