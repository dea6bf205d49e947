//go:build cgo && linux

package preload

import (
	"bufio"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInputOutputArgumentsAndStatusPassThrough(t *testing.T) {
	j := newJob(t, "GPUYARD_TIMELINE_FILE=run.json")
	const script = `cat; printf '[%s]' "$@"; echo complaint >&2; echo more >&3; exit 42`
	c := j.command(j.devctlRun("sh", "-c", script, "sh", "--timeline", "", "a b", "--", "--help")...)
	extra, err := os.Create(newJob(t).path("extra"))
	require.NoError(t, err)
	c.Stdin, c.ExtraFiles = strings.NewReader("input\n"), []*os.File{extra}
	o := j.finish(c)
	require.NoError(t, extra.Close())
	assert.Equal(t, "input\n[--timeline][][a b][--][--help]", o.stdout)
	assert.Equal(t, "complaint\n", o.stderr)
	assert.Equal(t, 42, o.state.ExitCode())
	assert.Empty(t, j.files())
}

func TestASignalReachesTheProgram(t *testing.T) {
	j := newJob(t)
	c := j.command(j.devctlRun("sh", "-c", "echo ready; exec sleep 100")...)
	output, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	require.True(t, bufio.NewScanner(output).Scan())
	require.NoError(t, c.Process.Signal(syscall.SIGTERM))
	assert.EqualError(t, c.Wait(), "signal: terminated")
}

func TestIgnoredSignalsAndLimitsAreInherited(t *testing.T) {
	j := newJob(t)
	shell := []string{"sh", "-c", `trap '' HUP INT PIPE USR1 TERM; ulimit -Sn 200; exec "$@"`, "sh"}
	show := []string{"grep", "-hE", "SigIgn|SigBlk|open files", "/proc/self/status", "/proc/self/limits"}
	plain := j.succeed(append(shell, show...)...)
	assert.Equal(t, plain.stdout, j.succeed(append(shell, j.devctlRun(show...)...)...).stdout)
}

func TestAProgramWithoutCUDAFindsNone(t *testing.T) {
	j := newJob(t)
	program := j.compile("no_cuda.c", "program", "-ldl")
	j.env = []string{"LD_PRELOAD=" + j.compile("no_cuda.c", "marker.so", "-DLIBRARY", "-shared", "-fPIC")}
	o := j.alike(program)
	assert.Equal(t, "weak cuInit 0\ncuInit 0, with an error 1\ncuInit in the program 0\nmarker 1\ndriver 0\n", o.stdout)
	assert.Empty(t, o.stderr)
}

func TestALibraryMayLoadTheDriverAtItsFirstCall(t *testing.T) {
	if !onDouble(t) {
		return
	}
	j := newJob(t)
	loader := j.compile("lazy_loader.c", "loader.so", "-DLIBRARY", "-shared", "-fPIC", "-ldl")
	assert.Equal(t, "cuInit gave 0\n", j.alike(j.compile("lazy_loader.c", "program", loader)).stdout)
}

// The real driver's first cuInit takes the dynamic linker's lock itself, so on a GPU even a plain run of this hangs.
// The double stands for a driver that is past that point when the library starts to load.
func TestTheLibraryAddsNoDeadlockToAConstructorThatStartsCUDA(t *testing.T) {
	if !onDouble(t) {
		return
	}
	j := newJob(t)
	library := j.compile("two_starts.c", "library.so", withDriver("-DLIBRARY", "-shared", "-fPIC")...)
	program := j.compile("two_starts.c", "program", withDriver("-rdynamic", "-pthread", "-ldl")...)
	for _, timeline := range []string{"off", "run.json"} {
		o := j.succeed(j.devctlRun("--timeline", timeline, program, library)...)
		assert.Equal(t, "in the constructor 0\nin main 0\n", o.stdout)
	}
}

func TestATimelineWithoutItsNameReplacesNoProgram(t *testing.T) {
	j := newJob(t)
	require.NoError(t, os.WriteFile(j.path("wrapper"), []byte(`exec "$@"`), 0o700))
	for _, next := range []string{"./wrapper", "--", "--zero"} {
		o := j.finish(j.command(j.devctlRun("--timeline", next, "true")...))
		assert.Contains(t, o.stderr, "--timeline needs a file to write")
		assert.Equal(t, 1, o.state.ExitCode())
	}
	assert.Equal(t, "whole\n", j.succeed(j.devctlRun("./wrapper", "echo", "whole")...).stdout)
}

func TestAScriptNeedsNoInterpreterLine(t *testing.T) {
	j := newJob(t)
	require.NoError(t, os.WriteFile(j.path("script"), []byte(`echo "$1"`), 0o700))
	assert.Equal(t, "hello\n", j.succeed(j.devctlRun("./script", "hello")...).stdout)
}

func TestWhatCannotRunIsExplained(t *testing.T) {
	j := newJob(t)
	require.NoError(t, os.WriteFile(j.path("data"), []byte("pool: {mxa: 1}"), 0o600))
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{nil, 2, "missing argument PROGRAM"},
		{[]string{"no-such-program"}, 127, "cannot run no-such-program: executable file not found"},
		{[]string{"./absent"}, 127, "no such file"},
		{[]string{"./data"}, 126, "cannot run ./data: permission denied"},
		{[]string{"--timeline", "absent/run.json", "true"}, 1, "cannot write the timeline"},
		{[]string{"--config", "data", "true"}, 1, `did you mean "max"`},
	} {
		o := j.finish(j.command(j.devctlRun(c.args...)...))
		assert.Equal(t, c.status, o.state.ExitCode(), c.args)
		assert.Contains(t, o.stderr, c.says)
	}
}

func TestAMissingLibraryIsExplained(t *testing.T) {
	for _, path := range []string{"/usr/local/lib/libgpuyard-run.so", "/usr/lib/libgpuyard-run.so"} {
		if _, err := os.Stat(path); err == nil {
			t.Skip(path, " is installed")
		}
	}
	j := newJob(t, "HOME="+t.TempDir(), "LD_LIBRARY_PATH=")
	j.succeed("cp", devctlPath(t), "devctl")
	o := j.finish(j.command(j.path("devctl"), "run", "true"))
	assert.Equal(t, 1, o.state.ExitCode())
	assert.Contains(t, o.stderr, "libgpuyard-run.so is not installed: run `make -C capi install`")
}
