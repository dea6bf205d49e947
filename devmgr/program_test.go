package devmgr_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestASourceIsBuiltOnceHoweverManyAskForIt(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		var programs [8]*devmgr.Program
		l.together(len(programs), func(worker int) (err error) {
			programs[worker], err = l.d.Build(kernels)
			return err
		})
		add := l.kernel(l.q, "add")
		before := l.d.Stats().DriverCalls
		for _, p := range programs {
			assert.Same(l, programs[0], p)
			assert.Same(l, add, l.kernelFrom(l.d, kernels, "add"))
		}
		assert.Equal(l, before, l.d.Stats().DriverCalls)
		assert.Equal(l, "add", add.Name())
		refusal(l, errorOf(programs[0].Kernel("ad")), devmgr.ErrInvalid, `"ad"`, "churn")
	})
}

func TestABuildErrorNamesTheUsersLine(t *testing.T) {
	labsOn(t, driverTargets, func(l *lab) {
		const text = "kernel void k(global int *a) {\n\n a[0] = undeclared;\n}"
		_, err := l.d.Build(devmgr.Source{Name: "flow.cl", OpenCL: text})
		var failure *devmgr.BuildError
		require.ErrorAs(l, err, &failure)
		assert.Regexp(l, `flow\.cl[:(]3\b.*undeclared`, failure.Log)
	})
}

func TestASourceWithoutTheDevicesFormSaysWhichToSupply(t *testing.T) {
	eachLab(t, func(l *lab) {
		src, want := devmgr.Source{Go: kernels.Go}, "OpenCL"
		if l.cfg.Backend == config.BackendHost {
			src, want = devmgr.Source{OpenCL: kernels.OpenCL}, "Go"
		}
		assert.ErrorContains(l, errorOf(l.d.Build(src)), want)
	})
}

func TestAGoKernelOfTheWrongFormIsRefusedByBuild(t *testing.T) {
	labsOn(t, hostTarget, func(l *lab) {
		for _, k := range []devmgr.GoKernel{
			{}, devmgr.GoFunc(7), devmgr.GoFunc((func(devmgr.Part))(nil)), devmgr.GoFunc(func([]int32) {}),
			devmgr.GoFunc(func(devmgr.Part) error { return nil }), devmgr.GoFunc(func(devmgr.Part, ...int32) {}),
			devmgr.GoFunc(func(devmgr.Part, []string) {}), devmgr.GoFunc(func(devmgr.Part, *int32) {}),
		} {
			_, err := l.d.Build(devmgr.Source{Go: map[string]devmgr.GoKernel{"odd": k}})
			refusal(l, err, devmgr.ErrInvalid, `the Go kernel "odd"`)
		}
	})
}

func TestNativeCUDATakesDynamicSharedMemory(t *testing.T) {
	labsOn(t, []string{testrig.CUDA}, func(l *lab) {
		const text = `extern "C" __global__ void swap(int *pair, int by) {
			extern __shared__ int tile[];
			tile[1 - threadIdx.x] = pair[threadIdx.x];
			__syncthreads();
			pair[threadIdx.x] = tile[threadIdx.x] * by;
		}`
		swap := l.kernelFrom(l.d, devmgr.Source{OpenCL: "not used", CUDA: text}, "swap")
		pair, grid := holding(l, l.q, []int32{1, 2}), devmgr.Range(2).Group(2)
		refusal(l, l.q.Launch(swap, grid, pair, 10, devmgr.LocalMemory(8)), devmgr.ErrInvalid, "argument 2")
		l.ok(l.q.Launch(swap, grid, pair, int32(10), devmgr.LocalMemory(8)))
		assert.Equal(l, []int32{20, 10}, contents(l, l.q, pair))
	})
}

var configurable = devmgr.Source{
	OpenCL:  "#include \"base.h\"\nkernel void tell(global int *out) { *out = BASE + BLOCK_X + Scale; }",
	Defines: map[string]string{"Scale": "100"},
}

