//go:build cgo && unix

package opencl

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
)

func TestNVIDIAsBinaryHoldsACubinWhereItsDriverMayKeepNone(t *testing.T) {
	r := open(t, chosen(t))
	if p := load(t).(*driver).devices[chosen(t)].platform; p.name != nvidiaPlatform || findAssembler(p.version) == "" {
		t.Skip("needs NVIDIA's driver, and the ptxas of its release")
	}
	t.Setenv("CUDA_CACHE_PATH", t.TempDir())
	options := map[string]bool{"-w": true, "-cl-nv-maxrregcount=24": true, "-cl-nv-verbose": false}
	for option, assembled := range options {
		built, err := r.Build(backend.Source{Options: []string{option}, Text: `constant uchar table[] = {3, 5};
			kernel void k(global uchar *out) { out[get_global_id(0)] = table[get_group_id(0)] * get_num_groups(0); }`})
		r.ok(err)
		r.afterWork(built.Close)
		image, err := built.Binary()
		r.ok(err)
		assert.Equal(t, assembled, bytes.Contains(image, []byte("\x7fELF")), option)
		loaded, err := r.Load(image)
		r.ok(err)
		r.afterWork(loaded.Close)
		k, err := loaded.Kernel("k")
		r.ok(err)
		out := r.zeroes(4)
		r.ok(r.queue.Launch(&backend.Launch{Kernel: k, Dims: 1, Groups: [3]int{2, 1, 1}, Group: [3]int{2, 1, 1},
			Args: []backend.Arg{{Kind: backend.ArgBuffer, Ref: out, Size: 4}}}))
		assert.Equal(t, []byte{6, 6, 10, 10}, r.read(out, 4), option)
	}
}

func TestWhereEveryKernelHasAnEntryOptimisingCannotBeDisabled(t *testing.T) {
	r := open(t, chosen(t))
	r.pretend(quirks{namesSlabs: true})
	_, err := r.Build(backend.Source{Options: []string{"-cl-opt-disable"}})
	assert.ErrorContains(t, err, "-cl-opt-disable; leave")
}
