package devmgr_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

const stressWorkers = 8

// stressSetting reads GPUYARD_TEST_STRESS_OPS, for a long run, or GPUYARD_TEST_STRESS_SEED, to repeat one.
func stressSetting(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv("GPUYARD_TEST_STRESS_" + name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	require.NoError(t, err)
	return n
}

var stressSource = devmgr.Source{
	OpenCL: `
kernel void shift(global uint *out, uint outAt, global const uint *in, uint inAt, uint n, uint by) {
    uint i = get_global_id(0);
    if (i < n) out[outAt + i] = in[inAt + i] + by;
}

kernel void stall(global uint *never, uint rounds) {
    uint x = rounds;
    for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 15)) * 1664525u + 1013904223u;
    if (never) *never = x;
}`,
	Go: map[string]devmgr.GoKernel{
		"shift": devmgr.GoFunc(func(p devmgr.Part, out []uint32, outAt uint32, in devmgr.Const[uint32], inAt, n, by uint32) {
			for i := uint32(p.Lo[0]); i < min(n, uint32(p.Hi[0])); i++ {
				out[outAt+i] = in[inAt+i] + by
			}
		}),
		"stall": devmgr.GoFunc(func(_ devmgr.Part, _ []uint32, rounds uint32) {
			time.Sleep(time.Duration(rounds) * 4 * time.Nanosecond)
		}),
	},
}

// stressDevice is what the workers share on one device.
type stressDevice struct {
	*devmgr.Device
	queues       []*devmgr.Queue
	shift, stall *devmgr.Kernel
}

func buildStress(d *devmgr.Device) (s stressDevice, err error) {
	s.Device = d
	program, err := d.Build(stressSource)
	if err != nil {
		return s, err
	}
	if s.shift, err = program.Kernel("shift"); err != nil {
		return s, err
	}
	if s.stall, err = program.Kernel("stall"); err != nil {
		return s, err
	}
	for priority := range 3 {
		q, err := d.NewQueue(devmgr.QueueOptions{Priority: priority})
		if err != nil {
			return s, err
		}
		s.queues = append(s.queues, q)
	}
	return s, nil
}

// stress runs the workers under a tight limit, and returns the first thing that went wrong.
func stress(t *testing.T, cfg config.Config, ops uint64, sabotage func([]*devmgr.Queue)) error {
	cfg.Pool.Max, cfg.Pinned.Max = config.Bytes(int64(cfg.Split)*12<<20), config.Bytes(32<<20)
	m := testrig.Open(t, cfg)
	var devices []stressDevice
	var queues []*devmgr.Queue
	for _, d := range m.Devices() {
		s, err := buildStress(d)
		require.NoError(t, err)
		devices, queues = append(devices, s), append(queues, s.queues...)
	}
	if cfg.Backend == config.BackendOpenCL { // so that both ways of lending memory are tried without a GPU
		devmgr.PretendWholeHandles(devices[0].Device)
	}
	if sabotage != nil {
		sabotage(queues)
		// A sort whose scratch was overwritten may fail its queue, which closing then reports.
		defer func() { _ = m.Close() }()
	}
	seed := stressSetting(t, "SEED", 1)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var group sync.WaitGroup
	for id := range uint64(stressWorkers) {
		group.Go(func() {
			if err := newStressWorker(devices, seed, id).run(ctx, ops/stressWorkers); err != nil {
				cancel(err)
			}
		})
	}
	group.Wait()
	for _, d := range devices {
		s := d.Stats()
		t.Logf("seed %d, %d operations: %s made %d allocations with %d misses and %d pool waits",
			seed, ops, d, s.Device.Allocations, s.Device.Misses, s.PoolWaits)
		require.LessOrEqual(t, s.Device.PeakReserved, s.Device.Limit)
	}
	return context.Cause(ctx)
}

func TestRandomWorkFromManyGoroutinesMatchesAModel(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		require.NoError(t, stress(t, cfg, stressSetting(t, "OPS", slow.Pick[uint64](2_000, 10_000)), nil))
	})
}

func TestRandomWorkMatchesAModelInEveryMode(t *testing.T) {
	modes := map[string]func(*config.Config){
		"slabs and staging": func(c *config.Config) { c.Pool.Growth, c.Copy.Route = config.GrowthSlabs, config.RouteStaged },
		"debug":             func(c *config.Config) { c.Debug = true },
		"recording":         func(c *config.Config) { c.Timeline.File = t.TempDir() + "/stress.json" },
	}
	for name, change := range modes {
		t.Run(name, func(t *testing.T) {
			testrig.Each(t, func(t *testing.T, cfg config.Config) {
				change(&cfg)
				require.NoError(t, stress(t, cfg, stressSetting(t, "OPS", slow.Pick[uint64](2_000, 10_000))/4, nil))
			})
		})
	}
}

func TestTheModelCatchesQueuesThatDoNotWait(t *testing.T) {
	cfg := config.Default()
	cfg.Backend = config.BackendHost
	// It stops at the first wrong byte, which takes a few thousand operations.
	err := stress(t, cfg, 2_000_000, devmgr.RemoveMarkWaits)
	require.True(t, errors.Is(err, errWrongByte) || errors.Is(err, devmgr.ErrQueueFailed), "%v", err)
}
