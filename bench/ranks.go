package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/gpuyard/gpuyard/config"
)

// These contenders are two ranks each, on one card.
const (
	oursOnRanks = "two-ranks"
	peerMPI     = "cuda-MPI-C"
)

// twoRanks is a script that runs its arguments as two ranks of Open MPI. Both get every request, and the first answers.
// They are not bound to one core each, as docs/clusters.md advises.
const twoRanks = `pipe=$(mktemp -u -p .) && mkfifo "$pipe" && exec mpirun --oversubscribe --bind-to none \
	-n 1 sh -c 'tee "$0" | "$@"' "$pipe" "$@" : -n 1 sh -c 'exec "$@" <"$0" >/dev/null' "$pipe" "$@"`

func mpiFlags() ([]string, error) {
	mpi, err := exec.Command("mpicc", "--showme").Output()
	if err != nil {
		return nil, fmt.Errorf("asking Open MPI's mpicc for its flags: %w", err)
	}
	cuda, err := cudaFlags()
	return append(cuda, strings.Fields(string(mpi))[1:]...), err
}

func rankExperiments() []experiment {
	if _, err := exec.LookPath("mpirun"); err != nil {
		return nil
	}
	return inGroup("ranks", []experiment{{
		rows: []string{"heat-512", "cg-64"}, peers: named(peerMPI), contender: oursOnRanks, onlyOn: config.BackendCUDA,
		run: ranksAgainstC,
	}})
}

// ranksAgainstC has both rows, since a process can start MPI only once.
func ranksAgainstC(c *contest) {
	c.all().prepare(always("join"))
	for _, program := range []string{"diffuse", "cg", "reduce"} {
		c.share(program)
	}
	heatSize := 512
	if c.quick {
		heatSize /= 4
	}
	for i, row := range []struct {
		request []string
		bound   float64
	}{{request("ranks-heat %d %d", heatSize, c.scaled(200)), 1.05}, {request("ranks-cg 64 %d", c.scaled(200)), 1.15}} {
		if c.wants(c.rows[i]) {
			c.all().sample(15, 5*time.Second, always(row.request...))
			c.agree("result")
			c.report(c.rows[i], microseconds, target{ofRatio, atMost, row.bound})
		}
	}
}
