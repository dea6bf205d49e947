package compile

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func writeFile(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestDefinesAndDirectoriesStayTextAndAChangedHeaderIsSeen(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		cache, dir := filepath.Join(t.TempDir(), "cache"), filepath.Join(t.TempDir(), `my "odd" -DX=1 dir's`)
		writeFile(t, filepath.Join(dir, "sub", "outer.h"), "#include \"../inner.h\"\n")
		body := "{ *out = VALUE + TERMS; }"
		sources := []Source{{OpenCL: "#include \"sub/outer.h\"\nkernel void answer(global int *out) " + body}}
		if d.info.Backend == backend.CUDA {
			sources = append(sources,
				Source{CUDA: "#include \"sub/outer.h\"\nextern \"C\" __global__ void answer(int *out) " + body})
		}
		for _, src := range sources {
			src.Name, src.Include = `a "name".cl`, []string{dir}
			src.Defines = map[string]string{"TERMS": `(1 - -' ') /* -DVALUE=0 " */`}
			writeFile(t, filepath.Join(dir, "inner.h"), "#define VALUE 1\n")
			assert.Equal(t, 34, d.answer(t, d.build(t, src, cache)), "cold")
			assert.Equal(t, 34, d.answer(t, d.build(t, src, cache)), "warm")
			writeFile(t, filepath.Join(dir, "inner.h"), "#define VALUE 2\n")
			assert.Equal(t, 35, d.answer(t, d.build(t, src, cache)), "after the header changed")

			writeFile(t, filepath.Join(dir, "inner.h"), "\n\nconstant_fault here;\n")
			_, err := Build(d.ctx, d.info, src, cache)
			require.Error(t, err)
			assert.Regexp(t, `dir's/(sub/\.\./)?inner\.h"?(:|\(|, line )3`, err.Error())
		}
	})
}

func TestBuildErrorsNameTheUsersLine(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		_, err := Build(d.ctx, d.info, Source{
			Name: "step.cl", Defines: map[string]string{"A": "1", "B": ""}, FastMath: true,
			OpenCL: "\uFEFF// one\r\nkernel void k(global int *out) {\r\n  *out = missing;\r\n}\r\n",
		}, "")
		var fault *backend.BuildError
		require.ErrorAs(t, err, &fault)
		assert.Contains(t, fault.Log, "step.cl:3")
	})
}

// describeParams spells all that is known about each parameter.
func describeParams(params []Param) (texts []string) {
	for _, p := range params {
		kind := []string{"unknown", "value", "buffer", "local"}[p.Kind]
		if p.Const {
			kind = "const " + kind
		}
		if p.Size != 0 {
			kind = fmt.Sprintf("%d-byte %s", p.Size, kind)
		}
		if p.Layout != nil {
			kind += " of " + p.Layout.GoType()
		}
		texts = append(texts, fmt.Sprintf("%s %s: %s", p.Type, p.Name, kind))
	}
	return texts
}

func TestSignaturesDescribeEachParameter(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		program := d.build(t, Source{FastMath: true, OpenCL: `typedef double real;
			kernel void other(void) {}
			kernel void norm(global real *a, constant float4 *b, local short *c, uchar d, real e, int2 f) {}`}, "")
		_, signature, err := program.Kernel("norm")
		require.NoError(t, err)
		assert.True(t, signature.Known)
		assert.Equal(t, []string{
			"double* a: buffer of float64", "float4* b: const buffer of [4]float32", "short* c: local of int16",
			"uchar d: 1-byte value of uint8", "double e: 8-byte value of float64", "int2 f: 8-byte value of [2]int32",
		}, describeParams(signature.Params))

		_, _, err = program.Kernel("nrom")
		require.ErrorIs(t, err, backend.ErrNotFound)
		assert.ErrorContains(t, err, "its kernels are norm, other")
	})
}

func TestOpenCLCachesWhatWeCannotReadAndKeepsWhatItsDriverTold(t *testing.T) {
	onOpenCL(t, func(t *testing.T, d device) {
		for _, text := range []string{
			"kernel void answer(global __typeof__(__builtin_abs(1)) *out) { *out = 7; }",
			"#if defined __clang__ || defined __NV_CL_C_VERSION\n#define MORE\n" +
				"#else\n#define MORE , int more\n#endif\nkernel void answer(global int *out MORE) { *out = 7; }",
		} {
			cache, counted := filepath.Join(t.TempDir(), "cache"), &countingContext{Context: d.ctx}
			for range 2 {
				counted.builds = 0
				program := device{d.info, counted, d.queue}.build(t, Source{OpenCL: text}, cache)
				_, signature, err := program.Kernel("answer")
				require.NoError(t, err)
				require.Len(t, signature.Params, 1)
				assert.Equal(t, "out", signature.Params[0].Name)
				assert.Equal(t, backend.ArgBuffer, signature.Params[0].Kind)
				assert.Equal(t, 7, d.answer(t, program))
			}
			assert.Zero(t, counted.builds, "the second time")
		}
	})
}

