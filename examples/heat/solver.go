package main

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
)

// Solver holds the cube on a group of devices. One goroutine at a time may use it.
type Solver struct {
	Problem
	Group *group.Group
	Field *group.Array[float32]

	next    *group.Array[float32]
	kernels []*devmgr.Kernel
}

type buffer = devmgr.Buffer[float32]

// NewSolver puts the starting field on the devices. The caller frees the solver.
func NewSolver(g *group.Group, p Problem) (*Solver, error) {
	s := &Solver{Problem: p, Group: g}
	if err := s.setUp(); err != nil {
		return nil, errors.Join(err, s.Free())
	}
	return s, nil
}

func (s *Solver) setUp() (err error) {
	if s.kernels, err = s.Group.BuildKernel(source, "diffuse"); err != nil {
		return err
	}
	layout := group.Layout{Planes: s.Size, PlaneLen: s.area(), Ghosts: 1}
	if s.Field, err = group.NewArray[float32](s.Group, layout); err != nil {
		return err
	}
	if s.next, err = group.NewArray[float32](s.Group, layout); err != nil {
		return err
	}
	values := make([]float32, s.area())
	return s.eachPlane(func(q *devmgr.Queue, plane buffer, z int) error {
		s.exact(values, z, 0)
		return devmgr.Upload(q, plane, values)
	})
}

// Free gives back the solver's memory.
func (s *Solver) Free() error { return errors.Join(s.Field.Free(), s.next.Free()) }

// eachPlane goes through this rank's planes one by one, since the host may have less memory than the devices.
func (s *Solver) eachPlane(f func(q *devmgr.Queue, plane buffer, z int) error) error {
	return s.Group.Each(func(i int, q *devmgr.Queue) error {
		lo, hi := s.Field.Range(i)
		for z := lo; z < hi; z++ {
			start := (z - lo) * s.area()
			plane := s.Field.Interior(i).Slice(start, start+s.area())
			if err := f(q, plane, z); err != nil {
				return err
			}
		}
		return nil
	})
}

// Step queues one time step. It waits for no device and no rank, so one goroutine keeps them all busy.
func (s *Solver) Step() error {
	if err := group.ExchangeDuring(s.Group, s.Field, s.Interior); err != nil {
		return err
	}
	return s.Edges()
}

// Interior starts work on the planes that need no ghost. On a lone device that is all of them.
func (s *Solver) Interior() error {
	return s.Group.Each(func(i int, q *devmgr.Queue) error {
		lo, hi := s.interior(i)
		return s.update(i, q, lo, hi, buffer{}, buffer{})
	})
}

// Edges starts work on the planes next to the ghosts, and moves on to the new field.
func (s *Solver) Edges() error {
	err := s.Group.Each(func(i int, q *devmgr.Queue) error {
		below, above := s.Ghosts(i)
		lo, hi := s.interior(i)
		if err := s.update(i, q, 0, lo, below, above); err != nil {
			return err
		}
		return s.update(i, q, hi, s.planes(i), below, above)
	})
	s.Field, s.next = s.next, s.Field
	return err
}

// Ghosts gives the ghost planes of device i. Each is empty if it is beyond a wall, or the device has no planes.
func (s *Solver) Ghosts(i int) (below, above buffer) {
	part := s.Field.Part(i)
	lo, hi := s.Field.Range(i)
	if lo < hi && lo > 0 {
		below = part.Slice(0, s.area())
	}
	if lo < hi && hi < s.Size {
		above = part.Slice(part.Len()-s.area(), part.Len())
	}
	return below, above
}

func (s *Solver) planes(i int) int {
	lo, hi := s.Field.Range(i)
	return hi - lo
}

// interior gives those of a device's planes that need no ghost, counting from its first.
func (s *Solver) interior(i int) (lo, hi int) {
	below, above := s.Ghosts(i)
	hi = s.planes(i)
	if below.Len() != 0 {
		lo++
	}
	if above.Len() != 0 {
		hi--
	}
	return lo, max(lo, hi)
}

func (s *Solver) update(i int, q *devmgr.Queue, lo, hi int, below, above buffer) error {
	grid := devmgr.Range(s.Size, s.Size, (hi-lo+depth-1)/depth)
	return q.Launch(s.kernels[i], grid, s.next.Interior(i), s.Field.Interior(i), below, above,
		int32(s.Size), int32(s.planes(i)), int32(lo), int32(hi), s.rate)
}

// Result compares the field with the analytic solution after the problem's last step. It waits for the devices.
func (s *Solver) Result() (r Result, err error) {
	got := make([]float32, s.area())
	want := make([]float32, s.area())
	err = s.eachPlane(func(q *devmgr.Queue, plane buffer, z int) error {
		if err := devmgr.Download(q, got, plane); err != nil {
			return err
		}
		s.exact(want, z, s.Steps)
		r = r.Merge(compare(got, want, z))
		return nil
	})
	if _, ranks := s.Group.Rank(); err != nil || ranks == 1 {
		return r, err
	}
	if r.Error, err = overRanks(s.Group, group.OpMax, r.Error); err != nil {
		return r, err
	}
	r.Hash, err = overRanks(s.Group, group.OpSum, r.Hash)
	return r, err
}

// overRanks gives the sum or the greatest of a number that each rank has, and that is not negative.
func overRanks[T float64 | uint64](g *group.Group, op group.Op, own T) (_ T, err error) {
	each, err := group.Alloc[T](g, 1)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, each.Free()) }()

	err = g.Each(func(i int, q *devmgr.Queue) error {
		if i == 0 {
			return devmgr.Upload(q, each[i], []T{own})
		}
		return devmgr.Fill(q, each[i], 0)
	})
	if err != nil {
		return 0, err
	}
	if err := group.AllReduce(g, op, each); err != nil {
		return 0, err
	}
	result := make([]T, 1)
	err = devmgr.Download(g.Queues()[0], result, each[0])
	return result[0], err
}
