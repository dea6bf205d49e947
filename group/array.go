package group

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// parallelBytes is the size from which the devices' parts are transferred at the same time, over their own links.
const parallelBytes = 1 << 20

// Buffers is a buffer on each device of a group, such as the result of Dot.
type Buffers[T any] []devmgr.Buffer[T]

// Alloc takes n elements on each device, as [devmgr.Alloc] does. The caller frees them.
func Alloc[T any](g *Group, n int) (Buffers[T], error) {
	each, err := allocEach[T](g, func(int) int { return n })
	return each, wrap("group.Alloc", err)
}

func allocEach[T any](g *Group, length func(i int) int) (Buffers[T], error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	each := make(Buffers[T], len(g.queues))
	for i, q := range g.queues {
		var err error
		if each[i], err = devmgr.Alloc[T](q, length(i)); err != nil {
			return nil, errors.Join(err, each.Free())
		}
	}
	return each, nil
}

// Free frees every buffer, and returns all their errors.
func (each Buffers[T]) Free() (err error) {
	for _, b := range each {
		err = errors.Join(err, b.Free())
	}
	return err
}

// Layout is the shape of an Array. It is divided among the devices by whole planes, as [devmgr.Divide] does, and each
// part has ghost planes on both sides, for copies of the planes that lie there.
type Layout struct {
	// Planes may be 0. PlaneLen is the elements in a plane, at least 1. Ghosts is the ghost planes on each side.
	Planes, PlaneLen, Ghosts int
	// Periodic makes the first plane follow the last. Otherwise Exchange leaves the ghosts beyond the ends alone, so
	// they can hold boundary values.
	Periodic bool
}

func (l Layout) check() error {
	if l.Planes < 0 || l.PlaneLen < 1 || l.Ghosts < 0 {
		return errclass.Invalidf("the layout is %+v; PlaneLen must be positive, and nothing negative", l)
	}
	if most := math.MaxInt / 4 / l.PlaneLen; l.Planes > most || l.Ghosts > most {
		return fmt.Errorf("%w: %w", devmgr.ErrOutOfMemory,
			errclass.Invalidf("the layout %+v is more than any memory holds", l))
	}
	return nil
}

// Array is elements of type T, divided among the devices of a group. It may be used with any group that has the same
// devices in the same order.
type Array[T any] struct {
	layout  Layout
	devices []*devmgr.Device
	parts   Buffers[T]
	duties  []duty[T] // for each device
	freed   atomic.Bool
}

// NewArray takes an array from the pools of a group's devices, and has its queues zero it, ghosts included. The caller
// frees it. The first array with ghosts on a split device blocks while a kernel is built.
func NewArray[T any](g *Group, l Layout) (*Array[T], error) {
	const call = "group.NewArray"
	if err := l.check(); err != nil {
		return nil, wrap(call, err)
	}
	parts, err := allocEach[T](g, func(i int) int {
		lo, hi := devmgr.Divide(l.Planes, i, len(g.queues))
		return (hi - lo + 2*l.Ghosts) * l.PlaneLen
	})
	if err != nil {
		return nil, g.conclude(call, err)
	}
	a := &Array[T]{layout: l, parts: parts}
	for i, q := range g.queues {
		a.devices = append(a.devices, q.Device())
		if err := devmgr.Fill(q, devmgr.Cast[byte](parts[i]), 0); err != nil {
			return nil, g.conclude(call, errors.Join(err, parts.Free()))
		}
	}
	if err := a.planExchange(g); err != nil {
		return nil, wrap(call, errors.Join(err, parts.Free()))
	}
	return a, nil
}

// Range gives the planes of device i, from lo up to hi. There may be none.
func (a *Array[T]) Range(i int) (lo, hi int) {
	if a == nil {
		return 0, 0
	}
	return devmgr.Divide(a.layout.Planes, i, len(a.parts))
}

// Part is a view of device i's planes, with the ghost planes before and after them. A part with no planes has its
// ghosts all the same. An i that is out of range surfaces as an error when the view is used.
func (a *Array[T]) Part(i int) devmgr.Buffer[T] {
	if a == nil || i < 0 || i >= len(a.parts) {
		return devmgr.Buffer[T]{}.Slice(0, -1)
	}
	return a.parts[i].Slice(0, a.parts[i].Len())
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
	return wrap("group.Array.Free", a.parts.Free())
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
	case len(a.devices) != len(g.queues):
		return errclass.Invalidf("the array has %d parts and the group %d devices", len(a.devices), len(g.queues))
	}
	for i, d := range a.devices {
		if d != g.device(i) {
			return errclass.Invalidf("part %d of the array is on %s, and that queue of the group on %s",
				i, d, g.device(i))
		}
	}
	return nil
}

func (a *Array[T]) division() builtin.Division {
	return builtin.Division{Planes: a.layout.Planes, PlaneLen: a.layout.PlaneLen, Parts: len(a.parts)}
}

// Upload copies src, which has all the planes and no ghosts, to the array. It blocks as [devmgr.Upload] does, and
// leaves the ghosts alone.
func Upload[T any](g *Group, dst *Array[T], src []T) error {
	const call = "group.Upload"
	defer g.region(call).End()
	return g.conclude(call, dst.transfer(g, src, true))
}

// Download copies all the planes of the array, with no ghosts, to dst. It blocks until dst is filled.
func Download[T any](g *Group, dst []T, src *Array[T]) error {
	const call = "group.Download"
	defer g.region(call).End()
	return g.conclude(call, src.transfer(g, dst, false))
}

func (a *Array[T]) transfer(g *Group, host []T, upload bool) (err error) {
	if err := a.check(g); err != nil {
		return err
	}
	if err := g.cores[0].CheckRealCommand(); err != nil { // here, since other goroutines may make the transfers
		return err
	}
	if n := a.layout.Planes * a.layout.PlaneLen; len(host) != n {
		return errclass.Invalidf("the slice has %d elements, and the array %d without its ghosts", len(host), n)
	}
	if len(a.parts) > 1 && uintptr(len(host))*unsafe.Sizeof(host[0]) >= parallelBytes {
		return g.atOnce(func(i int) error { return a.transferPart(g, i, host, upload) })
	}
	for i := 0; i < len(a.parts) && err == nil; i++ {
		err = a.transferPart(g, i, host, upload)
	}
	return err
}

func (a *Array[T]) transferPart(g *Group, i int, host []T, upload bool) error {
	lo, hi := a.Range(i)
	host = host[lo*a.layout.PlaneLen : hi*a.layout.PlaneLen]
	if upload {
		return devmgr.Upload(g.queues[i], a.Interior(i), host)
	}
	return devmgr.Download(g.queues[i], host, a.Interior(i))
}
