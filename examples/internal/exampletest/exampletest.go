// Package exampletest runs the solvers among the examples as processes, for their tests.
package exampletest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// TwoPoCLDevices is the environment that selects two CPU devices of PoCL, even beside a GPU.
var TwoPoCLDevices = []string{"GPUYARD_BACKEND=opencl", "POCL_DEVICES=pthread pthread", "OCL_ICD_VENDORS=" + poclICD}

const poclICD = "/etc/OpenCL/vendors/pocl.icd"

// NeedPoCL calls mpitest.Missing unless PoCL is installed and the build can load it.
func NeedPoCL(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(poclICD); err != nil {
		mpitest.Missing(t, "PoCL (pocl-opencl-icd)")
	}
	testrig.Config(t, testrig.PoCL) // a removed package leaves that file behind
}

// Command has no gpuyard settings but those in env, and is killed if it hangs.
func Command(t *testing.T, env []string, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GPUYARD_") })
	command.Env = slices.Concat(inherited, []string{"GPUYARD_KERNELS_CACHE=off", "GORACE=atexit_sleep_ms=0"}, env)
	command.WaitDelay = time.Second
	return command
}

// Outcome is how a process ended.
type Outcome struct {
	Status         int
	Stdout, Stderr string
}

// Run waits for a command.
func Run(t *testing.T, command *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil || !command.ProcessState.Exited() {
		require.NoError(t, err, "%s%s", &stdout, &stderr)
	}
	return Outcome{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Passed requires a run that was right and that cost nothing new after warm-up. It returns the field's hash.
func (o Outcome) Passed(t *testing.T) string {
	t.Helper()
	require.Zero(t, o.Status, "%s%s", o.Stdout, o.Stderr)
	require.Contains(t, o.Stdout, "check passed")
	for _, name := range []string{"contexts created", "driver allocations"} {
		counts := o.find(t, name+`: \d+ before warm-up, (\d+) after it, (\d+) at the end`)
		require.Equal(t, counts[1], counts[2], counts[0])
	}
	return o.find(t, `field hash: ([0-9a-f]{16})`)[1]
}

func (o Outcome) find(t *testing.T, pattern string) []string {
	t.Helper()
	require.Regexp(t, pattern, o.Stdout)
	return regexp.MustCompile(pattern).FindStringSubmatch(o.Stdout)
}
