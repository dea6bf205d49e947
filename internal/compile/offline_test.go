package compile

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/clc"
	"github.com/gpuyard/gpuyard/internal/cudasrc"
)

// These tests check translations without a GPU.

var (
	//go:embed testdata/cpu.h
	cpuDouble string
	//go:embed testdata/nvrtc.cpp
	nvrtcTool string
)

// buildTool compiles C++ and gives the program's path.
func buildTool(t *testing.T, text string, options ...string) string {
	if _, err := exec.LookPath("g++"); err != nil || runtime.GOOS != "linux" {
		t.Skip("needs g++ on Linux")
	}
	path := filepath.Join(t.TempDir(), "tool")
	command := exec.Command("g++", append([]string{"-std=c++17", "-w", "-o", path, "-xc++", "-"}, options...)...)
	command.Stdin = strings.NewReader(text)
	log, err := command.CombinedOutput()
	require.NoError(t, err, "%.8000s", log)
	return path
}

func translate(t *testing.T, src Source) clc.Translation {
	translation, err := clc.Translate(clc.Input{Name: src.Name, Text: src.OpenCL, Defines: src.Defines})
	require.NoError(t, err)
	return translation
}

var oneInstruction = regexp.MustCompile(`asm\("([\w.]+) %0, %1;" : "=."\(r\) : "."\(a\)\)`)

// runOnCPUDouble runs a translation with these statements as its main function, and gives what they print.
func runOnCPUDouble(t *testing.T, translation clc.Translation, main string) []byte {
	_, code, _ := strings.Cut(translation.Text, "\n") // The double has its own dynamic shared memory.
	code = oneInstruction.ReplaceAllStringFunc(code, func(statement string) string {
		return "r = " + strings.ReplaceAll(oneInstruction.FindStringSubmatch(statement)[1], ".", "_") + "(a)"
	})
	tool := buildTool(t, cpuDouble+code+"int main() {\n"+main+"}\n", "-pthread")
	output, err := exec.Command(tool).Output()
	require.NoError(t, err)
	return output
}

func TestTheTranslatedCorpusIsRightOnACPUDoubleOfCUDA(t *testing.T) {
	t.Parallel()
	src, trials := corpus()
	translation := translate(t, src)
	settings := strings.TrimPrefix(fmt.Sprintf("%#v", settingsBytes(t)), "[]byte")
	settingsType := regexp.MustCompile(`(\w+) settings_cl\b`).FindStringSubmatch(translation.Text)[1]
	main := "alignas(16) unsigned char bytes[] = " + settings + "; auto &value = *(" + settingsType + " *)bytes;\n"
	for _, tr := range trials {
		k := translation.Kernels[slices.IndexFunc(translation.Kernels, func(k clc.Kernel) bool {
			return k.Name == tr.kernel
		})]
		args := fmt.Sprintf("out, in, %d, %d, value, {%d, %d, %d, 0, %d}", k.Shared, k.Shared+localBytes,
			tr.groups[0]*tr.group[0], tr.groups[1]*tr.group[1], tr.groups[2]*tr.group[2], tr.dims())
		main += fmt.Sprintf("run([&](auto out, auto in) { %s(%s); }, {%d, %d, %d}, {%d, %d, %d}, %d);\n",
			k.Symbol, args, tr.groups[0], tr.groups[1], tr.groups[2], tr.group[0], tr.group[1], tr.group[2],
			corpusWords)
	}
	output := runOnCPUDouble(t, translation, main)
	require.Len(t, output, len(trials)*8*corpusWords)
	for i, tr := range trials {
		tr.check(t, output[i*8*corpusWords:][:8*corpusWords])
	}
}

// findNVRTC gives a function that compiles to PTX, or else gives the log.
func findNVRTC(t *testing.T) func(text string, options ...string) (string, error) {
	find := func(patterns ...string) string {
		for _, pattern := range patterns {
			if found, _ := filepath.Glob(filepath.Join(os.Getenv("CUDA_HOME"), pattern)); len(found) > 0 {
				return filepath.Dir(found[0])
			}
		}
		t.Skip("needs CUDA_HOME to name a toolkit with nvrtc.h and libnvrtc.so")
		return ""
	}
	include, lib := find("include/nvrtc.h", "targets/*/include/nvrtc.h"), find("lib64/libnvrtc.so", "lib/libnvrtc.so")
	tool := buildTool(t, nvrtcTool, "-I"+include, "-L"+lib, "-lnvrtc")
	return func(text string, options ...string) (string, error) {
		command := exec.Command(tool, append(options, "--gpu-architecture=sm_80")...)
		command.Stdin, command.Env = strings.NewReader(text), append(os.Environ(), "LD_LIBRARY_PATH="+lib)
		output, err := command.CombinedOutput()
		return string(bytes.TrimSpace(output)), err
	}
}

