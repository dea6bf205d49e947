package builtin

import (
	"errors"

	"github.com/gpuyard/gpuyard/devmgr"
)

// Magnitudes are compared as unsigned integers. That puts a NaN above infinity, and needs no double precision.
var maxAbsProgram = program{
	name: "maxabs.cl", kernels: []string{"greatest"},
	text: `
static inline BITS magnitude(BITS x) { return KIND == FLOATING ? x & ~SIGN : KIND == SIGNED && (x & SIGN) ? 0 - x : x; }

// greatest writes the greatest magnitude in each tile.
GROUP_KERNEL void greatest(global BITS *results, global const BITS *src, long n) {
    local BITS found[GROUP];
    const int me = get_local_id(0);
    const long first = get_group_id(0) * (long)TILE + me;
    BITS most = 0;
    UNROLLED for (int k = 0; k < TILE; k += GROUP) most = max(most, magnitude(first + k < n ? src[first + k] : 0));
    for (int others = GROUP / 2; others > 0; others /= 2) {
        if (me >= others && me < 2 * others) found[me] = most;
        MEET;
        if (me < others) most = max(most, found[me + others]);
    }
    if (me == 0) results[get_group_id(0)] = most;
}`,
	onHost: func(v variant) map[string]devmgr.GoKernel {
		return map[string]devmgr.GoKernel{"greatest": devmgr.GoFunc(v.greatest)}
	},
}

// MaxAbs is ops.MaxAbs for buffers that have been checked.
func MaxAbs[T Number](q *devmgr.Queue, call *Call, dst, src devmgr.Buffer[T]) error {
	v := variantFor[T](q.Device())
	v.tile = Tile
	kernels, err := maxAbsProgram.on(q.Device(), call, v)
	if err != nil {
		return err
	}
	return v.maxAbs(q, kernels[0], devmgr.Cast[byte](dst), devmgr.Cast[byte](src))
}

func (v variant) maxAbs(q *devmgr.Queue, k *devmgr.Kernel, dst, src Bytes) error {
	n := src.Len() / v.numberSize
	if n <= v.tile {
		return q.Launch(k, v.groups(1), dst, src, int64(n))
	}
	results, err := devmgr.Alloc[byte](q, v.tiles(n)*v.numberSize)
	if err == nil {
		err = q.Launch(k, v.groups(v.tiles(n)), results, src, int64(n))
	}
	if err == nil {
		err = v.maxAbs(q, k, dst, results)
	}
	return errors.Join(err, results.Free())
}

func (v variant) greatest(p devmgr.Part, results []byte, src devmgr.Const[byte], n int64) {
	sign := v.signBit()
	for tile := range eachGroup(p) {
		var most uint64
		for i := tile * v.tile; i < min((tile+1)*v.tile, int(n)); i++ {
			x := v.numberAt(src, i)
			if v.kind == floating {
				x &^= sign
			} else if v.kind == signed && x&sign != 0 {
				x = 2*sign - x
			}
			most = max(most, x)
		}
		v.setNumber(results, tile, most)
	}
}
