package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/heat/heattest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func mpirun(t *testing.T, env []string, args ...string) heattest.Outcome {
	t.Helper()
	env = slices.Concat(env, []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"})
	// The ranks stay on this machine and talk through shared memory.
	local := strings.Fields("--host localhost --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader " +
		"--mca mpi_yield_when_idle 1")
	return heattest.Run(t, heattest.Command(t, env, "mpirun", slices.Concat(local, args)...))
}

// build makes both examples, with the tag that this test does not need itself.
func build(t *testing.T) (heat, heatMPI string) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs Go and the source tree")
	}
	version, err := exec.Command("mpicc", "--showme:version").CombinedOutput()
	_, runErr := exec.LookPath("mpirun")
	if err != nil || runErr != nil || !strings.Contains(string(version), "Open MPI") {
		heattest.Missing(t, "Open MPI (openmpi-bin and libopenmpi-dev)")
	}
	if heattest.Run(t, heattest.Command(t, nil, "mpicc", "-E", "-include", "mpi.h", "-xc", "/dev/null")).Status != 0 {
		heattest.Missing(t, "Open MPI's headers (libopenmpi-dev)")
	}
	env := []string{"CGO_ENABLED=1"}
	if debian, _ := filepath.Glob("/usr/lib/*-linux-gnu/openmpi/include/mpi.h"); debian == nil {
		env = append(env, "CC=mpicc")
	}
	dir := t.TempDir()
	command := testrig.GoBuild("-tags", "mpi", "-o", dir, ".", "../heat")
	built := heattest.Run(t, heattest.Command(t, env, "go", command.Args[1:]...))
	require.Zero(t, built.Status, built.Stderr)
	return filepath.Join(dir, "heat"), filepath.Join(dir, "heat-mpi")
}

func TestUnderOpenMPI(t *testing.T) {
	slow.Test(t)
	heat, heatMPI := build(t)
	onHost := []string{"GPUYARD_BACKEND=host"}
	sameField := func(t *testing.T, env []string, ranks, size string) heattest.Outcome {
		args := []string{"--size", size, "--steps", "24"}
		want := heattest.Run(t, heattest.Command(t, env, heat, args...)).Passed(t)
		outcome := mpirun(t, env, slices.Concat([]string{"-n", ranks, heatMPI}, args)...)
		assert.Equal(t, want, outcome.Passed(t))
		return outcome
	}

	t.Run("two ranks on PoCL give the field of one process", func(t *testing.T) {
		heattest.NeedPoCL(t)
		assert.Contains(t, sameField(t, heattest.TwoPoCLDevices, "2", "37").Stdout,
			"rank 1: local rank 1, from OMPI_COMM_WORLD_LOCAL_RANK, uses opencl:1")
	})
	t.Run("more ranks than planes run clean under debug", func(t *testing.T) {
		sameField(t, append([]string{"GPUYARD_DEBUG=true"}, onHost...), "4", "3")
	})
	t.Run("an error on one rank ends them all", func(t *testing.T) {
		outcome := mpirun(t, onHost, "-n", "1", heatMPI, ":", "-n", "1", heatMPI, "--config", "absent.yaml")
		assert.Equal(t, 1, outcome.Status)
		assert.Regexp(t, `rank 1: .*absent\.yaml`, outcome.Stderr)
	})
}
