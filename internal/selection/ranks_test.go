package selection

import (
	"cmp"
	_ "embed"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
)

const gib = 1 << 30

var (
	//go:embed testdata/captured.tsv
	captured string
	//go:embed testdata/written.tsv
	written string
)

// setOnly sets some variables and empties all others.
func setOnly(t *testing.T, variables string) {
	for _, inherited := range os.Environ() {
		if name, _, _ := strings.Cut(inherited, "="); name != "" {
			t.Setenv(name, "")
		}
	}
	for assignment := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
	}
}

// madeUpNode has four 40 GiB cards and 100 GiB of its own, and only these variables set. A card's UUID is its number.
// The configuration is the default with devices: local-rank, and then edited.
func madeUpNode(t *testing.T, variables string, edit func(*config.Config)) (m *Machine, visible []Device) {
	setOnly(t, variables)
	for ordinal, card := range strings.Split(cmp.Or(os.Getenv("CUDA_VISIBLE_DEVICES"), "0,1,2,3"), ",") {
		visible = append(visible, Device{Info: backend.DeviceInfo{
			Backend: backend.CUDA, Ordinal: ordinal, UUID: card, GPU: true, Memory: 40 * gib, PageSize: 2 << 20,
		}})
	}
	cfg := config.Default()
	if cfg.Devices.LocalRank = true; edit != nil {
		edit(&cfg)
	}
	m = NewMachine(cfg)
	m.hostMemory, m.patience = 100*gib, 0 // no other rank will come
	return m, visible
}

// planUnder plans for a madeUpNode. The notes include the warnings.
func planUnder(t *testing.T, variables string, edit func(*config.Config)) (plans []Plan, notes string) {
	t.Helper()
	m, visible := madeUpNode(t, variables, edit)
	plans, err := m.plan(visible)
	require.NoError(t, err)
	return plans, strings.Join(slices.Concat(m.Notes(), m.Warnings()), "\n")
}

func TestEachLaunchGetsTheRightCardAndLimit(t *testing.T) {
	for line := range strings.Lines(captured + written) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		row := strings.Split(line, "\t")
		t.Run(row[0], func(t *testing.T) {
			plans, notes := planUnder(t, row[3], nil)
			require.Len(t, plans, 1)
			assert.Equal(t, row[1], plans[0].Info.UUID)
			limit, err := strconv.Atoi(row[2])
			require.NoError(t, err)
			assert.InDelta(t, int64(limit)*gib, plans[0].Limit(), 1024, notes)
		})
	}
}

const wrapped = "OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4 CUDA_VISIBLE_DEVICES=2"

func TestAnAssumptionIsStatedWithTheKeyThatOverridesIt(t *testing.T) {
	plans, notes := planUnder(t, wrapped, nil)
	assert.InDelta(t, int64(9*gib), plans[0].Limit(), 1024)
	assert.Regexp(t, "assuming that 4 ranks share.*CUDA_VISIBLE_DEVICES.*3 of the node's 4.*ranks_per_device", notes)
	assert.Regexp(t, "divided among 4 ranks.*ranks_per_device", plans[0].Sharing.Advice(false))

	plans, notes = planUnder(t, wrapped, func(c *config.Config) { c.RanksPerDevice = 1 })
	assert.InDelta(t, int64(36*gib), plans[0].Limit(), 1024)
	assert.NotContains(t, notes, "assuming")
	assert.Empty(t, plans[0].Sharing.Advice(false))
	assert.Contains(t, plans[0].Sharing.Advice(true), "ranks_per_device")
}

func TestNamedDevicesAreNotDividedOnAGuess(t *testing.T) {
	plans, notes := planUnder(t, wrapped, func(c *config.Config) { c.Devices.LocalRank = false })
	assert.InDelta(t, int64(36*gib), plans[0].Limit(), 1024)
	assert.Regexp(t, "assuming that this rank has cuda:0 to itself.*ranks_per_device", notes)

	plans, _ = planUnder(t, "", func(c *config.Config) { c.Devices.LocalRank, c.RanksPerDevice = false, 3 })
	require.Len(t, plans, 4)
	assert.InDelta(t, int64(12*gib), plans[3].Limit(), 1024)

	plans, notes = planUnder(t, "SLURM_LOCALID=garbled", func(c *config.Config) { c.Devices.LocalRank = false })
	assert.Len(t, plans, 4)
	assert.NotContains(t, notes, "rank")
}

func TestBindingGPUsLeavesACPUDeviceShared(t *testing.T) {
	setOnly(t, "SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4 SLURM_GPUS_PER_TASK=1 SLURM_GPUS_ON_NODE=4")
	cfg := config.Default()
	cfg.Devices.LocalRank = true
	plans, err := NewMachine(cfg).plan([]Device{{Info: backend.DeviceInfo{Backend: backend.OpenCL, Memory: 40 * gib}}})
	require.NoError(t, err)
	assert.InDelta(t, int64(9*gib), plans[0].Limit(), 1024)
}