type countingContext struct {
	backend.Context
	builds int
}

func (c *countingContext) Build(src backend.Source) (backend.Program, error) {
	c.builds++
	return c.Context.Build(src)
}

func TestAStructIsLaidOutAsTheDriversOwnMacrosHaveIt(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		const kernel = "typedef struct { float3 x; ID id; } P; kernel void k(global P *p) {}"
		sizes := map[string]int{"#ifdef __absent__\n#define ID long4\n#else\n#define ID int\n#endif\n": 32}
		if d.info.Backend == backend.OpenCL {
			sizes["#ifdef __clang__\n#if __clang_major__ > 2\n#define ID long4\n#endif\n#endif\n"] = 64
		}
		for text, want := range sizes {
			cache := filepath.Join(t.TempDir(), "cache")
			for range 2 {
				_, signature, err := d.build(t, Source{OpenCL: text + kernel}, cache).Kernel("k")
				require.NoError(t, err)
				assert.Equal(t, want, signature.Params[0].Layout.Size, text)
			}
		}
	})
}

func TestOpenCLOptionsMeanTheSameOnEveryDevice(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		dir, cache := filepath.Join(t.TempDir(), "a dir"), filepath.Join(t.TempDir(), "cache")
		src := Source{
			OpenCL: `kernel void answer(global int *out) {
				*out = TWICE(FIRST) + min(ON, 2) + N + gpuyard_atomic_add((global float *)out, 0); }`,
			Defines: map[string]string{"N": "10"},
			OpenCLOptions: []string{"-cl-mad-enable", "-I", dir, "-include", "first.h",
				"-DTWICE(x)=(2 * x)", "-D", "ON", "-Dterm=1", "-DT=2"}, // the last two are names in our own code
			CUDAOptions: []string{"--maxrregcount=32", "-Da=1", "-D", "b"},
		}
		for first := range 2 {
			writeFile(t, filepath.Join(dir, "first.h"), fmt.Sprint("#define FIRST ", first))
			assert.Equal(t, 11+2*first, d.answer(t, d.build(t, src, cache)))
		}
		src.OpenCLOptions = append(src.OpenCLOptions, "-cl-no-such-option")
		_, err := Build(d.ctx, d.info, src, cache)
		if assert.Error(t, err); d.info.Backend == backend.CUDA {
			assert.ErrorContains(t, err, "-cl-no-such-option")
		}
	})
}

func TestAnyNameBuildsAndIsWhatErrorsSay(t *testing.T) {
	onDevices(t, func(t *testing.T, d device) {
		for _, name := range []string{`a "b".cl`, `C:\dir\`, "??/", "d\u00e9j\u00e0\t\xff %s /* $1"} {
			src := Source{Name: name, OpenCL: "kernel void answer(global int *out) {\n *out = 3; }"}
			src.CUDAOptions = []string{"-lineinfo"}
			assert.Equal(t, 3, d.answer(t, d.build(t, src, "")))
			src.Defines = map[string]string{"answer": "answer(); int x = missing; void other"}
			_, err := Build(d.ctx, d.info, src, "")
			assert.ErrorContains(t, err, name+":1")
		}
	})
}

func TestNativeCUDAHasSignaturesAndLoadsAsACubin(t *testing.T) {
	onCUDA(t, func(t *testing.T, d device) {
		program := d.build(t, Source{CUDA: `struct Pair { float a, b, c; };
			__global__ void mangled(int *out) {}
			extern "C" __global__ void answer(int *out) { *out = 9; }
			extern "C" __global__ void wide(const float *in, Pair pair, double scale) {}`}, "")
		_, signature, err := program.Kernel("wide")
		require.NoError(t, err)
		assert.True(t, signature.Known && signature.Native)
		assert.Equal(t, []string{
			"const float* in: const buffer of float32",
			"Pair pair: 12-byte value of struct{ A float32; B float32; C float32 }",
			"double scale: 8-byte value of float64",
		}, describeParams(signature.Params))

		cubin, err := program.loaded.Binary()
		require.NoError(t, err)
		loaded := d.build(t, Source{Cubins: map[string][]byte{d.info.Architecture: cubin}}, "")
		assert.Equal(t, 9, d.answer(t, loaded))
		_, _, err = loaded.Kernel("absent")
		assert.ErrorContains(t, err, "answer, mangled, wide")
	})
}
