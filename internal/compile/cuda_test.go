package compile

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// withNVRTC runs a test that launches nothing with the real compiler: on the GPU if there must be one, and else on a
// double of the driver.
func withNVRTC(t *testing.T, test func(*testing.T, device)) {
	t.Parallel()
	if os.Getenv("GPUYARD_TEST_GPU") != "1" {
		if !cudadouble.Run(t, cudadouble.Options{RealCompiler: true}) {
			return
		}
		if _, err := cuda.CompilerVersion(); err != nil {
			t.Skipf("no NVRTC: %v", err)
		}
	}
	onCUDA(t, test)
}

func params(t *testing.T, p *Program, name string) []Param {
	_, signature, err := p.Kernel(name)
	require.NoError(t, err)
	require.True(t, signature.Known, name)
	return signature.Params
}

func TestEveryStandardHeaderCompilesBesideTheToolkits(t *testing.T) {
	slow.Test(t)
	withNVRTC(t, func(t *testing.T, d device) {
		var text strings.Builder
		names := slices.Sorted(maps.Keys(cudasrc.Read(clc.Input{}).Headers()))
		for _, name := range append(names, "cuda_fp16.h", "cuComplex.h", "cooperative_groups.h") {
			text.WriteString("#include <" + name + ">\n")
		}
		counted := &countingContext{Context: d.ctx}
		device{d.info, counted, d.queue}.build(t, Source{CUDA: text.String() + `using namespace std;
			static_assert(INT64_MAX == numeric_limits<int64_t>::max() && UINT8_MAX == 255, "");
			static_assert(offsetof(float4, z) == 8 && is_same_v<conditional_t<true, uint, int>, uint32_t>, "");
			extern "C" __global__ void k(float *x) {
				std::array<float, 2> a{{std::max(x[0], FLT_MIN), sqrt(x[1])}};
				std::swap(a[0], a[1]);
				assert(!std::isnan(*x));
				*x = std::abs(std::complex<float>(a[0], min(a[1], INFINITY))) * std::cos(M_PI) + __half2float(x[2]);
			}`}, "")
		assert.Equal(t, 1, counted.builds)
	})
}

func TestTheUsersHeadersComeBeforeOurs(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "stdint.h"), "typedef long int64_t;\n#include \"sub/a.h\"")
		writeFile(t, filepath.Join(dir, "sub", "a.h"), `#include "time.h"`)
		writeFile(t, filepath.Join(dir, "sub", "time.h"), "typedef int64_t ticks;")
		src := Source{Include: []string{dir}, CUDA: "#include <stdint.h>\n__global__ void k(ticks) {}"}
		program := d.build(t, src, "")
		assert.Equal(t, 8, params(t, program, "k")[0].Size)
	})
}

const namedKernels = `struct Particle { float3 x; int id; double m; };
	typedef float real;
	static __global__ void plain(const real *in, size_t n) {}
	namespace physics { namespace { __global__ void step(Particle *all, Particle one) {} } }
	__global__ void twin(int *a) {}
	__global__ void twin(float4 *b, int c) {}
	template <class T, size_t N = 2> __global__ void scale(T *x) {}
	template __global__ void scale<short, 4>(short *);
	template <class T> __global__ void unused(T) {}
	extern "C" __global__ void move(Particle *all, struct Opaque *handle) {}`

