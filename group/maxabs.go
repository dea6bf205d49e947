package group

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/ops"
)

var callMaxAbs builtin.Call = "group.MaxAbs"

// MaxAbs finds the greatest magnitude as [ops.MaxAbs] does, as for a time step, and writes it to each as [Sum] does.
func MaxAbs[T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	defer g.region(callMaxAbs).End()
	err := a.check(g)
	if err == nil {
		err = checkEach(g, each, 1)
	}
	// Magnitudes are in the order of their bits, with a NaN above infinity.
	if err == nil && sizeOf[T]() == 4 {
		err = maxAbs[uint32](g, each, a)
	} else if err == nil {
		err = maxAbs[uint64](g, each, a)
	}
	return g.concludeCollective(callMaxAbs, err)
}

// maxAbs works in scratch memory, so that a refusal leaves each as it was.
func maxAbs[Bits uint32 | uint64, T ops.Number](g *Group, each []devmgr.Buffer[T], a *Array[T]) error {
	found, err := allocEach(g, devmgr.Alloc[Bits], func(int) int { return 1 })
	for i := 0; i < len(found) && err == nil; i++ {
		err = builtin.MaxAbs(g.queues[i], &callMaxAbs, devmgr.Cast[T](found[i]), a.Interior(i))
	}
	if err == nil {
		err = allReduce(g, OpMax, found)
	}
	for i := 0; i < len(found) && err == nil; i++ {
		err = g.failHalfDone(devmgr.Copy(g.queues[i], each[i], devmgr.Cast[T](found[i])))
	}
	return errors.Join(err, found.Free())
}
