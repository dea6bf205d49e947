package lj

import (
	"cmp"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// arrays is what each part holds. All but the lists change their lengths as atoms come and go.
type arrays struct {
	// These have an element for each atom that the part owns.
	atoms    group.Buffers[atom]
	cells    group.Buffers[uint32]
	owners   group.Buffers[int32]
	energies group.Buffers[int64]
	// Each atom makes copies of its site, which go to the parts that are its readers.
	copies  group.Buffers[site]
	readers group.Buffers[int32]
	ghosts  *group.Routing
	// These are the sites of the part's own atoms and of its ghosts, and where those of each cell lie.
	sites group.Buffers[site]
	lists group.Buffers[[2]int32]
}

// Free releases the memory.
func (a *arrays) Free() error {
	return errors.Join(a.atoms.Free(), a.cells.Free(), a.owners.Free(), a.energies.Free(), a.copies.Free(),
		a.readers.Free(), a.ghosts.Free(), a.sites.Free(), a.lists.Free())
}

// fit gives the other arrays the lengths that go with the atoms.
func (l *Liquid) fit() error {
	copies := func(i int) int { return siteCopies * l.atoms.Len(i) }
	return cmp.Or(l.owners.Resize(l.g, l.atoms.Len), l.energies.Resize(l.g, l.atoms.Len),
		l.copies.Resize(l.g, copies), l.readers.Resize(l.g, copies))
}

// migrate takes each atom to the part that owns its cell.
func (l *Liquid) migrate() error {
	routing, err := group.NewRouting(l.g, l.owners)
	if err != nil {
		return err
	}
	return cmp.Or(move(l.g, routing, &l.atoms), move(l.g, routing, &l.cells), routing.Free())
}

// move replaces an array with what arrives by a routing.
func move[T any](g *group.Group, routing *group.Routing, array *group.Buffers[T]) error {
	var arrived group.Buffers[T]
	resizeErr := arrived.Resize(g, routing.Arrivals) // if this fails, Send refuses too, and so tells the other ranks
	if err := cmp.Or(resizeErr, group.Send(g, routing, arrived, *array)); err != nil {
		return errors.Join(err, arrived.Free())
	}
	old := *array
	*array = arrived
	return old.Free()
}

// sort orders a part's atoms by cell. Routings and the sort both keep the order of equals, so however the cube is
// divided, a cell's atoms lie in one order and their forces add up to the same bits.
func (l *Liquid) sort(i int, q *devmgr.Queue) error {
	return ops.SortByKey(q, l.cells[i], l.atoms[i])
}

// findGhosts makes the routing that serves every step until the atoms next migrate.
func (l *Liquid) findGhosts() error {
	routing, err := group.NewRouting(l.g, l.readers)
	if err != nil {
		return err
	}
	old := l.ghosts
	l.ghosts = routing
	return cmp.Or(old.Free(), l.sites.Resize(l.g, routing.Arrivals))
}

// refreshGhosts brings each part's sites up to date. They arrive part by part, and so in the order of their cells.
func (l *Liquid) refreshGhosts() error {
	return group.Send(l.g, l.ghosts, l.sites, l.copies)
}
