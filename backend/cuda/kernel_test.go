//go:build cgo && linux

package cuda_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

func TestBuildMakesACubinThatAnOlderDriverLoads(t *testing.T) {
	onBoth(t, cudadouble.Options{Version: 12020}, func(t *testing.T, r *rig) {
		name, err := r.Compiler()
		r.ok(err)
		version, err := cuda.CompilerVersion()
		r.ok(err)
		assert.Regexp(t, "^NVRTC "+version+" .* for "+r.info.Architecture+"$", name)
		program, err := r.Build(backendtest.Source(backend.CUDA))
		r.ok(err)
		r.later(program.Close)
		binary, err := program.Binary()
		r.ok(err)
		assert.Regexp(t, "^(\x7fELF|cudadouble cubin)", string(binary[:16]))
	})
}

func TestADeviceNewerThanTheCompilerGetsPTX(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Architecture: 120}) {
		r := open(t, load(t), 0)
		name, err := r.Compiler()
		r.ok(err)
		assert.Contains(t, name, "compute_90")
		assert.Len(t, r.kernel("add").Info().Params, 4)
	}
}

func TestADeviceOlderThanTheCompilerIsExplained(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Architecture: 70}) {
		_, err := open(t, load(t), 0).Build(backendtest.Source(backend.CUDA))
		assert.Regexp(t, `NVRTC 13\.0 cannot compile for sm_70; install an older NVRTC`, err)
	}
}

func TestPTXTooNewForTheDriverNamesBothVersions(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Architecture: 120, Version: 12080}) {
		_, err := open(t, load(t), 0).Build(backendtest.Source(backend.CUDA))
		assert.Regexp(t, `\(222\).*from NVRTC 13\.0.*for CUDA 12\.8`, err)
	}
}

func TestLoadTakesPTXWithoutATerminator(t *testing.T) {
	const body = "\n.target sm_50\n.address_size 64\n.visible .entry idle()\n{\n\tret;\n}\n"
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		text := []byte(".version 6.0" + body + "rubbish")
		program, err := r.Load(text[:len(text)-len("rubbish")])
		r.ok(err)
		r.later(program.Close)
		k, err := program.Kernel("idle")
		r.ok(err)
		r.ok(r.q.Launch(&backend.Launch{Kernel: k, Dims: 1, Groups: [3]int{1, 1, 1}, Group: [3]int{1, 1, 1}}))
		r.ok(r.q.Finish())
		_, err = program.Kernel("idle\x00more")
		assert.ErrorIs(t, err, backend.ErrNotFound)

		_, err = r.Load([]byte(".version 99.9" + body))
		assert.Regexp(t, `\(222\).*PTX version 99\.9.*for CUDA `+r.info.Driver, err)
	})
}

func TestAnOldCompilerSparesTheDriver(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Missing: []string{"nvrtcGetCUBIN"}}) {
		_, err := cuda.CompilerVersion()
		require.ErrorIs(t, err, backend.ErrUnavailable)
		assert.ErrorContains(t, err, "no symbol nvrtcGetCUBIN; install NVRTC 11.2 or later")
		_, buildErr := open(t, load(t), 0).Build(backend.Source{})
		assert.Same(t, err, buildErr)
	}
}
