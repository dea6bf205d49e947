//go:build cgo && linux

package cuda_test

import (
	_ "embed"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/cudaraw"
)

var (
	//go:embed testdata/facts.c
	factsProgram string
	//go:embed testdata/facts.txt
	facts string
)

func TestTheDoubleRefusesWhatTheDriverDoes(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, _ *rig) {
		program := filepath.Join(t.TempDir(), "facts")
		cc := exec.CommandContext(t.Context(), "cc", "-std=gnu11", "-o", program, "-x", "c", "-", "-ldl", "-pthread")
		cc.Stdin = strings.NewReader(factsProgram)
		output, err := cc.CombinedOutput()
		require.NoError(t, err, "%s", output)
		output, err = exec.CommandContext(t.Context(), program).CombinedOutput()
		assert.NoError(t, err)
		assert.Equal(t, facts, string(output))
	})
}

// whileCaptured calls f while another library captures the rig's stream, in CUDA's default mode. It gives the code with
// which the capture ends.
func (r *rig) whileCaptured(f func()) (code int) {
	r.ok(r.q.Do(func(n backend.Native) error {
		require.Zero(r.t, cudaraw.BeginCapture(n.Queue))
		defer func() { code = cudaraw.EndCapture(n.Queue) }()
		f()
		return nil
	}))
	return code
}

func TestNoCallSpoilsAnotherLibrarysCapture(t *testing.T) {
	onBoth(t, cudadouble.Options{Devices: 2}, func(t *testing.T, r *rig) {
		driver := load(t)
		last := len(driver.Devices()) - 1
		assert.Zero(t, r.whileCaptured(func() {
			assert.NoError(t, everything(driver, last, 0), "on the thread that captures")
			elsewhere := make(chan error)
			go func() { elsewhere <- everything(driver, 0, 0) }()
			assert.NoError(t, <-elsewhere, "on another")
		}))
	})
}

func TestCallsLeaveTheThreadsCaptureModeAsItWas(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		const threadLocal = 1
		before := cudaraw.ExchangeCaptureMode(threadLocal)
		r.ok(everything(load(t), 0, 0))
		assert.Equal(t, threadLocal, cudaraw.ExchangeCaptureMode(before))
	})
}

func TestALaunchChangesNoCaptureMode(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		r := open(t, load(t), 0)
		data := r.memory(r.Alloc, 4)
		l := backendtest.Add(r.kernel("add"), data, data, 1)
		before := cudadouble.Calls("cuThreadExchangeStreamCaptureMode")
		r.ok(r.q.Launch(l))
		assert.Equal(t, before, cudadouble.Calls("cuThreadExchangeStreamCaptureMode"))
		r.ok(r.q.Finish())
	}
}

func TestWhatACaptureForbidsIsARefusal(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		e, err := r.NewEvent()
		r.ok(err)
		r.later(func() error { return r.ReleaseEvent(e) })
		poll := func() (err error) { _, err = r.Poll(e); return err }
		for _, call := range []func() error{poll, func() error { return r.Await(e) }, r.q.Finish} {
			r.whileCaptured(func() {
				r.ok(r.q.Record(e))
				err := call()
				assert.ErrorIs(t, err, backend.ErrRefused)
				assert.ErrorContains(t, err, "another library is capturing")
			})
		}
		r.ok(r.q.Record(e))
		r.ok(r.Await(e))
	})
}

func TestWaitsForTheWholeDeviceSpoilNoGraph(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		const length, graphs = 200, 10
		data := r.memory(r.Alloc, 4)
		r.ok(r.q.Write(data, word(0)))
		nodes := make([]backend.Node, length)
		add := backend.Command{Launch: backendtest.Add(r.kernel("add"), data, data, 1)}
		for i := range nodes {
			nodes[i] = backend.Node{Command: add, Context: r.Context, After: []int{i - 1}[:min(i, 1)]}
		}
		ended := make(chan error)
		defer func() { r.ok(<-ended) }()
		stop := make(chan struct{})
		defer close(stop)
		go func() {
			ended <- r.q.Do(func(backend.Native) error {
				for assert.Zero(t, cudaraw.SynchronizeContext()) {
					select {
					case <-stop:
						return nil
					default:
					}
				}
				return nil
			})
		}()
		for range graphs {
			graph, err := r.NewGraph(nodes)
			r.ok(err)
			r.later(graph.Close)
			r.ok(r.q.Replay(graph))
		}
		assert.Equal(t, word(length*graphs), r.read(data, 4))
	})
}
