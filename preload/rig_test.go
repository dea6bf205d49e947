//go:build cgo && linux

package preload

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// prefixVariable names a folder that holds devctl and lib/libgpuyard-run.so already, as on a host without Go.
const prefixVariable = "GPUYARD_TEST_PREFIX"

func TestMain(m *testing.M) { testrig.Main(m) }

// install builds devctl and the library once, for this process and its children.
var install = sync.OnceValues(func() (string, error) {
	if prefix := os.Getenv(prefixVariable); prefix != "" {
		return filepath.Abs(prefix)
	}
	prefix, err := filepath.Abs("../build/preload-test")
	if err != nil {
		return "", err
	}
	// go test repeats a cached result unless something that this process itself has looked at has changed.
	for _, folder := range []string{".", "c", "testdata", "../cmd/devctl"} {
		if _, err = os.ReadDir(folder); err != nil {
			return "", err
		}
	}
	for _, step := range []*exec.Cmd{
		exec.Command("make", "install", "PREFIX="+prefix, "CFLAGS=-Wall -Wextra -Werror"),
		testrig.GoBuild("-o", filepath.Join(prefix, "devctl"), "../cmd/devctl"),
	} {
		if output, err := step.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", step, err, output)
		}
	}
	return prefix, os.Setenv(prefixVariable, prefix)
})

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
	}
}

func devctlPath(t *testing.T) string {
	t.Helper()
	need(t, "make", "cc")
	prefix, err := install()
	require.NoError(t, err)
	return filepath.Join(prefix, "devctl")
}

// A job is a way to start programs: in one folder, and with no GPUYARD_* variables but its own.
type job struct {
	*testing.T
	dir string
	env []string
}

func newJob(t *testing.T, env ...string) job { return job{t, t.TempDir(), env} }

func (j job) path(name string) string { return filepath.Join(j.dir, name) }

func (j job) command(words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(j.Context(), 3*time.Minute)
	j.Cleanup(cancel)
	c := exec.CommandContext(ctx, words[0], words[1:]...)
	c.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GPUYARD_") })
	c.Dir, c.Env = j.dir, append(c.Env, j.env...)
	return c
}

// devctlRun gives the words of a command: the arguments of devctl run, and then the program's.
func (j job) devctlRun(args ...string) []string {
	return append([]string{devctlPath(j.T), "run"}, args...)
}

type outcome struct {
	stdout, stderr string
	state          *os.ProcessState
}

func (j job) finish(c *exec.Cmd) outcome {
	j.Helper()
	var stdout, stderr bytes.Buffer
	c.Stdout, c.Stderr = &stdout, &stderr
	if err := c.Run(); c.ProcessState == nil {
		require.NoError(j, err)
	}
	return outcome{stdout.String(), stderr.String(), c.ProcessState}
}

// succeed runs a command, which must succeed.
func (j job) succeed(words ...string) outcome {
	j.Helper()
	o := j.finish(j.command(words...))
	require.True(j, o.state.Success(), "%q: %v\n%s%s", words, o.state, o.stdout, o.stderr)
	return o
}

// alike runs a program plain and under devctl run, and demands the same output. It gives the second outcome.
func (j job) alike(program ...string) outcome {
	j.Helper()
	plain, under := j.succeed(program...), j.succeed(j.devctlRun(program...)...)
	require.Equal(j, plain.stdout, under.stdout)
	return under
}

var lastLine = regexp.MustCompile(`(?m)^devctl run: served (\d+) of (\d+) device allocations and (\d+) of (\d+) pinned`)

// served abridges each process's last line, as in "9/10 0/0" for its device and pinned allocations.
func (o outcome) served() string {
	var processes []string
	for _, n := range lastLine.FindAllStringSubmatch(o.stderr, -1) {
		processes = append(processes, fmt.Sprintf("%s/%s %s/%s", n[1], n[2], n[3], n[4]))
	}
	return strings.Join(processes, ", ")
}

func source(t *testing.T, name string) string {
	path, err := filepath.Abs(name)
	require.NoError(t, err)
	return path
}

// compile builds a file of testdata into the job's folder.
func (j job) compile(file, output string, flags ...string) string {
	j.Helper()
	need(j.T, "cc")
	j.succeed(append([]string{
		"cc", "-Wall", "-Werror", "-D_GNU_SOURCE", "-I" + source(j.T, "c"), source(j.T, "testdata/"+file),
		"-o", j.path(output),
	}, flags...)...)
	return j.path(output)
}

// withDriver adds the flags that link to whichever driver the process would load.
func withDriver(flags ...string) []string {
	for _, folder := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		flags = append(flags, "-L"+folder)
	}
	return append(flags, "-l:libcuda.so.1")
}

func buildClient(t *testing.T) string {
	return newJob(t).compile("client.c", "client", withDriver("-pthread", "-ldl")...)
}

// onDouble is cudadouble.Run, with two devices of 1 GiB that no other test's processes share.
func onDouble(t *testing.T) bool {
	devctlPath(t)
	uuid := func(device int) string { return fmt.Sprintf("%08x-d0b1-4e00-8000-%012x", os.Getpid(), device) }
	return cudadouble.Run(t, cudadouble.Options{Devices: 2, UUIDs: []string{uuid(0), uuid(1)}})
}

// onEachDriver runs f on the double, and on a GPU if there is one.
func onEachDriver(t *testing.T, f func(t *testing.T, client string, gpu bool)) {
	t.Run("double", func(t *testing.T) {
		if onDouble(t) {
			f(t, buildClient(t), false)
		}
	})
	t.Run("GPU", func(t *testing.T) {
		testrig.Config(t, testrig.CUDA)
		f(t, buildClient(t), true)
	})
}
