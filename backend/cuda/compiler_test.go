//go:build cgo && linux

package cuda

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

func realCompiler(t *testing.T) *compiler {
	nvrtc, err := loadCompiler()
	if err != nil && os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skipf("no NVRTC: %v", err)
	}
	require.NoError(t, err)
	return nvrtc
}

func TestNVRTCMakesACubinWhoseTruncationIsCaught(t *testing.T) {
	code, err := realCompiler(t).compile(backendtest.Source(backend.CUDA), "sm_80")
	require.NoError(t, err)
	cubin := code.binary
	require.Equal(t, cubinMagic, string(cubin[:4]))
	require.NoError(t, checkImage(cubin))
	for size := len(cubinMagic); size < len(cubin); size++ {
		require.ErrorContains(t, checkImage(cubin[:size]), "cut short", "%d bytes of %d", size, len(cubin))
	}
}

func TestNVRTCMakesPTXThatNamesItsToolkit(t *testing.T) {
	nvrtc := realCompiler(t)
	ptx, err := nvrtc.compile(backend.Source{Options: []string{"-arch=compute_80"}}, "sm_80")
	require.NoError(t, err)
	assert.Equal(t, "CUDA "+nvrtc.version.String(), origin(ptx.binary))
}

func TestNVRTCBlamesTheSourceForItsFaults(t *testing.T) {
	for want, src := range map[string]backend.Source{
		`my file\.cu\(2\).*undeclared`: {Name: "my file.cu", Text: "\n__device__ int f() { return undeclared; }"},
		`--no-such-option`:             {Options: []string{"--no-such-option"}},
		`NUL byte`:                     {Text: "// sound\x00 and more"},
	} {
		_, err := realCompiler(t).compile(src, "sm_80")
		var fault *backend.BuildError
		require.ErrorAs(t, err, &fault)
		assert.Regexp(t, want, fault.Log)
	}
}

func TestNVRTCTakesHeadersAndInstances(t *testing.T) {
	code, err := realCompiler(t).compile(backend.Source{
		Text:      "#include <cuComplex.h>\n#include <mine>",
		Headers:   map[string]string{"mine": "template <class T> __global__ void k(T *) {}", "unused": "#error"},
		Instances: []string{"k<int>", "k<cuComplex>"},
	}, "sm_80")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"k<int>": "_Z1kIiEvPT_", "k<cuComplex>": "_Z1kI6float2EvPT_"}, code.symbols)
}

func TestHeadersAreFoundInEachLayoutOfAToolkit(t *testing.T) {
	for libraries, want := range map[string][]string{
		"lib64":                {"include", "include/cccl"},
		"lib":                  {"targets/sbsa-linux/include"},
		"cuda_nvrtc/lib":       {"cuda_runtime/include", "curand/include"},
		"lib/x86_64-linux-gnu": {"include"},
	} {
		root := filepath.Join(t.TempDir(), "odd [name]")
		for i := range want {
			want[i] = filepath.Join(root, want[i])
			require.NoError(t, os.MkdirAll(want[i], 0o700))
		}
		require.NoError(t, os.WriteFile(filepath.Join(want[0], "vector_types.h"), nil, 0o600))
		bare := filepath.Join(t.TempDir(), "bare", "lib")
		assert.Equal(t, want, slices.Compact(headerFolders([]string{bare, filepath.Join(root, libraries)})), libraries)
	}
}

func TestCompilersThatSuitTheDriverComeFirst(t *testing.T) {
	const v13, v12, v11, bare = "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"
	assert.Equal(t, []string{v13, v12, v11, bare}, compilerNames(0))
	assert.Equal(t, []string{v12, v11, v13, bare}, compilerNames(12040))
	assert.Equal(t, "libnvrtc.so.14", compilerNames(14000)[0])
	volta := &driver{version: 13000, devices: []*device{{architecture: 90}, {architecture: 70}}}
	assert.Equal(t, v12, compilerNames(volta.newestToolkit())[0])
}

func TestAMissingCompilerSaysWhereToPutOne(t *testing.T) {
	_, err := findCompiler([]string{"libnvrtc-absent.so"}, []string{t.TempDir()})
	require.ErrorIs(t, err, backend.ErrUnavailable)
	assert.Regexp(t, `libnvrtc-absent\.so.*CUDA_HOME`, err)
}

func TestAnEmptyOrShortBinaryIsRefused(t *testing.T) {
	const header = fatbinMagic + "\x01\x00\x10\x00\x02\x00\x00\x00\x00\x00\x00\x00" // 16 bytes, then 2
	assert.NoError(t, checkImage([]byte(header+"ab")))
	for _, image := range []string{"", cubinMagic, fatbinMagic, header + "a"} {
		assert.ErrorIs(t, checkImage([]byte(image)), backend.ErrRefused, "%q", image)
	}
}
