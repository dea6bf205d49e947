// Package lj is the solver of examples/md, which the benchmarks run too. Each part of a group owns the atoms of a slab
// of the cube, sorted by cell, and sees ghosts of those in the planes of cells on either side. All that moves atoms
// between parts or arrays is in plumbing.go.
package lj

import (
	"cmp"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// StepsPerRound is how long atoms stay in their cells and parts.
const StepsPerRound = 10

// Liquid is a simulation. It is not safe across goroutines.
type Liquid struct {
	arrays
	g       *group.Group
	slabs   []slab
	kernels map[string][]*devmgr.Kernel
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
	var atoms [][]atom
	for i := range g.Queues() {
		l.slabs = append(l.slabs, slabOf(size, first+i, parts))
		atoms = append(atoms, lattice(size, first+i, parts))
	}
	err = cmp.Or(l.atoms.Resize(g, func(i int) int { return len(atoms[i]) }), l.cells.Resize(g, l.atoms.Len),
		l.lists.Resize(g, func(i int) int { return l.slabs[i].listed() }), l.fit())
	if err != nil {
		return l, err
	}
	return l, g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Upload(q, l.atoms[i], atoms[i]) })
}

// Round makes the cells, and then submits StepsPerRound steps.
func (l *Liquid) Round() error {
	return l.g.Batch(func() error {
		err := inTurn(l.each(l.locate), l.migrate, l.each(l.sort), l.fit, l.each(l.address), l.findGhosts,
			l.refreshGhosts, l.each(l.list), l.each(l.advance))
		for n := 1; n < StepsPerRound && err == nil; n++ {
			err = inTurn(l.refreshGhosts, l.each(l.advance))
		}
		return err
	})
}

func inTurn(stages ...func() error) error {
	for _, stage := range stages {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Liquid) each(f func(int, *devmgr.Queue) error) func() error {
	return func() error { return l.g.Each(f) }
}

func (l *Liquid) locate(i int, q *devmgr.Queue) error {
	return q.Launch(l.kernels["locate"][i], devmgr.Range(l.atoms.Len(i)), l.slabs[i], l.atoms[i], l.cells[i],
		l.owners[i])
}

func (l *Liquid) address(i int, q *devmgr.Queue) error {
	return q.Launch(l.kernels["address"][i], devmgr.Range(l.atoms.Len(i)), l.slabs[i], l.atoms[i], l.cells[i],
		l.copies[i], l.readers[i])
}

func (l *Liquid) list(i int, q *devmgr.Queue) error {
	return q.Launch(l.kernels["list"][i], devmgr.Range(l.lists.Len(i)), l.slabs[i], l.lists[i], l.sites[i],
		int32(l.sites.Len(i)))
}

func (l *Liquid) advance(i int, q *devmgr.Queue) error {
	return q.Launch(l.kernels["advance"][i], devmgr.Range(l.atoms.Len(i)), l.slabs[i], l.atoms[i], l.cells[i],
		l.copies[i], l.sites[i], l.lists[i], l.energies[i])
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