func TestNVRTCTakesTranslations(t *testing.T) {
	t.Parallel()
	nvrtc := findNVRTC(t)
	src, trials := corpus()
	compile := func(t *testing.T, text string) (string, error) {
		translation := translate(t, Source{Name: "my kernel.cl", OpenCL: text, Defines: src.Defines})
		return nvrtc(translation.Text, translation.Options...)
	}
	t.Run("the corpus compiles", func(t *testing.T) {
		ptx, err := compile(t, src.OpenCL)
		require.NoError(t, err, ptx)
		assert.Len(t, cudasrc.Kernels([]byte(ptx)), len(trials)+1)
	})
	t.Run("tables beyond constant memory compile", func(t *testing.T) {
		ptx, err := compile(t, `constant double a[5000] = {INFINITY}, b[5000] = {NAN};
			constant double *constant both[] = {a, b};
			kernel void k(global double *out, int i) { constant int c[] = {3, 4}; *out = both[i][i] + c[i]; }`)
		require.NoError(t, err, ptx)
	})
	t.Run("a jump may pass an initialised array", func(t *testing.T) {
		ptx, err := compile(t, `kernel void k(global int *p) {
			if (*p) goto over;
			int a[2] = {1, p[1]};
			over: switch (p[2]) { case 1: ; int b[] = {p[3]}; case 2: *p = a[0] = b[0] = 3; }
		}`)
		require.NoError(t, err, ptx)
	})
	t.Run("inline PTX and the atomic add become the hardware's instructions", func(t *testing.T) {
		ptx, err := compile(t, assemblyText+`kernel void add(global float *a, global double *b) {
			gpuyard_atomic_add(a, 1);
			gpuyard_atomic_add(b, 1);
		}`)
		require.NoError(t, err, ptx)
		for _, instruction := range []string{"red.shared.add.u32", "atom.global.add.f32", "atom.global.add.f64"} {
			assert.Contains(t, ptx, instruction)
		}
	})
	t.Run("a loose vector is not loaded whole", func(t *testing.T) {
		ptx, err := compile(t, `typedef float4 Loose __attribute__((aligned(4)));
			typedef struct __attribute__((packed, aligned(4))) { int a; float4 b; } Packed;
			kernel void k(global Loose *p, global Packed *q) { p[0] += q->b; p[1].xy = q[1].b.zw; q[2] = q[3]; }`)
		require.NoError(t, err, ptx)
		assert.NotRegexp(t, `(ld|st)\.global\.(v\d|.8|.64)`, ptx)
	})
	t.Run("a vector in a constant struct is loaded whole", func(t *testing.T) {
		ptx, err := compile(t, `typedef struct { float4 limit; } Limits;
			kernel void k(global float *p, constant Limits *l) { if (*p < l->limit.x && p[1] < l->limit.z) *p = 0; }`)
		require.NoError(t, err, ptx)
		assert.Len(t, regexp.MustCompile(`ld\.global\.v4`).FindAllString(ptx, -1), 1)
	})
	t.Run("its own errors name the user's line", func(t *testing.T) {
		log, err := compile(t, "kernel void k() {\n  int i;\n  break;\n}")
		require.Error(t, err)
		assert.Contains(t, log, "my kernel.cl(3)")
	})
	t.Run("a kernel has the instructions of its twin in CUDA C++", func(t *testing.T) {
		ours, err := compile(t, `kernel
		void k(global float4 *restrict y, global const float4 *restrict x, float a, int n) {
			int i = get_global_id(0);
			if (i < n) y[i] += a * x[i];
		}`)
		require.NoError(t, err, ours)
		twin, err := nvrtc(`struct Range { size_t x; unsigned y, z, uneven, dims; };
		extern "C" __global__ void k(float4 *__restrict__ y, const float4 *__restrict__ x, float a, int n, Range r) {
			if (r.uneven && ((size_t)blockIdx.x * blockDim.x + threadIdx.x >= r.x |
				blockIdx.y * blockDim.y + threadIdx.y >= r.y | blockIdx.z * blockDim.z + threadIdx.z >= r.z)) return;
			int i = blockIdx.x * blockDim.x + threadIdx.x;
			if (i >= n) return;
			float4 p = x[i], q = y[i];
			y[i] = make_float4(q.x + a * p.x, q.y + a * p.y, q.z + a * p.z, q.w + a * p.w);
		}`)
		require.NoError(t, err, twin)
		instruction := regexp.MustCompile(`(?m)^\t[a-z][\w.]+`)
		assert.ElementsMatch(t, instruction.FindAllString(twin, -1), instruction.FindAllString(ours, -1))
	})
}
