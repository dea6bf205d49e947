package builtin

import (
	"errors"
	"math/bits"
	"sort"

	"github.com/gpuyard/gpuyard/devmgr"
)

// A routing treats up to Fan neighbouring parts of one card as a bundle, whose elements are numbered end to end. So a
// split card takes no more launches than a whole one.

var routingProgram = program{
	name: "routing.cl", kernels: []string{"classify", "bounds"},
	text: `
#define PARAMETER(k) , global const int *to##k
#define FIND(k) if (i < starts.of[k + 1]) to = to##k[i - starts.of[k]]; else
kernel void classify(global uint *classes, Starts starts, int first, int parts EACH(PARAMETER)) {
    const long i = get_global_id(0);
    int to;
    EACH(FIND) return;
    classes[i] = to < 0 ? parts : to >= parts ? parts + 1 : to - first + (to < first ? parts : 0);
}

// bounds finds where each class ends, once they are sorted.
kernel void bounds(global long *ends, long count, global const uint *classes, long n) {
    if (get_global_id(0) >= count) return;
    long lo = 0, hi = n;
    while (lo < hi) {
        const long middle = (lo + hi) / 2;
        if (classes[middle] <= get_global_id(0)) lo = middle + 1;
        else hi = middle;
    }
    ends[get_global_id(0)] = lo;
}`,
	onHost: func(variant) map[string]devmgr.GoKernel {
		return map[string]devmgr.GoKernel{"classify": devmgr.GoFunc(classify), "bounds": devmgr.GoFunc(bounds)}
	},
}

// starts has the number of the first element of each part of a bundle, and then the number of elements.
type starts struct{ Of [Fan + 1]int64 }

func startsOf[T any](parts *[Fan]devmgr.Buffer[T], elementLen int) (s starts) {
	for k, part := range parts {
		s.Of[k+1] = s.Of[k] + int64(part.Len()/elementLen)
	}
	return s
}

// find gives the part that has an element of the bundle, and the element's index there.
func (s *starts) find(element int64) (part, index int) {
	for element >= s.Of[part+1] {
		part++
	}
	return part, int(element - s.Of[part])
}

// Route sorts the elements of a bundle, of which there is at least one, by the class of their destinations. Class 0 is
// the bundle's first part, and so on round the group, so the elements that stay in the bundle come first. The class
// after those is for no destination, and one more is for a destination that is out of range.
//
// Order gets the elements' numbers, and ends the end of every class but the last.
func Route(q *devmgr.Queue, call *Call, order Bytes, ends devmgr.Buffer[int64], to *[Fan]devmgr.Buffer[int32],
	first int,
) error {
	from, parts := startsOf(to, 1), ends.Len()-1
	n, passes := int(from.Of[Fan]), (bits.Len(uint(parts+1))+digitBits-1)/digitBits
	kernels, err := routingProgram.on(q.Device(), call, variant{group: 1})
	if err != nil {
		return err
	}
	sorter, err := NewSorter[uint32](q.Device(), call, IndexSize(n))
	if err != nil {
		return err
	}
	sorted, other := Pairs{Values: order}, Pairs{}
	if sorted.Keys, err = devmgr.Alloc[byte](q, 4*n); err == nil {
		other.Keys, err = devmgr.Alloc[byte](q, 4*n)
	}
	if err == nil && passes > 1 {
		other.Values, err = devmgr.Alloc[byte](q, order.Len())
	}
	unsorted, spare := sorted, other
	if passes%2 == 1 {
		unsorted, spare = other, sorted
	}
	if err == nil {
		err = q.Launch(kernels[0], devmgr.Range(n), devmgr.Cast[uint32](unsorted.Keys), from, int32(first),
			int32(parts), to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7])
	}
	if err == nil {
		err = sorter.sortDigits(q, unsorted, spare, passes, true)
	}
	if err == nil {
		err = q.Launch(kernels[1], devmgr.Range(ends.Len()), ends, int64(ends.Len()), devmgr.Cast[uint32](sorted.Keys),
			int64(n))
	}
	return errors.Join(err, other.Values.Free(), other.Keys.Free(), sorted.Keys.Free())
}

func classify(p devmgr.Part, classes []uint32, from starts, first, parts int32,
	to0, to1, to2, to3, to4, to5, to6, to7 devmgr.Const[int32],
) {
	each := [Fan][]int32{to0, to1, to2, to3, to4, to5, to6, to7}
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		part, index := from.find(int64(i))
		switch to := each[part][index]; {
		case to < 0:
			classes[i] = uint32(parts)
		case to >= parts:
			classes[i] = uint32(parts + 1)
		default:
			classes[i] = uint32((to - first + parts) % parts)
		}
	}
}

func bounds(p devmgr.Part, ends []int64, _ int64, classes devmgr.Const[uint32], n int64) {
	for class := p.Lo[0]; class < p.Hi[0]; class++ {
		ends[class] = int64(sort.Search(int(n), func(i int) bool { return int(classes[i]) > class }))
	}
}