func TestKernelsAreFoundByTheirCPlusPlusNames(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		cache := filepath.Join(t.TempDir(), "cache")
		for range 2 {
			p := d.build(t, Source{CUDA: namedKernels, Instances: []string{"scale<real>"}}, cache)
			assert.Equal(t, []string{"const real* in: const buffer of float32", "size_t n: 8-byte value of uint64"},
				describeParams(params(t, p, "plain")))
			assert.Equal(t, 24, params(t, p, "physics::step")[0].Layout.Size)
			assert.Equal(t, 24, params(t, p, "physics::step")[1].Size)
			assert.Equal(t, 24, params(t, p, "move")[0].Layout.Size)
			assert.Zero(t, params(t, p, "move")[1].Layout)
			assert.Equal(t, 16, params(t, p, "twin(float4 *, int)")[0].Layout.Size)
			assert.Equal(t, 2, params(t, p, "scale<short,4>")[0].Layout.Size)
			assert.Equal(t, 4, params(t, p, "scale<real>")[0].Layout.Size)
			assert.Equal(t, 4, params(t, p, "scale<float>")[0].Layout.Size)
			assert.Empty(t, p.native.late)
			assert.Equal(t, 24, params(t, p, "scale<Particle, 1 + 2>")[0].Layout.Size)
		}
	})
}

func TestAWrongNameSaysWhatWouldBeRight(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		p := d.build(t, Source{CUDA: namedKernels}, "")
		const all = "its kernels are move, physics::step, plain, scale<short, 4ul>, twin, unused<...>"
		for name, want := range map[string]string{
			"step": all, "unused": all, "scael<int>": all, "scale<int>;\n#error": all, "": all,
			"twin":        `name one of ["twin(float4*, int)" "twin(int*)"]`,
			"scale<flot>": `identifier "flot" is undefined`,
		} {
			_, _, err := p.Kernel(name)
			assert.ErrorContains(t, err, want, name)
		}
	})
}

func TestNoVariableIsEverSplitBetweenInstances(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		const text = " int table[3]; } template <int N> __global__ void k(int *p) { *p = a::table[N]; }"
		unlisted := func(err error) { assert.ErrorContains(t, err, `"k<2>"] in Source.Instances`) }

		p := d.build(t, Source{CUDA: "namespace a { static __constant__" + text}, "")
		params(t, p, "k<1>")
		_, size, err := p.Variable("a::table")
		require.NoError(t, err)
		assert.EqualValues(t, 12, size)
		_, _, err = p.Variable("table")
		assert.ErrorIs(t, err, backend.ErrNotFound)
		_, _, err = p.Kernel("k<2>")
		unlisted(err)

		p = d.build(t, Source{CUDA: "namespace a { __constant__" + text}, "")
		params(t, p, "k<1>")
		params(t, p, "k<2>")
		_, _, err = p.Variable("a::table")
		unlisted(err)

		p = d.build(t, Source{CUDA: "namespace a { __device__" + text}, "")
		params(t, p, "k<1>")
		_, _, err = p.Kernel("k<2>")
		unlisted(err)
	})
}

func TestAFileWithHostCodeBuilds(t *testing.T) {
	withNVRTC(t, func(t *testing.T, d device) {
		dir := filepath.Join(t.TempDir(), `a "dir"`)
		writeFile(t, filepath.Join(dir, "body.h"), `#pragma once
			#include <vector>
			const float most = std::numeric_limits<float>::max();
			static const double far = most / 2;
			struct Body {
				int32_t id;
				float (*law)(float);
				void print() const { std::cout << id; }
				__host__ __device__ float mass() const { return far; }
			};
			struct World { std::vector<Body> bodies; };`)
		src := Source{Name: filepath.Join(dir, "main.cu"), CUDA: `#include <iostream>
			#include <cuda.h>
			#include <sys/socket.h>
			#include <thrust/device_vector.h>
			#include "body.h"
			#include "./body.h"
			template <class B> __global__ void fall(B *b, float *out) { *out = b->mass() * M_PI; }
			int main() { World w; fall<<<1, 1>>>(w.bodies.data(), nullptr); throw 1; }`}
		assert.Equal(t, 16, params(t, d.build(t, src, ""), "fall<Body>")[0].Layout.Size)

		src.CUDA += "\n__global__ void wrong() { main(); }"
		_, err := Build(d.ctx, d.info, src, "")
		assert.ErrorContains(t, err, src.Name+"(9): error")
		assert.ErrorContains(t, err, "must be __device__")
	})
}
