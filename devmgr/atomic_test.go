package devmgr_test

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/devmgr"
)

func TestAtomicAddLosesNoTermAndGivesTheValueBefore(t *testing.T) {
	var count float32
	var seen float64
	var adders sync.WaitGroup
	for range 8 {
		adders.Go(func() {
			for range 1000 {
				devmgr.AtomicAdd(&seen, float64(devmgr.AtomicAdd(&count, 1)))
			}
		})
	}
	adders.Wait()
	assert.Equal(t, float32(8000), count)
	assert.Equal(t, 8000*7999/2., seen)

	seen = math.NaN()
	assert.True(t, math.IsNaN(devmgr.AtomicAdd(&seen, 1)))
}
