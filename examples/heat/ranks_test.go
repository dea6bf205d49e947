//go:build unix

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/exampletest"
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/timeline"
)

var (
	oneDevice = with(onHost, "GPUYARD_DEVICES=0")
	endless   = []string{"--size", "24", "--steps", "1000000"}
)

func TestRanksGiveTheFieldOfOneDevice(t *testing.T) {
	args := []string{"--size", "7", "--steps", "24"} // which leaves some of eight ranks no planes
	want := example(t, oneDevice, args...).Passed(t)
	exampletest.EachJob(t, func(t *testing.T, run func(*exec.Cmd) exampletest.Outcome) {
		assert.Equal(t, want, run(command(t, []string{"GPUYARD_DEBUG=true"}, args...)).Passed(t))
	})
}

func TestARanksTrafficIsTheSameAmong64RanksAsAmong8(t *testing.T) {
	slow.Test(t)
	args := []string{"--size", "64", "--steps", "64"}
	want := example(t, oneDevice, args...).Passed(t)
	for _, ranks := range []int{8, 64} {
		outcome := exampletest.Run(t, mpitest.OpenMPI(t).Launch(t, ranks, command(t, oneDevice, args...)))
		assert.Equal(t, want, outcome.Passed(t))
		messages, bytes := outcome.MostTraffic(t)
		t.Logf("of %d ranks, the busiest sends %.1f messages and %.0f bytes a step", ranks, messages, bytes)
		assert.InDelta(t, 2, messages, 0.5)
		assert.InEpsilon(t, 2*64*64*4, bytes, 0.001)
	}
}

func TestASignalToOneRankStopsAllAtTheSameStep(t *testing.T) {
	slow.Test(t)
	outcome := exampletest.SignalRank(t, mpitest.OpenMPI(t), 3, 1, syscall.SIGTERM, command(t, onHost, endless...))
	assert.Equal(t, 130, outcome.Status, outcome)
	stops := regexp.MustCompile(`stopping after step \d+`).FindAllString(outcome.Stdout, -1)
	require.Len(t, stops, 3, outcome)
	assert.Len(t, slices.Compact(stops), 1)
}

func TestOverASlowNetwork(t *testing.T) {
	network := mpitest.NewNetwork(t, 5)
	t.Run("the field is the same", func(t *testing.T) {
		outcome := exampletest.Run(t, network.Launch(t, mpitest.Hosts, command(t, onHost, small...)))
		assert.Equal(t, example(t, oneDevice, small...).Passed(t), outcome.Passed(t))
		assert.Greater(t, network.SlowBytes(), 24*37*37*4)
	})
	t.Run("the others name a rank that is killed", func(t *testing.T) {
		// UCX crashes the ranks that send to a dead one, which also ends the job, but names nobody.
		heat := command(t, with(onHost, "GPUYARD_MPI_TIMEOUT=3", "MPIR_CVAR_CH4_NETMOD=ofi"), endless...)
		outcome := exampletest.SignalRank(t, network.BlindToKills(), mpitest.Hosts, 2, syscall.SIGKILL, heat)
		assert.NotZero(t, outcome.Status)
		assert.Regexp(t, `the job has failed on rank \d: .*rank 2`, outcome.Stderr)
	})
}

// Every wait is then long enough for the ranks to ask after each other.
func TestALinkThatTakesAlmostHalfASecondIsNoFailure(t *testing.T) {
	t.Parallel()
	heat := command(t, onHost, "--size", "8", "--steps", "2")
	exampletest.Run(t, mpitest.NewNetwork(t, 200).Launch(t, mpitest.Hosts, heat)).Passed(t)
}

func TestAnErrorOnOneRankEndsThemAll(t *testing.T) {
	slow.Test(t)
	heat := command(t, onHost, endless...)
	const secondIsShort = `GPUYARD_POOL_MAX=$((1 << (30 - 20 * OMPI_COMM_WORLD_RANK))) exec "$@"`
	heat.Args = with([]string{"sh", "-c", secondIsShort, "sh"}, heat.Args...)
	outcome := exampletest.Run(t, mpitest.OpenMPI(t).Launch(t, 2, heat))
	assert.Equal(t, 1, outcome.Status)
	assert.Regexp(t, `the job has failed .*the last error on rank 1 was: .*out of device memory`, outcome.Stderr)
}

func TestTheTimelineNamesTheRankThatTheOthersWaitFor(t *testing.T) {
	slow.Test(t)
	folder := t.TempDir()
	heat := command(t, with(onHost, "GPUYARD_TIMELINE_FILE="+filepath.Join(folder, "{rank}.json")),
		"--size", "192", "--steps", "12")
	// The second rank has all but a few of the parts.
	heat.Args = append([]string{"sh", "-c", `GPUYARD_HOST_DEVICES=$((1 + 15 * OMPI_COMM_WORLD_RANK)) exec "$@"`, "sh"},
		heat.Args...)
	exampletest.Run(t, mpitest.OpenMPI(t).Launch(t, 2, heat)).Passed(t)
	traces, err := timeline.ReadFiles(filepath.Join(folder, "0.json"), filepath.Join(folder, "1.json"))
	require.NoError(t, err)
	report := timeline.Analyze(traces...)
	require.NotNil(t, report.SlowestRank)
	assert.Equal(t, 1, report.SlowestRank.Rank)
	assert.Positive(t, report.Sources[0].InMPI)
	lost := report.Breakdown.Devices[0].Lost
	assert.Equal(t, timeline.ReasonRankWait, lost[0].Reason, fmt.Sprint(lost))
}