// tell runs configurable in a new manager, and gives its result and how often the compiler ran.
func tell(t *testing.T, cfg config.Config) (result, builds int32) {
	var count atomic.Int32
	m := testrig.Open(t, cfg, devmgr.WithFaults(func(call devmgr.DriverCall) error {
		if call.Name == "Build" {
			count.Add(1)
		}
		return nil
	}))
	l := &lab{T: t}
	q := l.queue(m.Devices()[0], "compute")
	out := allocate[int32](l, q, 1)
	l.ok(q.Launch(l.kernelFrom(q.Device(), configurable, "tell"), devmgr.Range(1), out))
	return contents(l, q, out)[0], count.Load()
}

func cacheEntries(t *testing.T, folder string) []string {
	entries, err := filepath.Glob(filepath.Join(folder, "*"))
	require.NoError(t, err)
	return entries
}

func TestTheDiskCacheNeverGivesStaleOrDamagedCode(t *testing.T) {
	testrig.On(t, driverTargets, func(t *testing.T, cfg config.Config) {
		headers := t.TempDir()
		cfg.Kernels = config.Kernels{
			Cache: filepath.Join(t.TempDir(), "cache"), Include: []string{headers},
			Defines: map[string]string{"BLOCK_X": "10", "Scale": "overridden"},
		}
		expect := func(header string, result, builds int32) {
			t.Helper()
			require.NoError(t, os.WriteFile(filepath.Join(headers, "base.h"), []byte(header), 0o600))
			gotResult, gotBuilds := tell(t, cfg)
			assert.Equal(t, []int32{result, builds}, []int32{gotResult, gotBuilds})
		}
		expect("#define BASE 1\n", 111, 1)
		expect("#define BASE 1\n", 111, 0)
		entries := cacheEntries(t, cfg.Kernels.Cache)
		require.Len(t, entries, 1)
		require.NoError(t, os.Truncate(entries[0], 100))
		expect("#define BASE 1\n", 111, 1)
		expect("#define BASE 2\n", 112, 1)
		cfg.Kernels.Defines["BLOCK_X"] = "20"
		expect("#define BASE 2\n", 122, 1)
	})
}

func TestProcessesMayShareAColdCache(t *testing.T) {
	const variable = "DEVMGR_TEST_CACHE"
	testrig.On(t, poclTarget, func(t *testing.T, cfg config.Config) {
		if isChild() {
			cfg.Kernels.Cache = os.Getenv(variable)
			l := newLab(t, cfg)
			b := holding(l, l.q, []uint32{1})
			l.add(l.q, b, b, 2)
			assert.Equal(l, []uint32{3}, contents(l, l.q, b))
			assert.Empty(l, l.warnings.String())
			return
		}
		cache := filepath.Join(t.TempDir(), "cache")
		require.NoError(t, passTogether(t, 8, variable+"="+cache))
		assert.Len(t, cacheEntries(t, cache), 1)
	})
}

func TestAnUnusableCacheIsOneWarningAndNoError(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	labsOn(t, poclTarget, func(l *lab) {
		l.kernel(l.q, "add")
		l.kernel(l.far, "add")
		assert.Equal(l, 1, strings.Count(l.warnings.String(), "see kernels.cache"), l.warnings.String())
	}, func(c *config.Config) { c.Kernels.Cache = file })
}

func TestTheCacheIsInTheUsersDirectoryUnlessItIsOff(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a variable move the user's cache")
	}
	testrig.On(t, poclTarget, func(t *testing.T, cfg config.Config) {
		home := t.TempDir()
		t.Setenv("XDG_CACHE_HOME", home)
		for entries, cache := range []string{config.CacheOff, config.CacheAuto} {
			cfg.Kernels.Cache = cache
			l := newLab(t, cfg)
			l.kernel(l.q, "add")
			assert.Len(t, cacheEntries(t, filepath.Join(home, "gpuyard", "kernels")), entries)
		}
	})
}
