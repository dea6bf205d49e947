package builtin

import (
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/compile"
)

// Words is a buffer as the mover sees it.
type Words = devmgr.Buffer[uint32]

// Moves is up to Fan copies of one length. Those that are not used are empty, and come last.
type Moves struct{ Dst, Src [Fan]Words }

// MoverSource is the program of a Mover. All its loads come before its stores, so that they are in flight together.
var MoverSource = devmgr.Source{
	Name:    "gpuyard/mover.cl",
	Defines: map[string]string{compile.OwnKernels: ""},
	OpenCL: `
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7)
#define PARAMETERS(k) , global uint *dst##k, global const uint *src##k
#define LOAD(k) const uint word##k = src##k ? src##k[i] : 0;
#define STORE(k) if (dst##k) dst##k[i] = word##k;
kernel void moves(long n EACH(PARAMETERS)) {
    const long i = get_global_id(0);
    if (i >= n) return;
    EACH(LOAD) EACH(STORE)
}`,
	Go: map[string]devmgr.GoKernel{"moves": devmgr.GoFunc(moves)},
}

type source = devmgr.Const[uint32]

func moves(p devmgr.Part, n int64, d0 []uint32, s0 source, d1 []uint32, s1 source, d2 []uint32, s2 source, d3 []uint32,
	s3 source, d4 []uint32, s4 source, d5 []uint32, s5 source, d6 []uint32, s6 source, d7 []uint32, s7 source,
) {
	sources := [Fan]source{s0, s1, s2, s3, s4, s5, s6, s7}
	for k, dst := range [Fan][]uint32{d0, d1, d2, d3, d4, d5, d6, d7} {
		if dst != nil {
			copy(dst[p.Lo[0]:min(p.Hi[0], int(n))], sources[k][p.Lo[0]:])
		}
	}
}

// Mover makes several copies in one launch, between the buffers of any devices that share its context.
type Mover struct{ kernel *devmgr.Kernel }

// NewMover blocks while the kernel is built.
func NewMover(d *devmgr.Device, call Call) (Mover, error) {
	k, err := d.BuildKernel(MoverSource, "moves")
	if err != nil {
		return Mover{}, err
	}
	return Mover{call.own(k)}, nil
}

// Move makes the copies, none of whose destinations may overlap a source.
func (m Mover) Move(q *devmgr.Queue, moves *Moves) error {
	d, s, n := &moves.Dst, &moves.Src, moves.Dst[0].Len()
	return q.Launch(m.kernel, devmgr.Range(n), int64(n),
		d[0], s[0], d[1], s[1], d[2], s[2], d[3], s[3], d[4], s[4], d[5], s[5], d[6], s[6], d[7], s[7])
}
