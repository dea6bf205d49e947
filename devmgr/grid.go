package devmgr

import (
	"fmt"
	"math/bits"

	"github.com/gpuyard/gpuyard/backend"
)

// A group that nobody sized has up to defaultGroup items. In two or three dimensions its rows are at most defaultRow
// long, which keeps both its loads wide and its neighbours close.
const (
	defaultGroup = 256
	defaultRow   = 64
)

// Grid is the work items of a launch. It is a comparable value. Launch reports one that is malformed.
type Grid struct {
	items, group    [3]int
	dims, groupDims int
	grouped         bool
}

// Range is a grid of 1 to 3 dimensions. It is rounded up to whole groups, so a kernel checks its own bounds. A size
// of 0 launches nothing.
func Range(n ...int) Grid {
	g := Grid{items: [3]int{1, 1, 1}, dims: len(n)}
	copy(g.items[:], n)
	return g
}

// Group sets the size of a group, with no more dimensions than the range has. Without it, a good size for the kernel
// is chosen.
func (g Grid) Group(n ...int) Grid {
	g.group, g.groupDims, g.grouped = [3]int{1, 1, 1}, len(n), true
	copy(g.group[:], n)
	return g
}

// resolve sets a launch's geometry, and reports whether it has any work items.
func (g Grid) resolve(k *Kernel, l *backend.Launch) (bool, error) {
	if g.dims < 1 || g.dims > 3 || min(g.items[0], g.items[1], g.items[2]) < 0 {
		return false, invalid("a Range takes 1 to 3 sizes, none negative")
	}
	device := &k.device.plan.Info
	most := device.MaxGroupItems
	if k.info.MaxGroupItems != 0 {
		most = min(most, k.info.MaxGroupItems)
	}
	l.Dims, l.Group = g.dims, g.group
	switch required := k.info.RequiredGroup; {
	case g.grouped:
		// NVIDIA's OpenCL understates a kernel's limit, so there the driver judges.
		if k.device.isOpenCL() {
			most = device.MaxGroupItems
		}
		if err := g.checkGroup(required, device.MaxGroup, most); err != nil {
			return false, err
		}
	case required != [3]int{}:
		if l.Group = required; required[1] > 1 || required[2] > 1 {
			l.Dims = 3
		}
	default:
		l.Group = g.chooseGroup(device.MaxGroup, most)
	}
	if min(g.items[0], g.items[1], g.items[2]) == 0 {
		return false, nil
	}
	for i, items := range g.items {
		if l.Groups[i] = (items-1)/l.Group[i] + 1; l.Groups[i] > device.MaxGroups[i] || items > maxBytes {
			return false, invalid(fmt.Sprintf("dimension %d of the range needs %d groups of %d, and the device takes %d",
				i, l.Groups[i], l.Group[i], device.MaxGroups[i]))
		}
	}
	return true, nil
}

func (g Grid) checkGroup(required, limits [3]int, most int) error {
	if g.groupDims < 1 || g.groupDims > g.dims || min(g.group[0], g.group[1], g.group[2]) < 1 {
		return invalid(fmt.Sprintf("a Group of this range takes 1 to %d sizes, all positive", g.dims))
	}
	if required != [3]int{} && required != g.group {
		return invalid(fmt.Sprintf("the group is %v and the kernel requires %v", g.group, required))
	}
	if g.group[0] > limits[0] || g.group[1] > limits[1] || g.group[2] > limits[2] ||
		g.group[0]*g.group[1]*g.group[2] > most {
		return invalid(fmt.Sprintf("the group is %v, and the kernel takes at most %d items and %v on this device",
			g.group, most, limits))
	}
	return nil
}

func (g Grid) chooseGroup(limits [3]int, most int) (group [3]int) {
	room := 1 << (bits.Len(uint(max(1, min(most, defaultGroup)))) - 1)
	for i, items := range g.items {
		group[i] = min(room, 1<<bits.Len(uint(min(max(items, 1), defaultGroup)-1)))
		if i == 0 && (g.items[1] > 1 || g.items[2] > 1) {
			group[i] = min(group[i], defaultRow)
		}
		group[i] = max(1, min(group[i], limits[i]))
		room /= group[i]
	}
	return group
}
