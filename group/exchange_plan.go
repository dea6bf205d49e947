package group

import (
	"slices"
	"sort"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
)

// duty is what one device does in an exchange. Each fetches the planes that come from other cards. The first part of a
// split card also makes all the copies within that card, in as few launches as it can: a graph that narrows to one
// node there is much quicker than one whose branches wait for each other in pairs.
type duty[T any] struct {
	copies  []move[T]
	batches []builtin.Moves
	mover   builtin.Mover
	parts   []int // that it reads or writes
	fillers []int // the devices whose duties write this device's ghosts
}

// move is a run of ghost planes of one part, and the planes of another that belong in them.
type move[T any] struct {
	dst, src devmgr.Buffer[T]
	to, from int
}

// planExchange shares out the moves. It blocks while the kernel for a split card is built.
func (a *Array[T]) planExchange(g *Group) (err error) {
	var element T
	inWords := unsafe.Sizeof(element)*uintptr(a.layout.PlaneLen)%4 == 0
	a.duties = make([]duty[T], len(a.parts))
	for _, m := range a.moves() {
		worker, batched := m.to, inWords && g.card[m.to] == g.card[m.from] && m.to != m.from
		if batched {
			worker = g.card[m.to]
		}
		d := &a.duties[worker]
		if batched {
			d.addToBatch(devmgr.Cast[uint32](m.dst), devmgr.Cast[uint32](m.src))
		} else {
			d.copies = append(d.copies, m)
		}
		d.parts = withPart(withPart(d.parts, m.to), m.from)
		a.duties[m.to].fillers = withPart(a.duties[m.to].fillers, worker)
	}
	for i := 0; i < len(a.duties) && err == nil; i++ {
		if d := &a.duties[i]; len(d.batches) != 0 {
			d.mover, err = builtin.NewMover(g.device(i), callExchange)
		}
	}
	return err
}

func withPart(parts []int, part int) []int {
	if slices.Contains(parts, part) {
		return parts
	}
	return append(parts, part)
}

// addToBatch puts a move in the last batch of its length, or in a new one if that is full.
func (d *duty[T]) addToBatch(dst, src builtin.Words) {
	for i := len(d.batches) - 1; i >= 0; i-- {
		if b := &d.batches[i]; b.Dst[0].Len() == dst.Len() {
			free := slices.Index(b.Dst[:], builtin.Words{})
			if free < 0 {
				break
			}
			b.Dst[free], b.Src[free] = dst, src
			return
		}
	}
	var b builtin.Moves
	b.Dst[0], b.Src[0] = dst, src
	d.batches = append(d.batches, b)
}

// moves cuts each part's ghosts into runs of planes that lie together in one part. Ghosts may reach past thin and empty
// neighbours, and several times round a periodic array.
func (a *Array[T]) moves() (moves []move[T]) {
	l := a.layout
	for to := 0; to < len(a.parts) && l.Planes != 0; to++ {
		lo, hi := a.Range(to)
		for _, side := range [][2]int{{lo - l.Ghosts, lo}, {hi, hi + l.Ghosts}} {
			at, end := side[0], side[1]
			if !l.Periodic {
				at, end = max(at, 0), min(end, l.Planes)
			}
			for at < end {
				plane := (at%l.Planes + l.Planes) % l.Planes
				from := sort.Search(len(a.parts), func(i int) bool { _, hi := a.Range(i); return hi > plane })
				_, fromEnd := a.Range(from)
				n := min(end-at, fromEnd-plane)
				moves = append(moves, move[T]{a.planes(to, at, at+n), a.planes(from, plane, plane+n), to, from})
				at += n
			}
		}
	}
	return moves
}
