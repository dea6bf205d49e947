package ops

import (
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/builtin"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

var callSort, callSelect builtin.Call = "ops.SortByKey", "ops.Select"

// SortByKey sorts keys into rising order, in place, and moves each element of values with its key. Equal keys keep
// their order. Values is empty, or has an element for each key.
//
// Among floats -0 comes before +0, and every NaN comes last, whatever its sign. The sort takes as much scratch memory
// as its buffers hold and up to a quarter more, and two indices for each value that is not a word of 4 or 8 bytes.
func SortByKey[K Number, V any](q *devmgr.Queue, keys devmgr.Buffer[K], values devmgr.Buffer[V]) error {
	return wrap(&callSort, sortByKey(q, keys, values))
}

func sortByKey[K Number, V any](q *devmgr.Queue, keys devmgr.Buffer[K], values devmgr.Buffer[V]) error {
	if err := builtin.CheckQueue(q); err != nil {
		return err
	}
	d, n := q.Device(), keys.Len()
	if err := builtin.CheckWritable(d, keys, n); err != nil {
		return fmt.Errorf("the keys: %w", err)
	}
	if err := builtin.CheckWritable(d, values, n*min(values.Len(), 1)); err != nil {
		return fmt.Errorf("the values: %w", err)
	}
	if engine.Of(keys).Overlaps(engine.Of(values)) {
		return errclass.Invalidf("the keys and the values overlap")
	}
	if n < 2 {
		return nil
	}
	pairs := builtin.Pairs{Keys: devmgr.Cast[byte](keys), Values: devmgr.Cast[byte](values)}
	size := pairs.Values.Len() / n
	if size != 0 && (size != 4 && size != 8 || engine.Of(values).Offset()%int64(size) != 0) {
		return sortByIndices[K](q, pairs, n)
	}
	sorter, err := builtin.NewSorter[K](d, &callSort, size)
	if err != nil {
		return err
	}
	return sorter.Sort(q, pairs, false)
}

// sortByIndices moves each value once, after the keys are in order.
func sortByIndices[K Number](q *devmgr.Queue, pairs builtin.Pairs, n int) (err error) {
	var indices, moved builtin.Bytes
	defer func() { err = errors.Join(err, moved.Free(), indices.Free()) }()
	if indices, err = devmgr.Alloc[byte](q, n*builtin.IndexSize(n)); err != nil {
		return err
	}
	if moved, err = devmgr.Alloc[byte](q, pairs.Values.Len()); err != nil {
		return err
	}
	gather, err := builtin.NewGather(q.Device(), &callSort, moved.Len()/n, moved, pairs.Values, indices)
	if err != nil {
		return err
	}
	sorter, err := builtin.NewSorter[K](q.Device(), &callSort, builtin.IndexSize(n))
	if err == nil {
		err = sorter.Sort(q, builtin.Pairs{Keys: pairs.Keys, Values: indices}, true)
	}
	if err == nil {
		err = gather.Launch(q)
	}
	if err != nil {
		return err
	}
	return devmgr.Copy(q, pairs.Values, moved)
}

// Select copies to the start of dst, in order, the elements of src whose flag is not 0, and sets the one element of
// count to their number. The rest of dst is left alone.
//
// Since Select does not wait for that number, dst must be at least as long as src. Dst and count overlap no other
// argument.
func Select[T any](q *devmgr.Queue, dst, src devmgr.Buffer[T], flags devmgr.Buffer[int32], count devmgr.Buffer[int64],
) error {
	err := checkSelect(q, dst, src, flags, count)
	switch {
	case err != nil:
	case src.Len() == 0:
		err = devmgr.Fill(q, count, 0)
	default:
		err = builtin.Select(q, &callSelect, devmgr.Cast[byte](dst), devmgr.Cast[byte](src), flags, count)
	}
	return wrap(&callSelect, err)
}

func checkSelect[T any](q *devmgr.Queue, dst, src devmgr.Buffer[T], flags devmgr.Buffer[int32],
	count devmgr.Buffer[int64],
) error {
	if err := check(q, dst, dst.Len(), src); err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return errclass.Invalidf("the destination has %d elements, and needs room for all %d of the source",
			dst.Len(), src.Len())
	}
	if err := builtin.Check(q.Device(), flags, src.Len()); err != nil {
		return fmt.Errorf("the flags: %w", err)
	}
	if err := builtin.CheckWritable(q.Device(), count, 1); err != nil {
		return fmt.Errorf("the count: %w", err)
	}
	to, number := engine.Of(dst), engine.Of(count)
	for _, input := range [...]engine.View{engine.Of(src), engine.Of(flags)} {
		if to.Overlaps(input) || number.Overlaps(input) || number.Overlaps(to) {
			return errclass.Invalidf("the destination or the count overlaps another argument")
		}
	}
	return nil
}
