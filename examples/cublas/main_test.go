//go:build cgo && linux

package main

import (
	_ "embed"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

//go:embed testdata/double.c
var double string

func TestMain(m *testing.M) { testrig.Main(m) }

func TestADoubleOfCuBLASUnderCUDAHomeIsFoundAndCalledRightly(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs a C compiler to build the double")
	}
	home := t.TempDir()
	t.Setenv("CUDA_HOME", home)
	file := filepath.Join(home, "lib", "libcublas.so.12")
	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))
	command := exec.Command("cc", "-shared", "-fPIC", "-o", file, "-xc", "-")
	command.Stdin = strings.NewReader(double)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	blas, path, err := find()
	require.NoError(t, err)
	require.Equal(t, file, path)

	cfg := testrig.Config(t, testrig.Host)
	cfg.Debug = true
	q, err := testrig.Open(t, cfg).Devices()[0].Queue("compute")
	require.NoError(t, err)
	c, err := multiply(blas, q, shape{m: 2, n: 1, k: 3}, []float32{1, 4, 2, 5, 3, 6}, []float32{1, 10, 100})
	require.NoError(t, err)
	assert.Equal(t, []float32{321, 654}, c)

	s := shape{m: 33, n: 17, k: 41}
	a, b := randomMatrix(s.m*s.k), randomMatrix(s.k*s.n)
	c, err = multiply(blas, q, s, a, b)
	require.NoError(t, err)
	require.NoError(t, verify(s, a, b, c))
	c[len(c)-1]++
	assert.ErrorContains(t, verify(s, a, b, c), "row 32 of column 16")

	_, err = multiply(blas, q, shape{}, nil, nil)
	assert.ErrorContains(t, err, "cublasSgemm: a bad value (status 7)")
}

func TestTheRealCuBLASAgreesWithTheCPU(t *testing.T) {
	cfg := testrig.Config(t, testrig.CUDA)
	if _, _, err := find(); err != nil && os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skip(err)
	}
	for _, cfg.Debug = range []bool{false, true} {
		assert.NoError(t, run(cfg, 512, io.Discard), "debug: %v", cfg.Debug)
	}
}

func TestWhatCannotRunIsExplained(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	assert.ErrorContains(t, run(cfg, 0, io.Discard), "--size is 0")
	assert.ErrorContains(t, run(cfg, 8, io.Discard), "needs a CUDA device")
	_, err := load(filepath.Join(t.TempDir(), "absent.so"))
	assert.ErrorContains(t, err, "absent.so")
}
