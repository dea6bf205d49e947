package builtin

import (
	"errors"
	"math/bits"
	"sort"

	"github.com/gpuyard/gpuyard/devmgr"
)

var routingProgram = program{
	name: "routing.cl", kernels: []string{"classify", "bounds"},
	text: `
kernel void classify(global uint *classes, global const int *to, long n, int own, int parts) {
    const long i = get_global_id(0);
    if (i < n) classes[i] = to[i] < 0 ? parts : to[i] >= parts ? parts + 1 : to[i] - own - 1 + (to[i] > own ? 0 : parts);
}

// bounds finds where each class starts, once they are sorted.
kernel void bounds(global long *starts, global const uint *classes, long n) {
    long lo = 0, hi = n;
    while (lo < hi) {
        const long middle = (lo + hi) / 2;
        if (classes[middle] < get_global_id(0)) lo = middle + 1;
        else hi = middle;
    }
    starts[get_global_id(0)] = lo;
}`,
	onHost: func(variant) map[string]devmgr.GoKernel {
		return map[string]devmgr.GoKernel{"classify": devmgr.GoFunc(classify), "bounds": devmgr.GoFunc(bounds)}
	},
}

// ClassOf numbers the destinations of one part's elements, from the next part round to its own. So those that leave it
// lie together. Class parts is for no destination, and the one after it for a destination that is out of range.
func ClassOf(to, own, parts int) int {
	switch {
	case to < 0:
		return parts
	case to >= parts:
		return parts + 1
	}
	return (to - own - 1 + parts) % parts
}

// Route writes to order the indices of a part's elements, of which there is at least one, sorted by their [ClassOf].
// Starts has an element for each class, and gets where that begins.
func Route(q *devmgr.Queue, call *Call, order Bytes, starts devmgr.Buffer[int64], to devmgr.Buffer[int32], own int) error {
	n, parts := to.Len(), starts.Len()-2
	kernels, err := routingProgram.on(q.Device(), call, variant{group: 1})
	if err != nil {
		return err
	}
	sorter, err := NewSorter[uint32](q.Device(), call, IndexSize(n))
	if err != nil {
		return err
	}
	classes, err := devmgr.Alloc[uint32](q, n)
	if err == nil {
		err = q.Launch(kernels[0], devmgr.Range(n), classes, to, int64(n), int32(own), int32(parts))
	}
	if err == nil {
		err = sorter.Sort(q, Pairs{devmgr.Cast[byte](classes), order}, bits.Len(uint(parts+1)), true)
	}
	if err == nil {
		err = q.Launch(kernels[1], devmgr.Range(starts.Len()), starts, classes, int64(n))
	}
	return errors.Join(err, classes.Free())
}

func classify(p devmgr.Part, classes []uint32, to devmgr.Const[int32], n int64, own, parts int32) {
	for i := p.Lo[0]; i < min(p.Hi[0], int(n)); i++ {
		classes[i] = uint32(ClassOf(int(to[i]), int(own), int(parts)))
	}
}

func bounds(p devmgr.Part, starts []int64, classes devmgr.Const[uint32], n int64) {
	for class := p.Lo[0]; class < p.Hi[0]; class++ {
		starts[class] = int64(sort.Search(int(n), func(i int) bool { return int(classes[i]) >= class }))
	}
}
