// Package testrig runs a test on every kind of device that the machine has.
//
// A target that is absent is skipped with the reason. With CI=true a missing PoCL fails instead, and so does a missing
// GPU with GPUYARD_TEST_GPU=1. The device that GPUYARD_TEST_OPENCL names, split in two, is the target OpenCLGPU
// if it is a GPU, and otherwise takes PoCL's place.
package testrig

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/cltest"
)

// The targets, which are also the names of Each's subtests. Every one has two devices.
const (
	Host      = "host"       // two devices of the host backend
	PoCL      = "pocl"       // two OpenCL CPU devices, each with its own context
	CUDA      = "cuda"       // the first CUDA GPU, split in two
	OpenCLGPU = "opencl-gpu" // the first OpenCL GPU, split in two
)

const poclPlatform = "Portable Computing Language"

// Each runs f as a subtest on every target, one after another.
func Each(t *testing.T, f func(t *testing.T, cfg config.Config)) {
	t.Helper()
	On(t, []string{Host, PoCL, CUDA, OpenCLGPU}, f)
}

// On is Each for some of the targets.
func On(t *testing.T, targets []string, f func(t *testing.T, cfg config.Config)) {
	t.Helper()
	for _, target := range targets {
		t.Run(target, func(t *testing.T) { f(t, Config(t, target)) })
	}
}

// chosenAs gives the device that the variable names, if there is one and it stands for this target.
func chosenAs(t testing.TB, target string) []config.Selector {
	if !cltest.HasChoice() || target != PoCL && target != OpenCLGPU {
		return nil
	}
	var gpu bool
	chosen := find(t, cltest.Variable, config.BackendOpenCL, 1, true, func(i devmgr.Info) bool {
		named := cltest.IsChosen(i.Platform, i.Name)
		gpu = gpu || named && i.GPU
		return named
	})
	if gpu != (target == OpenCLGPU) {
		return nil
	}
	return chosen
}

// NeedPoCL skips a test that counts on PoCL's variables or its two contexts, if another device has taken its place.
func NeedPoCL(t testing.TB) {
	if chosenAs(t, PoCL) != nil {
		t.Skip("it needs PoCL's two devices, and ", cltest.Variable, " names another")
	}
}

// Config gives the default configuration with a target's two devices selected, or skips the test. It ignores GPUYARD_*
// variables. The first call for a GPU makes its context and keeps it, so that later managers open quickly.
func Config(t testing.TB, target string) config.Config {
	t.Helper()
	cfg := config.Default()
	cache, err := cacheDir()
	require.NoError(t, err)
	cfg.Kernels.Cache = cache
	switch chosen := chosenAs(t, target); {
	case target == Host:
		cfg.Backend = config.BackendHost
	case chosen != nil:
		cfg.Backend, cfg.Split, cfg.Devices.List = config.BackendOpenCL, 2, chosen
		require.NoError(t, keepContext(target, cfg))
	case target == PoCL:
		cfg.Backend = config.BackendOpenCL
		cfg.Devices.List = find(t, target, cfg.Backend, 2, os.Getenv("CI") == "true",
			func(i devmgr.Info) bool { return !i.GPU && i.Platform == poclPlatform })
	case target == CUDA || target == OpenCLGPU:
		cfg.Backend, cfg.Split = strings.TrimSuffix(target, "-gpu"), 2
		cfg.Devices.List = find(t, target, cfg.Backend, 1, os.Getenv("GPUYARD_TEST_GPU") == "1",
			func(i devmgr.Info) bool { return i.GPU })
		require.NoError(t, keepContext(target, cfg))
	default:
		t.Fatalf("testrig: there is no target %q", target)
	}
	return cfg
}

var listing = sync.OnceValues(func() (devmgr.Listing, error) { return devmgr.List(config.Default()) })

// find selects the first n devices of a backend that suit a target.
func find(t testing.TB, target, backend string, n int, required bool, suits func(devmgr.Info) bool) []config.Selector {
	t.Helper()
	all, err := listing()
	require.NoError(t, err)
	var found []config.Selector
	for _, d := range all.Devices {
		if d.Backend == backend && suits(d.Info) {
			found = append(found, config.Selector{Backend: backend, Index: d.Ordinal})
		}
	}
	if len(found) >= n {
		return found[:n:n]
	}
	why := fmt.Sprintf("%s needs %d suitable devices and the %s backend has %d", target, n, backend, len(found))
	i := slices.IndexFunc(all.Backends, func(b devmgr.BackendStatus) bool { return b.Name == backend })
	if problem := all.Backends[i].Problem; problem != "" {
		why += ": " + problem
	}
	if required {
		t.Fatal(why)
	}
	t.Skip(why)
	return nil
}

// Open opens a manager, and closes it when the test ends. An error from either fails the test, so a leak does too.
func Open(t testing.TB, cfg config.Config, opts ...devmgr.Option) *devmgr.Manager {
	t.Helper()
	m, err := devmgr.Open(cfg, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Errorf("closing the manager: %v", err)
		}
	})
	return m
}
