//go:build linux

package devmgr_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

// A compiler changes the handlers at its first build, so each of these runs in a process of its own.
func TestTheProgramsSignalHandlersRunDuringAndAfterBuilds(t *testing.T) {
	const childVariable = "GPUYARD_TEST_SIGNALS"
	labOnDouble(t, "double", cudadouble.Options{RealCompiler: true}, func(l *lab) {
		if _, err := cuda.CompilerVersion(); err != nil {
			l.Skipf("no NVRTC: %v", err)
		}
		signalBuilds(l)
	})
	testrig.On(t, []string{testrig.CUDA, testrig.OpenCLGPU, testrig.PoCL}, func(t *testing.T, cfg config.Config) {
		slow.Test(t)
		if os.Getenv(childVariable) != "" {
			signalBuilds(newLab(t, cfg))
			return
		}
		pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+pattern)
		child.Env = append(os.Environ(), childVariable+"=1", "POCL_CACHE_DIR="+t.TempDir(), "CUDA_CACHE_DISABLE=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
}

func signalBuilds(l *lab) {
	sent := []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGXFSZ, syscall.SIGHUP, syscall.SIGUSR1}
	arrived := make(chan os.Signal, 1)
	for _, number := range sent {
		signal.Notify(arrived, number)
	}
	expect := func(number syscall.Signal) error {
		select {
		case <-arrived:
			return nil
		case <-time.After(30 * time.Second):
			return fmt.Errorf("the signal %q was lost", number)
		}
	}
	d := newLab(l.T, l.cfg, func(c *config.Config) { c.Kernels.Cache = l.TempDir() }).d
	build := func(n int) error {
		return errorOf(d.Build(devmgr.Source{OpenCL: fmt.Sprintf("kernel void k(global int *x) { x[0] = %d; }", n)}))
	}

	const builders = 4
	var built atomic.Int64
	l.together(builders+1, func(worker int) error {
		if worker < builders {
			defer built.Add(1)
			return build(worker)
		}
		for last := false; !last; time.Sleep(time.Millisecond) {
			last = built.Load() == builders
			for _, number := range sent {
				if err := cmp.Or(syscall.Kill(os.Getpid(), number), expect(number)); err != nil {
					return err
				}
			}
		}
		return nil
	})

	if d.Info().Backend == config.BackendCUDA { // OpenCL's compilers need files of their own
		// As under ulimit -f, writing the cache raises SIGXFSZ.
		var limit syscall.Rlimit
		l.ok(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		l.ok(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 512, Max: limit.Max}))
		l.ok(build(builders), syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit), expect(syscall.SIGXFSZ))
	}
}
