package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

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

// sharedBytes is the size from which every device reduces a share of an all-reduce, so that every link carries some.
const sharedBytes = 1 << 20

var callSum, callDot, callAllReduce builtin.Call = "group.Sum", "group.Dot", "group.AllReduce"

// Sum sets each, which has one element on every device, to the sum of an array without its ghosts. The bits are those
// that [ops.Sum] gives for the whole array on one device of that kind, however many devices there are.
func Sum[T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	defer g.region(callSum).End()
	err := a.check(g)
	if err == nil {
		err = sum(g, &callSum, each, a, nil)
	}
	return g.conclude(callSum, err)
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
		err = sum(g, &callDot, each, a, b)
	}
	return g.conclude(callDot, err)
}

// sum has every part send its message to the first device, which finishes the sum and hands it out. B may be nil.
func sum[T ops.Number](g *Group, call *builtin.Call, each []devmgr.Buffer[T], a, b *Array[T]) (err error) {
	if err := checkEach(g, each, 1); err != nil {
		return err
	}
	kernels, err := kernelsOf(make([]*builtin.Kernels[T], 0, usualSize), g, call)
	if err != nil {
		return err
	}
	division := a.division()
	board, err := devmgr.Alloc[T](g.queues[0], 1+division.Len())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, board.Free()) }()
	result, messages := board.Slice(0, 1), board.Slice(1, board.Len())

	at := 0
	for i, k := range kernels {
		var factors devmgr.Buffer[T]
		if b != nil {
			factors = b.Interior(i)
		}
		m := division.Message(i)
		if err := send(g, i, k, m, messages.Slice(at, at+m.Len()), a.Interior(i), factors); err != nil {
			return err
		}
		at += m.Len()
	}

	// The kernel writes to as many devices as it can. The others fetch the result, which nothing overwrites.
	written, fetchers := append(make([]devmgr.Buffer[T], 0, builtin.Fan), result), make([]int, 0, usualSize)
	c := newCopies[T]()
	defer c.Close()
	for i := range each {
		if g.card[i] == g.card[0] && len(written) < builtin.Fan {
			written = append(written, each[i])
		} else if fetchers = append(fetchers, i); err == nil {
			err = c.add(g.queues[i], each[i], result)
		}
	}
	if err == nil {
		err = c.begin(g)
	}
	if err == nil {
		err = g.barrier(func() error {
			return kernels[0].Finish(g.queues[0], builtin.Sum, division, messages,
				(*[builtin.Fan]devmgr.Buffer[T])(written[:builtin.Fan]))
		})
	}
	for _, i := range fetchers {
		if err == nil {
			err = g.failHalfDone(c.copy(g.queues[i], each[i], result))
		}
	}
	return err
}

// send has device i write its message to a place on the first device.
func send[T ops.Number](g *Group, i int, k *builtin.Kernels[T], m builtin.Message, place, a, b devmgr.Buffer[T]) error {
	q := g.queues[i]
	switch {
	case m.Len() == 0:
		return nil
	case g.card[i] == g.card[0]:
		return k.Tiles(q, builtin.Sum, m, place, a, b)
	}
	message, err := devmgr.Alloc[T](q, m.Len())
	if err == nil {
		err = k.Tiles(q, builtin.Sum, m, message, a, b)
	}
	if err == nil {
		err = devmgr.Copy(q, place, message)
	}
	return errors.Join(err, message.Free())
}

// AllReduce replaces each element of the buffers, one on every device and all of one length, with the reduction of that
// element of them all. They are taken in the order of the devices, so every device gets the same bits every time.
func AllReduce[T ops.Number](g *Group, op Op, each []devmgr.Buffer[T]) error {
	defer g.region(callAllReduce).End()
	return g.conclude(callAllReduce, allReduce(g, op, each))
}

