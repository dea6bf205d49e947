//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/inspect"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// serveTestManager makes the test's own process a job, and gives a queue of its second device.
func serveTestManager(t *testing.T, sites bool) *devmgr.Queue {
	cfg, err := config.Parse(fmt.Appendf(nil, "{backend: host, pool: {sites: %t}}", sites))
	require.NoError(t, err)
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	server, err := inspect.Serve(m)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = server.Close(), m.Close() }) // the leaks are planted
	q, err := m.Devices()[1].Queue("compute")
	require.NoError(t, err)
	return q
}

// plantLeaks gives the lines that leak 3 MiB of device memory and 6 MiB of pinned, beside one that frees its 24 MiB.
func plantLeaks(t *testing.T, q *devmgr.Queue) (device, pinned string) {
	_, _, line, _ := runtime.Caller(0)
	for range 3 {
		_, deviceErr := devmgr.Alloc[byte](q, 1<<20)
		_, pinnedErr := devmgr.AllocPinned[byte](q, 2<<20)
		scratch, scratchErr := devmgr.Alloc[byte](q, 8<<20)
		require.NoError(t, errors.Join(deviceErr, pinnedErr, scratchErr, scratch.Free()))
	}
	return fmt.Sprint("heap_test.go:", line+2), fmt.Sprint("heap_test.go:", line+3)
}

func saveTestHeap(t *testing.T, pid int) (path string, o outcome) {
	path = filepath.Join(t.TempDir(), "heap.pb.gz")
	return path, devctl(t, nil, "heap", strconv.Itoa(pid), "-o", path).exits(t, 0)
}

func readTestHeap(t *testing.T, path string) *profile.Profile {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	p, err := profile.ParseData(data)
	require.NoError(t, err)
	return p
}

func TestPprofNamesTheLineOfALeak(t *testing.T) {
	slow.Test(t) // it compiles pprof
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no Go to run pprof with")
	}
	isolateJobs(t)
	device, pinned := plantLeaks(t, serveTestManager(t, true))
	path, _ := saveTestHeap(t, os.Getpid())
	top := func(flags ...string) string {
		args := append(append([]string{"tool", "pprof", "-top"}, flags...), path)
		o := finish(t, exec.Command("go", args...)).exits(t, 0)
		assert.NotContains(t, o.stderr, "symboliz", "the profile is to need no binary")
		return o.stdout
	}
	byDefault := top()
	assert.Regexp(t, `cum%\n +3MB +100% .*plantLeaks `+device, byDefault)
	assert.NotContains(t, byDefault, pinned)
	assert.Regexp(t, `cum%\n +6MB +100% .*plantLeaks `+pinned, top("-sample_index=pinned_inuse_space"))
	assert.Contains(t, top("-sample_index=alloc_space"), "of 27MB total")
	assert.Regexp(t, `cum%\n +3 +100% `, top("-sample_index=inuse_objects", "-tagfocus=device=dev1"))
	assert.NotContains(t, top("-tagfocus=device=dev0"), device)
}

func TestHeapProfilesARunningJob(t *testing.T) {
	slow.Test(t)
	isolateJobs(t)
	path, _ := saveTestHeap(t, startHeatJob(t, "GPUYARD_POOL_SITES=true").Process.Pid)
	p := readTestHeap(t, path)
	inUse, err := p.SampleIndexByName("")
	require.NoError(t, err)
	live := map[string]int64{}
	for _, sample := range p.Sample {
		if sample.Value[inUse] != 0 {
			live[sample.Label["device"][0]] += sample.Value[inUse]
			assert.Equal(t, []string{"device"}, sample.Label["memory"])
			assert.Contains(t, sample.Location[0].Line[0].Function.Name, "Solver")
		}
	}
	assert.Positive(t, live["dev0"])
	assert.Positive(t, live["dev1"])
}

func TestHeapJoinsManagersAndNamesThoseLeftOut(t *testing.T) {
	isolateJobs(t)
	for _, sites := range []bool{true, false, true} {
		plantLeaks(t, serveTestManager(t, sites))
	}
	path, o := saveTestHeap(t, os.Getpid())
	assert.Contains(t, o.stderr, "is left out")
	assert.Contains(t, o.stderr, "6 MiB of device memory and 12 MiB of pinned memory")
	managers := map[string]bool{}
	for _, sample := range readTestHeap(t, path).Sample {
		managers[sample.Label["manager"][0]] = true
	}
	assert.Len(t, managers, 2)
}

func TestHeapThatFailsSaysWhyAndKeepsTheOldFile(t *testing.T) {
	isolateJobs(t)
	path, pid := tempFile(t, "heap.pb.gz", "earlier"), strconv.Itoa(os.Getpid())
	assert.Contains(t, devctl(t, nil, "heap", pid, "-o", path).exits(t, exitFailure).stderr, "inspect.Serve")
	serveTestManager(t, false)
	assert.Contains(t, devctl(t, nil, "heap", pid, "-o", path).exits(t, exitFailure).stderr, "set pool.sites")
	assert.Contains(t, devctl(t, nil, "heap", pid).exits(t, exitUsage).stderr, "-o FILE")
	assert.Contains(t, devctl(t, nil, "heap", "heat", "-o", path).exits(t, exitUsage).stderr, "not a process number")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "earlier", string(kept))
}

func TestHeapShowsNamesWithOrWithoutSites(t *testing.T) {
	for sites, row := range map[bool]string{false: `^"ha\\nlo"$`, true: `^"ha\\nlo" .*heap_test.go:\d+$`} {
		t.Run(fmt.Sprint(sites), func(t *testing.T) {
			isolateJobs(t)
			b, err := devmgr.Alloc[byte](serveTestManager(t, sites), 100)
			require.NoError(t, errors.Join(err, b.SetName("ha\nlo")))
			path, o := saveTestHeap(t, os.Getpid())
			assert.Equal(t, !sites, strings.Contains(o.stderr, "only its named buffers"))
			samples := readTestHeap(t, path).Sample
			require.Len(t, samples, 1)
			assert.Regexp(t, row, samples[0].Location[0].Line[0].Function.Name)
			assert.Equal(t, []string{`ha\nlo`}, samples[0].Label["name"])
			assert.EqualValues(t, 100, samples[0].Value[3])
		})
	}
}
