package devmgr_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

const (
	rankVariable    = "OMPI_COMM_WORLD_LOCAL_RANK"
	meetingVariable = "DEVMGR_TEST_MEETING" // a folder that the ranks share
)

var fourCards = cudadouble.Options{Devices: 4, Memory: 40 * gib}

// wrappedJob is a job whose wrapper script shows each rank one card. The ranks are processes that run the calling test.
type wrappedJob struct {
	cards  []string // each rank's CUDA_VISIBLE_DEVICES
	yaml   string
	mpirun bool // or else the test starts the ranks, with Open MPI's variables
	late   bool // the other ranks start only once rank 0 has given up waiting for them
}

// run checks that every rank ends up with its share of its card.
func (j wrappedJob) run(t *testing.T) {
	if isChild() {
		j.runRank(t)
		return
	}
	folder := t.TempDir()
	// The script stays, as the rank's parent.
	script := fmt.Sprintf(`CUDA_VISIBLE_DEVICES=$(echo "$CARDS" | cut -d' ' -f$((%s + 1))) "$@"; exit`, rankVariable)
	command := func(launcher []string, env ...string) *exec.Cmd {
		child := childCommand(t, append(env, meetingVariable+"="+folder, "CARDS="+strings.Join(j.cards, " "))...)
		words := slices.Concat(launcher, []string{"sh", "-c", script, "wrapper"}, child.Args)
		wrapped := exec.CommandContext(t.Context(), words[0], words[1:]...)
		wrapped.Env = child.Env
		return wrapped
	}
	if j.mpirun {
		launcher := strings.Fields(fmt.Sprint("mpirun --host localhost --oversubscribe --bind-to none -n ", len(j.cards)))
		require.NoError(t, passes(t, command(launcher, "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")))
		return
	}
	require.NoError(t, together(len(j.cards), func(rank int) error {
		if j.late && rank > 0 {
			awaitFiles(t, filepath.Join(folder, "opened*"), 1)
		}
		return passes(t, command(nil, fmt.Sprint(rankVariable, "=", rank),
			fmt.Sprint("OMPI_COMM_WORLD_LOCAL_SIZE=", len(j.cards))))
	}))
}

func awaitFiles(t *testing.T, pattern string, n int) {
	assert.Eventually(t, func() bool {
		files, _ := filepath.Glob(pattern)
		return len(files) >= n
	}, time.Minute, 5*time.Millisecond)
}

func (j wrappedJob) runRank(t *testing.T) {
	meet := func(stage string) {
		prefix := filepath.Join(os.Getenv(meetingVariable), stage)
		require.NoError(t, os.WriteFile(prefix+os.Getenv(rankVariable), nil, 0o600))
		awaitFiles(t, prefix+"*", len(j.cards))
	}
	var sharers int64
	for _, card := range j.cards {
		if card == os.Getenv("CUDA_VISIBLE_DEVICES") {
			sharers++
		}
	}
	d := testrig.Open(t, configured(t, j.yaml)).Devices()[0]
	share := config.Percent(90).Of(d.Info().Memory) / sharers
	if strings.Contains(j.yaml, "local-rank") {
		assert.LessOrEqual(t, d.Stats().Device.Limit, share, "not even for a while")
	}
	meet("opened")
	defer meet("counted")
	assert.InDelta(t, share, d.Stats().Device.Limit, kib)

	q, err := d.Queue("compute")
	require.NoError(t, err)
	tooMuch := errorOf(devmgr.Alloc[byte](q, int(share)+mib))
	refusal(t, tooMuch, devmgr.ErrOutOfMemory)
	assert.Equal(t, sharers > 1, strings.Contains(tooMuch.Error(), "divided among "+strconv.Itoa(int(sharers))), tooMuch)
	if j.late {
		b, err := devmgr.Alloc[byte](q, int(share)-mib)
		require.NoError(t, err)
		require.NoError(t, b.Free())
	}
}

func TestRanksUnderAWrapperScriptFindOutWhoSharesACard(t *testing.T) {
	const byRank = "devices: local-rank"
	mixed := []string{"3", "1", "1", "0"}
	onDouble(t, "together", fourCards, wrappedJob{cards: mixed, yaml: byRank}.run)
	onDouble(t, "with the defaults", fourCards, wrappedJob{cards: mixed[:3]}.run)
	t.Run("slow", func(t *testing.T) {
		slow.Test(t)
		onDouble(t, "late", fourCards, wrappedJob{cards: mixed, yaml: byRank, late: true}.run)
		if version, err := exec.Command("mpirun", "--version").Output(); !strings.Contains(string(version), "Open MPI") {
			require.NotEqual(t, "true", os.Getenv("CI"), "Open MPI is missing: %v", err)
			t.Skip("it needs Open MPI")
		}
		onDouble(t, "mpirun", fourCards, wrappedJob{cards: mixed, yaml: byRank, mpirun: true}.run)
	})
	t.Run(testrig.CUDA, func(t *testing.T) {
		card := os.Getenv("CUDA_VISIBLE_DEVICES")
		if !isChild() {
			card = "GPU-" + newLab(t, testrig.Config(t, testrig.CUDA)).d.Info().UUID
		}
		wrappedJob{cards: []string{card, card}}.run(t)
	})
}

// mapsPages reports whether a large buffer on a configuration's first device is made of mapped pages.
func mapsPages(t *testing.T, cfg config.Config) (maps bool) {
	cfg.Split = 1
	l := newLabWith(t, cfg, func(call devmgr.DriverCall) error {
		if call.Name == "Reserve" {
			maps = true
		}
		return nil
	})
	allocate[byte](l, l.q, 34*mib)
	return maps
}

func TestBesideMPIABufferIsPartOfOnePlainAllocation(t *testing.T) {
	underALauncher := func(t *testing.T) {
		cfg := testrig.Config(t, testrig.CUDA)
		require.True(t, mapsPages(t, cfg))
		t.Setenv(rankVariable, "0")
		assert.False(t, mapsPages(t, cfg))
	}
	t.Run(testrig.CUDA, underALauncher)
	onDouble(t, "under a launcher", cudadouble.Options{}, underALauncher)
	onDouble(t, "with UCX loaded", cudadouble.Options{}, func(t *testing.T) {
		if isChild() {
			assert.False(t, mapsPages(t, configured(t, "")))
			return
		}
		empty := filepath.Join(t.TempDir(), "libucp.so.0") // a test double, which has UCX's name and nothing else
		require.NoError(t, exec.Command("cc", "-shared", "-xc", "/dev/null", "-o", empty).Run())
		inChild(t, "LD_PRELOAD="+empty)
	})
}

func TestAJobWhoseGPUsAreHiddenSaysSo(t *testing.T) {
	hidden := cudadouble.Options{Env: []string{"CUDA_VISIBLE_DEVICES=", "SLURM_GPUS_ON_NODE=4"}}
	onDouble(t, "double", hidden, func(t *testing.T) {
		refusal(t, openError(t, ""), devmgr.ErrNoDevice, `SLURM_GPUS_ON_NODE is "4"`,
			"CUDA_VISIBLE_DEVICES is set but empty")
		assert.Equal(t, "host:0 host:1", opened(t, "backend: host"))
	})
}
