package devmgr_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
)

// rangeKernels check no bounds, which is right in plain OpenCL.
const rangeKernels = `
size_t place(void) {
	size_t at = 0;
	for (int axis = get_work_dim() - 1; axis >= 0; axis--) at = at * get_global_size(axis) + get_global_id(axis);
	return at + get_global_offset(0);
}

kernel void count(global uint *out, constant uint *step) { out[place()] += *step + (uint)get_global_size(0); }

kernel __attribute__((reqd_work_group_size(8, 1, 1))) void fixed(global uint *out) { out[get_global_id(0)] += 1; }

// total relies on whole groups whose size is a power of two.
kernel void total(global uint *sum, global const uint in[]) {
	local uint partial[256];
	uint item = get_local_id(0);
	partial[item] = in[get_group_id(0) * get_local_size(0) + item];
	for (uint reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
		barrier(CLK_LOCAL_MEM_FENCE);
		if (item < reach) partial[item] += partial[item + reach];
	}
	if (item == 0) atomic_add(sum, partial[0]);
}

kernel __attribute__((reqd_work_group_size(8, 1, 1))) void fixed_groups(global uint *out) {
	out[get_global_id(0)] += get_local_size(0);
}

#ifdef __clang__
// The translator refuses "?:", and only the driver knows whether this is compiled at all.
#define ITEM get_local_id(0) + get_local_size(0) * (get_group_id(0) + 0)
kernel void foreign(global uint *out) { out[get_global_id(0)] += (uint)get_global_size(0) ?: 1; }
kernel void foreign_groups(global uint *out) { out[ITEM] += get_num_groups(0) * get_local_size(0) ?: 1; }
#endif`

var rangeSource = devmgr.Source{OpenCL: rangeKernels, Go: map[string]devmgr.GoKernel{
	// It goes group by group, as a Go kernel may.
	"count": devmgr.GoFunc(func(p devmgr.Part, out []uint32, step devmgr.Const[uint32]) {
		for z := p.Lo[2]; z < p.Hi[2]; z++ {
			for y := p.Lo[1]; y < p.Hi[1]; y++ {
				for x := p.Lo[0]; x < p.Hi[0]; x += p.Group[0] {
					for item := range p.Group[0] {
						out[(z*p.Size[1]+y)*p.Size[0]+x+item] += step[0] + uint32(p.Size[0])
					}
				}
			}
		}
	}),
}}

// expectExactly launches a kernel on zeros with a neighbour behind them, and expects it to set n of them to value.
func expectExactly(l *lab, name string, grid devmgr.Grid, n int, value uint32, args ...any) {
	l.Helper()
	const spare = 5000
	out := holding(l, l.q, make([]uint32, 1+n+spare))
	l.ok(l.q.Launch(l.kernelFrom(l.d, rangeSource, name), grid, append([]any{out.Slice(1, out.Len())}, args...)...))
	same(l, slices.Concat([]uint32{0}, slices.Repeat([]uint32{value}, n), make([]uint32, spare)), contents(l, l.q, out))
}

func TestARangeRunsExactlyItsItems(t *testing.T) {
	eachLab(t, func(l *lab) {
		step := holding(l, l.q, []uint32{0, 7})
		for _, sizes := range [][]int{{1009}, {800}, {512}, {67, 5}, {67, 3, 3}} {
			l.run(fmt.Sprint(sizes), func(l *lab) {
				n := 1
				for _, size := range sizes {
					n *= size
				}
				expectExactly(l, "count", devmgr.Range(sizes...), n, uint32(7+sizes[0]), step.Slice(1, 2))
			})
		}
		expectExactly(l, "count", devmgr.Range(800).Group(256), 1024, 1024, step)
	})
}

func TestAKernelThatWorksInGroupsIsGivenWholeOnes(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		ones := holding(l, l.q, slices.Repeat([]uint32{1}, 2000))
		for _, n := range []int{1009, 1000} {
			sum := holding(l, l.q, []uint32{0})
			l.ok(l.q.Launch(l.kernelFrom(l.d, rangeSource, "total"), devmgr.Range(n), sum, ones.Slice(1, n+1)))
			assert.Equal(l, []uint32{uint32(n)}, contents(l, l.q, sum))
		}
		assert.Regexp(l, `range \[1009 1 1\] divides only into groups of \[1 1 1\]`, l.warnings.String())
	})
}

func TestARequiredGroupRunsNoMoreThanTheRangeUnlessItIsNamed(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		expectExactly(l, "fixed", devmgr.Range(21), 21, 1)
		expectExactly(l, "fixed_groups", devmgr.Range(24), 24, 8)
		expectExactly(l, "fixed_groups", devmgr.Range(21).Group(8), 24, 8)
		err := l.q.Launch(l.kernelFrom(l.d, rangeSource, "fixed_groups"), devmgr.Range(21), allocate[uint32](l, l.q, 24))
		refusal(l, err, devmgr.ErrInvalid, `not whole groups of the \[8 1 1\] items`, "name that Group")
	})
}

func TestKernelsThatOnlyADriverTakesRunExactlyTheirItems(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		if l.d.Info().Backend != "opencl" {
			l.Skip("a translation has no such kernels")
		}
		expectExactly(l, "foreign", devmgr.Range(1009), 1009, 1009)
		expectExactly(l, "foreign_groups", devmgr.Range(1000), 1000, 1000)
	})
}
