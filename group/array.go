package group

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/job"
)

// Array is elements of type T, divided among the devices of a group. It may be used with any group that has the same
// devices in the same order. In a World, each rank holds only the parts of its own devices.
type Array[T any] struct {
	layout  Layout
	devices []*devmgr.Device
	parts   Buffers[T]
	// starts has the first plane of every part of the whole group, and then the number of planes. This rank's parts
	// begin with the one numbered first.
	starts []int
	first  int
	job    *job.Job // nil unless the array is a world's
	detail string   // tells the array from the world's others, alike on every rank

	exchange *transport
	sums     sumPlan
	freed    atomic.Bool
}

// NewArray takes an array from the pools of a group's devices, and has its queues zero it, ghosts included. The caller
// frees it. The first array with ghosts on a split device blocks while a kernel is built.
func NewArray[T any](g *Group, l Layout) (*Array[T], error) {
	const call = "group.NewArray"
	if err := g.check(); err != nil {
		return nil, g.conclude(call, err)
	}
	first, parts := g.Parts()
	starts, err := l.divide(parts)
	if err != nil {
		return nil, g.conclude(call, err)
	}
	a := &Array[T]{layout: l, starts: starts, first: first}
	if g.world != nil {
		a.job = g.world.Job()
		a.detail = fmt.Sprintf("for array %d of world %q, of %s %+v", g.world.arrays.Load()+1, g.world.queue,
			reflect.TypeFor[T](), l)
	}
	if err := a.allocate(g); err != nil {
		return nil, g.conclude(call, errors.Join(err, a.release()))
	}
	if g.world != nil {
		g.world.arrays.Add(1)
		g.note(call, a.detail)
	}
	return a, nil
}

func (a *Array[T]) allocate(g *Group) (err error) {
	a.parts, err = allocEach(g, devmgr.Alloc[T], func(i int) int {
		return (a.starts[a.first+i+1] - a.starts[a.first+i] + 2*a.layout.Ghosts) * a.layout.PlaneLen
	})
	for i := 0; i < len(a.parts) && err == nil; i++ {
		a.devices = append(a.devices, g.device(i))
		err = devmgr.Fill(g.queues[i], devmgr.Cast[byte](a.parts[i]), 0)
	}
	if err == nil {
		a.exchange, err = newTransport(g, callExchange, a.detail, a.ghostParcels(g))
	}
	if err == nil {
		err = a.sums.plan(g, a.starts, a.layout.PlaneLen)
	}
	return err
}

func (a *Array[T]) release() error {
	return errors.Join(a.parts.Free(), a.exchange.free(), a.sums.cutTiles.Free())
}

// Range gives the planes of this rank's device i, from lo up to hi, by their numbers in the whole array. There may be
// none.
func (a *Array[T]) Range(i int) (lo, hi int) {
	if a == nil || i < 0 || i >= len(a.parts) {
		return 0, 0
	}
	return a.starts[a.first+i], a.starts[a.first+i+1]
}

// Starts gives the first plane of every part of the whole group, and then the number of planes, in a new slice. So part
// p has the planes from Starts()[p] up to Starts()[p+1], on whichever rank it lies.
func (a *Array[T]) Starts() []int {
	if a == nil {
		return nil
	}
	return slices.Clone(a.starts)
}

// Part is a view of device i's planes, with the ghost planes before and after them. A part with no planes has its
// ghosts all the same. An i that is out of range surfaces as an error when the view is used.
func (a *Array[T]) Part(i int) devmgr.Buffer[T] {
	if a == nil || i < 0 || i >= len(a.parts) {
		return *engine.With(new(devmgr.Buffer[T]), engine.View{}.Spoilt(a.noSuchPart(i)))
	}
	return a.parts[i].Slice(0, a.parts[i].Len())
}

func (a *Array[T]) noSuchPart(i int) error {
	if a == nil {
		return errNilArray
	}
	return errclass.Invalidf("the view is of an array's part %d, and this process has %s; "+
		"they count from 0 on each rank", i, counted(len(a.parts), "device"))
}

// Interior is Part without the ghosts.
func (a *Array[T]) Interior(i int) devmgr.Buffer[T] {
	lo, hi := a.Range(i)
	return a.planes(i, lo, hi)
}

// planes is a view of some planes of a part, by their numbers in the whole array. Ghosts go on from the part's own.
func (a *Array[T]) planes(i, from, to int) devmgr.Buffer[T] {
	if a == nil {
		return a.Part(i)
	}
	lo, _ := a.Range(i)
	first := lo - a.layout.Ghosts
	return a.Part(i).Slice((from-first)*a.layout.PlaneLen, (to-first)*a.layout.PlaneLen)
}

// SetName names the array's memory on every device, as [devmgr.Buffer.SetName] does.
func (a *Array[T]) SetName(name string) (err error) {
	if a == nil {
		return wrap("group.Array.SetName", errNilArray)
	}
	for i := 0; i < len(a.parts) && err == nil; i++ {
		err = a.parts[i].SetName(name)
	}
	return wrap("group.Array.SetName", err)
}

// Free gives the array's memory back to the pools. It is safe while queued work still uses the array, and does nothing
// to a nil array.
func (a *Array[T]) Free() error {
	if a == nil {
		return nil
	}
	if a.freed.Swap(true) {
		return wrap("group.Array.Free", errFreed)
	}
	return wrap("group.Array.Free", a.release())
}

var (
	errNilArray = errclass.Invalidf("the array is nil, or was not made by NewArray")
	errFreed    = errclass.New(devmgr.ErrFreed, "the array has been freed")
)

// check refuses a group that cannot be used, or cannot use the array.
func (a *Array[T]) check(g *Group) error {
	switch err := g.check(); {
	case err != nil:
		return err
	case a == nil || a.parts == nil:
		return errNilArray
	case a.freed.Load():
		return errFreed
	case g.world == nil && a.job != nil:
		return errclass.Invalidf("the array is divided among several ranks, and the group has only this one's devices")
	case g.world != nil && a.job == nil:
		return errclass.Invalidf("the array is this rank's alone, and the group is a world of several")
	case len(a.devices) != len(g.queues):
		return errclass.Invalidf("the array has %s and the group %s", counted(len(a.devices), "part"),
			counted(len(g.queues), "device"))
	}
	for i, d := range a.devices {
		if d != g.device(i) {
			return errclass.Invalidf("part %d of the array is on %s, and that queue of the group on %s",
				i, d, g.device(i))
		}
	}
	return nil
}
