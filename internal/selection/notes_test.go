package selection

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
)

func TestWithNoGPUDriverOneLinePointsToDoctor(t *testing.T) {
	m := NewMachine(config.Default())
	if _, err := m.Driver(backend.CUDA); !errors.Is(err, backend.ErrNotFound) {
		t.Skip("this machine has NVIDIA's driver, or this build cannot look for it")
	}
	plans, err := m.Plan()
	require.NoError(t, err)
	if plans[0].Info.GPU {
		t.Skip("this machine has a GPU")
	}
	require.Len(t, m.Notes(), 1)
	assert.Contains(t, m.Notes()[0], "devctl doctor")
}
