package selection

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

func allDevices(c *config.Config) { c.Devices.LocalRank = false }

func TestAutoGrowsBySlabsUnderAnyLauncherOfMPI(t *testing.T) {
	const torchrun = "TORCHELASTIC_RUN_ID=none LOCAL_RANK=0"
	for variables, slabs := range map[string]bool{
		"":                               false,
		torchrun:                         false,
		"SLURM_JOB_ID=7 SLURM_LOCALID=0": false, // a batch script's own process

		"SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0": true,
		"OMPI_COMM_WORLD_LOCAL_RANK=0":                   true,
		"OMPI_COMM_WORLD_LOCAL_RANK=garbled":             true,
		"MV2_COMM_WORLD_LOCAL_RANK=0":                    true,
		"MPI_LOCALRANKID=0":                              true,
		"FLUX_TASK_LOCAL_ID=0":                           true,
		"PALS_LOCAL_RANKID=0":                            true,
		"PMIX_RANK=0":                                    true,
		"MPI_LOCALRANKID=0 " + torchrun:                  true,
	} {
		plans, notes := planUnder(t, variables, allDevices)
		assert.Equal(t, slabs, plans[0].Memory.PageSize == 0, variables)
		if slabs {
			assert.Regexp(t, "using slabs.*is set", notes)
		}
	}
}

func TestPagesThatAreAskedForUnderMPIComeWithAWarning(t *testing.T) {
	m, cards := madeUpNode(t, "MPI_LOCALRANKID=0", func(c *config.Config) { c.Pool.Growth = config.GrowthPages })
	plans, err := m.plan(cards)
	require.NoError(t, err)
	assert.NotZero(t, plans[0].Memory.PageSize)
	require.Len(t, m.Warnings(), 1)
	assert.Contains(t, m.Warnings()[0], "MPI_LOCALRANKID is set and pool.growth is pages")
}

func TestANodesPinnedPoolsFitInItsMemory(t *testing.T) {
	const eightRanks = "MPI_LOCALRANKID=5 MPI_LOCALNRANKS=8"
	none, share, bytes := config.Size{}, config.Percent, func(n int64) config.Size { return config.Bytes(n * gib) }
	for name, c := range map[string]struct {
		variables      string
		split, sharers int         // with a launcher a process takes one card, and without one all four
		first, most    config.Size // pinned.initial and pinned.max
		initial, limit float64     // of each pool, in GiB of the host's 100
		says           string
	}{
		"two ranks keep the default":   {"MPI_LOCALRANKID=1", 1, 0, none, share(25), 0, 25, ""},
		"one pool may take all":        {"MPI_LOCALRANKID=0", 1, 0, none, share(100), 0, 100, ""},
		"but no more":                  {"MPI_LOCALRANKID=0", 1, 0, none, bytes(200), 0, 100, "pinned.max"},
		"what fits is kept":            {"", 2, 0, share(5), share(10), 5, 10, ""},
		"eight devices":                {"", 2, 0, share(5), share(25), 5, 10, ""},
		"eight devices, reserved":      {"", 2, 0, share(20), share(25), 10, 10, "pinned.initial"},
		"eight devices, in bytes":      {"", 2, 0, bytes(20), bytes(30), 10, 10, "pinned.max"},
		"eight ranks":                  {eightRanks, 1, 0, none, share(25), 0, 10, ""},
		"eight ranks, split":           {eightRanks, 2, 0, none, share(25), 0, 5, ""},
		"bytes are each rank's limit":  {eightRanks, 1, 0, bytes(20), bytes(30), 10, 30, "pinned.initial"},
		"processes without a launcher": {"", 1, 4, none, share(25), 0, 5, ""},
	} {
		t.Run(name, func(t *testing.T) {
			plans, notes := planUnder(t, c.variables, func(cfg *config.Config) {
				cfg.Devices.LocalRank, cfg.Split, cfg.RanksPerDevice = c.variables != "", c.split, c.sharers
				cfg.Pinned = config.Pinned{Initial: c.first, Max: c.most}
			})
			for _, p := range plans {
				assert.InDelta(t, c.initial*gib, p.Pinned.Initial, 1024)
				assert.InDelta(t, c.limit*gib, p.Pinned.Limit, 1024)
			}
			if c.says == "" {
				assert.NotContains(t, notes, "pinned")
			} else {
				assert.Contains(t, notes, c.says+" is lowered")
			}
		})
	}
}

// cpuOnly is a test double of a driver, whose one device is a CPU.
type cpuOnly struct{ backend.Driver }

func (cpuOnly) Devices() []backend.DeviceInfo {
	return []backend.DeviceInfo{{Backend: backend.OpenCL, Memory: gib}}
}

// noDevices is a test double of a driver that shows nothing.
type noDevices struct{ backend.Driver }

func (noDevices) Devices() []backend.DeviceInfo { return nil }

func planWithoutGPUs(t *testing.T, variables, yaml string) error {
	setOnly(t, variables)
	cfg, err := config.Parse([]byte(yaml))
	require.NoError(t, err)
	m := NewMachine(cfg)
	m.drivers[backend.CUDA], m.drivers[backend.OpenCL] = noDevices{}, cpuOnly{}
	_, err = m.Plan()
	return err
}

func TestAJobThatWasGivenGPUsDoesNotRunOnTheCPUUnasked(t *testing.T) {
	for variables, named := range map[string]string{
		"SLURM_GPUS_ON_NODE=4":                                  `SLURM_GPUS_ON_NODE is "4"`,
		"SLURM_JOB_GPUS=0 MPI_LOCALRANKID=1":                    "SLURM_JOB_GPUS",
		"SLURM_LOCALID=0 SLURM_GPUS_PER_TASK=a100:1":            "SLURM_GPUS_PER_TASK",
		"SLURM_LOCALID=0 SLURM_TRES_PER_TASK=cpu=8,gres/gpu=1":  "SLURM_TRES_PER_TASK",
		"PALS_LOCAL_RANKID=5 CUDA_VISIBLE_DEVICES=5":            `CUDA_VISIBLE_DEVICES is "5"`,
		"FLUX_TASK_LOCAL_ID=0 ROCR_VISIBLE_DEVICES=GPU-8f3a1c2": "ROCR_VISIBLE_DEVICES",
	} {
		for _, yaml := range []string{"", "devices: [0]"} {
			err := planWithoutGPUs(t, variables, yaml)
			assert.ErrorIs(t, err, errclass.ErrNoDevice)
			assert.ErrorContains(t, err, named)
		}
		for _, yaml := range []string{"backend: host", "backend: opencl", "devices: [host:0]", "devices: [opencl:0]"} {
			assert.NoError(t, planWithoutGPUs(t, variables, yaml))
		}
	}
	for _, variables := range []string{
		"SLURM_LOCALID=0", "SLURM_LOCALID=0 SLURM_GPUS_ON_NODE=0", "SLURM_LOCALID=0 SLURM_TRES_PER_TASK=gres/gpu=0,cpu=8",
		"SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=NoDevFiles", "MPI_LOCALRANKID=0 CUDA_VISIBLE_DEVICES=-1",
		"SLURM_GPUS_PER_TASK=1", "CUDA_VISIBLE_DEVICES=0", // no job is running here
	} {
		assert.NoError(t, planWithoutGPUs(t, variables, ""), variables)
	}
}
