//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/exampletest"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

var oneDevice = with(onHost, "GPUYARD_DEVICES=0")

func TestRanksGiveTheBitsOfOneDevice(t *testing.T) {
	// The first size leaves some of eight ranks no planes, and the second has tiles that are whole and tiles that are
	// cut.
	for _, size := range slow.Pick([]string{"21"}, []string{"7", "21"}) {
		want := solved(t, oneDevice, "--size", size)
		t.Run(size, func(t *testing.T) {
			exampletest.EachJob(t, func(t *testing.T, run func(*exec.Cmd) exampletest.Outcome) {
				assert.Equal(t, want, resultOf(t, run(command(t, nil, "--size", size))))
			})
		})
	}
}

func TestDotProductsOnTheHostWorkOverRanks(t *testing.T) {
	slow.Test(t)
	resultOf(t, exampletest.Run(t, mpitest.OpenMPI(t).Launch(t, 2, command(t, onHost, "--size", "9", "--host-sum"))))
}

// endsAfter is a context that is cancelled once it has been asked so many times.
type endsAfter struct {
	context.Context
	looks *int
}

func (c endsAfter) Err() error {
	if *c.looks--; *c.looks < 0 {
		return context.Canceled
	}
	return nil
}

// nearlySolved writes a checkpoint of the default cube, with one look's iterations left of those that it needs.
func nearlySolved(t *testing.T, result string) (path string) {
	var iterations int
	_, err := fmt.Sscanf(result, "after %d iterations", &iterations)
	require.NoError(t, err)
	m := testrig.Open(t, testrig.Config(t, testrig.Host))
	g, err := group.All(m, "compute")
	require.NoError(t, err)
	s := &solver{manager: m, group: g, n: *size}
	require.NoError(t, errors.Join(s.allocate(), s.start()))
	require.ErrorIs(t, s.solve(endsAfter{t.Context(), new(iterations/lookEvery - 1)}), context.Canceled)
	path = filepath.Join(t.TempDir(), "state")
	require.NoError(t, errors.Join(s.save(path), s.free()))
	return path
}

// The ranks make only the last iterations, since 64 of them on a few cores take a long time over each.
func TestARanksTrafficHardlyGrowsFrom8RanksTo64(t *testing.T) {
	slow.Test(t)
	want := solved(t, oneDevice)
	args := []string{"--restart", "--checkpoint", nearlySolved(t, want)}
	for ranks, rounds := range map[int]float64{8: 3, 64: 6} {
		outcome := exampletest.Run(t, mpitest.OpenMPI(t).Launch(t, ranks, command(t, oneDevice, args...)))
		assert.Equal(t, want, resultOf(t, outcome))
		messages, bytes := outcome.MostTraffic(t)
		t.Logf("of %d ranks, the busiest sends %.1f messages and %.0f bytes an iteration", ranks, messages, bytes)
		// An iteration has two planes and two sums of 64 tiles, each round of which may go round the end.
		assert.Less(t, messages, 3+2*2*rounds)
		assert.InEpsilon(t, 8*(2*64*64+2*64), bytes, 0.02)
	}
}

func TestACheckpointRestartsOnAnotherNumberOfRanks(t *testing.T) {
	slow.Test(t)
	mpi := mpitest.OpenMPI(t)
	args := []string{"--size", "48", "--checkpoint", filepath.Join(t.TempDir(), "state")}
	outcome := exampletest.SignalRank(t, mpi, 3, 2, syscall.SIGINT, command(t, onHost, args...))
	// The interrupt may come before the first iteration, so the run is resumed until it has made some.
	for try := 0; try < 20 && strings.Contains(outcome.Stderr, "at iteration 0;"); try++ {
		outcome = exampletest.SignalRank(t, mpi, 3, 2, syscall.SIGINT, command(t, onHost, with(args, "--restart")...))
	}
	require.Contains(t, outcome.Stderr, "cg: interrupted at iteration")
	assert.Equal(t, 130, outcome.Status)
	outcome = exampletest.Run(t, mpi.Launch(t, 2, command(t, oneDevice, with(args, "--restart")...)))
	assert.Equal(t, solved(t, oneDevice, args...), resultOf(t, outcome))
}

func TestACheckpointOfTheFirstReleaseRestarts(t *testing.T) {
	assert.Equal(t, solved(t, onHost, "--size", "8"),
		solved(t, onHost, "--size", "8", "--restart", "--checkpoint", "testdata/size-8.checkpoint"))
}

func TestTheBitsAreTheSameOverASlowNetwork(t *testing.T) {
	network := mpitest.NewNetwork(t, 5)
	outcome := exampletest.Run(t, network.Launch(t, mpitest.Hosts, command(t, onHost, "--size", "21")))
	assert.Equal(t, solved(t, oneDevice, "--size", "21"), resultOf(t, outcome))
	assert.Greater(t, network.SlowBytes(), 20*21*21*8)
}
