//go:build cgo && linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestCMakeBuildsAClientInEachLanguage(t *testing.T) {
	prefix, build := installed(t), t.TempDir()
	need(t, "cmake", "make", "c++", "gfortran")
	output(t, command(t, nil, "cmake", "-S", absolute(t, "testdata/clients"), "-B", build,
		"-DCMAKE_PREFIX_PATH="+prefix, "-DCMAKE_BUILD_TYPE=Debug"))
	output(t, command(t, nil, "cmake", "--build", build))
	run := func(program string) string {
		variables := []string{"GPUYARD_BACKEND=host", "GPUYARD_POOL_SITES=true"}
		return output(t, command(t, variables, filepath.Join(build, program)))
	}
	assert.Contains(t, run("from_c"), "client.c:6 (make_field)")
	assert.Contains(t, run("from_optimised_c"), "client.c:6 (make_field)")
	assert.Regexp(t, `sum 2000 in 4000, last 9999, offset 0, then 0\nfull: .*pinned.max.*\ncode 1: .*no device 99`,
		run("from_cxx"))
	for _, program := range []string{"from_cxx", "from_optimised_cxx"} {
		leaks := run(program)
		assert.Contains(t, leaks, "client.cpp:19 (leak_cells", program)
		assert.Contains(t, leaks, "client.cpp:49 (main)", program)
	}
	assert.Regexp(t, `/no/such.yaml.*\nsum 2000 in 8000\n`, run("from_fortran"))

	program, err := os.ReadFile(filepath.Join(build, "from_c"))
	require.NoError(t, err)
	assert.Contains(t, string(program), "libgpuyard.so.1\x00")
}

func TestTheFortranModuleHasAllOfTheHeader(t *testing.T) {
	header, err := os.ReadFile("gpuyard.h")
	require.NoError(t, err)
	module, err := os.ReadFile("fortran/gpuyard.f90")
	require.NoError(t, err)
	for _, constant := range regexp.MustCompile(`GPUYARD_\w+ = \d+`).FindAllString(string(header), -1) {
		assert.Contains(t, string(module), ":: "+constant+"\n")
	}
	for _, function := range regexp.MustCompile(`(gpuyard_\w+\().*\);`).FindAllStringSubmatch(string(header), -1) {
		assert.Contains(t, string(module), "function "+function[1])
	}
}

// The client is built wherever there is nvcc, and run wherever there is a card too.
func TestThrustAndTexturesWorkOnThePool(t *testing.T) {
	prefix, program := installed(t), filepath.Join(t.TempDir(), "client")
	nvcc, err := exec.LookPath(filepath.Join(os.Getenv("CUDA_HOME"), "bin/nvcc"))
	if err != nil {
		if nvcc, err = exec.LookPath("nvcc"); err != nil {
			t.Skip(err)
		}
	}
	output(t, command(t, nil, nvcc, "-std=c++17", absolute(t, "testdata/clients/client.cu"), "-o", program,
		"-I"+prefix+"/include", "-L"+prefix+"/lib", "-Xlinker", "-rpath="+prefix+"/lib", "-lgpuyard"))
	on(t, []string{testrig.CUDA}, func(t *testing.T, variables []string) {
		assert.Contains(t, output(t, command(t, variables, program)),
			"from 1 to 1048576, scratch pooled 1\n8 textures\n0 bytes live\n")
	})
}
