package testrig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestEveryTargetHasTwoDevicesOfItsBackend(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		devices := testrig.Open(t, cfg).Devices()
		require.Len(t, devices, 2)
		for _, d := range devices {
			assert.Equal(t, cfg.Backend, d.Info().Backend)
			assert.True(t, cltest.HasChoice() || cfg.Split == 2 == d.Info().GPU)
		}
		assert.DirExists(t, cfg.Kernels.Cache)
	})
}
