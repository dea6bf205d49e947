package group

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/ops"
)

// sharedBytes is the size from which every device reduces a share of an all-reduce, so that every link carries some.
const sharedBytes = 1 << 20

var callAllReduce builtin.Call = "group.AllReduce"

// AllReduce replaces each element of the buffers, one on every device and all of one length, with the reduction of that
// element of them all. They are taken in the order of the parts, so every device gets the same bits every time.
func AllReduce[T ops.Number](g *Group, op Op, each []devmgr.Buffer[T]) error {
	defer g.region(callAllReduce).End()
	return g.concludeCollective(callAllReduce, allReduce(g, op, each))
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
	if err := checkEach(g, each, n); err != nil {
		return err
	}
	if g.world != nil {
		return allReduceOverRanks(g, op, each)
	}
	if n == 0 || len(each) == 1 {
		return nil
	}
	kernels, err := kernelsOf(make([]*builtin.Kernels[T], 0, usualSize), g, &callAllReduce, builtin.UsesCombine)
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
