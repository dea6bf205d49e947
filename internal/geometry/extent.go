package geometry

import "github.com/gpuyard/gpuyard/backend"

// Extent is the bytes of a buffer that one side of a box covers. It is comparable.
type Extent struct {
	start, width, rows, planes int64
	pitch                      backend.Pitch
}

// ExtentOf is the bytes of a box that begins at start and is stored at pitch p.
func ExtentOf(start int64, b backend.Box, p backend.Pitch) Extent {
	return Extent{start, b.Width, b.Rows, b.Planes, p}
}

// Run is the size bytes from start on.
func Run(start, size int64) Extent {
	b := backend.Linear(size)
	return ExtentOf(start, b, b.Dst)
}

// Bounds is the shortest run that holds all the bytes.
func (e Extent) Bounds() (start, end int64) {
	return e.start, e.start + (e.planes-1)*e.pitch.Plane + (e.rows-1)*e.pitch.Row + e.width
}

// rowFrom is the start of the first row that ends after at, and whether there is one.
func (e Extent) rowFrom(at int64) (int64, bool) {
	beyond := at - e.start - e.width
	if beyond < 0 {
		return e.start, true
	}
	plane, row := beyond/e.pitch.Plane, beyond%e.pitch.Plane/e.pitch.Row+1
	if row >= e.rows {
		plane, row = plane+1, 0
	}
	return e.start + plane*e.pitch.Plane + row*e.pitch.Row, plane < e.planes
}

// Overlaps reports whether two extents share a byte. It is exact,
// since the faces of one array interleave without touching.
func (e Extent) Overlaps(other Extent) bool {
	if e.width == 0 || other.width == 0 {
		return false
	}
	// Boxes of one shape repeat from plane to plane, so a clash would show in the first two planes of the later one.
	if e.pitch == other.pitch && e.start <= other.start {
		other.planes = min(other.planes, 2)
	} else if e.pitch == other.pitch {
		e.planes = min(e.planes, 2)
	}
	for at := other.start; ; {
		mine, ok := e.rowFrom(at)
		if !ok {
			return false
		}
		if at, ok = other.rowFrom(mine); !ok {
			return false
		}
		if at < mine+e.width {
			return true
		}
	}
}
