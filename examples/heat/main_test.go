package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/examples/internal/exampletest"
)

// The tests run their own binary as the example, since drivers read the environment once in a process.
const asExample = "HEAT_TEST_AS_EXAMPLE"

var (
	onHost = []string{"GPUYARD_BACKEND=host"}
	small  = []string{"--size", "37", "--steps", "24"}
)

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	return exampletest.Command(t, with(env, asExample+"=1"), self, args...)
}

func example(t *testing.T, env []string, args ...string) exampletest.Outcome {
	t.Helper()
	return exampletest.Run(t, command(t, env, args...))
}

func with(env []string, more ...string) []string { return slices.Concat(env, more) }

func noDrivers(t *testing.T) []string {
	return []string{"CUDA_VISIBLE_DEVICES=-1", "OCL_ICD_VENDORS=" + t.TempDir(), "OCL_ICD_FILENAMES="}
}

// sameFieldHoweverSplit compares one device with several on a backend.
func sameFieldHoweverSplit(t *testing.T, backend []string, args ...string) {
	one := with(backend, "GPUYARD_DEVICES=0")
	want := example(t, one, args...).Passed(t)
	for name, env := range map[string][]string{
		"all devices":      backend,
		"split":            with(one, "GPUYARD_SPLIT=4"),
		"split and debug":  with(one, "GPUYARD_SPLIT=4", "GPUYARD_DEBUG=true"),
		"staged and debug": with(backend, "GPUYARD_SPLIT=2", "GPUYARD_COPY_ROUTE=staged", "GPUYARD_DEBUG=true"),
	} {
		t.Run(name, func(t *testing.T) {
			outcome := example(t, env, args...)
			assert.Equal(t, want, outcome.Passed(t))
			assert.Empty(t, outcome.Stderr)
		})
	}
}

func TestHostDevicesGiveTheSameFieldHoweverItIsSplit(t *testing.T) {
	sameFieldHoweverSplit(t, onHost, small...)
}

func TestPoCLDevicesGiveTheSameFieldHoweverItIsSplit(t *testing.T) {
	exampletest.NeedPoCL(t)
	assert.Contains(t, example(t, exampletest.TwoPoCLDevices, small...).Stdout, "device 1 (opencl:1 ")
	sameFieldHoweverSplit(t, exampletest.TwoPoCLDevices, small...)
}

func TestPoCLAndHostDevicesShareACube(t *testing.T) {
	exampletest.NeedPoCL(t)
	example(t, with(exampletest.TwoPoCLDevices, "GPUYARD_BACKEND=auto", "GPUYARD_DEVICES=opencl:0,host:0"),
		small...).Passed(t)
}

func TestGPUsGiveTheSameFieldHoweverItIsSplit(t *testing.T) {
	if os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skip("needs an NVIDIA GPU, and GPUYARD_TEST_GPU=1")
	}
	large := []string{"--size", "512", "--steps", "100"}
	for _, backend := range []string{"cuda", "opencl"} {
		t.Run(backend, func(t *testing.T) {
			sameFieldHoweverSplit(t, []string{"GPUYARD_BACKEND=" + backend}, large...)
		})
	}
	t.Run("both at once", func(t *testing.T) {
		example(t, []string{"GPUYARD_DEVICES=cuda:0,opencl:0"}, large...).Passed(t)
	})
}

func TestWithNoDriverItRunsOnTheHostAndSaysSo(t *testing.T) {
	outcome := example(t, noDrivers(t), small...)
	outcome.Passed(t)
	for _, want := range []string{"using the host backend", "device 1 (host:1 ", "step 24 of 24", "per second"} {
		assert.Contains(t, outcome.Stdout, want)
	}
}

func TestAnAbsentBackendIsAnErrorWithAHint(t *testing.T) {
	for _, backend := range []string{"cuda", "opencl"} {
		outcome := example(t, with(noDrivers(t), "GPUYARD_BACKEND="+backend), small...)
		assert.Equal(t, 1, outcome.Status)
		assert.Contains(t, outcome.Stderr, "the "+backend+" backend was asked for and is unavailable")
		assert.Contains(t, outcome.Stderr, "backend: auto")
		assert.Empty(t, outcome.Stdout)
	}
}

func TestOddShapesPassTheCheck(t *testing.T) {
	for _, args := range []string{
		"--size 2 --steps 1", "--size 3 --steps 99", "--size 7 --steps 5", "--size 65 --steps 2",
	} {
		t.Run(args, func(t *testing.T) {
			want := example(t, with(onHost, "GPUYARD_DEVICES=0"), strings.Fields(args)...).Passed(t)
			six := with(onHost, "GPUYARD_SPLIT=3", "GPUYARD_DEBUG=true")
			assert.Equal(t, want, example(t, six, strings.Fields(args)...).Passed(t))
		})
	}
}

func TestTheConfigFlagOverridesTheVariable(t *testing.T) {
	file := filepath.Join(t.TempDir(), "three.yaml")
	require.NoError(t, os.WriteFile(file, []byte("backend: host\nhost: {devices: 3}\n"), 0o600))
	assert.Contains(t, example(t, []string{"GPUYARD_CONFIG=" + file}, small...).Stdout, "device 2 (host:2 ")
	assert.Contains(t, example(t, []string{"GPUYARD_CONFIG=absent.yaml"}, with(small, "--config", file)...).Stdout,
		"device 2 (host:2 ")
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for args, want := range map[string]string{
		"--size 1":             "--size is 1; it must be from 2",
		"--size 99999":         "--size is 99999",
		"--size big":           `invalid value "big"`,
		"--steps 0":            "--steps is 0; it must be from 1",
		"--sise 8":             "not defined: -sise",
		"64":                   `unexpected argument "64"`,
		"--config absent.yaml": "absent.yaml",
		"--size 4096":          "out of device memory",
	} {
		outcome := example(t, onHost, strings.Fields(args)...)
		assert.NotZero(t, outcome.Status, args)
		assert.Contains(t, outcome.Stderr, want)
		assert.NotContains(t, outcome.Stderr, "panic:", args)
	}
}

func TestAnInterruptEndsItCleanly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs signals")
	}
	trace := filepath.Join(t.TempDir(), "trace.json")
	running := command(t, with(onHost, "GPUYARD_TIMELINE_FILE="+trace), "--size", "32", "--steps", "1000000")
	var stderr bytes.Buffer
	running.Stderr = &stderr
	stdout, err := running.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, running.Start())
	require.True(t, bufio.NewScanner(stdout).Scan(), "it names its devices once they are open")
	require.NoError(t, running.Process.Signal(os.Interrupt))

	require.Error(t, running.Wait())
	assert.Equal(t, 130, running.ProcessState.ExitCode())
	assert.Equal(t, "heat: interrupted\n", stderr.String())
	text, err := os.ReadFile(trace)
	require.NoError(t, err)
	assert.True(t, json.Valid(text), "the timeline is complete")
}
