package builtin

import (
	_ "embed"
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
)

// markBits is the elements that one of select.cl's marks stands for.
const markBits = 32

var (
	//go:embed select.cl
	selectText string

	selectProgram = program{
		name: "select.cl", text: offsetsText + selectText, kernels: []string{"mark", "offsets", "pack"},
		onHost: func(v variant) map[string]devmgr.GoKernel {
			return map[string]devmgr.GoKernel{
				"mark": devmgr.GoFunc(v.mark), "offsets": devmgr.GoFunc(offsets), "pack": devmgr.GoFunc(v.pack),
			}
		},
	}
)

// Select is ops.Select for buffers that have been checked, and are not empty.
func Select(q *devmgr.Queue, call *Call, dst, src Bytes, flags devmgr.Buffer[int32], count devmgr.Buffer[int64]) error {
	return selectInGroups(q, call, groupOf(q.Device()), dst, src, flags, count)
}

func selectInGroups(q *devmgr.Queue, call *Call, group int, dst, src Bytes, flags devmgr.Buffer[int32],
	count devmgr.Buffer[int64],
) error {
	n := flags.Len()
	v := variant{group: group, tile: lanes * markBits}.moving(src.Len()/n, dst, src)
	kernels, err := selectProgram.on(q.Device(), call, v)
	if err != nil {
		return err
	}
	tiles := v.tiles(n)
	scratch, err := devmgr.Alloc[int64](q, tiles*(lanes+1))
	if err != nil {
		return err
	}
	marks, counts := scratch.Slice(0, tiles*lanes), scratch.Slice(tiles*lanes, scratch.Len())
	err = q.Launch(kernels[0], v.groups(tiles), marks, counts, flags, int64(n))
	if err == nil {
		err = q.Launch(kernels[1], v.groups(1), counts, count, int64(tiles))
	}
	if err == nil {
		err = q.Launch(kernels[2], v.groups(tiles), dst, src, marks, counts)
	}
	return errors.Join(err, scratch.Free())
}

// mark leaves out the counts within a tile, since a host device packs a tile's elements in order.
func (v variant) mark(p devmgr.Part, marks, counts []int64, flags devmgr.Const[int32], n int64) {
	for tile := range eachGroup(p) {
		clear(marks[tile*lanes:][:lanes])
		counts[tile] = 0
		for i := tile * v.tile; i < min((tile+1)*v.tile, int(n)); i++ {
			if flags[i] != 0 {
				marks[i/markBits] |= 1 << (i % markBits)
				counts[tile]++
			}
		}
	}
}

func (v variant) pack(p devmgr.Part, dst []byte, src devmgr.Const[byte], marks, offsets devmgr.Const[int64]) {
	for tile := range eachGroup(p) {
		next := int(offsets[tile])
		for i := tile * v.tile; i < (tile+1)*v.tile; i++ {
			if marks[i/markBits]>>(i%markBits)&1 != 0 {
				v.move(dst, next, src, i)
				next++
			}
		}
	}
}
