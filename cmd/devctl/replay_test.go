package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const smallTrace = "op,id,size,stream\nalloc,1,5000000,0\nalloc,2,3000000,1\nfree,1,5000000,0\nalloc,3,6000000,0\n" +
	"free,2,3000000,1\nfree,3,6000000,0\n"

func TestReplayReadsTheThreeFormatsAlike(t *testing.T) {
	for format, text := range map[string]string{
		"events":    smallTrace,
		"lifetimes": "id,lower,upper,size\n1,0,2,5000000\n2,1,3,3000000\n3,2,4,6000000\n",
		"rmm": "Thread,Time,Action,Pointer,Size,Stream\n1,0,allocate,0x10,5000000,0x0\n1,0,allocate,0x20,3000000,0x5\n" +
			"1,0,free,0x10,5000000,0x0\n1,0,allocate,0x10,6000000,0x0\n1,0,free,0x20,3000000,0x5\n1,0,free,0x10,6000000,0\n",
	} {
		o := devctl(t, onHost, "replay", tempFile(t, "t.csv", text), "--json", "--passes", "4").exits(t, 0)
		r := decoded[object](t, o)
		assert.Subset(t, r, object{"format": format, "events": 6.0, "peak_live_bytes": 9e6, "fits": true})
		assert.GreaterOrEqual(t, r["peak_reserved_bytes"], 9e6)
		assert.GreaterOrEqual(t, r["warm_peak_reserved_bytes"], r["peak_reserved_bytes"])
		assert.IsType(t, 0.0, r["ns_per_pair"])
		passes := objects(r["passes"])
		require.Len(t, passes, 4)
		assert.Positive(t, passes[0]["driver_calls"])
		assert.Equal(t, 0.0, passes[3]["driver_calls"])
		assert.Empty(t, o.stderr)
	}
}

func TestReplaySaysWhetherATraceFitsACardThatIsNotThere(t *testing.T) {
	path := tempFile(t, "t.csv", "op,id,size,stream\nalloc,1,30000000000,0\nalloc,2,30000000000,0\n")
	job := []string{"GPUYARD_BACKEND=cuda", "GPUYARD_DEVICES=3"}
	assert.Regexp(t, `Fits +yes`, devctl(t, job, "replay", path, "--memory", "80GiB").exits(t, 0).stdout)

	o := devctl(t, job, "replay", path, "--memory", "40GiB", "--json").exits(t, exitFailure)
	assert.Regexp(t, `event 2 of 2 .* out of device memory: requested 27.9\d* GiB.*limit 36 GiB`, o.stderr)
	r := decoded[object](t, o)
	assert.Equal(t, false, r["fits"])
	assert.Subset(t, r["failure"], object{"event": 2.0, "requested_bytes": 3e10})

	assert.Contains(t, devctl(t, onHost, "replay", path).exits(t, exitFailure).stderr, "host.memory")
}

func TestReplayWarnsOfATraceThatWasCutShort(t *testing.T) {
	cmd := devctlCommand(t, onHost, "replay", "-", "--json")
	cmd.Stdin = strings.NewReader(smallTrace + "alloc,4")
	o := finish(t, cmd).exits(t, 0)
	assert.Subset(t, decoded[object](t, o), object{"events": 6.0, "truncated": true, "skipped": 1.0})
	assert.Regexp(t, `(?s)truncated.*skipped 1 row`, o.stderr)
}

func TestReplayNamesTheLineThatItCannotRead(t *testing.T) {
	o := devctl(t, onHost, "replay", tempFile(t, "t.csv", smallTrace+"alloc,4,lots,0\n")).exits(t, exitFailure)
	assert.Contains(t, o.stderr, "t.csv:8:")
}

func TestTunePrintsAConfigurationThatNeverGrows(t *testing.T) {
	log := tempFile(t, "run.csv", smallTrace)
	for _, setting := range []string{"GPUYARD_POOL_GROWTH=auto", "GPUYARD_POOL_GROWTH=slabs", "GPUYARD_SPLIT=3"} {
		tuned := tempFile(t, "pool.yaml", devctl(t, []string{setting}, "tune", log).exits(t, 0).stdout)
		r := decoded[object](t, devctl(t, onHost, "replay", log, "--config", tuned, "--json").exits(t, 0))
		assert.Equal(t, float64(14<<20), r["limit_bytes"], "the freed 5 MB cannot hold 6, so 14 MB are needed")
		for _, pass := range objects(r["passes"]) {
			assert.Equal(t, 0.0, pass["driver_calls"], setting)
		}
	}
	assert.Equal(t, object{"initial": float64(14 << 20), "max": float64(14 << 20), "growth": "auto"},
		decoded[object](t, devctl(t, nil, "tune", log, "--json"))["pool"])
}

