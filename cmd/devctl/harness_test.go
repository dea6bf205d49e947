package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// binaryVariable names a devctl that is already built, for a machine that has no Go.
const binaryVariable = "GPUYARD_TEST_DEVCTL"

// buildDir holds what the tests build, until they have all ended.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "devctl"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	_ = os.RemoveAll(buildDir)
	os.Exit(status)
}

// goBuild builds a package of this module, and gives the program's path.
func goBuild(pkg, name string) (string, error) {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	path := filepath.Join(buildDir, name)
	if out, err := testrig.GoBuild("-o", path, pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, out)
	}
	return path, nil
}

var buildDevctl = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return filepath.Abs(path)
	}
	return goBuild(".", "devctl")
})

// devctlCommand prepares the built binary. It sees none of the caller's GPUYARD_* settings, and env has the last word.
func devctlCommand(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := buildDevctl()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skipf("there is no Go to build devctl with, and %s is not set", binaryVariable)
	}
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "GPUYARD_") && !strings.HasPrefix(entry, "NO_COLOR=") {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.Env = append(append(cmd.Env, "GPUYARD_KERNELS_CACHE=off"), env...)
	return cmd
}

// outcome is what a finished command left.
type outcome struct {
	stdout, stderr string
	status         int
}

func (o outcome) String() string {
	return fmt.Sprintf("exit status %d\nstdout:\n%s\nstderr:\n%s", o.status, o.stdout, o.stderr)
}

// devctl runs the built binary to its end, with more variables in env.
func devctl(t *testing.T, env []string, args ...string) outcome {
	t.Helper()
	return finish(t, devctlCommand(t, env, args...))
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits demands an exit status.
func (o outcome) exits(t *testing.T, status int) outcome {
	t.Helper()
	require.Equal(t, status, o.status, "%s", o)
	return o
}

// decoded reads a command's standard output as JSON.
func decoded[T any](t *testing.T, o outcome) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &v), "%s", o)
	return v
}

// tempFile writes a file in a directory of its own, and gives its path.
func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
