package geometry

import (
	"math/bits"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// A group that nobody sized has up to defaultGroup items. In two or three dimensions its rows are at most defaultRow
// long, which keeps both its loads wide and its neighbours close.
const (
	defaultGroup = 256
	defaultRow   = 64
)

// Grid is the work items of a launch, as its caller gave them. Unused dimensions are 1.
type Grid struct {
	Items, Group    [3]int
	Dims, GroupDims int
	Grouped         bool // the caller gave the group
	Cooperative     bool
}

// Resolve sets the geometry of a kernel's launch on a device, and reports whether it has any work items.
func (g *Grid) Resolve(device *backend.DeviceInfo, kernel *backend.KernelInfo, l *backend.Launch) (bool, error) {
	if g.Dims < 1 || g.Dims > 3 || min(g.Items[0], g.Items[1], g.Items[2]) < 0 {
		return false, errclass.Invalidf("a Range takes 1 to 3 sizes, none negative")
	}
	// A kernel's own limit may be above the device's: AMD's cards report 256, and run a kernel that requires 512.
	most := kernel.MaxGroupItems
	if most == 0 {
		most = device.MaxGroupItems
	}
	l.Dims, l.Group, l.Cooperative = g.Dims, g.Group, g.Cooperative
	switch required := &kernel.RequiredGroup; {
	case g.Grouped:
		if device.UnderstatesGroupLimits {
			most = max(most, device.MaxGroupItems)
		}
		if err := g.checkGroup(required, &device.MaxGroup, most); err != nil {
			return false, err
		}
	case required[0] != 0:
		if l.Group = *required; required[1] > 1 || required[2] > 1 {
			l.Dims = 3
		}
	default:
		g.chooseGroup(&l.Group, &device.MaxGroup, min(most, device.MaxGroupItems), kernel.Ranges)
	}
	if min(g.Items[0], g.Items[1], g.Items[2]) == 0 {
		return false, nil
	}
	for i := range g.Items {
		if l.Groups[i] = groupsFor(g.Items[i], l.Group[i]); l.Groups[i] > device.MaxGroups[i] || g.Items[i] > MaxBytes {
			return false, errclass.Invalidf("dimension %d of the range needs %d groups of %d, and the device takes %d",
				i, l.Groups[i], l.Group[i], device.MaxGroups[i])
		}
		if cluster := kernel.Cluster[i]; cluster != 0 && l.Groups[i]%cluster != 0 {
			return false, errclass.Invalidf("dimension %d of the range has %d groups, and the kernel runs in clusters of %d",
				i, l.Groups[i], cluster)
		}
	}
	return true, g.setSurplus(l, kernel.Ranges)
}

// setSurplus keeps a launch to the items of its range, unless the caller chose the group or the kernel is CUDA's own.
func (g *Grid) setSurplus(l *backend.Launch, rule backend.RangeRule) error {
	if l.Surplus = [3]int{}; g.Grouped || rule == backend.RunsSurplus {
		return nil
	}
	for i := range g.Items {
		l.Surplus[i] = l.Groups[i]*l.Group[i] - g.Items[i]
	}
	if rule == backend.WholeGroups && l.Surplus != [3]int{} {
		return errclass.Invalidf("the range %v is not whole groups of the %v items that the kernel requires; make it "+
			"so, or name that Group to have the range rounded up, if the kernel checks its own bounds", g.Items, l.Group)
	}
	return nil
}

// IsCramped reports whether Resolve had to give a long range groups too small to keep a device busy.
func (g *Grid) IsCramped(kernel *backend.KernelInfo, l *backend.Launch) bool {
	const fewItems, manyGroups = 32, 256
	return kernel.Ranges == backend.WholeGroups && !g.Grouped && kernel.RequiredGroup[0] == 0 &&
		l.Group[0]*l.Group[1]*l.Group[2] < fewItems && l.Groups[0]*l.Groups[1]*l.Groups[2] > manyGroups
}

// groupsFor rounds up. Most groups' sides are powers of two, which spares a launch a slow division.
func groupsFor(items, side int) int {
	if side&(side-1) == 0 {
		return (items-1)>>bits.TrailingZeros(uint(side)) + 1
	}
	return (items-1)/side + 1
}

func (g *Grid) checkGroup(required, limits *[3]int, most int) error {
	x, y, z := g.Group[0], g.Group[1], g.Group[2]
	switch {
	case g.GroupDims < 1 || g.GroupDims > g.Dims || min(x, y, z) < 1:
		return errclass.Invalidf("a Group of this range takes 1 to %d sizes, all positive", g.Dims)
	case required[0] != 0 && *required != g.Group:
		return errclass.Invalidf("the group is %v and the kernel requires %v", g.Group, *required)
	case required[0] != 0:
		return nil // naming the group that would be chosen anyway changes nothing
	case x > limits[0] || y > limits[1] || z > limits[2] || x*y*z > most:
		return errclass.Invalidf("the group is %v, and the kernel takes at most %d items and %v on this device",
			g.Group, most, *limits)
	}
	return nil
}

// chooseGroup makes every side a power of two, on which many a kernel's reduction within its group relies.
func (g *Grid) chooseGroup(group, limits *[3]int, most int, rule backend.RangeRule) {
	room := powerOfTwoWithin(min(most, defaultGroup))
	for i := range g.Items {
		side := min(room, 1<<bits.Len(uint(min(max(g.Items[i], 1), defaultGroup)-1)))
		if i == 0 && (g.Items[1] > 1 || g.Items[2] > 1) {
			side = min(side, defaultRow)
		}
		if rule == backend.WholeGroups {
			side = min(side, g.Items[i]&-g.Items[i])
		}
		group[i] = powerOfTwoWithin(min(side, limits[i]))
		room >>= bits.Len(uint(group[i] - 1))
	}
}

func powerOfTwoWithin(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }
