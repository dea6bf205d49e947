package group_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// rig is a test's manager, and a group of all its devices. It frees what it gives out.
type rig struct {
	*testing.T
	ctx context.Context
	m   *devmgr.Manager
	g   *group.Group
	qs  []*devmgr.Queue
}

func newRig(t *testing.T, cfg config.Config, opts ...devmgr.Option) *rig {
	m := testrig.Open(t, cfg, opts...)
	g, err := group.All(m, "compute")
	require.NoError(t, err)
	return &rig{T: t, ctx: t.Context(), m: m, g: g, qs: g.Queues()}
}

// first is the rig with a group of only the first n devices.
func (r *rig) first(n int) *rig {
	g, err := group.New(r.qs[:n]...)
	r.ok(err)
	return &rig{T: r.T, ctx: r.ctx, m: r.m, g: g, qs: r.qs[:n]}
}

func (r *rig) ok(errs ...error) {
	r.Helper()
	for _, err := range errs {
		require.NoError(r, err)
	}
}

// four gives a target's configuration with four devices. On a CPU they are two of two parts each, so that they have
// both local routes and others.
func four(t *testing.T, target string) config.Config {
	cfg := testrig.Config(t, target)
	cfg.Split = 4 / max(len(cfg.Devices.List), 1)
	if target == testrig.Host {
		cfg.Split = 2
	}
	return cfg
}

func mixed(t *testing.T, a, b string) config.Config {
	cfg := testrig.Config(t, a)
	cfg.Backend, cfg.Split = config.BackendAuto, 2
	other := append(testrig.Config(t, b).Devices.List, config.Selector{Backend: config.BackendHost})
	cfg.Devices.List = []config.Selector{cfg.Devices.List[0], other[0]}
	return cfg
}

// machines are all the ways in which a test can have four devices.
var machines = []struct {
	name   string
	config func(*testing.T) config.Config
}{
	{"host", func(t *testing.T) config.Config { return four(t, testrig.Host) }},
	{"host-staged", func(t *testing.T) config.Config { return staged(four(t, testrig.Host)) }},
	{"pocl", func(t *testing.T) config.Config { return four(t, testrig.PoCL) }},
	{"pocl-split", func(t *testing.T) config.Config {
		cfg := testrig.Config(t, testrig.PoCL)
		cfg.Devices.List, cfg.Split = cfg.Devices.List[:1], 4
		return cfg
	}},
	{"pocl-and-host", func(t *testing.T) config.Config { return mixed(t, testrig.PoCL, testrig.Host) }},
	{"cuda", func(t *testing.T) config.Config { return four(t, testrig.CUDA) }},
	{"cuda-staged", func(t *testing.T) config.Config { return staged(four(t, testrig.CUDA)) }},
	{"opencl-gpu", func(t *testing.T) config.Config { return four(t, testrig.OpenCLGPU) }},
	{"opencl-gpu-staged", func(t *testing.T) config.Config { return staged(four(t, testrig.OpenCLGPU)) }},
	{"cuda-and-opencl-gpu", func(t *testing.T) config.Config { return mixed(t, testrig.CUDA, testrig.OpenCLGPU) }},
}

func staged(cfg config.Config) config.Config {
	cfg.Copy.Route = config.RouteStaged
	return cfg
}

// everywhere runs f on every machine, as it is and under debug.
func everywhere(t *testing.T, f func(*rig)) {
	for _, machine := range machines {
		t.Run(machine.name, func(t *testing.T) {
			if machine.name == "host-staged" || strings.HasPrefix(machine.name, "pocl") {
				slow.Test(t)
			}
			cfg := machine.config(t)
			t.Run("plain", func(t *testing.T) { f(newRig(t, cfg)) })
			cfg.Debug = true
			t.Run("debug", func(t *testing.T) {
				if machine.name != "host" {
					slow.Test(t)
				}
				f(newRig(t, cfg))
			})
		})
	}
}

func arrayOf[T any](r *rig, l group.Layout, values []T) *group.Array[T] {
	r.Helper()
	a, err := group.NewArray[T](r.g, l)
	r.ok(err)
	r.Cleanup(func() { assert.NoError(r, a.Free()) })
	if values != nil {
		r.ok(group.Upload(r.g, a, values))
	}
	return a
}

func buffersOf[T any](r *rig, n int) group.Buffers[T] {
	r.Helper()
	each, err := group.Alloc[T](r.g, n)
	r.ok(err)
	r.Cleanup(func() { assert.NoError(r, each.Free()) })
	return each
}

// read downloads a buffer of device i.
func read[T any](r *rig, i int, b devmgr.Buffer[T]) []T {
	r.Helper()
	values := make([]T, b.Len())
	r.ok(devmgr.Download(r.qs[i], values, b))
	return values
}

// agreed is the one value that every device must have.
func agreed[T any](r *rig, each []devmgr.Buffer[T]) T {
	r.Helper()
	want := read(r, 0, each[0])
	for i, b := range each {
		require.Equal(r, want, read(r, i, b), "device %d", i)
	}
	return want[0]
}

func drawn[T any](n int, draw func(*rand.Rand) T) []T {
	random, values := rand.New(rand.NewPCG(uint64(n), 2)), make([]T, n)
	for i := range values {
		values[i] = draw(random)
	}
	return values
}

// hold keeps a queue of a host device busy until the function that it gives is called.
func (r *rig) hold(i int) (release func()) {
	ctx, release := context.WithCancel(r.ctx)
	r.Cleanup(release)
	r.runGo(i, func() { <-ctx.Done() })
	return release
}

// runGo has a host device run a function as a kernel.
func (r *rig) runGo(i int, f func()) {
	src := devmgr.Source{Go: map[string]devmgr.GoKernel{"f": devmgr.GoFunc(func(devmgr.Part) { f() })}}
	k, err := r.qs[i].Device().BuildKernel(src, "f")
	r.ok(err)
	r.ok(r.qs[i].Launch(k, devmgr.Range(1)))
}
