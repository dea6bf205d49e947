package devmgr

import "github.com/gpuyard/gpuyard/internal/geometry"

// Grid is the work items of a launch. It is a comparable value. Launch reports one that is malformed.
type Grid struct{ grid geometry.Grid }

// Range is a grid of 1 to 3 dimensions. Exactly its items run, unless it is given a Group or the kernel is CUDA C++,
// PTX or a cubin. Then it is rounded up to whole groups, and the kernel checks its own bounds. A size of 0 launches
// nothing.
func Range(n ...int) Grid {
	g := Grid{grid: geometry.Grid{Items: [3]int{1, 1, 1}, Dims: len(n)}}
	copy(g.grid.Items[:], n)
	return g
}

// Group sets the size of a group, with no more dimensions than the range has. Without it, a size is chosen. For a
// kernel that has barriers or local memory, or asks for its group, that size divides the range, and so may be small.
func (g Grid) Group(n ...int) Grid {
	g.grid.Group, g.grid.GroupDims, g.grid.Grouped = [3]int{1, 1, 1}, len(n), true
	copy(g.grid.Group[:], n)
	return g
}

// Cooperative has all the groups run at once, so that a CUDA kernel may call grid.sync(). Launch refuses a grid of
// more groups than [Kernel.ResidentGroups], and any such grid on another backend.
func (g Grid) Cooperative() Grid {
	g.grid.Cooperative = true
	return g
}
