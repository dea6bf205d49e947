package exampletest

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// EachJob calls f for 1, 2, 3 and 8 ranks of one host device and of two, under every MPI. Only three ranks of two
// devices are a quick test.
func EachJob(t *testing.T, f func(t *testing.T, run func(*exec.Cmd) Outcome)) {
	mpitest.Each(t, func(t *testing.T, mpi mpitest.MPI) {
		for _, ranks := range slow.Pick([]int{3}, []int{1, 2, 3, 8}) {
			for _, devices := range slow.Pick([]int{2}, []int{1, 2}) {
				t.Run(fmt.Sprintf("%d ranks of %d", ranks, devices), func(t *testing.T) {
					t.Parallel()
					f(t, func(example *exec.Cmd) Outcome {
						example.Env = append(example.Env, "GPUYARD_BACKEND=host", "GPUYARD_HOST_DEVICES=4",
							"GPUYARD_DEVICES=local-rank", fmt.Sprint("GPUYARD_DEVICES_PER_RANK=", devices))
						outcome := Run(t, mpi.Launch(t, ranks, example))
						require.Equal(t, ranks*devices, strings.Count(outcome.Stdout, " (host:"), outcome)
						return outcome
					})
				})
			}
		}
	})
}

// MostTraffic gives the most messages and the most bytes that any rank says it sent in a step.
func (o Outcome) MostTraffic(t *testing.T) (messages, bytes float64) {
	lines := regexp.MustCompile(`sent ([\d.]+) messages and (\d+) bytes`).FindAllStringSubmatch(o.Stdout, -1)
	require.NotEmpty(t, lines, o)
	for _, line := range lines {
		m, _ := strconv.ParseFloat(line[1], 64) // the pattern admits only numbers
		b, _ := strconv.ParseFloat(line[2], 64)
		messages, bytes = max(messages, m), max(bytes, b)
	}
	return messages, bytes
}

// SignalRank runs an example under a launcher, and sends a signal to one rank once that has named its devices.
func SignalRank(t *testing.T, mpi mpitest.MPI, ranks, rank int, signal os.Signal, example *exec.Cmd) Outcome {
	folder := t.TempDir()
	const notePID = `echo $$ >"$0/${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" && exec "$@"`
	example.Args = append([]string{"sh", "-c", notePID, folder}, example.Args...)
	job := mpi.Launch(t, ranks, example)
	var stdout, stderr bytes.Buffer
	job.Stderr = &stderr
	pipe, err := job.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, job.Start())
	for lines, sent := bufio.NewScanner(pipe), false; lines.Scan(); {
		fmt.Fprintln(&stdout, lines.Text())
		if !sent && strings.Contains(lines.Text(), fmt.Sprintf("rank %d: ", rank)) {
			sent = true
			text, err := os.ReadFile(filepath.Join(folder, strconv.Itoa(rank)))
			require.NoError(t, err)
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			require.NoError(t, err)
			process, err := os.FindProcess(pid)
			require.NoError(t, err)
			require.NoError(t, process.Signal(signal))
		}
	}
	_ = job.Wait() // the caller looks at the status
	return Outcome{job.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}
