// Package geometry is the arithmetic of copies and launches: the boxes that are copied, the bytes that they cover, and
// the groups that a range of work items falls into. It knows no queue or buffer, and everything in it is a value.
package geometry

import (
	"iter"
	"math/bits"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// MaxBytes is far above any memory, and far enough below overflow that sizes can be padded freely.
const MaxBytes = 1 << 60

// Shape is a box of elements, and the two arrays that it is copied between.
type Shape struct {
	Size     [3]int
	Dst, Src [2]int // the arrays' widths and heights; 0 for the box's own
}

// Resolve turns the shape into bytes, and checks that it fits buffers of dst and src bytes. An empty shape gives a box
// of no volume.
func (s Shape) Resolve(element, dst, src int64) (box backend.Box, err error) {
	if min(s.Size[0], s.Size[1], s.Size[2]) == 0 {
		return box, nil
	}
	box = backend.Box{Width: product(int64(s.Size[0]), element), Rows: int64(s.Size[1]), Planes: int64(s.Size[2])}
	if box.Dst, err = s.pitch("destination", s.Dst, box, element, dst); err != nil {
		return box, err
	}
	if box.Src, err = s.pitch("source", s.Src, box, element, src); err != nil {
		return box, err
	}
	if box.Span(box.Dst) == Volume(box) && box.Span(box.Src) == Volume(box) {
		return backend.Linear(Volume(box)), nil
	}
	return box, nil
}

func (s Shape) pitch(side string, array [2]int, box backend.Box, element, room int64) (backend.Pitch, error) {
	for i := range array {
		if array[i] == 0 {
			array[i] = s.Size[i]
		}
		if array[i] < s.Size[i] {
			return backend.Pitch{}, errclass.Invalidf("the box %v is larger than the %s array %v", s.Size, side, array)
		}
	}
	row := product(int64(array[0]), element)
	p := backend.Pitch{Row: row, Plane: product(row, int64(array[1]))}
	need := product(box.Planes-1, p.Plane) + product(box.Rows-1, p.Row) + box.Width
	if need > room || p.Plane == MaxBytes {
		return p, errclass.Invalidf("the box %v in an array of %v reaches past the %s's %d elements",
			s.Size, array, side, room/element)
	}
	return p, nil
}

// product saturates at MaxBytes.
func product(a, b int64) int64 {
	overflow, low := bits.Mul64(uint64(a), uint64(b))
	if overflow != 0 {
		return MaxBytes
	}
	return int64(min(low, MaxBytes))
}

// Volume is the bytes in a box.
func Volume(b backend.Box) int64 { return b.Width * b.Rows * b.Planes }

// Packed is the pitch of a box that is stored with no gaps.
func Packed(b backend.Box) backend.Pitch { return backend.Pitch{Row: b.Width, Plane: b.Width * b.Rows} }

// Piece is part of a box, and how many bytes into each side it starts.
type Piece struct {
	backend.Box
	DstAt, SrcAt int64
}

// Pieces cuts a box into ones of at most limit bytes, in order.
func Pieces(b backend.Box, limit int64) iter.Seq[Piece] {
	width := min(b.Width, limit)
	rows := min(b.Rows, max(1, limit/b.Width))
	planes := min(b.Planes, max(1, limit/(b.Width*b.Rows)))
	return func(yield func(Piece) bool) {
		for z := int64(0); z < b.Planes; z += planes {
			for y := int64(0); y < b.Rows; y += rows {
				for x := int64(0); x < b.Width; x += width {
					p := Piece{b, z*b.Dst.Plane + y*b.Dst.Row + x, z*b.Src.Plane + y*b.Src.Row + x}
					p.Width, p.Rows, p.Planes = min(width, b.Width-x), min(rows, b.Rows-y), min(planes, b.Planes-z)
					if p.IsLinear() {
						p.Box = backend.Linear(p.Width)
					}
					if !yield(p) {
						return
					}
				}
			}
		}
	}
}
