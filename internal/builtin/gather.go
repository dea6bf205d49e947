package builtin

import "github.com/gpuyard/gpuyard/devmgr"

var gatherProgram = program{
	name: "gather.cl", kernels: []string{"gather"},
	text: `
kernel void gather(global WORD *dst, global const WORD *src, global const BITS *indices, long words) {
    const long i = get_global_id(0);
    if (i < words) dst[i] = src[(long)indices[i / WORDS] * WORDS + i % WORDS];
}`,
	onHost: func(v variant) map[string]devmgr.GoKernel {
		return map[string]devmgr.GoKernel{"gather": devmgr.GoFunc(v.gather)}
	},
}

// Gather is a launch that sets each element of dst to the element of src that its index names.
type Gather struct {
	kernel            *devmgr.Kernel
	dst, src, indices Bytes
	words             int
}

// NewGather is for elements of a size, and one index or more of IndexSize for src. It may block while a kernel is built.
func NewGather(d *devmgr.Device, call *Call, size int, dst, src, indices Bytes) (Gather, error) {
	v := variant{group: 1, numberSize: IndexSize(src.Len() / size)}.moving(size, dst, src)
	kernels, err := gatherProgram.on(d, call, v)
	if err != nil {
		return Gather{}, err
	}
	return Gather{kernels[0], dst, src, indices, dst.Len() / v.wordSize}, nil
}

// Launch takes the buffers of any device that shares the queue's context.
func (g Gather) Launch(q *devmgr.Queue) error {
	return q.Launch(g.kernel, devmgr.Range(g.words), g.dst, g.src, g.indices, int64(g.words))
}

// gather moves an element along with its first word.
func (v variant) gather(p devmgr.Part, dst []byte, src, indices devmgr.Const[byte], words int64) {
	for i := (p.Lo[0] + v.words - 1) / v.words; i*v.words < min(p.Hi[0], int(words)); i++ {
		v.move(dst, i, src, int(v.numberAt(indices, i)))
	}
}