func allReduce[T ops.Number](g *Group, op Op, each []devmgr.Buffer[T]) (err error) {
	if err := g.check(); err != nil {
		return err
	}
	if op < OpSum || op > OpMax {
		return errclass.Invalidf("%d is not OpSum, OpMin or OpMax", op)
	}
	n := 0
	if len(each) != 0 {
		n = each[0].Len()
	}
	if err := checkEach(g, each, n); err != nil || n == 0 || len(each) == 1 {
		return err
	}
	kernels, err := kernelsOf(make([]*builtin.Kernels[T], 0, usualSize), g, &callAllReduce)
	if err != nil {
		return err
	}
	owners := 1
	if uintptr(n)*unsafe.Sizeof(T(0)) >= sharedBytes && g.strangers(0) != 0 {
		owners = len(each)
	}

	// All the memory is taken first, so that running out of it changes nothing.
	scratch := slices.Grow(make(Buffers[T], 0, usualSize), owners)[:owners]
	defer func() { err = errors.Join(err, scratch.Free()) }()
	c := newCopies[T]()
	defer c.Close()
	shareOf := func(owner int) share[T] {
		lo, hi := devmgr.Divide(n, owner, owners)
		return share[T]{group: g, copies: c, each: each, owner: owner, lo: lo, hi: hi}
	}
	for owner := range scratch {
		if scratch[owner], err = shareOf(owner).prepare(); err != nil {
			return err
		}
	}
	if err := c.begin(g); err != nil {
		return err
	}
	reduce := func() (err error) {
		for owner := 0; owner < owners && err == nil; owner++ {
			err = shareOf(owner).reduce(kernels[owner], builtin.Op(op), scratch[owner])
		}
		return g.failHalfDone(err)
	}
	if owners == 1 {
		return g.barrier(reduce)
	}
	if err := g.barrier(nil); err != nil {
		return err
	}
	return cmp.Or(reduce(), g.barrier(nil))
}

// share is the elements from lo up to hi of an all-reduce, and the device that reduces them.
type share[T ops.Number] struct {
	group         *Group
	copies        copies[T]
	each          []devmgr.Buffer[T]
	owner, lo, hi int
}

func (s share[T]) of(i int) devmgr.Buffer[T] { return s.each[i].Slice(s.lo, s.hi) }

// prepare tells the copier of the share's copies between cards, and takes the room that they land in.
func (s share[T]) prepare() (devmgr.Buffer[T], error) {
	g, q, own := s.group, s.group.queues[s.owner], s.of(s.owner)
	for i := range s.each {
		if g.card[i] == g.card[s.owner] {
			continue
		}
		if err := cmp.Or(s.copies.add(q, own, s.of(i)), s.copies.add(q, s.of(i), own)); err != nil {
			return devmgr.Buffer[T]{}, err
		}
	}
	return devmgr.Alloc[T](q, g.strangers(s.owner)*(s.hi-s.lo))
}

// reduce fetches into room what the owner's kernels cannot reach, and sends the result to all that they did not write.
func (s share[T]) reduce(k *builtin.Kernels[T], op builtin.Op, room devmgr.Buffer[T]) error {
	g, q, n := s.group, s.group.queues[s.owner], s.hi-s.lo
	var operands [builtin.Fan]devmgr.Buffer[T]
	filled, lastRound := 0, 0
	for i := range s.each {
		if filled == builtin.Fan {
			// The first operand carries the result so far into the next round.
			if err := k.Combine(q, op, &operands); err != nil {
				return err
			}
			clear(operands[1:])
			filled, lastRound = 1, i
		}
		if operands[filled] = s.of(i); g.card[i] != g.card[s.owner] {
			operands[filled], room = room.Slice(0, n), room.Slice(n, room.Len())
			if err := s.copies.copy(q, operands[filled], s.of(i)); err != nil {
				return err
			}
		}
		filled++
	}
	err := k.Combine(q, op, &operands)
	stale := func(i int) bool { return g.card[i] != g.card[s.owner] || i != 0 && i < lastRound }
	if err == nil && stale(s.owner) {
		err = s.copies.copy(q, s.of(s.owner), operands[0])
	}
	for i := 0; i < len(s.each) && err == nil; i++ {
		if i != s.owner && stale(i) {
			err = s.copies.copy(q, s.of(i), s.of(s.owner))
		}
	}
	return err
}

// strangers counts the devices whose memory the kernels of device i cannot use.
func (g *Group) strangers(i int) (n int) {
	for _, card := range g.card {
		if card != g.card[i] {
			n++
		}
	}
	return n
}

// checkEach refuses anything but n usable elements on each device.
func checkEach[T any](g *Group, each []devmgr.Buffer[T], n int) error {
	if len(each) != len(g.queues) {
		return errclass.Invalidf("there are %d buffers for %d devices", len(each), len(g.queues))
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
func kernelsOf[T ops.Number](kernels []*builtin.Kernels[T], g *Group, call *builtin.Call,
) ([]*builtin.Kernels[T], error) {
	for i := range g.queues {
		k, err := builtin.For[T](g.device(i), call)
		if err != nil {
			return nil, err
		}
		kernels = append(kernels, k)
	}
	return kernels, nil
}
