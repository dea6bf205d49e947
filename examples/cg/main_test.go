package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/exampletest"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// The tests run their own binary as the example, since drivers read the environment once in a process.
const asExample = "CG_TEST_AS_EXAMPLE"

var onHost = []string{"GPUYARD_BACKEND=host"}

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	m.Run()
}

func with(env []string, more ...string) []string { return slices.Concat(env, more) }

func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	return exampletest.Command(t, with(env, asExample+"=1"), self, args...)
}

// solved requires a run that is right and says nothing else. It gives the iterations and the hash.
func solved(t *testing.T, env []string, args ...string) string {
	t.Helper()
	return resultOf(t, exampletest.Run(t, command(t, env, args...)))
}

func resultOf(t *testing.T, outcome exampletest.Outcome) string {
	t.Helper()
	require.Zero(t, outcome.Status, "%s%s", outcome.Stdout, outcome.Stderr)
	require.Empty(t, outcome.Stderr)
	result := regexp.MustCompile(`after \d+ iterations\nsolution hash: [0-9a-f]{16}\n`).FindString(outcome.Stdout)
	require.NotEmpty(t, result, outcome.Stdout)
	return result
}

func sameBitsHoweverSplit(t *testing.T, backend []string, size string) {
	one := with(backend, "GPUYARD_DEVICES=0")
	want := solved(t, one, "--size", size)
	for name, env := range map[string][]string{
		"all devices":      backend,
		"split and debug":  with(one, "GPUYARD_SPLIT=4", "GPUYARD_DEBUG=true"),
		"staged and debug": with(backend, "GPUYARD_SPLIT=2", "GPUYARD_COPY_ROUTE=staged", "GPUYARD_DEBUG=true"),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, solved(t, env, "--size", size)) })
	}
	solved(t, with(one, "GPUYARD_SPLIT=3", "GPUYARD_DEBUG=true"), "--size", size, "--host-sum")
}

func TestHostDevicesGiveTheSameBitsHoweverTheCubeIsSplit(t *testing.T) {
	for _, size := range []string{"1", "3", "21"} {
		t.Run(size, func(t *testing.T) { sameBitsHoweverSplit(t, onHost, size) })
	}
}

func TestPoCLDevicesGiveTheSameBitsHoweverTheCubeIsSplit(t *testing.T) {
	slow.Test(t)
	exampletest.NeedPoCL(t)
	sameBitsHoweverSplit(t, exampletest.TwoPoCLDevices, "17")
	solved(t, with(exampletest.TwoPoCLDevices, "GPUYARD_BACKEND=auto", "GPUYARD_DEVICES=opencl:0,host:0"), "--size",
		"17")
}

func TestGPUsGiveTheSameBitsHoweverTheCubeIsSplit(t *testing.T) {
	if os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skip("needs an NVIDIA GPU, and GPUYARD_TEST_GPU=1")
	}
	for _, backend := range []string{"cuda", "opencl"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			sameBitsHoweverSplit(t, []string{"GPUYARD_BACKEND=" + backend}, "33")
		})
	}
	solved(t, []string{"GPUYARD_DEVICES=cuda:0,opencl:0"}, "--size", "33")
}

// interrupt starts a run, and interrupts it some time after it has named its devices.
func interrupt(t *testing.T, after time.Duration, args ...string) (stderr string) {
	running := command(t, onHost, args...)
	var complaints bytes.Buffer
	running.Stderr = &complaints
	stdout, err := running.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, running.Start())
	require.True(t, bufio.NewScanner(stdout).Scan())
	time.Sleep(after)
	_ = running.Process.Signal(os.Interrupt) // it may have finished
	_ = running.Wait()                       // the caller looks at what it said
	return complaints.String()
}

func TestARestartOnOtherDevicesGivesTheSameBits(t *testing.T) {
	slow.Test(t)
	if runtime.GOOS == "windows" {
		t.Skip("needs signals")
	}
	args := []string{"--size", "48", "--checkpoint", filepath.Join(t.TempDir(), "state")}
	stderr := interrupt(t, 0, args...)
	// The interrupt may come before the first iteration, so the run is resumed until it has made some.
	for after := time.Millisecond; strings.Contains(stderr, "at iteration 0;"); after *= 2 {
		stderr = interrupt(t, after, with(args, "--restart")...)
	}
	require.Contains(t, stderr, "cg: interrupted at iteration")
	assert.Equal(t, solved(t, onHost, args...), solved(t, with(onHost, "GPUYARD_SPLIT=3"), with(args, "--restart")...))

	outcome := exampletest.Run(t, command(t, onHost, with(args, "--restart", "--size", "47")...))
	assert.Equal(t, 1, outcome.Status)
	assert.Contains(t, outcome.Stderr, "the slice has 110592 elements")
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for args, want := range map[string]string{
		"--size 0":                      "--size must be from 1 to 1024",
		"64":                            "only flags",
		"--config absent.yaml":          "absent.yaml",
		"--restart --checkpoint absent": "absent",
	} {
		outcome := exampletest.Run(t, command(t, onHost, strings.Fields(args)...))
		assert.Equal(t, 1, outcome.Status, args)
		assert.Contains(t, outcome.Stderr, want)
	}
}
