package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
)

// known gives the solution and the source in cell i of the cube. The solution is a product of cubics, for which the
// differences between cells are exact.
func known(n, i int) (solution, source float64) {
	h := 1 / float64(n+1)
	x := float64(i%n+1) * h
	y := float64(i/n%n+1) * h
	z := float64(i/n/n+1) * h
	a := x - x*x*x
	b := y - y*y*y
	c := z - z*z*z
	return a * b * c, 6 * h * h * (x*b*c + a*y*c + a*b*z)
}

// start guesses 0, so the residual and the first direction are the source. Each rank works out only its own planes.
func (s *solver) start() error {
	return s.group.Each(func(i int, q *devmgr.Queue) error {
		lo, _ := s.r.Range(i)
		source := make([]float64, s.r.Interior(i).Len())
		for cell := range source {
			_, source[cell] = known(s.n, lo*s.n*s.n+cell)
		}
		if err := devmgr.Upload(q, s.r.Interior(i), source); err != nil {
			return err
		}
		return devmgr.Copy(q, s.p.Interior(i), s.r.Interior(i))
	})
}

// fetch gives the whole of an array to the first rank, and nothing to the others.
func (s *solver) fetch(a *array) ([]float64, error) {
	var whole []float64
	if isFirstRank(s.group) {
		whole = make([]float64, s.n*s.n*s.n)
	}
	return whole, group.Download(s.group, whole, a)
}

// check compares the solution with the known one, and prints its hash.
func (s *solver) check() error {
	solution, err := s.fetch(s.u)
	if err != nil || !isFirstRank(s.group) {
		return err
	}
	worst := 0.0
	for i, got := range solution {
		want, _ := known(s.n, i)
		worst = max(worst, math.Abs(got-want))
	}
	if worst >= 1e-8 || math.IsNaN(worst) {
		return fmt.Errorf("the solution is wrong by up to %.1e", worst)
	}
	bytes, err := binary.Append(nil, binary.LittleEndian, solution)
	if err != nil {
		return err
	}
	fmt.Printf("check passed: within %.1e of the known solution after %d iterations\nsolution hash: %.8x\n",
		worst, s.iteration, sha256.Sum256(bytes))
	return nil
}
