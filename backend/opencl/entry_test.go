//go:build cgo && linux

package opencl

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// slabDevice is the chosen device, which is made to name slabs as a stand-in if it does not.
func slabDevice(t *testing.T) int {
	d := load(t).(*driver).devices[chosen(t)]
	own, info := d.quirks, &load(t).Devices()[d.info.Ordinal]
	d.namesSlabs, d.aliasesViews, info.WholeHandles = true, false, true
	t.Cleanup(func() { d.quirks, info.WholeHandles = own, own.namesSlabs })
	return d.info.Ordinal
}

func TestNamingSlabsKeepsTheContract(t *testing.T) {
	slow.Test(t)
	if load(t).(*driver).devices[chosen(t)].namesSlabs {
		t.Skip("the device has shown that")
	}
	backendtest.Run(t, load(t), slabDevice(t))
}

func TestAnEntryPassesOnEveryKindOfParameter(t *testing.T) {
	double, r := interpose(t), open(t, slabDevice(t))
	programs := r.builtAndLoaded(`
		struct Pair { uint a, b; };
		kernel void nothing(void) {}
		kernel void only_constant(constant uint *table) {}
		kernel __attribute__((reqd_work_group_size(2, 1, 1)))
		void sum(global volatile uint *out, global const uint2 *restrict in, constant uint *table, local uint *scratch,
		         struct Pair p, global uint *null) {
			local uint own[2];
			uint i = get_local_id(0);
			scratch[i] = table[i];
			own[i] = i ? in->y : in->x;
			barrier(CLK_LOCAL_MEM_FENCE);
			out[i] += scratch[1 - i] + own[1 - i] + p.b + (null ? 1000 : 0);
		}`)
	unit := r.info.Alignment
	slab := r.zeroes(4 * unit)
	buffer := func(n int64, values ...uint32) backend.Arg {
		content, _ := binary.Append(nil, binary.NativeEndian, values)
		r.ok(r.queue.Write(windowOf(slab, n*unit, 8), content))
		return backend.Arg{Kind: backend.ArgBuffer, Ref: windowOf(slab, n*unit, 8), Size: 8}
	}
	for _, p := range programs {
		launch := func(name string, items int, args ...backend.Arg) {
			k, err := p.Kernel(name)
			r.ok(err)
			r.ok(r.queue.Launch(&backend.Launch{
				Kernel: k, Dims: 1, Groups: [3]int{1, 1, 1}, Group: [3]int{items, 1, 1}, Args: args,
				Values: []byte{0, 0, 0, 0, 100, 0, 0, 0},
			}))
		}
		out := buffer(1, 0, 0)
		launch("nothing", 1)
		launch("only_constant", 1, buffer(3, 7, 7))
		launch("sum", 2, out, buffer(2, 1, 2), buffer(3, 10, 20), backend.Arg{Kind: backend.ArgLocal, Size: 8},
			backend.Arg{Kind: backend.ArgValue, Size: 8}, backend.Arg{Kind: backend.ArgBuffer})
		assert.Equal(t, []byte{122, 0, 0, 0, 111, 0, 0, 0}, r.read(out.Ref, 8))
	}
	assert.Zero(t, double.calls("clCreateSubBuffer"))
}

func TestAParameterMayHaveItsKernelsName(t *testing.T) {
	r := open(t, chosen(t))
	for _, p := range r.builtAndLoaded(`
		struct sum { int all; };
		kernel void sum(global struct sum *sum) { sum[get_global_id(0)].all = 1; }`) {
		k, err := p.Kernel("sum")
		r.ok(err)
		assert.Equal(t, backend.SkipsSurplus, k.Info().Ranges)
	}
}

func TestAFillByKernelTouchesExactlyItsBytes(t *testing.T) {
	r := open(t, slabDevice(t))
	const room = 5 << 20
	slab := r.zeroes(room + r.info.Alignment)
	for _, c := range []struct{ offset, count, length int64 }{{3, 5, 1}, {8, 1001, 4}, {128, 40_000, 128}} {
		pattern, want := make([]byte, c.length), make([]byte, room)
		for i := range pattern {
			pattern[i] = byte(i + 1)
		}
		copy(want[c.offset:], bytes.Repeat(pattern, int(c.count)))
		whole := windowOf(slab, r.info.Alignment, room)
		part := whole
		part.Offset = c.offset
		r.ok(r.queue.Fill(whole, room, []byte{0}))
		r.ok(r.queue.fillByKernel(nil, part, c.count*c.length, pattern))
		assert.True(t, bytes.Equal(want, r.read(whole, room)), "%+v", c)
	}
}

func TestAKernelWithNoParametersIsGivenOneToBeRead(t *testing.T) {
	patched := noParameters.ReplaceAllString("__kernel __attribute__((x(1))) void a( void ) {}\nkernel void b();\n"+
		"int c(void) {}\nkernel void d(int n) { c(); }", "$1(?)$2")
	assert.Equal(t, "__kernel __attribute__((x(1))) void a(?) {}\nkernel void b(?);\n"+
		"int c(void) {}\nkernel void d(int n) { c(); }", patched)
}
