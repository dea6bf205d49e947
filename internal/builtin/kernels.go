package builtin

import (
	"math"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
)

// goKernels is the kernels of kernels.cl for host devices. The reductions keep its order, and so give its bits.
func goKernels[T Number]() map[string]devmgr.GoKernel {
	return map[string]devmgr.GoKernel{
		"tiles": devmgr.GoFunc(tiles[T]), "finish": devmgr.GoFunc(finish[T]),
		"combine": devmgr.GoFunc(combine[T]), "scan": devmgr.GoFunc(scan[T]),
	}
}

func identity[T Number](op Op) T {
	var zero T
	lowest, highest := zero, zero-1
	if half := (zero + 1) / 2; half != 0 {
		lowest, highest = T(math.Inf(-1)), T(math.Inf(1))
	} else if highest < 0 {
		lowest = T(int64(-1) << (8*unsafe.Sizeof(zero) - 1))
		highest = lowest - 1
	}
	return [...]T{Sum: zero, Min: highest, Max: lowest}[op]
}

// ApplyEach applies each of x to the element of v in the same place.
func ApplyEach[T Number](op Op, v, x []T) {
	switch v = v[:len(x)]; op {
	case Sum:
		for i := range x {
			v[i] += x[i]
		}
	case Min:
		for i := range x {
			v[i] = min(v[i], x[i])
		}
	case Max:
		for i := range x {
			v[i] = max(v[i], x[i])
		}
	}
}

// reduction is the lanes of a work group.
type reduction[T Number] struct {
	op    Op
	lanes [lanes]T
	taken int
}

func newReduction[T Number](op Op) (r reduction[T]) {
	r.op = op
	none := identity[T](op)
	for i := range r.lanes {
		r.lanes[i] = none
	}
	return r
}

// take deals the next elements out to the lanes.
func (r *reduction[T]) take(x []T) {
	for len(x) > 0 {
		lane := r.taken % lanes
		n := min(len(x), lanes-lane)
		ApplyEach(r.op, r.lanes[lane:], x[:n])
		x, r.taken = x[n:], r.taken+n
	}
}

func (r *reduction[T]) fold() T {
	for k := row; k < lanes; k += row {
		ApplyEach(r.op, r.lanes[:], r.lanes[k:k+row])
	}
	for k := 1; k < row; k++ {
		ApplyEach(r.op, r.lanes[:], r.lanes[k:k+1])
	}
	return r.lanes[0]
}

func reduceTile[T Number](op Op, x []T) T {
	r := newReduction[T](op)
	r.take(x)
	return r.fold()
}

// terms gives the elements of a from lo up to hi, or else puts their products with b's in room.
func terms[T Number](room, a, b []T, lo, hi int) []T {
	if b == nil {
		return a[lo:hi]
	}
	for i, x := range a[lo:hi] {
		room[i] = x * b[lo+i]
	}
	return room[:hi-lo]
}

func tiles[T Number](p devmgr.Part, message []T, a, b devmgr.Const[T], n int64, head, tail int32, op Op) {
	var room [Tile]T
	end := int(n) - int(tail)
	for tile := p.Lo[0] / p.Group[0]; tile < p.Hi[0]/p.Group[0]; tile++ {
		if start := int(head) + tile*Tile; start < end || n == 0 {
			message[int(head)+tile] = reduceTile(op, terms(room[:], a, b, start, min(start+Tile, end)))
		}
	}
	if p.Lo[0] == 0 {
		copy(message, terms(room[:], a, b, 0, int(head)))
		copy(message[len(message)-int(tail):], terms(room[:], a, b, end, int(n)))
	}
}

func finish[T Number](_ devmgr.Part, messages devmgr.Const[T], n int64, cutTiles devmgr.Const[int32], _ int32, op Op,
	x0, x1, x2, x3, x4, x5, x6, x7 []T,
) {
	r := newReduction[T](op)
	for _, cut := range cutTiles {
		whole, length := int(cut)-r.taken, min(int(n)-int(cut)*Tile, Tile)
		r.take(messages[:whole])
		r.take([]T{reduceTile(op, messages[whole:whole+length])})
		messages = messages[whole+length:]
	}
	r.take(messages)
	result := []T{r.fold()}
	for _, x := range [...][]T{x0, x1, x2, x3, x4, x5, x6, x7} {
		copy(x, result)
	}
}

func combine[T Number](p devmgr.Part, n int64, op Op, x0, x1, x2, x3, x4, x5, x6, x7 []T) {
	lo, hi := p.Lo[0], min(p.Hi[0], int(n))
	others := [...][]T{x1, x2, x3, x4, x5, x6, x7}
	for _, x := range others {
		if x != nil {
			ApplyEach(op, x0[lo:hi], x[lo:hi])
		}
	}
	for _, x := range others {
		if x != nil {
			copy(x[lo:hi], x0[lo:hi])
		}
	}
}

func scan[T Number](p devmgr.Part, dst []T, src, offsets devmgr.Const[T], n int64) {
	for tile := p.Lo[0] / p.Group[0]; tile < p.Hi[0]/p.Group[0]; tile++ {
		var offset, sum T
		if offsets != nil {
			offset = offsets[tile]
		}
		start, end := tile*Tile, min((tile+1)*Tile, int(n))
		// The next tile's offset was summed in another order. The zeros at the end of this one must not differ from it.
		for ; tile+1 < len(offsets) && end > start && src[end-1] == 0; end-- {
			dst[end-1] = offsets[tile+1]
		}
		for i := start; i < end; i++ {
			dst[i], sum = offset+sum, sum+src[i]
		}
	}
}
