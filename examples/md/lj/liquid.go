// Package lj is the solver of examples/md, which the benchmarks run too. Each part of a group holds the atoms of a slab
// of the cube, sorted by cell, and ghosts of those in the planes of cells on either side.
package lj

import (
	"cmp"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// StepsPerRound is how long atoms stay in their cells and parts.
const StepsPerRound = 10

// Liquid is a simulation. It is not safe across goroutines.
type Liquid struct {
	g       *group.Group
	slabs   []slab
	kernels map[string][]*devmgr.Kernel

	atoms, spare group.Buffers[atom]
	// The first ghosts come down from above, and the second up from below.
	ghosts   [2]group.Buffers[atom]
	edges    [2]*group.Routing
	to       group.Buffers[int32]
	keys     group.Buffers[uint64]
	lists    group.Buffers[[2]int32]
	energies group.Buffers[int64]
}

// New starts from a lattice with size unit cells a side. The caller frees the liquid, even after an error.
func New(g *group.Group, size int) (l *Liquid, err error) {
	l = &Liquid{g: g, kernels: map[string][]*devmgr.Kernel{}}
	for name := range source.Go {
		if l.kernels[name], err = g.BuildKernel(source, name); err != nil {
			return l, err
		}
	}
	first, parts := g.Parts()
	return l, g.Each(func(i int, q *devmgr.Queue) error {
		s := slabOf(size, first+i, parts)
		l.slabs = append(l.slabs, s)
		lo, hi := devmgr.Divide(Atoms(size), first+i, parts)
		return cmp.Or(fit(q, &l.lists, i, int((s.Hi-s.Lo+2)*s.Cells*s.Cells)),
			fit(q, &l.atoms, i, hi-lo), devmgr.Upload(q, l.atoms[i], lattice(size, lo, hi)))
	})
}

// Free releases the liquid's memory.
func (l *Liquid) Free() error {
	return errors.Join(l.atoms.Free(), l.spare.Free(), l.ghosts[0].Free(), l.ghosts[1].Free(), l.edges[0].Free(),
		l.edges[1].Free(), l.to.Free(), l.keys.Free(), l.lists.Free(), l.energies.Free())
}

// fit gives device i's buffer n elements, making it the first time.
func fit[T any](q *devmgr.Queue, each *group.Buffers[T], i, n int) (err error) {
	if i == len(*each) {
		*each = append(*each, devmgr.Buffer[T]{})
	}
	(*each)[i], err = devmgr.Resize(q, (*each)[i], n)
	return err
}

// forAtoms launches a kernel over the atoms of device i.
func (l *Liquid) forAtoms(q *devmgr.Queue, i int, name string, args ...any) error {
	return q.Launch(l.kernels[name][i], devmgr.Range(l.atoms[i].Len()), append([]any{l.slabs[i], l.atoms[i]}, args...)...)
}

// route sends the atoms to where a kernel says, and makes dst fit them. The caller frees the routing.
func (l *Liquid) route(dst *group.Buffers[atom], kernel string, args ...any) (r *group.Routing, err error) {
	err = l.g.Each(func(i int, q *devmgr.Queue) error {
		return cmp.Or(fit(q, &l.to, i, l.atoms[i].Len()), l.forAtoms(q, i, kernel, append([]any{l.to[i]}, args...)...))
	})
	if err == nil {
		r, err = group.NewRouting(l.g, l.to)
	}
	if err == nil {
		err = l.g.Each(func(i int, q *devmgr.Queue) error { return fit(q, dst, i, r.Arrivals(i)) })
	}
	if err != nil {
		return r, err
	}
	return r, group.Send(l.g, r, *dst, l.atoms)
}

// makeCells moves each atom to its part and its cell, and finds the ghosts.
func (l *Liquid) makeCells() error {
	migration, err := l.route(&l.spare, "locate")
	if err := cmp.Or(err, migration.Free()); err != nil {
		return err
	}
	l.atoms, l.spare = l.spare, l.atoms
	err = l.g.Each(func(i int, q *devmgr.Queue) error {
		return cmp.Or(fit(q, &l.energies, i, l.atoms[i].Len()), fit(q, &l.keys, i, l.atoms[i].Len()),
			l.forAtoms(q, i, "key", l.keys[i]), ops.SortByKey(q, l.keys[i], l.atoms[i]))
	})
	for up := 0; up < 2 && err == nil; up++ {
		if err = l.edges[up].Free(); err == nil {
			l.edges[up], err = l.route(&l.ghosts[up], "edge", int32(up))
		}
	}
	if err != nil {
		return err
	}
	return l.g.Each(func(i int, q *devmgr.Queue) error {
		own, above, below := l.atoms[i], l.ghosts[0][i], l.ghosts[1][i]
		return q.Launch(l.kernels["list"][i], devmgr.Range(l.lists[i].Len()), l.slabs[i], l.lists[i],
			own, int32(own.Len()), below, int32(below.Len()), above, int32(above.Len()))
	})
}

func (l *Liquid) step() error {
	return cmp.Or(l.g.Each(func(i int, q *devmgr.Queue) error {
		return cmp.Or(l.forAtoms(q, i, "kick", l.ghosts[1][i], l.ghosts[0][i], l.lists[i], l.energies[i]),
			l.forAtoms(q, i, "drift"))
	}), group.Send(l.g, l.edges[0], l.ghosts[0], l.atoms), group.Send(l.g, l.edges[1], l.ghosts[1], l.atoms))
}

// Round makes the cells, and then submits StepsPerRound steps.
func (l *Liquid) Round() error {
	return l.g.Batch(func() error {
		err := l.makeCells()
		for n := 0; n < StepsPerRound && err == nil; n++ {
			err = l.step()
		}
		return err
	})
}

// Measure follows a Round. It gives the total energy, and a checksum of every atom's bits.
func (l *Liquid) Measure() (energy float64, checksum uint64, err error) {
	sums, err := group.Alloc[int64](l.g, 2)
	if err != nil {
		return 0, 0, err
	}
	var got [2]int64
	err = cmp.Or(l.g.Each(func(i int, q *devmgr.Queue) error {
		return cmp.Or(ops.Sum(q, sums[i].Slice(0, 1), l.energies[i]),
			ops.Sum(q, sums[i].Slice(1, 2), devmgr.Cast[int64](l.atoms[i])))
	}), group.AllReduce(l.g, group.OpSum, sums), devmgr.Download(l.g.Queues()[0], got[:], sums[0]), sums.Free())
	return float64(got[0]) / energyUnits, uint64(got[1]), err
}
