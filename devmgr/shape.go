package devmgr

import (
	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

// Shape is the part of one array that CopyBox copies to part of another. Arrays are stored row by row, then plane by
// plane. A Shape is a comparable value.
type Shape struct {
	shape geometry.Shape
	fault string // why it is malformed
}

// Box is a shape of a width, a height and a depth in elements, of which the last two default to 1. Both arrays are
// taken to be exactly as wide and high as the box, unless From and To say otherwise.
func Box(n ...int) Shape {
	s := Shape{shape: geometry.Shape{Size: [3]int{1, 1, 1}}}
	s.set(s.shape.Size[:], n, 0, "Box takes 1 to 3 sizes, none negative")
	return s
}

// From gives the width, and if the box has depth the height, of the array that the box is copied from.
func (s Shape) From(n ...int) Shape {
	s.set(s.shape.Src[:], n, s.leastSide(), "From takes a positive width, and perhaps a height")
	return s
}

// To is From for the array that the box is copied to.
func (s Shape) To(n ...int) Shape {
	s.set(s.shape.Dst[:], n, s.leastSide(), "To takes a positive width, and perhaps a height")
	return s
}

func (s *Shape) set(field, n []int, least int, fault string) {
	for _, size := range n {
		if size < least {
			s.fault = fault
		}
	}
	if copy(field, n) != len(n) || len(n) == 0 {
		s.fault = fault
	}
}

// leastSide is 0 for an empty box, whose arrays may be empty too.
func (s Shape) leastSide() int { return min(s.shape.Size[0], s.shape.Size[1], s.shape.Size[2], 1) }

func (s Shape) resolve(element int64, dst, src engine.View) (backend.Box, error) {
	if s.fault != "" {
		return backend.Box{}, invalid(s.fault)
	}
	return s.shape.Resolve(element, dst.Size(), src.Size())
}
