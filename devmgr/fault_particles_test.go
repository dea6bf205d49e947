package devmgr_test

import (
	"errors"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/ops"
)

// particleWork routes, resizes, sorts and selects on two devices, for the tests that fail each driver call.
func particleWork(queues ...*devmgr.Queue) (err error) {
	var g *group.Group
	var r *group.Routing
	var to group.Buffers[int32]
	var x, y group.Buffers[uint32]
	var count group.Buffers[int64]
	defer func() { err = errors.Join(err, r.Free(), to.Free(), x.Free(), y.Free(), count.Free()) }()
	q, got := queues[1], make([]uint32, 3)
	return steps(
		func() (err error) { g, err = group.New(queues...); return err },
		func() (err error) { to, err = group.Alloc[int32](g, 2); return err },
		func() error { return x.Resize(g, to.Len) },
		func() (err error) { y, err = group.Alloc[uint32](g, 1); return err },
		func() (err error) { count, err = group.Alloc[int64](g, 1); return err },
		func() error { return devmgr.Upload(queues[0], to[0], []int32{1, 0}) },
		func() error { return devmgr.Upload(q, to[1], []int32{-1, 1}) },
		func() (err error) { r, err = group.NewRouting(g, to); return err },
		func() (err error) { y[1], err = devmgr.Resize(q, y[1], 1000); return err },
		func() error { return devmgr.Upload(queues[0], x[0], []uint32{7, 8}) },
		func() error { return devmgr.Upload(q, x[1], []uint32{9, 5}) },
		func() error { return group.Send(g, r, y, x) }, // 7 and 5
		func() error { return ops.SortByKey(q, y[1].Slice(0, 2), x[1]) },
		func() error { return ops.Select(q, y[1].Slice(2, 4), x[1], to[1], count[1]) },
		func() error { return ops.MaxAbs(q, y[1].Slice(1, 2), x[1]) },
		func() error { return devmgr.Download(q, got, y[1].Slice(0, 3)) },
		func() error {
			if !slices.Equal(got, []uint32{5, 9, 5}) {
				return errWrongByte
			}
			return nil
		},
	)
}
