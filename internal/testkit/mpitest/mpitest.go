// Package mpitest starts ranks on this machine, under each MPI that it has.
//
// Open MPI is the mpirun on the PATH. MPICH 5, which also has the standard ABI, is under the prefix that
// GPUYARD_TEST_MPICH names, and is used only by slow tests. An MPI that is absent skips a test, or with CI=true fails
// it.
package mpitest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/dl"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

const (
	mpichVariable = "GPUYARD_TEST_MPICH"
	rankVariable  = "GPUYARD_TEST_AS_RANK"
)

// MPI is a launcher and a library.
type MPI struct {
	// Launcher is a command line that keeps the ranks on this machine. Env is what they and it need.
	Launcher, Env []string
	// Library is a name that loads it. Compiler is a command line that finds Header, which declares its ABI.
	Library, Header string
	Compiler        []string

	wrapper []string // a command that each rank starts as, and that runs its arguments
}

// Missing skips the test, or fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// OpenMPI has its ranks talk through shared memory.
func OpenMPI(t testing.TB) MPI {
	if IsRank() {
		return MPI{}
	}
	if _, err := dl.Program(); err != nil {
		t.Skip(err)
	}
	version, _ := exec.Command("mpirun", "--version").Output() // it is empty if there is no mpirun
	if !regexp.MustCompile(`Open ?(MPI|RTE)`).Match(version) {
		Missing(t, "Open MPI (openmpi-bin and libopenmpi-dev)")
	}
	m := MPI{
		Launcher: strings.Fields("mpirun --host localhost --oversubscribe --bind-to none --mca pml ob1 " +
			"--mca btl self,vader --mca mpi_yield_when_idle 0"),
		Env:     []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"},
		Library: "libmpi.so.40", Header: "mpi.h", Compiler: []string{"mpicc"},
	}
	if drivers := os.Getenv("OCL_ICD_FILENAMES"); drivers != "" { // some loaders cut it short in mpirun's environment
		m.Launcher = append(m.Launcher, "-x", "OCL_ICD_FILENAMES="+drivers)
	}
	return m
}

// MPICH is found by a rank with no help, since it lies beside its launcher.
func MPICH(t testing.TB) MPI {
	if IsRank() {
		return MPI{}
	}
	slow.Test(t)
	prefix := os.Getenv(mpichVariable)
	if prefix == "" {
		Missing(t, "MPICH 5, under the prefix in "+mpichVariable)
	}
	return MPI{
		Launcher: []string{filepath.Join(prefix, "bin", "mpiexec"), "-launcher", "fork", "-hosts", "127.0.0.1"},
		Env:      []string{"UCX_TLS=self,sm", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"},
		Library:  filepath.Join(prefix, "lib", "libmpi.so.12"), Header: "mpi.h",
		Compiler: []string{"cc", "-I" + filepath.Join(prefix, "include")},
	}
}

// StandardABI is MPICH's library for the ABI of MPI 5.
func StandardABI(t testing.TB) MPI {
	m := MPICH(t)
	m.Library, m.Header = filepath.Join(filepath.Dir(m.Library), "libmpi_abi.so.1"), "mpi_abi.h"
	m.Env = append(m.Env, "GPUYARD_MPI_LIBRARY="+m.Library)
	return m
}

// Each runs f as a subtest for every MPI.
func Each(t *testing.T, f func(*testing.T, MPI)) {
	t.Run("Open MPI", func(t *testing.T) { f(t, OpenMPI(t)) })
	t.Run("MPICH", func(t *testing.T) { f(t, MPICH(t)) })
	t.Run("standard ABI", func(t *testing.T) { f(t, StandardABI(t)) })
}

// Launch gives a command that runs another's program, arguments and environment on some ranks. It is ended if it hangs.
func (m MPI) Launch(t testing.TB, ranks int, program *exec.Cmd) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	args := slices.Concat(m.Launcher[1:], []string{"-n", strconv.Itoa(ranks)}, m.wrapper, program.Args)
	command := exec.CommandContext(ctx, m.Launcher[0], args...)
	command.Env, command.WaitDelay = slices.Concat(program.Environ(), m.Env), 5*time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // which it passes on to the ranks
	return command
}

// BlindToKills keeps the launcher from noticing for a minute that a rank was killed. It then leaves the other ranks
// running, as srun does.
func (m MPI) BlindToKills() MPI {
	m.wrapper = slices.Concat(m.wrapper, []string{"sh", "-c", `"$@"; s=$?; [ $s != 137 ] || exec sleep 60; exit $s`,
		"sh"})
	return m
}

// IsRank reports whether this process was started by Rerun.
func IsRank() bool { return os.Getenv(rankVariable) != "" }

// Rerun runs the test again on some ranks, and gives all that they printed and how the launcher ended.
func (m MPI) Rerun(t testing.TB, ranks int, env ...string) (output string, err error) {
	self, err := os.Executable()
	require.NoError(t, err)
	names := strings.Split(t.Name(), "/")
	for i, name := range names {
		names[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	// Each rank prints to a file, since a launcher mixes their lines, and drops the last of a job that fails.
	folder := t.TempDir()
	test := exec.Command("sh", "-c", `exec "$@" >"$0/$$" 2>&1`, folder, self, "-test.v",
		"-test.run="+strings.Join(names, "/"))
	test.Env = slices.Concat(os.Environ(), []string{rankVariable + "=1", "GORACE=atexit_sleep_ms=0"}, env)
	text, err := m.Launch(t, ranks, test).CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(folder, "*")) // the pattern is sound
	for _, file := range files {
		printed, readErr := os.ReadFile(file)
		require.NoError(t, readErr)
		text = append(text, printed...)
	}
	return string(text), err
}

// OnRanks reports whether the caller is one of the ranks, and so should go on with the test. Otherwise it has run the
// test on them, and required that it pass on each.
func (m MPI) OnRanks(t testing.TB, ranks int) bool {
	if IsRank() {
		return true
	}
	output, err := m.Rerun(t, ranks)
	require.NoError(t, err, output)
	require.Equal(t, ranks, strings.Count(output, "--- PASS: "+t.Name()+" "), output)
	return false
}
