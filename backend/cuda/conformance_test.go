//go:build cgo && linux

package cuda_test

import (
	"testing"

	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

func TestGPUKeepsTheContract(t *testing.T) { backendtest.Run(t, gpu(t), 0) }

func TestDoubleKeepsTheContractAndLeaksNothing(t *testing.T) {
	for name, options := range map[string]cudadouble.Options{
		"peers":      {Devices: 3, Memory: 128 << 20},
		"old driver": {Devices: 3, Version: 11080, Peers: cudadouble.PeersNone, NoPages: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !cudadouble.Run(t, options) {
				return
			}
			backendtest.Run(t, load(t), 1)
			requireReleased(t, 0, 1, 2)
		})
	}
}
