//go:build cgo && linux

package cuda_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

const describeVariable = "GPUYARD_TEST_DESCRIBE"

func TestMain(m *testing.M) {
	if os.Getenv(describeVariable) != "" {
		fmt.Print(describe())
		return
	}
	m.Run()
}

// describe is what a fresh process makes of the driver.
func describe() string {
	driver, err := cuda.Load()
	if err != nil {
		return err.Error()
	}
	ctx, err := driver.Open(0)
	if err == nil {
		err = ctx.Close()
	}
	return fmt.Sprintf("%d devices from %s, error %v", len(driver.Devices()), driver.Devices()[0].UUID, err)
}

func describeInChild(t *testing.T, env ...string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), self)
	child.Env = append(append(os.Environ(), describeVariable+"=1"), env...)
	output, err := child.Output()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestAnUnusableDriverIsExplained(t *testing.T) {
	for name, c := range map[string]struct {
		options cudadouble.Options
		want    string
	}{
		"absent":  {cudadouble.Options{Absent: true}, `libcuda\.so\.1.*install NVIDIA's driver`},
		"stub":    {cudadouble.Options{Stub: true}, `STUB_LIBRARY \(34\).*LD_LIBRARY_PATH.*loaded /.*libcuda`},
		"old":     {cudadouble.Options{Version: 10020}, `too old: it is for CUDA 10\.2.*11\.7 or later`},
		"lacking": {cudadouble.Options{Missing: []string{"cuMemAlloc_v2"}}, `no symbol cuMemAlloc_v2; install a`},
		"foreign": {cudadouble.Options{Missing: []string{"cuDriverGetVersion"}}, `no symbol cuDriverGetVersion`},
	} {
		t.Run(name, func(t *testing.T) {
			if !cudadouble.Run(t, c.options) {
				return
			}
			driver, err := cuda.Load()
			require.ErrorIs(t, err, backend.ErrUnavailable)
			assert.True(t, driver == nil, "the interface itself is nil")
			assert.Regexp(t, c.want, err.Error())
			_, again := cuda.Load()
			assert.Same(t, err, again)
		})
	}
}

func TestImportingLoadsNothingAndListingOpensNothing(t *testing.T) {
	const card = "0000:3b:00.0"
	options := cudadouble.Options{Devices: 16, Memory: 80 << 30, PCI: []string{card, card}, Exclusive: []int{2}}
	if !cudadouble.Run(t, options) {
		return
	}
	require.False(t, cudadouble.Loaded())
	devices := load(t).Devices()
	require.True(t, cudadouble.Loaded())
	require.Len(t, devices, 16)
	for i, info := range devices {
		assert.Zero(t, cudadouble.Device(i))
		assert.Equal(t, fmt.Sprintf("%08x-d0b1-4e00-8000-000000000000", i+1), info.UUID)
		assert.Equal(t, i < 2, info.PCI == card, info.PCI)
		assert.Equal(t, i == 2, info.Exclusive)
	}
	first := devices[0]
	assert.Equal(t, []string{"13.0", "sm_90"}, []string{first.Driver, first.Architecture})
	assert.Equal(t, []int64{80 << 30, page, 227 << 10}, []int64{first.Memory, first.PageSize, first.LocalMemory})
	load(t)
	assert.EqualValues(t, 1, cudadouble.Calls("cuInit"))
}

func TestVisibleDevicesAreTheDriversBusiness(t *testing.T) {
	onBoth(t, cudadouble.Options{Devices: 2}, func(t *testing.T, r *rig) {
		for visible, want := range map[string]string{
			"":                       `CUDA_VISIBLE_DEVICES is set but empty`,
			"-1":                     `CUDA_VISIBLE_DEVICES is "-1"`,
			"MIG-ffffffff":           `CUDA_VISIBLE_DEVICES is "MIG-ffffffff"`,
			"0,-1,1":                 "1 devices",
			"GPU-" + r.info.UUID[:8]: "1 devices from " + r.info.UUID,
		} {
			assert.Contains(t, describeInChild(t, "CUDA_VISIBLE_DEVICES="+visible), want)
		}
	})
}

func TestAMIGSliceCanBeTheVisibleDevice(t *testing.T) {
	const slice = "5a1ce000-0000-4000-8000-00000000000b"
	options := cudadouble.Options{Devices: 2, UUIDs: []string{slice},
		Env: []string{"CUDA_VISIBLE_DEVICES=MIG-" + slice}}
	if cudadouble.Run(t, options) {
		assert.Equal(t, "1 devices from "+slice+", error <nil>", describe())
	}
}

func TestAChildProcessCanUseTheDriverAfterItsParent(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		if r.info.Exclusive {
			t.Skip("the device admits one process")
		}
		assert.Contains(t, describeInChild(t), r.info.UUID+", error <nil>")
	})
}

func TestSizesBeyond32BitsReachTheDriver(t *testing.T) {
	const size = 5 << 30
	onBoth(t, cudadouble.Options{Memory: 8 << 30}, func(t *testing.T, r *rig) {
		free, err := r.Available()
		r.ok(err)
		if free < size+1<<30 {
			t.Skipf("only %d bytes are free", free)
		}
		large := r.memory(r.Alloc, size)
		r.ok(r.q.Write(at(large, size-4), word(1)))
		r.ok(r.q.Write(at(large, (size-4)%(1<<32)), word(2)))
		assert.Equal(t, word(1), r.read(at(large, size-4), 4))
	})
}
