package group

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Buffers is a buffer on each device of a group, such as the result of Dot.
type Buffers[T any] []devmgr.Buffer[T]

// Alloc takes n elements on each device, as [devmgr.Alloc] does. The caller frees them.
func Alloc[T any](g *Group, n int) (Buffers[T], error) {
	each, err := allocEach(g, devmgr.Alloc[T], func(int) int { return n })
	return each, g.conclude("group.Alloc", err)
}

func allocEach[T any](g *Group, alloc func(*devmgr.Queue, int) (devmgr.Buffer[T], error), length func(i int) int,
) (Buffers[T], error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	each := make(Buffers[T], len(g.queues))
	for i, q := range g.queues {
		var err error
		if each[i], err = alloc(q, length(i)); err != nil {
			return nil, errors.Join(err, each.Free())
		}
	}
	return each, nil
}

// Len counts the elements of device i's buffer. It is 0 if there is no such buffer.
func (each Buffers[T]) Len(i int) int {
	if i < 0 || i >= len(each) {
		return 0
	}
	return each[i].Len()
}

// Resize is [devmgr.Resize] on each of this rank's devices, to a length such as [Routing.Arrivals] or the Len of other
// Buffers. Nil Buffers may be resized, so a container needs no first Alloc. After an error, every buffer has the length
// and the elements that it had, but views of it may have ended.
func (each *Buffers[T]) Resize(g *Group, length func(i int) int) error {
	const call = "group.Buffers.Resize"
	switch err := g.check(); {
	case err != nil:
		return g.conclude(call, err)
	case each == nil || length == nil:
		return wrap(call, errclass.Invalidf("the pointer or the function is nil"))
	case len(*each) == 0:
		*each = make(Buffers[T], len(g.queues))
	}
	if err := checkOwn(g, *each, "buffers"); err != nil {
		return g.conclude(call, err)
	}
	var oldRoom, newRoom [usualSize]int
	old, wanted := oldRoom[:0], newRoom[:0]
	for i, b := range *each {
		if old, wanted = append(old, b.Len()), append(wanted, length(i)); wanted[i] < 0 {
			return g.conclude(call, errclass.Invalidf("the length of buffer %d is %d", i, wanted[i]))
		}
	}
	// Whatever can fail comes first, and drops no element. A buffer that is to shrink keeps its length there, which
	// refuses a view, and gives one that a graph holds a copy that can shrink in place.
	for i := range *each {
		var err error
		if wanted[i] != old[i] {
			(*each)[i], err = devmgr.Resize(g.queues[i], (*each)[i], max(old[i], wanted[i]))
		}
		if err != nil {
			return g.conclude(call, errors.Join(err, each.shrink(g, old)))
		}
	}
	return g.conclude(call, each.shrink(g, wanted))
}

func (each Buffers[T]) shrink(g *Group, lengths []int) (err error) {
	for i := 0; i < len(each) && err == nil; i++ {
		if lengths[i] < each[i].Len() {
			each[i], err = devmgr.Resize(g.queues[i], each[i], lengths[i])
		}
	}
	return err
}

// Free frees every buffer, and returns all their errors.
func (each Buffers[T]) Free() (err error) {
	for _, b := range each {
		err = errors.Join(err, b.Free())
	}
	return err
}

// checkOwn refuses buffers that are not one on each device, in its own memory.
func checkOwn[T any](g *Group, each []devmgr.Buffer[T], what string) error {
	if err := g.checkCount(len(each)); err != nil {
		return fmt.Errorf("the %s: %w", what, err)
	}
	for i, b := range each {
		if d := b.Device(); d != nil && d != g.device(i) {
			return errclass.Invalidf("the %s: buffer %d is on %s, and must be on %s", what, i, d, g.device(i))
		}
		if err := builtin.Check(g.device(i), b, b.Len()); err != nil {
			return fmt.Errorf("the %s: buffer %d: %w", what, i, err)
		}
	}
	return nil
}

func (g *Group) checkCount(buffers int) error {
	if buffers != len(g.queues) {
		return errclass.Invalidf("it is given %s for %s", counted(buffers, "buffer"), counted(len(g.queues), "device"))
	}
	return nil
}