// diedAt is the log of a run that held 3 GB, was refused a request, and freed its memory as it unwound.
func diedAt(size string) string {
	return "Thread,Time,Action,Pointer,Size,Stream\n1,0,allocate,0x10,3000000000,0x0\n" +
		"1,0,allocate failure,(nil)," + size + ",0x0\n1,0,free,0x10,3000000000,0x0\n"
}

func TestReplayTriesTheRequestThatEndedAnRMMLog(t *testing.T) {
	replay := func(log, memory string, more ...string) outcome {
		return devctl(t, nil, append([]string{"replay", tempFile(t, "t.csv", log), "--memory", memory}, more...)...)
	}
	o := replay(diedAt("6442450944"), "8GiB").exits(t, exitFailure)
	assert.Regexp(t, `Fits +no\nFailed in the log +line 3 asked for 6 GiB with 2.794 GiB live; it would not fit`,
		o.stdout)
	assert.Regexp(t, `line 3, which ended the logged run, out of device memory: requested 6 GiB`, o.stderr)
	assert.Regexp(t, `Fits +so far.*\n.*it would fit here`, replay(diedAt("6442450944"), "16GiB").exits(t, 0).stdout)
	assert.Contains(t, replay(diedAt("18446744073709551615"), "16GiB").exits(t, exitFailure).stdout, "8 EiB")
	assert.Contains(t, replay(diedAt("1"), "1GiB").exits(t, exitFailure).stderr, "at event 1 of 2")

	survived := diedAt("6442450944") + "1,0,allocate,0x10,6442450944,0x0\n"
	r := decoded[object](t, replay(survived, "8GiB", "--json").exits(t, 0))
	assert.Subset(t, r, object{"fits": true, "events": 3.0, "skipped": 1.0, "peak_live_bytes": float64(6 << 30)})
	assert.Subset(t, objects(r["logged_failures"])[0],
		object{"line": 3.0, "requested_bytes": float64(6 << 30), "live_bytes": 3e9, "fatal": false, "fits": false})

	onlyAFailure := "Action,Pointer,Size,Stream\nallocate failure,(nil),2000000000,0x5\n"
	assert.Regexp(t, `Fits +no`, replay(onlyAFailure, "1GiB").exits(t, exitFailure).stdout)
}

func TestTuneServesEveryLogOfARun(t *testing.T) {
	const header = "op,id,size,stream\n"
	// The log with the highest peak is not the one that needs the largest pool.
	logs := []string{
		tempFile(t, "idle.csv", header), tempFile(t, "holes\n.csv", smallTrace),
		tempFile(t, "peak.csv", header+"alloc,1,10000000,0\n"),
	}
	o := devctl(t, nil, append([]string{"tune"}, logs...)...).exits(t, 0)
	assert.Contains(t, o.stderr, "idle.csv: the trace has no events")
	tuned := tempFile(t, "pool.yaml", o.stdout)
	for _, log := range logs {
		r := decoded[object](t, devctl(t, onHost, "replay", log, "--config", tuned, "--json").exits(t, 0))
		assert.Equal(t, float64(14<<20), r["limit_bytes"])
		assert.Equal(t, 0.0, objects(r["passes"])[0]["driver_calls"])
	}
	r := decoded[object](t, devctl(t, nil, append([]string{"tune", "--json"}, logs...)...))
	assert.Equal(t, 1e7, r["peak_live_bytes"])
	assert.Len(t, r["logs"], 3)
}

func TestTuneServesTheRequestThatEndedALog(t *testing.T) {
	o := devctl(t, nil, "tune", tempFile(t, "t.csv", diedAt("1000000000"))).exits(t, 0)
	assert.Contains(t, o.stdout, "max: 3816MiB")
	assert.Contains(t, o.stderr, "failed request for 953.7 MiB")

	survived := "op,id,size,stream\nrefused,0,1000000000,0\nalloc,1,8,0\n"
	o = devctl(t, nil, "tune", tempFile(t, "t.csv", survived)).exits(t, 0)
	assert.Contains(t, o.stdout, "max: 2MiB")
	assert.Contains(t, o.stderr, "went on after a failed request for 953.7 MiB")
}
