package devmgr_test

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

var strayKernel = devmgr.Source{
	OpenCL: `kernel void stray(global uint *out, ulong at) { out[at] = 1; }`,
	Go: map[string]devmgr.GoKernel{
		"stray": devmgr.GoFunc(func(_ devmgr.Part, out []uint32, at uint64) { out[at] = 1 }),
	},
}

// PoCL is left out, because there an illegal access is the process's own segmentation fault.
func TestAnIllegalAccessWakesEveryWaiterAndCloseReturns(t *testing.T) {
	const child = "GPUYARD_TEST_MAY_RUIN_CONTEXT"
	testrig.On(t, []string{testrig.Host, testrig.CUDA, testrig.OpenCLGPU}, func(t *testing.T, cfg config.Config) {
		if cfg.Backend != config.BackendHost && os.Getenv(child) == "" {
			only := "-test.run=" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
			command := exec.Command(os.Args[0], "-test.v", "-test.timeout=60s", only)
			command.Env = append(os.Environ(), child+"=1")
			output, _ := command.CombinedOutput() // the exit status includes closing the ruined context that the rig keeps
			t.Log(string(output))
			require.Contains(t, string(output), "--- PASS: "+t.Name())
			return
		}
		others := goleak.IgnoreCurrent()
		m, err := devmgr.Open(cfg)
		require.NoError(t, err)
		first, err := buildStress(m.Devices()[0])
		require.NoError(t, err)
		second, err := buildStress(m.Devices()[1])
		require.NoError(t, err)
		program, err := first.Build(strayKernel)
		require.NoError(t, err)
		stray, err := program.Kernel("stray")
		require.NoError(t, err)
		q := first.queues[0]
		out, err := devmgr.Alloc[uint32](q, 1)
		require.NoError(t, err)

		require.NoError(t, q.Launch(first.stall, devmgr.Range(1), devmgr.Buffer[uint32]{}, uint32(20_000_000)))
		require.NoError(t, q.Launch(stray, devmgr.Range(1), out, uint64(1)<<42))
		var group sync.WaitGroup
		for _, waiter := range []*devmgr.Queue{first.queues[1], second.queues[0]} {
			group.Go(func() {
				err := waiter.After(q)
				if err == nil {
					err = waiter.Sync(t.Context())
				}
				assert.ErrorIs(t, err, devmgr.ErrQueueFailed)
			})
		}
		err = q.Sync(t.Context())
		t.Log(err)
		group.Wait()
		require.ErrorIs(t, err, devmgr.ErrQueueFailed)
		assert.ErrorContains(t, err, first.String())
		assert.ErrorContains(t, err, "stray, stall")
		assert.ErrorIs(t, devmgr.Fill(q, out, 0), devmgr.ErrQueueFailed)
		assert.NoError(t, out.Free())
		assert.ErrorIs(t, m.Close(), devmgr.ErrQueueFailed)
		goleak.VerifyNone(t, others)
	})
}

func TestCancelledWaitsLeaveNoGoroutineEventOrThread(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		s := &saboteur{alive: map[string]int{}}
		m := testrig.Open(t, cfg, devmgr.WithFaults(s.inject))
		d, err := buildStress(m.Devices()[0])
		require.NoError(t, err)
		q := d.queues[0]
		require.NoError(t, q.Launch(d.stall, devmgr.Range(1), devmgr.Buffer[uint32]{}, uint32(50_000_000)))
		others, threads := goleak.IgnoreCurrent(), pprof.Lookup("threadcreate").Count()
		const waits = 500
		for range waits {
			ctx, cancel := context.WithCancel(t.Context())
			go cancel()
			if err := q.Sync(ctx); err != nil {
				require.ErrorIs(t, err, context.Canceled)
			}
		}
		assert.Less(t, pprof.Lookup("threadcreate").Count()-threads, waits/10)
		require.NoError(t, q.Sync(t.Context()))
		assert.Equal(t, 1, s.alive["ReleaseEvent"])
		goleak.VerifyNone(t, others)
	})
}

// BenchmarkHostMemoryOverLaunches reports how much the process grows over a run that never syncs. Give it
// -benchtime 10000000x.
func BenchmarkHostMemoryOverLaunches(b *testing.B) {
	for _, target := range []string{testrig.Host, testrig.CUDA, testrig.OpenCLGPU} {
		b.Run(target, func(b *testing.B) {
			d, err := buildStress(testrig.Open(b, testrig.Config(b, target)).Devices()[0])
			require.NoError(b, err)
			q := d.queues[0]
			step := func() {
				scratch, err := devmgr.Alloc[uint32](q, 256)
				if err == nil {
					err = q.Launch(d.stall, devmgr.Range(1), scratch, uint32(0))
				}
				if err != nil || scratch.Free() != nil {
					b.Fatal(err)
				}
			}
			for range 200_000 {
				step()
			}
			before := residentBytes(b)
			for b.Loop() {
				step()
			}
			b.ReportMetric(before/(1<<20), "MiB-before")
			b.ReportMetric(residentBytes(b)/before, "x-before")
		})
	}
}

func residentBytes(b *testing.B) float64 {
	runtime.GC()
	status, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		b.Skip("the system does not tell a process's size:", err)
	}
	pages, err := strconv.ParseFloat(strings.Fields(string(status))[1], 64)
	require.NoError(b, err)
	return pages * float64(os.Getpagesize())
}
