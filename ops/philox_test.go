package ops_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/ops"
)

// The known answers that Philox's authors publish.
var (
	counters = [][4]uint32{
		{}, {0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
	}
	keys    = [][2]uint32{{}, {0xffffffff, 0xffffffff}, {0xa4093822, 0x299f31d0}}
	answers = [][4]uint32{
		{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
		{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1},
	}
)

func TestPhiloxInGoGivesThePublishedAnswers(t *testing.T) {
	for i, want := range answers {
		assert.Equal(t, want, ops.Philox(counters[i], keys[i]))
	}
	assert.Positive(t, ops.Uniform(0))
	assert.Less(t, ops.Uniform(math.MaxUint32), float32(1))
}

func TestPhiloxInKernelsGivesThePublishedAnswers(t *testing.T) {
	const prelude = "#define key 1\n#define word 2\n" + ops.PhiloxSource + ops.PhiloxSource
	const body = "words[i] = philox(words[i], keys[i]); x[i] = philox_uniform(words[i].x); }"
	testrig.On(t, []string{testrig.PoCL, testrig.CUDA, testrig.OpenCLGPU}, func(t *testing.T, cfg config.Config) {
		b, sources := newBench(t, cfg), []devmgr.Source{{OpenCL: prelude +
			"kernel void draw(global uint4 *words, global uint2 *keys, global float *x) { int i = get_global_id(0);" + body}}
		if cfg.Backend == config.BackendCUDA {
			sources = append(sources, devmgr.Source{CUDA: prelude +
				"__global__ void draw(uint4 *words, uint2 *keys, float *x) { int i = threadIdx.x;" + body})
		}
		for _, source := range sources {
			k, err := b.q.Device().BuildKernel(source, "draw")
			require.NoError(t, err)
			words, x := holding(b, counters...), holding[float32](b, 0, 0, 0)
			require.NoError(t, b.q.Launch(k, devmgr.Range(3).Group(3), words, holding(b, keys...), x))
			assert.Equal(t, answers, read(b, words))
			for i, got := range read(b, x) {
				assert.Equal(t, math.Float32bits(ops.Uniform(answers[i][0])), math.Float32bits(got))
			}
		}
	})
}
