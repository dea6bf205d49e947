package main

import (
	"errors"
	"io"
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestTheSolverFollowsAPlaneWaveWithAndWithoutBatches(t *testing.T) {
	cfg := testrig.Config(t, testrig.CUDA)
	for _, cfg.Debug = range []bool{false, true} {
		assert.NoError(t, run(cfg, 48, 50, io.Discard), "debug: %v", cfg.Debug)
	}
}

func TestTheNonlinearStepTurnsEachCellByItsDensity(t *testing.T) {
	q, err := testrig.Open(t, testrig.Config(t, testrig.PoCL)).Devices()[0].Queue("compute")
	require.NoError(t, err)
	interact, err := q.Device().BuildKernel(devmgr.Source{OpenCL: kernelText}, "interact")
	require.NoError(t, err)
	psi, err := devmgr.Alloc[complex64](q, 1)
	require.NoError(t, err)
	cell := []complex64{2}
	require.NoError(t, errors.Join(devmgr.Upload(q, psi, cell), q.Launch(interact, devmgr.Range(1), psi, float32(math.Pi/8)),
		devmgr.Download(q, cell, psi), psi.Free()))
	assert.InDelta(t, 0, cmplx.Abs(complex128(cell[0]+2i)), 1e-6)
}

func TestWhatCannotRunIsExplained(t *testing.T) {
	cfg := testrig.Config(t, testrig.Host)
	assert.ErrorContains(t, run(cfg, 0, 1, io.Discard), "--size is 0")
	assert.ErrorContains(t, run(cfg, 8, 1, io.Discard), "needs a CUDA device")
}
