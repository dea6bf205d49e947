package devmgr_test

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// configured reads YAML, and loads no driver.
func configured(t *testing.T, yaml string) config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(yaml))
	require.NoError(t, err)
	cfg.Kernels.Cache = testrig.Config(t, testrig.Host).Kernels.Cache
	return cfg
}

// opened names the devices that some YAML opens, as in "host:1 host:0".
func opened(t *testing.T, yaml string) string {
	t.Helper()
	m := testrig.Open(t, configured(t, yaml))
	var names []string
	for _, d := range m.Devices() {
		names = append(names, strings.Fields(d.Info().String())[0])
	}
	require.NoError(t, m.Close())
	return strings.Join(names, " ")
}

func openError(t *testing.T, yaml string) error {
	t.Helper()
	return errorOf(devmgr.Open(configured(t, yaml)))
}

func listed(t *testing.T, yaml, backend string) ([]devmgr.ListedDevice, devmgr.BackendStatus) {
	t.Helper()
	listing, err := devmgr.List(configured(t, yaml))
	require.NoError(t, err)
	i := slices.IndexFunc(listing.Backends, func(b devmgr.BackendStatus) bool { return b.Name == backend })
	return slices.DeleteFunc(listing.Devices, func(d devmgr.ListedDevice) bool { return d.Backend != backend }),
		listing.Backends[i]
}

func TestAListSelectsDevicesInItsOwnOrder(t *testing.T) {
	assert.Equal(t, "host:2 host:0", opened(t, "{backend: host, host: {devices: 3}, devices: [2, 0]}"))
	assert.Equal(t, "host:1 host:1 host:0 host:0", opened(t, "{devices: [host:1, host:0], split: 2}"))
	refusal(t, openError(t, "{backend: host, devices: [2]}"), devmgr.ErrNoDevice, `nothing matches "2"`, "1 is host:1")
	refusal(t, openError(t, "{backend: host, devices: [GPU-8f3a]}"), devmgr.ErrNoDevice, "8f3a")
	refusal(t, openError(t, `{backend: host, devices: ["0000:3b:00.0"]}`), devmgr.ErrNoDevice, "3b:00.0")
	assert.ErrorContains(t, openError(t, "{backend: host, devices: [0, host:0]}"), "twice")

	listing, err := devmgr.List(configured(t, "devices: [host:2]"))
	refusal(t, err, devmgr.ErrNoDevice)
	assert.NotEmpty(t, listing.Devices, "the listing helps to mend the mistake")
}

func TestDevicesWithOneNameAndNoIdentityStayApart(t *testing.T) {
	testrig.NeedPoCL(t)
	labsOn(t, poclTarget, func(l *lab) {
		first, second := l.d.Info(), l.far.Device().Info()
		assert.Equal(l, first.Name, second.Name)
		assert.Equal(l, l.d.Stats().Device.Limit, config.Percent(90).Of(first.Memory))
		devices, _ := listed(l.T, "backend: opencl", config.BackendOpenCL)
		for _, d := range devices {
			assert.True(l, d.GPU || d.SameAs == "", "%+v", d)
			assert.Equal(l, d.GPU == devices[0].GPU, d.Selected, "GPUs are preferred: %+v", d)
		}
	})
}

func TestACardThatBothBackendsSeeCountsOnceAndHasOneIdentity(t *testing.T) {
	testrig.Config(t, testrig.CUDA)
	testrig.Config(t, testrig.OpenCLGPU)
	viaCUDA, _ := listed(t, "", config.BackendCUDA)
	viaOpenCL, _ := listed(t, "", config.BackendOpenCL)
	twin := slices.IndexFunc(viaOpenCL, func(d devmgr.ListedDevice) bool { return d.SameAs == "cuda:0" })
	require.GreaterOrEqual(t, twin, 0, "%+v\n%+v", viaCUDA, viaOpenCL)
	assert.True(t, viaCUDA[0].Selected)
	assert.False(t, viaOpenCL[twin].Selected)
	for _, selector := range []string{"GPU-" + viaCUDA[0].UUID, viaCUDA[0].PCI} {
		if selector == "" {
			continue // a virtual GPU may have no address
		}
		for backend, want := range map[string]devmgr.Info{"cuda": viaCUDA[0].Info, "opencl": viaOpenCL[twin].Info} {
			assert.Equal(t, strings.Fields(want.String())[0], opened(t, `devices: ["`+backend+":"+selector+`"]`))
		}
	}
}

func TestHidingEveryGPUIsExplained(t *testing.T) {
	t.Run(testrig.CUDA, func(t *testing.T) {
		if !isChild() {
			testrig.Config(t, testrig.CUDA)
		}
		if inChild(t, "CUDA_VISIBLE_DEVICES=") {
			refusal(t, openError(t, "backend: cuda"), devmgr.ErrNoDevice, "CUDA_VISIBLE_DEVICES is set but empty")
		}
	})
}

func TestEachRankTakesItsOwnDevice(t *testing.T) {
	const yaml = "{backend: host, devices: local-rank}"
	for _, name := range []string{
		"OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID",
	} {
		t.Setenv(name, "")
	}
	refusal(t, openError(t, yaml), config.ErrNoRank, "SLURM_LOCALID")
	t.Setenv("SLURM_LOCALID", "0")
	assert.Equal(t, "host:0", opened(t, yaml))
	t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", "1")
	assert.Equal(t, []string{"local rank 1, from OMPI_COMM_WORLD_LOCAL_RANK, uses host:1"},
		testrig.Open(t, configured(t, yaml)).Notes())
	t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", "first")
	assert.Regexp(t, `OMPI_COMM_WORLD_LOCAL_RANK.*first`, openError(t, yaml))
}

func TestRanksThatShareACardDivideAPercentage(t *testing.T) {
	testrig.On(t, []string{testrig.PoCL, testrig.CUDA}, func(t *testing.T, cfg config.Config) {
		cfg.Devices, cfg.Split = config.Devices{}, 1
		cards := len(strings.Fields(opened(t, "backend: "+cfg.Backend)))
		t.Setenv("SLURM_LOCALID", "0")
		t.Setenv("SLURM_GPUS_PER_TASK", "4")
		t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", strconv.Itoa(2*cards-1))
		t.Setenv("OMPI_COMM_WORLD_LOCAL_SIZE", strconv.Itoa(3*cards))
		cfg.Devices.LocalRank = true
		l := newLab(t, cfg)
		require.Len(t, l.m.Devices(), 1)
		assert.Equal(t, cards-1, l.d.Info().Ordinal)
		assert.InDelta(t, l.d.Info().Memory*3/10, l.d.Stats().Device.Limit, kib)
		assert.Contains(t, strings.Join(l.m.Notes(), "\n"), "3 ranks share")
		assert.EqualValues(t, 64*mib, newLab(t, cfg, poolMax(64*mib)).d.Stats().Device.Limit,
			"bytes are each rank's own")
		_, err := devmgr.Alloc[byte](l.q, int(l.d.Stats().Device.Limit)+mib)
		refusal(t, err, devmgr.ErrOutOfMemory, "divided among 3 ranks.*ranks_per_device")
	})
}

func TestQueuesWithoutCommasAreWarnedOf(t *testing.T) {
	var log strings.Builder
	logger := devmgr.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))
	_, err := testrig.Open(t, configured(t, "{backend: host, queues: compute copy}"), logger).Devices()[0].
		Queue("compute copy")
	require.NoError(t, err)
	assert.Contains(t, log.String(), "compute, copy")
}
