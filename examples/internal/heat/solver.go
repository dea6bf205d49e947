package heat

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
)

// Solver holds some planes of the cube on a group of devices. A step is Interior, during which the caller fills the
// ghosts of Field, and then Edges. One goroutine at a time may use it.
type Solver struct {
	Problem
	Group *group.Group
	Field *group.Array[float32]

	next    *group.Array[float32]
	kernels []*devmgr.Kernel
	first   int // the cube's number for the array's first plane
}

// NewSolver puts the starting field's planes from lo up to hi on the devices. The caller frees the solver.
func NewSolver(g *group.Group, p Problem, lo, hi int) (s *Solver, err error) {
	s = &Solver{Problem: p, Group: g, first: lo}
	layout := group.Layout{Planes: hi - lo, PlaneLen: p.Size * p.Size, Ghosts: 1}
	if s.kernels, err = g.BuildKernel(source, "diffuse"); err == nil {
		s.Field, err = group.NewArray[float32](g, layout)
	}
	if err == nil {
		s.next, err = group.NewArray[float32](g, layout)
	}
	if err == nil {
		values := make([]float32, layout.PlaneLen)
		err = s.eachPlane(func(q *devmgr.Queue, plane devmgr.Buffer[float32], z int) error {
			p.exact(values, z, 0)
			return devmgr.Upload(q, plane, values)
		})
	}
	if err != nil {
		return nil, errors.Join(err, s.Free())
	}
	return s, nil
}

// eachPlane goes plane by plane, since the host may have less memory than the devices.
func (s *Solver) eachPlane(f func(q *devmgr.Queue, plane devmgr.Buffer[float32], z int) error) error {
	return s.Group.Each(func(i int, q *devmgr.Queue) (err error) {
		lo, hi := s.Field.Range(i)
		for z, area := lo, s.Size*s.Size; z < hi && err == nil; z++ {
			err = f(q, s.Field.Interior(i).Slice((z-lo)*area, (z-lo+1)*area), s.first+z)
		}
		return err
	})
}

// Ghosts gives the ghost planes of device i. Each is empty if it is beyond a wall, or the device has no planes.
func (s *Solver) Ghosts(i int) (below, above devmgr.Buffer[float32]) {
	part, area := s.Field.Part(i), s.Size*s.Size
	if lo, hi := s.Field.Range(i); lo < hi {
		below = part.Slice(0, min(s.first+lo, 1)*area)
		above = part.Slice(part.Len()-min(s.Size-s.first-hi, 1)*area, part.Len())
	}
	return below, above
}

// Interior starts work on the planes that need no ghost. On a lone device that is all of them.
func (s *Solver) Interior() error {
	return s.Group.Each(func(i int, q *devmgr.Queue) error {
		lo, hi, _ := s.interior(i)
		return s.update(i, q, lo, hi, devmgr.Buffer[float32]{}, devmgr.Buffer[float32]{})
	})
}

// Edges starts work on the planes next to the ghosts, and moves on to the new field.
func (s *Solver) Edges() error {
	err := s.Group.Each(func(i int, q *devmgr.Queue) error {
		below, above := s.Ghosts(i)
		lo, hi, planes := s.interior(i)
		return errors.Join(s.update(i, q, 0, lo, below, above), s.update(i, q, hi, planes, below, above))
	})
	s.Field, s.next = s.next, s.Field
	return err
}

// interior gives those of a device's planes that need no ghost, and how many it has in all.
func (s *Solver) interior(i int) (lo, hi, planes int) {
	below, above := s.Ghosts(i)
	lo, planes = min(below.Len(), 1), s.Field.Interior(i).Len()/(s.Size*s.Size)
	return lo, max(lo, planes-min(above.Len(), 1)), planes
}

func (s *Solver) update(i int, q *devmgr.Queue, lo, hi int, below, above devmgr.Buffer[float32]) error {
	_, _, planes := s.interior(i)
	return q.Launch(s.kernels[i], devmgr.Range(s.Size, s.Size, (hi-lo+depth-1)/depth), s.next.Interior(i),
		s.Field.Interior(i), below, above, int32(s.Size), int32(planes), int32(lo), int32(hi), s.rate)
}

// Result compares the field with the analytic solution after the problem's last step. It waits for the devices.
func (s *Solver) Result() (r Result, err error) {
	got, want := make([]float32, s.Size*s.Size), make([]float32, s.Size*s.Size)
	err = s.eachPlane(func(q *devmgr.Queue, plane devmgr.Buffer[float32], z int) error {
		err := devmgr.Download(q, got, plane)
		s.exact(want, z, s.Steps)
		r = r.Merge(compare(got, want, z))
		return err
	})
	return r, err
}

// Free gives back the solver's memory.
func (s *Solver) Free() error { return errors.Join(s.Field.Free(), s.next.Free()) }
