//go:build cgo && linux

package opencl_test

// These tests run on a test double of other vendors' answers. They claim nothing about those vendors' hardware.

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/opencl"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

const mib = 1 << 20

// openModel opens the chosen device. The test need not close the manager.
func openModel(t *testing.T, options ...devmgr.Option) (*devmgr.Manager, *devmgr.Queue) {
	cfg := config.Default()
	cfg.Backend, cfg.Kernels.Cache = config.BackendOpenCL, config.CacheOff
	cfg.Devices.List = []config.Selector{{Backend: config.BackendOpenCL, Index: opencl.Chosen(t)}}
	m, err := devmgr.Open(cfg, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() }) // some tests leave it failed
	q, err := m.Devices()[0].NewQueue(devmgr.QueueOptions{})
	require.NoError(t, err)
	return m, q
}

func modelAMD(t *testing.T, free, sharesHostMemory int64) func(string) *atomic.Int64 {
	amd := opencl.Model(t, "amd", "clGetDeviceInfo", "clGetKernelWorkGroupInfo", "clCreateBuffer")
	amd("free_bytes").Store(free)
	amd("bytes_in_host_memory").Store(0)
	amd("shares_host_memory").Store(sharesHostMemory)
	return amd
}

func TestAModelOfAMDTellsItsAddressAndRunsOutOfItsOwnMemory(t *testing.T) {
	amd := modelAMD(t, 64*mib, 0)
	_, q := openModel(t)
	assert.Regexp(t, `^\w{4}:e3:1f\.7$`, q.Device().Info().PCI)
	available, err := q.Device().AvailableMemory()
	require.NoError(t, err)
	assert.EqualValues(t, 64*mib, available)

	_, err = devmgr.Alloc[byte](q, 40*mib)
	require.NoError(t, err)
	_, err = devmgr.Alloc[byte](q, 40*mib)
	assert.ErrorIs(t, err, devmgr.ErrOutOfMemory)
	assert.Zero(t, amd("bytes_in_host_memory").Load())
}

func TestAModelOfAMDThatSharesTheHostsMemoryMayUseIt(t *testing.T) {
	modelAMD(t, mib, 1)
	_, q := openModel(t)
	_, err := devmgr.Alloc[byte](q, 40*mib)
	assert.NoError(t, err)
}

func TestAModelOfAMDRunsAKernelThatRequiresALargerGroupThanItReports(t *testing.T) {
	modelAMD(t, 64*mib, 0)
	_, q := openModel(t)
	require.Equal(t, 256, q.Device().Info().MaxGroupItems)
	k, err := q.Device().BuildKernel(devmgr.Source{OpenCL: `kernel __attribute__((reqd_work_group_size(512, 1, 1)))
		void size(global uint *out) { if (get_global_id(0) == 0) *out = get_local_size(0); }`}, "size")
	require.NoError(t, err)
	out, err := devmgr.Alloc[uint32](q, 2)
	require.NoError(t, err)
	require.NoError(t, q.Launch(k, devmgr.Range(512), out))
	require.NoError(t, q.Launch(k, devmgr.Range(512).Group(512), out.Slice(1, 2)))
	got := make([]uint32, 2)
	require.NoError(t, devmgr.Download(q, got, out))
	assert.Equal(t, []uint32{512, 512}, got)
}

func modelIntel(t *testing.T) func(string) *atomic.Int64 {
	intel := opencl.Model(t, "intel", "clGetDeviceInfo", "clCreateBuffer", "clGetEventInfo", "clWaitForEvents")
	for _, name := range []string{"bytes_on_card", "hung", "hang_found"} {
		intel(name).Store(0)
	}
	return intel
}

func TestAModelOfIntelKeepsPinnedMemoryOffTheCard(t *testing.T) {
	intel := modelIntel(t)
	_, q := openModel(t)
	_, err := devmgr.AllocPinned[byte](q, 8*mib)
	require.NoError(t, err)
	assert.Zero(t, intel("bytes_on_card").Load())
}

