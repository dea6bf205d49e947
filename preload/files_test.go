//go:build cgo && linux

package preload

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/trace"
	"github.com/gpuyard/gpuyard/timeline"
)

func readLog(t *testing.T, path string) trace.Trace {
	t.Helper()
	log, err := trace.ReadFile(path)
	require.NoError(t, err)
	return log
}

// readTimeline demands that the file is JSON too, as trace viewers do.
func readTimeline(t *testing.T, path string) *timeline.Trace {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, json.Valid(text), "%s", text)
	recording, err := timeline.ReadFiles(path)
	require.NoError(t, err)
	return recording[0]
}

func (j job) files() (names []string) {
	entries, err := os.ReadDir(j.dir)
	require.NoError(j, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestTheLogAndTheTimelineOnDoubles(t *testing.T) {
	if !onDouble(t) {
		return
	}
	client := buildClient(t)
	cupti := newJob(t).compile("cupti_double.c", "libcupti.so.13", "-shared", "-fPIC")
	withCUPTI := "LD_LIBRARY_PATH=" + filepath.Dir(cupti) + ":" + os.Getenv("LD_LIBRARY_PATH")

	t.Run("the YAML names a log, which has the sizes that were asked for", func(t *testing.T) {
		j := newJob(t)
		require.NoError(t, os.WriteFile(j.path("job.yaml"), []byte("pool: {log: log.csv}"), 0o600))
		j.succeed(j.devctlRun("--config", "job.yaml", "sh", "-c", `cd / && "$0" sizes`, client)...)
		assert.Equal(t, []trace.Event{
			{Size: 6<<20 - 100},
			{Free: true, Size: 6<<20 - 100},
			{Buffer: 1, Size: 5 << 20},
			{Free: true, Buffer: 1, Size: 5 << 20},
			{Buffer: 2, Size: 6 << 20},
			{Buffer: 3, Size: 4 << 20},
		}, readLog(t, j.path("log.csv")).Events)
		j.succeed(devctlPath(t), "replay", "log.csv")
	})
	t.Run("each process and device has a log, which the next run replaces", func(t *testing.T) {
		j := newJob(t, "GPUYARD_POOL_LOG=log.csv")
		j.succeed(j.devctlRun("sh", "-c", `"$0" fork && "$0" devices`, client)...)
		assert.Equal(t, []string{"log.2.csv", "log.csv", "log.device1.csv"}, j.files())
		assert.Len(t, readLog(t, j.path("log.csv")).Events, 4, "a forked child writes nothing")
		j.succeed(j.devctlRun(client, "linked")...)
		assert.Len(t, readLog(t, j.path("log.csv")).Events, 20)

		j = newJob(t, "GPUYARD_POOL_LOG={device}-{rank}.csv")
		j.succeed(j.devctlRun(client, "devices")...)
		assert.Equal(t, []string{"0-0.csv", "1-0.csv"}, j.files())
	})
	t.Run("a pipe's reader gets the whole log", func(t *testing.T) {
		j := newJob(t, "GPUYARD_POOL_LOG=pipe")
		require.NoError(t, syscall.Mkfifo(j.path("pipe"), 0o600))
		reader := []string{"sh", "-c", `cat pipe >log.csv & "$@" && wait`, "sh"}
		j.succeed(append(reader, j.devctlRun(client, "linked")...)...)
		assert.Len(t, readLog(t, j.path("log.csv")).Events, 20)
	})
	t.Run("a program that does not call exit leaves the whole log", func(t *testing.T) {
		j := newJob(t, "GPUYARD_POOL_LOG=log.csv")
		j.succeed(j.devctlRun(client, "no_exit")...)
		assert.Len(t, readLog(t, j.path("log.csv")).Events, 20)
	})
	t.Run("a log that takes no more neither kills nor holds the program", func(t *testing.T) {
		for _, c := range []struct{ log, script, says string }{
			{"/dev/stdout", `"$@" | head -1`, "Broken pipe"},
			{"pipe", `mkfifo pipe; exec 3<>pipe; head -1 <&3 & exec 3<&-; "$@"`, "Broken pipe"},
			{"log.csv", `ulimit -f 1; "$@"`, "File too large"},
		} {
			j := newJob(t, "GPUYARD_POOL_LOG="+c.log)
			o := j.succeed(append([]string{"sh", "-c", c.script, "sh"}, j.devctlRun(client, "many")...)...)
			assert.Contains(t, o.stderr, c.says)
			assert.NotEmpty(t, o.served(), c.log)
		}
	})
	t.Run("a file that the shell has opened is added to", func(t *testing.T) {
		for _, c := range []struct{ setting, descriptor, redirection, holds string }{
			{"POOL_LOG=/dev/stderr", "2", ">>", "free,9,8000,0"},
			{"POOL_LOG=/dev/fd/7", "7", ">", "free,9,8000,0"},
			{"TIMELINE_FILE=/dev/stdout", "1", ">", "gpuyard_end"},
			{"TIMELINE_FILE=out", "1", ">>", "gpuyard_end"},
		} {
			j := newJob(t, withCUPTI, "GPUYARD_"+c.setting, "OMPI_COMM_WORLD_LOCAL_RANK=0")
			script := fmt.Sprintf(`{ echo before >&%s; "$@"; echo after >&%[1]s; } %[1]s%sout`,
				c.descriptor, c.redirection)
			j.succeed(append([]string{"sh", "-c", script, "sh"}, j.devctlRun(client, "linked")...)...)
			text, err := os.ReadFile(j.path("out"))
			require.NoError(t, err)
			assert.Regexp(t, `(?s)^before\n.*`+c.holds+`.*\nafter\n$`, string(text), c.setting)
		}
	})
	t.Run("a full disk is reported, and the program goes on", func(t *testing.T) {
		o := newJob(t, "GPUYARD_POOL_LOG=/dev/full").alike(client, "linked")
		assert.Contains(t, o.stderr, "cannot write /dev/full: No space left on device")
	})
	t.Run("a killed program leaves both", func(t *testing.T) {
		j := newJob(t, withCUPTI, "GPUYARD_POOL_LOG=log.csv", "GPUYARD_TIMELINE_FILE=run.json")
		c := j.command(j.devctlRun(client, "killed")...)
		output, err := c.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, c.Start())
		require.True(t, bufio.NewScanner(output).Scan())
		assert.Eventually(t, func() bool {
			log, err := trace.ReadFile(j.path("log.csv"))
			_, timelineErr := timeline.ReadFiles(j.path("run.json"))
			return err == nil && len(log.Events) == 20 && timelineErr == nil
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, c.Process.Kill())
		require.Error(t, c.Wait())
		assert.True(t, readTimeline(t, j.path("run.json")).Truncated)
	})
	t.Run("records become spans", func(t *testing.T) {
		j := newJob(t, withCUPTI)
		j.succeed(j.devctlRun("--timeline", "run.json", client, "sizes")...)
		recording := readTimeline(t, j.path("run.json"))
		const us = time.Microsecond
		assert.ElementsMatch(t, []timeline.Span{
			{Kind: timeline.KindUpload, Name: "upload", Queue: 8, Start: 20 * us, End: 100 * us, Submitted: 10 * us,
				Bytes: 4096, Seq: 1},
			{Kind: timeline.KindWait, Name: "wait", Queue: 7, Start: 15 * us, End: 105 * us, Submitted: 13 * us,
				Cause: timeline.CauseEvent, Seq: 2},
			{Kind: timeline.KindKernel, Name: "a \"kernel\"\n\\", Queue: 7, Start: 105 * us, End: 300*us + 7,
				Submitted: 15 * us, Seq: 3},
			{Kind: timeline.KindDownload, Name: "download", Queue: 7, Start: 310 * us, End: 390 * us,
				Submitted: 20 * us, Bytes: 8, Cause: timeline.CauseStaging, Seq: 5},
			{Kind: timeline.KindHostWait, Name: "cuMemcpyDtoH_v2", Queue: timeline.HostLane, Start: 20 * us,
				End: 400 * us},
			{Kind: timeline.KindFill, Name: "fill", Queue: 7, Start: 410 * us, End: 420 * us, Bytes: 16, Seq: 6},
			{Kind: timeline.KindCopy, Name: "copy", Queue: 7, Start: 430 * us, End: 440 * us, Bytes: 32, Seq: 7,
				Between: timeline.Pair{To: 1}},
		}, recording.Spans)
		assert.False(t, recording.Truncated)
		assert.EqualValues(t, 3, recording.Dropped)
		assert.Equal(t, "CUDA double", recording.Devices[0].Name)
		last := recording.Memory[len(recording.Memory)-1]
		assert.Equal(t, []int64{10 << 20, 16 << 20}, []int64{last.Live, last.Reserved})
		report := j.succeed(devctlPath(t), "timeline", "run.json").stdout
		assert.Contains(t, report, "lacks 1 span of work that failed or never ended")
		assert.Contains(t, report, "lacks 2 dropped spans")
		assert.Contains(t, report, `queue "stream 7" waits for an event`)
		assert.NotContains(t, report, "Manager")
	})
	t.Run("if CUPTI refuses, that is said, and no old timeline is left", func(t *testing.T) {
		j := newJob(t, withCUPTI, "CUPTI_DOUBLE_TAKEN=1", "GPUYARD_TIMELINE_FILE=run.json")
		require.NoError(t, os.WriteFile(j.path("run.json"), []byte("old"), 0o600))
		o := j.alike(client, "linked")
		assert.Contains(t, o.stderr, "recording no timeline: CUPTI gave CUPTI_ERROR_OF_THE_DOUBLE")
		assert.Empty(t, j.files())
	})
}

func TestTheTimelineHasAProgramsRealWork(t *testing.T) {
	program, j := buildOnRuntime(t), newJob(t)
	o := j.succeed(j.devctlRun("--timeline", "run.json", program, "overlap")...)
	require.FileExists(t, j.path("run.json"), o.stderr)
	recording := readTimeline(t, j.path("run.json"))
	assert.False(t, recording.Truncated)
	assert.Zero(t, recording.Dropped)
	first := func(kind timeline.Kind, name string) timeline.Span {
		i := slices.IndexFunc(recording.Spans, func(s timeline.Span) bool { return s.Kind == kind && s.Name == name })
		require.GreaterOrEqual(t, i, 0, "no %s in %+v", name, recording.Spans)
		return recording.Spans[i]
	}
	kernel, upload := first(timeline.KindKernel, "store(int*, int, long long)"), first(timeline.KindUpload, "upload")
	assert.Less(t, upload.End, kernel.End, "the copy, which was submitted later, was not made to wait")
	assert.EqualValues(t, 64<<20, upload.Bytes)
	assert.Less(t, kernel.Submitted, upload.Submitted)
	assert.Positive(t, kernel.Submitted)
	assert.GreaterOrEqual(t, first(timeline.KindWait, "wait").End, kernel.End)
	assert.Greater(t, first(timeline.KindHostWait, "cuMemFree").End, upload.End)
	assert.Equal(t, timeline.CauseStaging, first(timeline.KindDownload, "download").Cause)
	t.Log(j.succeed(devctlPath(t), "timeline", "run.json").stdout)
}

func TestAFaultIsNotBlamedOnTheRecordersRoom(t *testing.T) {
	program, j := buildOnRuntime(t), newJob(t)
	j.succeed(j.devctlRun("--timeline", "run.json", program, "fault")...)
	assert.NotContains(t, j.succeed(devctlPath(t), "timeline", "run.json").stdout, "timeline.spans")
}
