//go:build cgo && linux

package opencl

import (
	"embed"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
)

//go:embed *.h testdata
var sources embed.FS

// missing skips the test, or fails it where the thing must be present.
func missing(t testing.TB, required bool, why ...any) {
	if required {
		t.Fatal(why...)
	}
	t.Skip(why...)
}

func inCI() bool { return os.Getenv("CI") == "true" }

func gpuRequired() bool { return os.Getenv("GPUYARD_TEST_GPU") == "1" }

func load(t testing.TB) backend.Driver {
	d, err := Load()
	if err != nil {
		missing(t, inCI() || gpuRequired() || cltest.HasChoice(), err)
	}
	return d
}

// chosen is the first device that the variable names, or the first of all.
func chosen(t testing.TB) int {
	for _, info := range load(t).Devices() {
		if cltest.IsChosen(info.Platform, info.Name) {
			return info.Ordinal
		}
	}
	t.Fatal("no OpenCL device matches ", cltest.Variable)
	return 0
}

func poclOrdinal(t *testing.T) int {
	for _, info := range load(t).Devices() {
		if info.Platform == poclPlatform && !info.GPU {
			return info.Ordinal
		}
	}
	missing(t, inCI() && !cltest.HasChoice(), "PoCL is not installed")
	return 0
}

const childMarker = "OPENCL_TEST_CHILD"

func isChild() bool { return os.Getenv(childMarker) != "" }

// inOwnProcess reports whether this is a fresh process for the test alone. If not, it runs one and checks that the test
// passed there.
func inOwnProcess(t *testing.T, environment ...string) bool {
	if isChild() {
		return true
	}
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.Command(self, "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), childMarker+"=1"), environment...)
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// compileC runs the C compiler in a copy of the headers and test data, and gives the path of what it made.
func compileC(t testing.TB, args ...string) string {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, sources))
	if _, err := exec.LookPath("cc"); err != nil {
		missing(t, inCI(), err)
	}
	compiler := exec.Command("cc", append([]string{"-O2", "-I.", "-o", "made"}, args...)...)
	compiler.Dir = folder
	output, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(folder, "made")
}

// rig is an open device with a queue. What it makes is released at the end of the test.
type rig struct {
	testing.TB
	*context
	info  backend.DeviceInfo
	queue *queue
}

func open(t testing.TB, ordinal int) *rig {
	ctx, err := load(t).Open(ordinal)
	require.NoError(t, err)
	r := &rig{TB: t, context: ctx.(*context), info: load(t).Devices()[ordinal]}
	r.later(ctx.Close)
	q, err := ctx.NewQueue(0)
	r.ok(err)
	r.queue = q.(*queue)
	r.later(q.Close)
	return r
}

// pretend gives the device other quirks until the test ends.
func (r *rig) pretend(q quirks) {
	own := r.device.quirks
	r.device.quirks = q
	r.Cleanup(func() { r.device.quirks = own })
}

func (r *rig) ok(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) later(release func() error) {
	r.Cleanup(func() { assert.NoError(r, release()) })
}

// afterWork is later for what the queue's commands may be using.
func (r *rig) afterWork(release func() error) {
	r.later(release)
	r.later(r.queue.Finish)
}

func (r *rig) zeroes(size int64) backend.Ref {
	m, err := r.Alloc(size)
	r.ok(err)
	r.afterWork(func() error { return r.Free(m) })
	r.ok(r.queue.Fill(backendtest.Whole(m), size, []byte{0}))
	return backendtest.Whole(m)
}

func (r *rig) read(from backend.Ref, size int) []byte {
	got := make([]byte, size)
	r.ok(r.queue.Read(got, from))
	return got
}

func (r *rig) kernelOf(src backend.Source, name string) backend.Kernel {
	p, err := r.Build(src)
	r.ok(err)
	r.afterWork(p.Close)
	k, err := p.Kernel(name)
	r.ok(err)
	return k
}

func (r *rig) kernel(name string) backend.Kernel {
	return r.kernelOf(backendtest.Source(backend.OpenCL), name)
}

func (r *rig) event() backend.Event {
	e, err := r.NewEvent()
	r.ok(err)
	r.later(func() error { return r.ReleaseEvent(e) })
	return e
}

func (r *rig) timer() backend.Timer {
	t, err := r.NewTimer()
	r.ok(err)
	r.later(func() error { return r.ReleaseTimer(t) })
	r.ok(r.SyncClock())
	return t
}

func windowOf(r backend.Ref, base, size int64) backend.Ref {
	return backend.Ref{Memory: r.Memory, Base: base, Size: size}
}
