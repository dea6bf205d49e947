// Package ops reduces, scans, sorts and selects on one device, of any backend, and has random numbers for kernels.
//
// A function that takes a queue works in its order, while the caller goes on, and leaves its result on the device. It
// may be captured, and called from any goroutine. Scratch memory comes from the device's pool. The first call for each
// type of element on a device blocks while the kernels that it needs are built.
//
// The same input gives the same bits every time. Integers wrap round. A NaN in the input gives NaN. A call that is
// refused changes nothing.
package ops

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Number is a 32- or 64-bit integer or float.
type Number interface {
	~int32 | ~uint32 | ~int64 | ~uint64 | ~int | ~uint | ~float32 | ~float64
}

var callSum, callMin, callMax, callDot, callScan builtin.Call = "ops.Sum", "ops.Min", "ops.Max", "ops.Dot", "ops.Scan"

// Sum sets the one element of dst to the sum of src, which is 0 if src is empty.
func Sum[T Number](q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	return wrap(&callSum, reduce(q, &callSum, builtin.Sum, dst, src, nil))
}

// Min sets the one element of dst to the least of src, where -0 is less than +0. If src is empty, that is the greatest
// value of T: +Inf for a float.
func Min[T Number](q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	return wrap(&callMin, reduce(q, &callMin, builtin.Min, dst, src, nil))
}

// Max sets the one element of dst to the greatest of src, where +0 is greater than -0. If src is empty, that is the
// least value of T: -Inf for a float.
func Max[T Number](q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	return wrap(&callMax, reduce(q, &callMax, builtin.Max, dst, src, nil))
}

var callMaxAbs builtin.Call = "ops.MaxAbs"

// MaxAbs sets the one element of dst to the greatest magnitude in src, which is 0 if src is empty. The least signed
// integer has the greatest of all, which wraps round to that integer itself.
func MaxAbs[T Number](q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	err := check(q, dst, 1, src)
	if err == nil {
		err = builtin.MaxAbs(q, &callMaxAbs, dst, src)
	}
	return wrap(&callMaxAbs, err)
}

// Dot sets the one element of dst to the sum of the products of a and b, which have the same length. It is 0 if they
// are empty.
func Dot[T Number](q *devmgr.Queue, dst, a, b devmgr.Buffer[T]) error {
	return wrap(&callDot, reduce(q, &callDot, builtin.Sum, dst, a, &b))
}

// reduce works on a, or on its products with factors unless that is nil.
func reduce[T Number](q *devmgr.Queue, call *builtin.Call, op builtin.Op, dst, a devmgr.Buffer[T],
	factors *devmgr.Buffer[T],
) error {
	if err := check(q, dst, 1, a); err != nil {
		return err
	}
	var b devmgr.Buffer[T]
	if factors != nil {
		b = *factors
		if err := builtin.Check(q.Device(), b, a.Len()); err != nil {
			return fmt.Errorf("the second source: %w", err)
		}
	}
	k, err := builtin.For[T](q.Device(), call, builtin.UsesTiles|builtin.UsesFinish)
	if err != nil {
		return err
	}
	whole := builtin.Whole(a.Len())
	if a.Len() <= builtin.Tile {
		return k.Tiles(q, op, whole.Message(0), dst, a, b)
	}
	results, err := devmgr.Alloc[T](q, whole.Len())
	if err == nil {
		err = k.Tiles(q, op, whole.Message(0), results, a, b)
	}
	if err == nil {
		err = k.Finish(q, op, a.Len(), devmgr.Buffer[int32]{}, results, &[builtin.Fan]devmgr.Buffer[T]{dst})
	}
	return errors.Join(err, results.Free())
}

// Scan sets each element of dst to the sum of the elements of src before it, so the first is 0. They have the same
// length, which may be 0, and are either the same elements or do not overlap. Floats are not added strictly from left
// to right, so adding a tiny positive number may lower a sum by a rounding error. Adding 0 never changes it.
func Scan[T Number](q *devmgr.Queue, dst, src devmgr.Buffer[T]) error {
	if err := check(q, dst, src.Len(), src); err != nil || src.Len() == 0 {
		return wrap(&callScan, err)
	}
	if to, from := engine.Of(dst), engine.Of(src); to.Overlaps(from) && to.Offset() != from.Offset() {
		return wrap(&callScan, errclass.Invalidf("the source and the destination overlap, and are not the same"))
	}
	k, err := builtin.For[T](q.Device(), &callScan, builtin.UsesTiles|builtin.UsesScan)
	if err == nil {
		err = scan(q, k, dst, src)
	}
	return wrap(&callScan, err)
}

// scan reads src twice: to sum each tile, and once those sums are scanned, to scan the tiles. One pass would need the
// groups to wait for each other, which OpenCL does not allow, and would add floats in an order that varies.
func scan[T Number](q *devmgr.Queue, k *builtin.Kernels[T], dst, src devmgr.Buffer[T]) error {
	var none devmgr.Buffer[T]
	if src.Len() <= builtin.Tile {
		return k.Scan(q, dst, src, none)
	}
	message := builtin.Whole(src.Len()).Message(0)
	offsets, err := devmgr.Alloc[T](q, message.Len())
	if err == nil {
		err = k.Tiles(q, builtin.Sum, message, offsets, src, none)
	}
	if err == nil {
		err = scan(q, k, offsets, offsets)
	}
	if err == nil {
		err = k.Scan(q, dst, src, offsets)
	}
	return errors.Join(err, offsets.Free())
}

// check refuses a queue or buffers that cannot be used, or a destination that is not n elements long.
func check[T any](q *devmgr.Queue, dst devmgr.Buffer[T], n int, src devmgr.Buffer[T]) error {
	if err := builtin.CheckQueue(q); err != nil {
		return err
	}
	if err := builtin.Check(q.Device(), src, src.Len()); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if err := builtin.CheckWritable(q.Device(), dst, n); err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	return nil
}

func wrap(call *builtin.Call, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", *call, err)
}
