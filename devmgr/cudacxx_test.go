package devmgr_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// withNVRTC runs a test on the GPU, and with the real compiler on the driver's double, whose kernels do not run.
func withNVRTC(t *testing.T, f func(l *lab, runs bool)) {
	labsOn(t, []string{testrig.CUDA}, func(l *lab) { f(l, true) })
	labOnDouble(t, "double", cudadouble.Options{RealCompiler: true}, func(l *lab) {
		if _, err := cuda.CompilerVersion(); err != nil {
			l.Skipf("no NVRTC: %v", err)
		}
		f(l, false)
	})
}

func variableOf[T any](l *lab, d *devmgr.Device, src devmgr.Source, name string) devmgr.Buffer[T] {
	p, err := d.Build(src)
	l.ok(err)
	b, err := devmgr.Variable[T](p, name)
	l.ok(err)
	return b
}

var withVariables = devmgr.Source{Instances: []string{"add<1>", "add<2>"}, CUDA: `#include <stdint.h>
	static __constant__ uint32_t table[3];
	__constant__ char odd;
	namespace tally { namespace { __device__ uint32_t sum; } }
	template <int I> __global__ void add() { tally::sum += table[I]; }`}

func TestVariablesAreSetAndReadInTheQueuesOrder(t *testing.T) {
	withNVRTC(t, func(l *lab, runs bool) {
		table := variableOf[uint32](l, l.d, withVariables, "table")
		sum := variableOf[uint32](l, l.d, withVariables, "tally::sum")
		first, second := l.kernelFrom(l.d, withVariables, "add<1>"), l.kernelFrom(l.d, withVariables, "add<2>")
		values := holding(l, l.q, []uint32{0, 20, 300})

		l.ok(devmgr.Fill(l.q, sum, 4000), devmgr.Fill(l.q, table, 1), l.q.Launch(first, devmgr.Range(1)))
		l.ok(devmgr.Copy(l.q, table, values), l.q.Launch(first, devmgr.Range(1)), l.q.Launch(second, devmgr.Range(1)))
		l.ok(devmgr.Upload(l.q, table.Slice(2, 3), []uint32{50000}), l.q.Launch(second, devmgr.Range(1)))
		assert.Equal(l, []uint32{0, 20, 50000}, contents(l, l.q, table))
		if runs {
			assert.Equal(l, []uint32{54321}, contents(l, l.q, sum))
		}
	})
}

func TestAVariableBelongsToItsProgramAndItsDevice(t *testing.T) {
	withNVRTC(t, func(l *lab, _ bool) {
		cfg := l.cfg
		cfg.Split = 2
		l = newLab(l.T, cfg)
		near := variableOf[byte](l, l.d, withVariables, "odd")
		far := variableOf[byte](l, l.far.Device(), withVariables, "odd")
		l.ok(devmgr.Upload(l.q, near, []byte{1}), devmgr.Upload(l.far, far, []byte{2}))
		l.sync(l.q, l.far)
		assert.Equal(l, []byte{1}, contents(l, l.q, near))
		assert.Equal(l, near, variableOf[byte](l, l.d, withVariables, "odd"))
		refusal(l, near.Free(), devmgr.ErrInvalid, "variable")

		p, err := l.d.Build(withVariables)
		l.ok(err)
		refusal(l, errorOf(devmgr.Variable[uint64](p, "table")), devmgr.ErrInvalid, "12 bytes", "uint64")
		refusal(l, errorOf(devmgr.Variable[*int](p, "table")), devmgr.ErrInvalid)
		refusal(l, errorOf(devmgr.Variable[byte](p, "absent")), devmgr.ErrInvalid, `variable "absent"`)
		refusal(l, errorOf(devmgr.Variable[byte](nil, "table")), devmgr.ErrInvalid, "nil")
	})
}

func TestACooperativeGridSynchronisesOrIsRefused(t *testing.T) {
	withNVRTC(t, func(l *lab, runs bool) {
		k := l.kernelFrom(l.d, devmgr.Source{CUDA: `#include <cooperative_groups.h>
			__global__ void count(unsigned *seen, unsigned *arrived) {
				auto grid = cooperative_groups::this_grid();
				atomicAdd(arrived, 1);
				grid.sync();
				seen[grid.thread_rank()] = *(volatile unsigned *)arrived;
			}`}, "count")
		const items = 128
		previous := 1 << 30
		for _, local := range []int{0, 80 * kib} {
			local = min(local, int(l.d.Info().LocalMemory))
			groups, err := k.ResidentGroups(items, local)
			l.ok(err)
			require.True(l, groups > 0 && groups < previous, "%d groups after %d", groups, previous)
			previous = groups
			n := groups * items
			seen, arrived := allocate[uint32](l, l.q, n), holding(l, l.q, []uint32{0})
			launch := func(q *devmgr.Queue, n int) error {
				return q.Launch(k, devmgr.Range(n).Group(items).Cooperative(), seen, arrived, devmgr.LocalMemory(local))
			}
			refusal(l, launch(l.q, n+1), devmgr.ErrInvalid, "can be resident")
			graph, err := l.q.Capture(func(q *devmgr.Queue) error { return launch(q, n) })
			l.ok(err, launch(l.q, n), l.q.Replay(graph))
			if got := contents(l, l.q, seen); runs {
				same(l, plus(make([]uint32, n), 2*uint32(n)), got)
			}
			l.ok(graph.Close())
		}
		refusal(l, errorOf(k.ResidentGroups(0, 0)), devmgr.ErrInvalid, "1 to 1024 items")
	})
}

func TestOnlyCUDAHasVariablesAndCooperativeGrids(t *testing.T) {
	labsOn(t, []string{testrig.Host, testrig.PoCL, testrig.OpenCLGPU}, func(l *lab) {
		src := devmgr.Source{OpenCL: "kernel void k(int n) {}"}
		src.Go = map[string]devmgr.GoKernel{"k": devmgr.GoFunc(func(devmgr.Part, int32) {})}
		refusal(l, l.q.Launch(l.kernelFrom(l.d, src, "k"), devmgr.Range(1).Cooperative(), int32(0)), devmgr.ErrInvalid,
			"no cooperative launches")
		p, err := l.d.Build(src)
		l.ok(err)
		refusal(l, errorOf(devmgr.Variable[int32](p, "table")), devmgr.ErrInvalid, "pass a buffer")
	})
}

func TestARangeThatIsNotWholeClustersIsRefusedInABatchToo(t *testing.T) {
	labsOn(t, []string{testrig.CUDA}, func(l *lab) {
		if architecture := l.d.Info().Architecture; len(architecture) == len("sm_90") && architecture < "sm_90" {
			l.Skipf("%s has no clusters", architecture)
		}
		count := l.kernelFrom(l.d, devmgr.Source{
			CUDA: `extern "C" __global__ void __cluster_dims__(2, 1, 1) count(unsigned *n) { atomicAdd(n, 1); }`,
		}, "count")
		n := holding(l, l.q, []uint32{0})
		for range 5 {
			l.ok(l.q.Batch(func() error {
				for range 4 {
					l.ok(l.q.Launch(count, devmgr.Range(4).Group(1), n))
				}
				refusal(l, l.q.Launch(count, devmgr.Range(3).Group(1), n), devmgr.ErrInvalid, "clusters of 2")
				return nil
			}))
		}
		assert.Equal(l, []uint32{80}, contents(l, l.q, n))
	})
}
