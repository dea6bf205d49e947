package compile

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// cacheRig builds one source through a double, with a disk cache.
type cacheRig struct {
	t           *testing.T
	ctx         contextDouble
	device      backend.DeviceInfo
	src         Source
	dir, header string
}

func newCacheRig(t *testing.T) *cacheRig {
	r := &cacheRig{t: t, device: openCLDevice, dir: filepath.Join(t.TempDir(), "a", "cache")}
	r.header = filepath.Join(t.TempDir(), "a.h")
	r.src = Source{OpenCL: `#include "a.h"`, Include: []string{filepath.Dir(r.header)}}
	writeFile(t, r.header, "")
	return r
}

func (r *cacheRig) compiles() bool {
	before := r.ctx.builds
	program, err := Build(&r.ctx, r.device, r.src, r.dir)
	require.NoError(r.t, err)
	require.NoError(r.t, program.CacheError)
	return r.ctx.builds > before
}

func TestTheCacheMissesWhenAnythingChanges(t *testing.T) {
	r := newCacheRig(t)
	for i, change := range []func(){
		func() {},
		func() { writeFile(t, r.header, ";") },
		func() { r.src.FastMath = true },
		func() { r.src.Defines = map[string]string{"A": "1"} },
		func() { r.src.OpenCLOptions = []string{"-cl-mad-enable"} },
		func() { t.Setenv("POCL_EXTRA_BUILD_FLAGS", "-DA") },
		func() { r.device.Driver = "3.2" },
		func() { r.ctx.compiler = "newer" },
		func() { r.device = cudaDevice },
		func() { writeFile(t, r.header, "kernel void k() {}") },
		func() { r.src.CUDA = r.src.OpenCL },
		func() { writeFile(t, r.header, "// changed") },
	} {
		change()
		assert.True(t, r.compiles(), "change %d", i)
		assert.False(t, r.compiles(), "change %d", i)
	}
}

func TestAHeaderWhoseNameIsComputedIsCachedAndWatched(t *testing.T) {
	const macros = "#define TEXT(x) #x\n#define NAME(x) TEXT(x)\n" +
		"#define GLUE(a, b) a##b\n#define JOIN(a, b) GLUE(a, b)\n"
	for text, header := range map[string]string{
		"#include NAME(a.h)": "a.h",
		"#ifdef __X__\n#define WHICH b\n#else\n#define WHICH c\n#endif\n#include NAME(sub/WHICH.h)": "sub/b.h",
		"#define N 3\n#define FILE_3 <three.h>\n#include JOIN(FILE_, N)":                            "three.h",
		"#include NAME(JOIN(for_, __OPENCL_C_VERSION__).h)":                                         "for_300.h",
	} {
		r := newCacheRig(t)
		r.src.OpenCL = macros + text
		for _, contents := range []string{"", ";"} {
			writeFile(t, filepath.Join(r.src.Include[0], header), contents)
			assert.True(t, r.compiles(), text)
			assert.False(t, r.compiles(), text)
		}
	}
}

func TestADamagedEntryIsRebuilt(t *testing.T) {
	r := newCacheRig(t)
	r.compiles()
	entries, _ := filepath.Glob(filepath.Join(r.dir, "*"))
	require.Len(t, entries, 1)
	whole, err := os.ReadFile(entries[0])
	require.NoError(t, err)
	altered := bytes.Replace(whole, []byte("#"), []byte("!"), 1)
	for _, damaged := range [][]byte{nil, whole[:20], whole[:len(whole)-1], altered} {
		writeFile(t, entries[0], string(damaged))
		assert.True(t, r.compiles())
		assert.False(t, r.compiles())
	}
	r.ctx.refuseLoads = true
	assert.True(t, r.compiles(), "when the driver refuses a sound entry")
}

func TestABuildThatRacedWithAnEditIsNotKept(t *testing.T) {
	r := newCacheRig(t)
	r.ctx.duringBuild = func() { writeFile(t, r.header, ";") }
	r.compiles()
	r.ctx.duringBuild = nil
	writeFile(t, r.header, "")
	assert.True(t, r.compiles())
}

func TestACacheThatOthersCanWriteIsNotUsed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no mode bits")
	}
	r := newCacheRig(t)
	r.compiles()
	require.NoError(t, os.Chmod(r.dir, 0o777))
	for _, dir := range []string{r.dir, r.header} {
		before := r.ctx.builds
		program, err := Build(&r.ctx, r.device, r.src, dir)
		require.NoError(t, err)
		assert.ErrorContains(t, program.CacheError, dir)
		assert.Equal(t, before+1, r.ctx.builds)
	}
}

func TestTheCacheEvictsOnlyItsOwnLeastUsedFiles(t *testing.T) {
	cache := diskCache{t.TempDir(), 3500}
	age := func(path string, hours int) {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
	}
	notes, abandoned := filepath.Join(cache.dir, "notes.kernel"), filepath.Join(cache.dir, digest()+".1.partial")
	for _, path := range []string{notes, abandoned} {
		writeFile(t, path, "text")
		age(path, 100)
	}
	for i, name := range []string{"a", "b", "c"} {
		require.NoError(t, cache.write(digest(name), make([]byte, 1000)))
		age(cache.path(digest(name)), 10-i)
	}
	require.NotNil(t, cache.read(digest("a")))
	require.NoError(t, cache.write(digest("d"), make([]byte, 1000)))
	left, _ := filepath.Glob(filepath.Join(cache.dir, "*"))
	assert.ElementsMatch(t,
		[]string{notes, cache.path(digest("a")), cache.path(digest("c")), cache.path(digest("d"))}, left)
	assert.Error(t, cache.write(digest("e"), make([]byte, 4000)))
}

// The test runs itself as the eight processes.
func TestEightProcessesShareAColdCache(t *testing.T) {
	slow.Test(t)
	const variable = "COMPILE_TEST_CACHE"
	dir, isChild := os.LookupEnv(variable)
	if isChild {
		onOpenCL(t, func(t *testing.T, d device) {
			src := Source{OpenCL: "kernel void answer(global int *p) { *p = 5; }"}
			assert.Equal(t, 5, d.answer(t, d.build(t, src, dir)))
		})
		return
	}
	loadOpenCL(t)
	dir = filepath.Join(t.TempDir(), "cache")
	var children sync.WaitGroup
	for range 8 {
		children.Go(func() {
			child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), fmt.Sprintf("%s=%s", variable, dir))
			output, err := child.CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
	children.Wait()
	entries, _ := filepath.Glob(filepath.Join(dir, "*"))
	require.NotEmpty(t, entries)
	for _, entry := range entries {
		assert.NotNil(t, diskCache{dir, maxCacheBytes}.read(filepath.Base(entry)[:64]), entry)
		assert.Equal(t, ".kernel", filepath.Ext(entry))
	}
}
