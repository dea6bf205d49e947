package group

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/ops"
)

// Op is a way to reduce numbers to one. NaN, signed zeros and overflow are as in package ops.
type Op int

// The operations.
const (
	OpSum = Op(builtin.Sum)
	OpMin = Op(builtin.Min)
	OpMax = Op(builtin.Max)
)

var callSum, callDot, callMin, callMax builtin.Call = "group.Sum", "group.Dot", "group.Min", "group.Max"

// Sum adds up an array, without its ghosts, and writes the result to each[i] on every device i. Each of those buffers
// has one element, as from Alloc[T](g, 1). The bits are those that [ops.Sum] gives for the whole array on one device of
// that kind, however many devices and ranks there are.
func Sum[T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	return reduceArray(g, &callSum, builtin.Sum, each, a)
}

// Min finds the least element as [ops.Min] does, and writes it to each as [Sum] does.
func Min[T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	return reduceArray(g, &callMin, builtin.Min, each, a)
}

// Max finds the greatest element as [ops.Max] does, and writes it to each as [Sum] does.
func Max[T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	return reduceArray(g, &callMax, builtin.Max, each, a)
}

func reduceArray[T ops.Number](g *Group, call *builtin.Call, op builtin.Op, each []devmgr.Buffer[T], a *Array[T],
) error {
	defer g.region(*call).End()
	err := a.check(g)
	if err == nil {
		err = reduction[T]{call: call, op: op, a: a}.run(g, each)
	}
	return g.concludeCollective(*call, err)
}

// Dot is Sum for the products of two arrays with the same layout, and gives the bits of [ops.Dot].
func Dot[T ops.Number](g *Group, each []devmgr.Buffer[T], a, b *Array[T]) error {
	defer g.region(callDot).End()
	err := a.check(g)
	if err == nil {
		err = b.check(g)
	}
	if err == nil && a.layout != b.layout {
		err = errclass.Invalidf("the arrays have different layouts: %+v and %+v", a.layout, b.layout)
	}
	if err == nil {
		err = reduction[T]{call: &callDot, op: builtin.Sum, a: a, b: b}.run(g, each)
	}
	return g.concludeCollective(callDot, err)
}

// sumPlan is how the tiles of an array lie among its parts and its ranks.
type sumPlan struct {
	parts, ranks builtin.Division
	// own is the length of the messages of this rank's parts.
	own int
	// cutTiles has the CutTiles of parts, on the first device. Over several ranks it is empty, since the CPU has
	// reduced those by the time that a device finishes the sum.
	cutTiles devmgr.Buffer[int32]
}

func (s *sumPlan) plan(g *Group, starts []int, planeLen int) (err error) {
	for _, plane := range starts {
		s.parts = append(s.parts, plane*planeLen)
	}
	first, _ := g.Parts()
	for i := range g.queues {
		s.own += s.parts.Message(first + i).Len()
	}
	if g.world != nil {
		for _, part := range g.world.firstParts {
			s.ranks = append(s.ranks, s.parts[part])
		}
		return nil
	}
	cut := s.parts.CutTiles()
	s.cutTiles, err = devmgr.Alloc[int32](g.queues[0], len(cut))
	for i := 0; i < len(cut) && err == nil; i++ {
		err = devmgr.Fill(g.queues[0], s.cutTiles.Slice(i, i+1), cut[i]) // unlike an upload, a fill can be captured
	}
	return err
}

// reduction is one call that reduces the elements of a, or their products with those of b unless that is nil.
type reduction[T ops.Number] struct {
	call *builtin.Call
	op   builtin.Op
	a, b *Array[T]
}

// run has every part send its message to the rank's first device, which finishes the reduction and hands it out.
func (r reduction[T]) run(g *Group, each []devmgr.Buffer[T]) (err error) {
	if err := checkEach(g, each, 1); err != nil {
		return err
	}
	kernels, err := kernelsOf(make([]*builtin.Kernels[T], 0, usualSize), g, r.call,
		builtin.UsesTiles|builtin.UsesFinish)
	if err != nil {
		return err
	}
	plan := &r.a.sums
	board, err := newBoard[T](g, plan)
	defer func() { err = errors.Join(err, board.free()) }()
	if err != nil {
		return err
	}

	room := board.messages
	for i, k := range kernels {
		m := plan.parts.Message(r.a.first + i)
		if err := r.send(g, i, k, m, room.Slice(0, m.Len())); err != nil {
			return err
		}
		room = room.Slice(m.Len(), room.Len())
	}

	// The kernel writes to as many devices as it can. The others fetch the result, which nothing overwrites.
	written, fetchers := append(make([]devmgr.Buffer[T], 0, builtin.Fan), board.result), make([]int, 0, usualSize)
	c := newCopies[T]()
	defer c.Close()
	for i := range each {
		if g.card[i] == g.card[0] && len(written) < builtin.Fan {
			written = append(written, each[i])
		} else if fetchers = append(fetchers, i); err == nil {
			err = c.add(g.queues[i], each[i], board.result)
		}
	}
	if err == nil {
		err = c.begin(g)
	}
	if err == nil {
		err = g.barrier(func() error {
			if g.world != nil {
				if err := r.crossRanks(g, board); err != nil {
					return err
				}
			}
			err := kernels[0].Finish(g.queues[0], r.op, plan.parts.Elements(), plan.cutTiles, board.tiles,
				(*[builtin.Fan]devmgr.Buffer[T])(written[:builtin.Fan]))
			if g.world != nil {
				err = g.failHalfDone(err) // the other ranks have their result
			}
			return err
		})
	}
	for _, i := range fetchers {
		if err == nil {
			err = g.failHalfDone(c.copy(g.queues[i], each[i], board.result))
		}
	}
	return err
}

// send has device i write its message to a place of the first device's.
func (r reduction[T]) send(g *Group, i int, k *builtin.Kernels[T], m builtin.Message, place devmgr.Buffer[T]) error {
	q, a, b := g.queues[i], r.a.Interior(i), devmgr.Buffer[T]{}
	if r.b != nil {
		b = r.b.Interior(i)
	}
	switch {
	case m.Len() == 0:
		return nil
	case g.card[i] == g.card[0]:
		return k.Tiles(q, r.op, m, place, a, b)
	}
	message, err := devmgr.Alloc[T](q, m.Len())
	if err == nil {
		err = k.Tiles(q, r.op, m, message, a, b)
	}
	if err == nil {
		err = devmgr.Copy(q, place, message)
	}
	return errors.Join(err, message.Free())
}

// checkEach refuses anything but n usable elements on each device.
func checkEach[T any](g *Group, each []devmgr.Buffer[T], n int) error {
	if err := g.checkCount(len(each)); err != nil {
		return err
	}
	for i, b := range each {
		if d := b.Device(); d != nil && d != g.device(i) {
			return errclass.Invalidf("buffer %d is on %s, and must be on %s", i, d, g.device(i))
		}
		if err := builtin.CheckWritable(g.device(i), b, n); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	return nil
}

// kernelsOf appends the kernels of a call for each device.
func kernelsOf[T ops.Number](kernels []*builtin.Kernels[T], g *Group, call *builtin.Call, uses builtin.Uses,
) ([]*builtin.Kernels[T], error) {
	for i := range g.queues {
		k, err := builtin.For[T](g.device(i), call, uses)
		if err != nil {
			return nil, err
		}
		kernels = append(kernels, k)
	}
	return kernels, nil
}
