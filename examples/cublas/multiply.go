//go:build cgo && linux

package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gpuyard/gpuyard/devmgr"
)

// shape is that of an m by k matrix times a k by n one. As in BLAS, matrices are stored column by column.
type shape struct{ m, n, k int }

// multiply gives a times b, as cuBLAS computes it on q.
func multiply(blas *library, q *devmgr.Queue, s shape, a, b []float32) (_ []float32, err error) {
	if err := q.Do(blas.create); err != nil {
		return nil, err
	}
	var inputs, others devmgr.Scope
	defer func() { err = errors.Join(err, inputs.Free(), others.Free(), q.Do(blas.destroy)) }()

	deviceA, errA := devmgr.AllocIn[float32](&inputs, q, len(a))
	deviceB, errB := devmgr.AllocIn[float32](&inputs, q, len(b))
	deviceC, errC := devmgr.AllocIn[float32](&others, q, s.m*s.n)
	if err := errors.Join(errA, errB, errC); err != nil {
		return nil, err
	}
	if err := errors.Join(devmgr.Upload(q, deviceA, a), devmgr.Upload(q, deviceB, b)); err != nil {
		return nil, err
	}
	err = q.Enqueue("sgemm", func(native devmgr.Native) error { return blas.sgemm(native, s) },
		deviceA.ReadOnly(), deviceB.ReadOnly(), deviceC)
	if err != nil {
		return nil, err
	}

	// cuBLAS may not even have started, yet its inputs can go: Enqueue told the pool which buffers the work uses. Whoever
	// gets their memory next, on any queue, cannot disturb it.
	if err := inputs.Free(); err != nil {
		return nil, err
	}
	if err := scribble(q.Device(), &others, len(a), len(b)); err != nil {
		return nil, err
	}

	c := make([]float32, s.m*s.n)
	return c, devmgr.Download(q, c, deviceC)
}

// scribble stands for the rest of a program. It takes buffers on a queue of its own and fills them with NaN.
func scribble(d *devmgr.Device, scope *devmgr.Scope, lengths ...int) error {
	q, err := d.NewQueue(devmgr.QueueOptions{Name: "scribble"})
	if err != nil {
		return err
	}
	for _, n := range lengths {
		buffer, err := devmgr.AllocIn[float32](scope, q, n)
		if err != nil {
			return err
		}
		if err := devmgr.Fill(q, buffer, float32(math.NaN())); err != nil {
			return err
		}
	}
	return nil
}

// randomMatrix holds small whole numbers, whose sums are exact in any order, so that the check needs no tolerance.
func randomMatrix(elements int) []float32 {
	matrix := make([]float32, elements)
	for i := range matrix {
		matrix[i] = float32(rand.IntN(17) - 8)
	}
	return matrix
}

// verify compares every element of c with the CPU's product of a and b.
func verify(s shape, a, b, c []float32) error {
	want := make([]float32, s.m)
	for column := range s.n {
		clear(want)
		for i, factor := range b[column*s.k:][:s.k] {
			for row, x := range a[i*s.m:][:s.m] {
				want[row] += x * factor
			}
		}
		for row, got := range c[column*s.m:][:s.m] {
			if got != want[row] {
				return fmt.Errorf("row %d of column %d is %v, and the CPU gets %v", row, column, got, want[row])
			}
		}
	}
	return nil
}
