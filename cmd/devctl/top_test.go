//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/inspection"
)

// heatVariable names an examples/heat that is already built, for a machine that has no Go.
const heatVariable = "GPUYARD_TEST_HEAT"

// jobHang is how long a test waits for a job before it calls that a hang.
const jobHang = time.Minute

var buildHeatExample = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(heatVariable); path != "" {
		return filepath.Abs(path)
	}
	return goBuild("../../examples/heat", "heat")
})

// isolateJobs hides the machine's real jobs from the test and its children.
func isolateJobs(t *testing.T) {
	dir, err := os.MkdirTemp(buildDir, "") // the test's name would make too long a path for some systems
	require.NoError(t, err)
	t.Setenv("XDG_RUNTIME_DIR", dir)
	if os.Getenv("GOTMPDIR") == "" {
		t.Setenv("GOTMPDIR", os.TempDir())
	}
	t.Setenv("TMPDIR", dir)
}

// startHeatJob runs examples/heat on two devices until the test ends, and returns once it is stepping.
func startHeatJob(t *testing.T, env ...string) *exec.Cmd {
	path, err := buildHeatExample()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skipf("there is no Go to build examples/heat with, and %s is not set", heatVariable)
	}
	require.NoError(t, err)
	backend := "host"
	if os.Getenv("GPUYARD_TEST_GPU") == "1" {
		backend = "cuda"
	}
	job := exec.CommandContext(t.Context(), path, "--size", "16", "--steps", "1000000")
	job.Env = append(devctlCommand(t, env).Env, "GPUYARD_BACKEND="+backend, "GPUYARD_DEVICES=0", "GPUYARD_SPLIT=2")
	job.Stderr = os.Stderr
	require.NoError(t, job.Start())
	t.Cleanup(func() { _ = job.Wait() })
	require.Eventually(t, func() bool {
		sockets, _ := inspection.Find()
		for _, socket := range sockets {
			if socket.PID == job.Process.Pid {
				reply, err := socket.Ask(t.Context(), inspection.TopicStats)
				return err == nil && reply.Steps > 100
			}
		}
		return false
	}, jobHang, 20*time.Millisecond, "heat did not start stepping")
	return job
}

// followTop runs top with --json, and gives a function that reads samples until one is wanted.
func followTop(t *testing.T) func(wanted func(topSample) bool) topSample {
	top := devctlCommand(t, nil, "top", "--json", "--interval", "50ms")
	stdout, err := top.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, top.Start())
	watchdog := time.AfterFunc(jobHang, func() { _ = top.Process.Kill() })
	t.Cleanup(func() { _, _ = watchdog.Stop(), top.Wait() })
	lines := bufio.NewScanner(stdout)
	return func(wanted func(topSample) bool) topSample {
		for last := ""; ; last = lines.Text() {
			require.True(t, lines.Scan(), "top ended after %s", last)
			var sample topSample
			require.NoError(t, json.Unmarshal(lines.Bytes(), &sample), "each line is to be one sample")
			if wanted(sample) {
				return sample
			}
		}
	}
}

func TestTopShowsARunningJob(t *testing.T) {
	isolateJobs(t)
	job := startHeatJob(t, "OMPI_COMM_WORLD_LOCAL_RANK=0", "OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=1")

	sample := decoded[topSample](t, devctl(t, nil, "top", "--once", "--json", "--interval", "50ms").exits(t, 0))
	require.Len(t, sample.Processes, 1)
	p := sample.Processes[0]
	require.NotNil(t, p.StepRate)
	assert.Positive(t, p.Steps)
	p.Steps, p.StepRate = 0, nil
	assert.Equal(t, topProcess{PID: job.Process.Pid, Command: "heat", Rank: new(0), Devices: p.Devices}, p)
	require.Len(t, p.Devices, 2)
	for _, d := range p.Devices {
		assert.GreaterOrEqual(t, d.Live, int64(8*16*16*4), "a slab is live")
		assert.GreaterOrEqual(t, d.Reserved, d.Live)
		assert.NotNil(t, d.CallRate)
	}

	plain := devctl(t, nil, "top", "--once", "--interval", "50ms").exits(t, 0)
	assert.Regexp(t, `^ *PID +RANK +COMMAND +DEV +ON +LIVE +RESERVED +WAITING +LARGEST +PINNED +HIT +CALLS/S +DEPTH`+
		` +BUSY +STEPS/S`,
		plain.stdout)
	assert.Regexp(t, fmt.Sprintf(`(?m)^ *%d +0 +heat +1 +\w+:0 +[\d.]+ KiB`, job.Process.Pid), plain.stdout)
	assert.NotContains(t, plain.stdout, "\x1b")

	followTop(t)(func(s topSample) bool {
		d := s.Processes[0].Devices[0]
		return d.Busy != nil && *d.CallRate > 0 && *s.Processes[0].StepRate > 0
	})
}

func TestTopFollowsAJobThatStopsGoesOnAndDies(t *testing.T) {
	isolateJobs(t)
	job, other := startHeatJob(t), startHeatJob(t)
	of := func(s topSample, cmd *exec.Cmd) topProcess {
		for _, p := range s.Processes {
			if p.PID == cmd.Process.Pid {
				return p
			}
		}
		return topProcess{}
	}
	until := followTop(t)
	until(func(s topSample) bool { return len(of(s, job).Devices) == 2 })

	require.NoError(t, job.Process.Signal(syscall.SIGSTOP))
	stopped := until(func(s topSample) bool { return of(s, job).Problem != "" && len(of(s, other).Devices) == 2 })
	assert.Contains(t, of(stopped, job).Problem, "may be stopped")
	assert.Equal(t, "heat", of(stopped, job).Command)

	require.NoError(t, job.Process.Signal(syscall.SIGCONT))
	until(func(s topSample) bool { return len(of(s, job).Devices) == 2 })

	require.NoError(t, job.Process.Kill())
	require.Error(t, job.Wait())
	until(func(s topSample) bool { return len(s.Processes) == 1 })
	devctl(t, nil, "top", "--once", "--interval", "10ms").exits(t, 0)
	left, err := filepath.Glob(filepath.Join(inspection.Directories()[0], "*"))
	require.NoError(t, err)
	require.Len(t, left, 1, "the dead job's socket is to be removed")
	assert.True(t, strings.HasPrefix(filepath.Base(left[0]), fmt.Sprint(other.Process.Pid, "-")), left[0])
}

func TestTopSaysWhereItLookedWhenItFindsNothing(t *testing.T) {
	isolateJobs(t)
	plain := devctl(t, nil, "top", "--once").exits(t, 0)
	assert.Empty(t, plain.stdout)
	assert.Contains(t, plain.stderr, "inspect.Serve")
	assert.Contains(t, plain.stderr, inspection.Directories()[0])
	assert.Contains(t, devctl(t, nil, "top", "--once", "--json").exits(t, 0).stdout, `"processes": []`)
}

func TestTopRefusesABadInterval(t *testing.T) {
	for _, interval := range []string{"0", "-1s", "5", "soon"} {
		assert.Contains(t, devctl(t, nil, "top", "--interval", interval).exits(t, exitUsage).stderr, "--interval")
	}
}
