//go:build cgo && linux

package opencl

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// view is n words of a window, from the word at.
func view(of backend.Ref, at, n int) backend.Arg {
	of.Offset = int64(4 * at)
	return backend.Arg{Kind: backend.ArgBuffer, Ref: of, Size: int64(4 * n)}
}

func (r *rig) holding(words []uint32) backend.Ref {
	content, _ := binary.Append(nil, binary.NativeEndian, words)
	ref := windowOf(r.zeroes(r.info.Alignment+int64(len(content))), r.info.Alignment, int64(len(content)))
	r.ok(r.queue.Write(ref, content))
	return ref
}

func (r *rig) words(of backend.Ref) []uint32 {
	words := make([]uint32, of.Size/4)
	_, err := binary.Decode(r.read(of, int(of.Size)), binary.NativeEndian, words)
	r.ok(err)
	return words
}

func counting(n int) []uint32 {
	words := make([]uint32, n)
	for i := range words {
		words[i] = uint32(i)
	}
	return words
}

func line(k backend.Kernel, groups, group int, args ...backend.Arg) *backend.Launch {
	return &backend.Launch{Kernel: k, Dims: 1, Groups: [3]int{groups, 1, 1}, Group: [3]int{group, 1, 1}, Args: args}
}

// builtAndLoaded gives a program from its source, and the same from its binary.
func (r *rig) builtAndLoaded(text string) []backend.Program {
	kernels, _ := clc.Texts(clc.Input{Text: text})
	built, err := r.Build(backend.Source{Text: text, Kernels: kernels})
	r.ok(err)
	r.afterWork(built.Close)
	image, err := built.Binary()
	r.ok(err)
	loaded, err := r.Load(image)
	r.ok(err)
	r.afterWork(loaded.Close)
	return []backend.Program{built, loaded}
}

func TestAKernelWithLocalArraysTakesAnyView(t *testing.T) {
	open(t, chosen(t)).mirrorThroughViews()
}

// PoCL shares the arrays of a kernel that is called among all groups, which OpenCL allows.
func TestAnEntryDoesNotCallAKernelWithLocalArrays(t *testing.T) {
	r := open(t, poclOrdinal(t))
	r.pretend(quirks{takesTurns: r.device.takesTurns})
	r.mirrorThroughViews()
}

// mirrorThroughViews runs many groups at once, so that a local array which they shared would show.
func (r *rig) mirrorThroughViews() {
	const groups, group, n = 1024, 32, 1024 * 32
	in := r.holding(counting(n + 2000))
	for _, p := range r.builtAndLoaded(`
		kernel void mirror(global uint *out, global const uint *restrict in, constant uint *plus, local uint *given) {
			local uint own[32];
			uint i = get_local_id(0), x = in[get_global_id(0)];
			for (int round = 0; round < 21; round++) {
				own[31 - i] = given[31 - i] = x;
				barrier(CLK_LOCAL_MEM_FENCE);
				x = (own[i] + given[i]) / 2;
				barrier(CLK_LOCAL_MEM_FENCE);
			}
			out[get_global_id(0)] = x + *plus;
		}`) {
		k, err := p.Kernel("mirror")
		r.ok(err)
		for _, at := range [][3]int{{33, 1089, 5}, {0, 0, 7}, {1024, 1024, 0}, {1, 0, 1024}} {
			out, want := r.holding(make([]uint32, n+2000)), make([]uint32, n+2000)
			r.ok(r.queue.Launch(line(k, groups, group, view(out, at[0], n), view(in, at[1], n), view(in, at[2], 1),
				backend.Arg{Kind: backend.ArgLocal, Size: 4 * group})))
			for i := range n {
				want[at[0]+i] = uint32(at[1] + (i ^ (group - 1)) + at[2])
			}
			assert.True(r, assert.ObjectsAreEqual(want, r.words(out)), "views at %v", at)
		}
	}
}

func TestViewsReachKernelsWhateverTheSourceLeavesDefined(t *testing.T) {
	r := open(t, chosen(t))
	k := r.kernelOf(backend.Source{Text: `
		typedef struct { uint a; } Pair;
		typedef enum { NO, YES } Flag;
		kernel void twice(global uint *x) { *x *= 2; }
		kernel void other(global uint (*rows)[2], Pair p, Flag f) { twice(rows[0]); }
		#define twice gone
		#define Pair gone
		#define char gone
		#define ulong gone
		#define const gone
		#define reqd_work_group_size gone
		// \`}, "twice")
	data := r.holding(counting(4))
	r.ok(r.queue.Launch(line(k, 1, 1, view(data, 3, 1))))
	assert.Equal(t, []uint32{0, 1, 2, 6}, r.words(data))
}

func TestAProgramWhoseEntriesAreRefusedStillTakesAlignedViews(t *testing.T) {
	r := open(t, chosen(t))
	if r.device.namesSlabs {
		t.Skip("this driver must have its entries")
	}
	r.pretend(quirks{takesTurns: r.device.takesTurns})
	k := r.kernelOf(backend.Source{Text: "kernel void twice(global uint *x) { *x *= 2; }\nvoid gpuyard_0(int n) {}\n" +
		"#define gpuyard_launch )"}, "twice")
	unit := int(r.info.Alignment / 4)
	data := r.holding(counting(unit + 2))
	err := r.queue.Launch(line(k, 1, 1, view(data, unit+1, 1)))
	require.ErrorIs(t, err, backend.ErrRefused)
	assert.ErrorContains(t, err, "could not build the entry")
	r.ok(r.queue.Launch(line(k, 1, 1, view(data, unit, 1))))
	assert.Equal(t, []uint32{uint32(2 * unit), uint32(unit + 1)}, r.words(data)[unit:])
}

func TestOverlappingViewsInTurnNeedNoNewWindows(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	add, data := r.kernel("add"), r.holding(make([]uint32, 33*33))
	step := func() {
		for _, rows := range [][2]int{{0, 33}, {1, 31}, {1, 1}} {
			l := backendtest.Add(add, windowOf(data, 0, int64(4*33*rows[1])), data, 1)
			l.Args[0] = view(data, 33*rows[0], 33*rows[1])
			l.Args[1] = l.Args[0]
			r.ok(r.queue.Launch(l))
		}
	}
	step()
	made := double.calls("clCreateSubBuffer", "clCreateBuffer")
	step()
	assert.Equal(t, made, double.calls("clCreateSubBuffer", "clCreateBuffer"))
	got := r.words(data)
	assert.Equal(t, []uint32{2, 6, 6, 4, 4, 2}, []uint32{got[32], got[33], got[65], got[66], got[32*33-1], got[32*33]})
}
