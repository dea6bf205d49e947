package clc

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func TestValuesHaveOpenCLSizes(t *testing.T) {
	for typ, want := range map[string]int{
		"unsigned short int": 2, "long": 8, "float3": 16, "char3": 4, "double16": 128, "enum { A }": 4,
		"struct { char a; double2 b; char c; }":                     48,
		"struct { char a[sizeof(int) + 1]; short b; }":              8,
		"union { char a[5]; int b; }":                               8,
		"struct __attribute__((packed)) { char a; long b; }":        9,
		"struct { char a; char b __attribute__((aligned(8))); }":    16,
		"struct { struct { char a; int b; } inner[2][3]; char c; }": 52,
	} {
		text := "typedef " + typ + " T; kernel void k(T value) { image2d_t beyond_the_subset; }"
		kernels, err := Kernels(Input{Text: text})
		require.NoError(t, err, typ)
		assert.Equal(t, want, kernels[0].Params[0].Size, typ)
	}
}

func TestWhatOnlyADriverTakesHidesNoKernelsLayouts(t *testing.T) {
	kernels, err := Kernels(Input{Text: `vendors_type f(void) {} global int counter;
		typedef struct { atomic_int n; half4 h; } T; kernel void k(global T *p) {}`})
	require.NoError(t, err)
	assert.Equal(t, "struct{ N int32; _ [4]byte; H [4]uint16 }", kernels[0].Params[0].Layout.GoType())
}

func TestMacrosThatOnlyADriverKnowsMakeSignaturesUncertain(t *testing.T) {
	for condition, uncertain := range map[string]bool{
		"#ifdef cl_khr_fp16": true, "#if __OPENCL_VERSION__ > 120": true, "#ifdef __NV_CL_C_VERSION": true,
		"#ifdef cl_khr_fp64": false, "#ifndef __MY_H__\n#define __MY_H__": false, "#ifdef __cplusplus": false,
		"#ifdef __OPENCL_VERSION__": false, "#if MY_OPTION": false,
	} {
		_, err := Kernels(Input{Text: condition + "\n#endif"})
		assert.Equal(t, uncertain, err != nil, condition)
	}
}

func TestADriversTypeNamesGiveSizes(t *testing.T) {
	assert.Equal(t, 8, Refine(backend.ParamInfo{Type: "float2"}).Size)
	assert.Equal(t, 2, Refine(backend.ParamInfo{Type: "unsigned short*"}).Layout.Size)
	assert.Zero(t, Refine(backend.ParamInfo{Type: "real"}).Size)
}

const nativeSource = `#define API extern "C" __global__
typedef double real;
using Row = float *;
template <class T> __global__ void generic(T *p) { if (p < p) {} }
extern "C" __global__ void early(int);
__global__ void early(int n) {}
extern "C" { __global__ void none(void) {} }
API void __launch_bounds__(256, 2) step(const real *__restrict__ in, Row const row, unsigned long long n,
	Box<int, Box<int, 2>> box, float a[], float **all, std::uint8_t small = 1, unsigned = 2) {}`

func TestCUDAKernelsAreFoundByALightParse(t *testing.T) {
	kernels, err := NativeKernels(Input{Text: "#include <absent.h>\n" + nativeSource}, "sm_90")
	require.NoError(t, err)
	var got []string
	for _, k := range kernels {
		got = append(got, k.Name+"="+k.Symbol)
		for _, p := range k.Params {
			kind := []string{"unknown", "value", "buffer"}[p.Kind]
			number := 0
			if p.Layout != nil {
				number = p.Layout.Size
			}
			got = append(got, fmt.Sprintf(" %s %s %d %d %v", p.Name, kind, p.Size, number, p.Const))
		}
	}
	assert.Equal(t, []string{
		"generic=", " p buffer 0 0 false", "early=early", " n value 4 4 false", "none=none",
		"step=step", " in buffer 0 8 true", " row buffer 0 4 false", " n value 8 8 false", " box unknown 0 0 false",
		" a buffer 0 4 false", " all buffer 0 0 false", " small value 1 1 false", "  value 4 4 false",
	}, got)
}

func TestACUDATypeThatAnUnseenMacroCouldChangeIsLeftToTheCompiler(t *testing.T) {
	for _, condition := range []string{"#ifdef __linux__", "#include <config.h>\n#if WRITES"} {
		kernels, err := NativeKernels(Input{Text: condition + `
			#define real double
			#else
			#define real const float
			#endif
			extern "C" __global__ void k(real *x) {}`}, "sm_90")
		require.NoError(t, err)
		assert.Nil(t, kernels[0].Params[0].Layout, condition)
		assert.False(t, kernels[0].Params[0].Const, condition)
	}
}

func TestEveryMemberOfACUDAStructIsAmongTheNamesToTry(t *testing.T) {
	assert.Equal(t, []string{"a", "b", "c", "d", "e", "inner", "w", "x", "y", "z"}, NativeMembers(Input{Text: `
		#define FIELD(name) float name;
		template <class T> __global__ void k(T p) { int hidden; }
		struct __align__(16) S { int a, b[2]; FIELD(c) Box<int, 2> d = {}; struct { char e; } inner;
			__device__ int get(int n, int m) const { int unseen; return n; } };`}, "sm_90"))
}

func TestTheDriversAnswersDecideWhatIsDeclared(t *testing.T) {
	in := Input{Answers: map[string]int64{}, Text: `#if defined(__A__)
		#if __A__ > 3 && __has_builtin(b) && __OPENCL_C_VERSION__ >= 200
		typedef long T;
		#endif
		#else
		#error "no"
		#endif
		kernel void k(T x) {}`}
	driver := map[string]int64{"defined(__A__)": 1, "__A__": 4, "__has_builtin(b)": 1, "__OPENCL_C_VERSION__": 300}
	for questions := Questions(in); len(questions) > 0; questions = Questions(in) {
		texts, _ := Texts(in)
		assert.Nil(t, texts)
		for _, question := range questions {
			require.Contains(t, driver, question)
			in.Answers[question] = driver[question]
		}
	}
	kernels, err := Kernels(in)
	require.NoError(t, err)
	assert.Equal(t, 8, kernels[0].Params[0].Size)
}