func TestAModelOfIntelsHungCardEndsAWait(t *testing.T) {
	intel := modelIntel(t)
	_, q := openModel(t)
	if strings.Contains(q.Device().Info().Platform, "NVIDIA") {
		t.Skip("waits never block in this driver, whose polls see every failure")
	}
	b, err := devmgr.Alloc[byte](q, 1)
	require.NoError(t, err)
	intel("hung").Store(1)
	require.NoError(t, devmgr.Fill(q, b, 1))
	err = q.Sync(t.Context())
	assert.ErrorIs(t, err, devmgr.ErrQueueFailed)
	assert.ErrorContains(t, err, "the GPU hung")
}

func TestAClockThatGivesConstantsIsAnErrorAndHarmsNoWork(t *testing.T) {
	opencl.Model(t, "still", "clGetEventProfilingInfo")
	m, q := openModel(t)
	b, err := devmgr.Alloc[byte](q, 1)
	require.NoError(t, err)
	require.NoError(t, m.StartTimeline(filepath.Join(t.TempDir(), "run.json")))
	require.NoError(t, devmgr.Fill(q, b, 1))
	require.NoError(t, q.Sync(t.Context()))
	_, err = m.StopTimeline()
	assert.ErrorContains(t, err, "clock is unusable")

	timer, err := q.NewTimer()
	require.NoError(t, err)
	if err = timer.Start(); err == nil {
		require.NoError(t, timer.Stop())
		_, err = timer.Elapsed(t.Context())
	}
	assert.ErrorContains(t, err, "clock is unusable")
	got := []byte{0}
	require.NoError(t, devmgr.Download(q, got, b))
	assert.Equal(t, []byte{1}, got)
}

func modelCPUs(t *testing.T, platforms, rusticlEnabled int64) {
	cpus := opencl.Model(t, "cpus", "clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo")
	cpus("platforms").Store(platforms)
	cpus("rusticl_enabled").Store(rusticlEnabled)
}

func TestAnEmulatorAndLLVMpipeAreALastResort(t *testing.T) {
	selected := func(platforms int64, named ...config.Selector) (names []string, notes string) {
		modelCPUs(t, platforms, 1)
		cfg := config.Default()
		cfg.Backend, cfg.Devices.List = config.BackendOpenCL, named
		listing, err := devmgr.List(cfg)
		require.NoError(t, err)
		for _, d := range listing.Devices {
			if d.Backend == backend.OpenCL && assert.False(t, d.GPU) && d.Index >= 0 {
				names = append(names, d.Name)
			}
		}
		return names, strings.Join(listing.Notes, "\n")
	}
	names, notes := selected(3)
	assert.Equal(t, []string{"sound"}, names)
	assert.Regexp(t, `(?s)leaving out opencl:0 "emulator".*leaving out opencl:1 "llvmpipe.*65,535`, notes)
	names, _ = selected(3, config.Selector{Index: 1})
	assert.Equal(t, []string{"llvmpipe (double)"}, names)
	names, _ = selected(1)
	assert.Equal(t, []string{"emulator"}, names)
}

func TestLLVMpipeIsRefusedUnlessItIsNamed(t *testing.T) {
	modelCPUs(t, 2, 1)
	cfg := config.Default()
	cfg.Backend = config.BackendOpenCL
	_, err := devmgr.Open(cfg)
	assert.ErrorIs(t, err, devmgr.ErrNoDevice)
	assert.ErrorContains(t, err, "65,535 turns")
}

func TestOpeningADeviceWithACaveatIsWarnedOf(t *testing.T) {
	opencl.Model(t, "accelerator", "clGetDeviceInfo")
	var log bytes.Buffer
	openModel(t, devmgr.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	assert.Contains(t, log.String(), "may be an emulator")
}

func TestRusticlWithNoDeviceNamesItsVariableThoughOthersWork(t *testing.T) {
	modelCPUs(t, 3, 0)
	d, err := opencl.Load()
	require.NoError(t, err)
	problems := d.(interface{ PassedOver() []*backend.Error }).PassedOver()
	require.Len(t, problems, 1)
	assert.Regexp(t, `"rusticl" has no device.*RUSTICL_ENABLE`, problems[0])
}
