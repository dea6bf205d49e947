// Spectral solves the nonlinear Schrödinger equation by split steps on cuFFT, and checks the result against a plane wave,
// which is an exact solution. It runs once with plain launches and once with each step in a Batch, and prints both times.
// It is the pattern for a step that mixes kernels with a library's calls: see solver.go.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/cmplx"
	"os"
	"slices"
	"time"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("spectral: ")
	size := flag.Int("size", 128, "cells along each side")
	steps := flag.Int("steps", 1000, "time steps")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; see --help", flag.Arg(0))
	}
	cfg, err := config.Load(os.Getenv(config.FileVariable))
	if err == nil {
		err = run(cfg, *size, *steps, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(cfg config.Config, n, steps int, out io.Writer) (err error) {
	if n < 8 || n > 8192 || steps < 1 {
		return fmt.Errorf("--size is %d and --steps is %d; they must be from 8 to 8192, and at least 1", n, steps)
	}
	if cfg.Backend == config.BackendAuto {
		cfg.Backend = config.BackendCUDA // so that Open says why, if there is no CUDA
	}
	m, err := devmgr.Open(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	d := m.Devices()[0]
	if d.Info().Backend != config.BackendCUDA {
		return fmt.Errorf("cuFFT needs a CUDA device, and the configuration puts %s first", d.Info())
	}
	q, err := d.Queue("compute")
	if err != nil {
		return err
	}
	plain, err := solve(q, n, steps, "plain launches", func(step func() error) error { return step() }, out)
	if err != nil {
		return err
	}
	batched, err := solve(q, n, steps, "in batches", q.Batch, out)
	if err == nil && !slices.Equal(plain, batched) {
		err = errors.New("the two runs give different bits")
	}
	return err
}

// solve takes the steps through wrap, checks the field and gives it.
func solve(q *devmgr.Queue, n, steps int, label string, wrap func(func() error) error, out io.Writer) (_ []complex64, err error) {
	s, err := newSolver(q, n, planeWave(n, 0))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	now, started := 0.0, time.Now()
	for i := range steps {
		dt := float32(1e-4 * (2 + math.Sin(float64(i)))) // as if it were chosen to bound an error
		if err := wrap(func() error { return s.step(dt) }); err != nil {
			return nil, err
		}
		now += float64(dt)
	}
	field, err := s.field()
	if err != nil {
		return nil, err
	}
	each, worst := time.Since(started)/time.Duration(steps), 0.0
	for i, exact := range planeWave(n, now) {
		worst = max(worst, cmplx.Abs(complex128(field[i]-exact)))
	}
	fmt.Fprintf(out, "%s: %v a step; the largest error is %.2g\n", label, each, worst)
	// The method is exact for a plane wave, so all that builds up is the rounding of single precision.
	if limit := 2e-6 * float64(steps+1); !(worst <= limit) {
		return nil, fmt.Errorf("the error is over %.2g", limit)
	}
	return field, nil
}

// planeWave is the exact solution at a time.
func planeWave(n int, t float64) []complex64 {
	const amplitude, kx, ky = 0.75, 3, -2
	const frequency = (kx*kx+ky*ky)/2.0 + amplitude*amplitude
	field := make([]complex64, n*n)
	for i := range field {
		phase := 2*math.Pi*float64(kx*(i%n)+ky*(i/n))/float64(n) - frequency*t
		field[i] = complex64(cmplx.Rect(amplitude, phase))
	}
	return field
}
