// Package cudadouble runs a test against test doubles of libcuda and NVRTC, which it builds with the C compiler. It
// shows that code drives the API correctly on several devices, and nothing about real hardware.
//
//	func TestTwoDevices(t *testing.T) {
//		if !cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
//			return
//		}
//		// cuda.Load now finds the double.
//	}
//
// The double is stricter than the driver. It rejects a call unless the context that owns its handles is current on
// the thread, and it rejects the NULL stream, unversioned names and copies to a device's memory without peer access.
// It has the driver's capture modes, and its legacy and per-thread default streams.
// Commands run later than they are queued, and one whose memory has gone by then faults its device with error 700.
//
// Nothing is compiled. Any source builds unless it holds the word "undeclared". The kernels of package backendtest
// are recognised by name and do their work, as do package builtin's mover and its sums of uint64; any other kernel that
// the source declares does nothing.
package cudadouble

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const childVariable = "CUDADOUBLE_TEST"

// Run runs the calling test or subtest again in a child process that finds the double, since a process loads its
// driver once. In the child it returns true. In the parent it waits, passes on the child's failure or skip, and returns
// false. What precedes it in the test runs in both. It skips where the double cannot be built or loaded.
func Run(t *testing.T, o Options) bool {
	t.Helper()
	if name, child := os.LookupEnv(childVariable); child {
		require.Equal(t, name, t.Name(), "cudadouble.Run cannot be nested")
		return true
	}
	if !supported {
		t.Skip("the CUDA double needs Linux and cgo")
	}
	require.True(t, o.Devices >= 0 && o.Devices <= maxDevices, "the double has at most %d devices", maxDevices)
	if _, err := exec.LookPath(compiler()[0]); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("the CUDA double needs a C compiler: %v", err)
	}
	// Not t.TempDir, whose name comes from the test's and may hold a separator of LD_LIBRARY_PATH.
	folder, err := os.MkdirTemp("", "cudadouble")
	require.NoError(t, err)
	defer func() { require.NoError(t, os.RemoveAll(folder)) }()
	require.NoError(t, install(folder, o))
	self, err := os.Executable()
	require.NoError(t, err)

	child := exec.CommandContext(t.Context(), self, childFlags(t)...)
	child.Env = slices.Concat(childEnvironment(t, folder), o.environment())
	output, err := child.CombinedOutput()
	// Indented, so that the child's results are not taken for the parent's.
	report := "| " + strings.ReplaceAll(strings.TrimSpace(string(output)), "\n", "\n| ")
	switch {
	case err != nil:
		t.Errorf("on the CUDA double: %v\n%s", err, report)
	case strings.Contains(report, "--- SKIP: "+t.Name()+" ("):
		t.Skipf("on the CUDA double:\n%s", report)
	case !strings.Contains(report, "--- PASS: "+t.Name()+" ("):
		t.Errorf("the child process did not run this test:\n%s", report)
	default:
		t.Logf("on the CUDA double:\n%s", report)
	}
	return false
}

func childFlags(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	flags := []string{"-test.v", "-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())}
	if deadline, limited := t.Deadline(); limited {
		// Sooner than the parent, so that a hang shows the child's stacks.
		flags = append(flags, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	if coverage := flag.Lookup("test.gocoverdir"); coverage != nil && coverage.Value.String() != "" {
		flags = append(flags, "-test.gocoverdir="+coverage.Value.String())
	}
	return flags
}

func childEnvironment(t *testing.T, folder string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "CUDA_VISIBLE_DEVICES=")
	})
	return append(env,
		childVariable+"="+t.Name(),
		"LD_LIBRARY_PATH="+strings.TrimSuffix(folder+":"+os.Getenv("LD_LIBRARY_PATH"), ":"),
		"GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"), // or each child takes a second to exit
	)
}
