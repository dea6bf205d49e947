package devmgr_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
	"github.com/gpuyard/gpuyard/timeline"
)

// recorded gives the timeline of what f does.
func (l *lab) recorded(f func()) *timeline.Trace {
	l.Helper()
	l.ok(l.m.StartTimeline(filepath.Join(l.TempDir(), "run.json")))
	f()
	summary, err := l.m.StopTimeline()
	l.ok(err)
	recording, err := timeline.ReadFile(summary.File)
	l.ok(err)
	assert.False(l, recording.Truncated)
	assert.Equal(l, []int64{summary.Spans, summary.Dropped}, []int64{int64(len(recording.Spans)), recording.Dropped})
	return recording
}

func spansOf(recording *timeline.Trace, kind timeline.Kind) []timeline.Span {
	return slices.DeleteFunc(slices.Clone(recording.Spans), func(s timeline.Span) bool { return s.Kind != kind })
}

func TestATimelineHasEveryKindOfSpan(t *testing.T) {
	eachLab(t, func(l *lab) {
		a, b := allocate[uint32](l, l.q, 1000), allocate[uint32](l, l.q, 1000)
		g := l.capture(l.q, func(q *devmgr.Queue) error {
			return errors.Join(devmgr.Fill(q, a, 1), devmgr.Copy(q, b, a))
		})
		recording := l.recorded(func() {
			l.m.Step("only")
			defer l.m.Region("<solve>").End()
			pinned := allocatePinned[uint32](l, l.q, 1000)
			l.ok(devmgr.Copy(l.q, a, pinned), devmgr.Fill(l.q, a.Slice(0, 10), 1), devmgr.Copy(l.q, b, a),
				l.q.Replay(g), l.q.Do(func(devmgr.Native) error { return nil }))
			l.busy(l.q, 30)
			l.ok(l.side.After(l.q), devmgr.Copy(l.side, pinned, b), l.side.Sync(background))
		})

		var got []string
		for _, s := range recording.Spans {
			if s.Kind <= timeline.KindWait {
				got = append(got, fmt.Sprintf("%d %s %s %d", s.Queue, s.Kind, s.Name, s.Bytes))
			}
		}
		assert.ElementsMatch(l, []string{
			"0 upload upload 4000", "0 fill fill 40", "0 copy copy 4000", "0 replay replay 0", "0 foreign foreign 0",
			"0 kernel churn 0", "1 wait compute 0", "1 download download 4000",
		}, got)
		for kind := timeline.KindKernel; kind <= timeline.KindRegion; kind++ {
			require.NotEmpty(l, spansOf(recording, kind), kind)
		}
		kernel := spansOf(recording, timeline.KindKernel)[0]
		assert.Greater(l, kernel.End, kernel.Start)
		assert.Greater(l, kernel.End, spansOf(recording, timeline.KindStep)[0].Start, "host and device share a clock")
		assert.Less(l, kernel.Start, spansOf(recording, timeline.KindRegion)[0].End)
		assert.Greater(l, spansOf(recording, timeline.KindDownload)[0].End, kernel.Start)
		assert.Equal(l, timeline.CauseEvent, spansOf(recording, timeline.KindWait)[0].Cause)
		assert.Equal(l, "<solve>", spansOf(recording, timeline.KindRegion)[0].Name)
		assert.Equal(l, l.d.Info().String(), recording.Devices[0].Name)
		assert.Equal(l, []timeline.Queue{{Name: "compute"}, {ID: 1, Name: "copy"}}, recording.Devices[0].Queues)
		assert.EqualValues(l, 4000, timeline.Analyze(recording).Devices[0].PeakPinnedLive)
	})
}

func TestWorkBelongsToTheStepThatSubmittedIt(t *testing.T) {
	eachLab(t, func(l *lab) {
		pinned, b := allocatePinned[byte](l, l.q, 100), allocate[byte](l, l.q, 100)
		l.m.Step("before the recording")
		l.m.Region("likewise").End()
		for range 2 {
			report := timeline.Analyze(l.recorded(func() {
				l.busy(l.q, 10)
				for step := 1; step <= 3; step++ {
					l.m.Step(fmt.Sprint("step ", step))
					l.ok(devmgr.Copy(l.q, b.Slice(0, step), pinned.Slice(0, step)))
				}
				l.m.EndStep()
				l.ok(devmgr.Copy(l.q, b, pinned))
			}))
			require.Len(l, report.Steps, 3)
			for i, step := range report.Steps {
				assert.Equal(l, fmt.Sprint("step ", i+1), step.Name)
				require.Len(l, step.Devices, 1)
				assert.EqualValues(l, i+1, step.Devices[0].Upload.Bytes)
			}
			assert.Empty(l, report.Regions)
		}
	})
}

func TestATimelineSaysWhyWorkWaited(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		recording := l.recorded(func() {
			defer l.block(l.side)()
			b := allocate[byte](l, l.side, 8*mib)
			l.ok(devmgr.Fill(l.side, b, 1), b.Free())
			l.ok(devmgr.Copy(l.q, allocate[byte](l, l.far, 8*mib), allocate[byte](l, l.q, 8*mib)))
		})
		causes := map[timeline.Cause]bool{}
		for _, s := range spansOf(recording, timeline.KindWait) {
			causes[s.Cause] = true
		}
		assert.Equal(l, map[timeline.Cause]bool{
			timeline.CauseEvent: true, timeline.CausePool: true, timeline.CauseStaging: true,
		}, causes)
		report := timeline.Analyze(recording)
		assert.Equal(l, []int64{8 * mib, 8 * mib},
			[]int64{report.Devices[0].Download.Bytes, report.Devices[1].Upload.Bytes})
	}, poolMax(8*mib), routed(config.RouteStaged))
}

func TestRecordingAddsNoWaitAndCountsWhatItDrops(t *testing.T) {
	const room, fills = 16, 100
	labsOn(t, cpuTargets, func(l *lab) {
		blocked, free := allocate[byte](l, l.q, 1), allocate[byte](l, l.side, 1)
		release := l.block(l.q)
		recording := l.recorded(func() {
			defer release()
			for range fills {
				l.ok(devmgr.Fill(l.q, blocked, 1))
			}
			l.m.Step("kept")
			l.ok(devmgr.Fill(l.side, free, 1), l.side.Sync(background))
			assert.False(l, l.done(l.record(l.q)))
		})
		assert.Len(l, spansOf(recording, timeline.KindFill), room)
		assert.Len(l, spansOf(recording, timeline.KindStep), 1)
		assert.EqualValues(l, fills+1-room, recording.Dropped)
		assert.Contains(l, l.warnings.String(), "raise timeline.spans")
	}, func(c *config.Config) { c.Timeline.Spans = room })
}

func TestTheConfigurationRecordsAnUnchangedProgramForEachRank(t *testing.T) {
	testrig.Each(t, func(t *testing.T, cfg config.Config) {
		t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", "1")
		t.Setenv("OMPI_COMM_WORLD_RANK", "5")
		folder := t.TempDir()
		cfg.Timeline.File = filepath.Join(folder, "run.json")
		l := newLab(t, cfg)
		refusal(l, l.m.StartTimeline(filepath.Join(folder, "second.json")), devmgr.ErrInvalid,
			`already.*run\.rank5\.json`)
		brief := l.newQueue("brief")
		for _, q := range []*devmgr.Queue{l.far, brief} {
			l.ok(wander(q, l.kernel(q, "add"), 1))
		}
		l.ok(brief.Close(), l.m.Close())
		summary, err := l.m.StopTimeline()
		assert.Zero(l, summary)

		path := filepath.Join(folder, "run.rank5.json")
		text, textErr := os.ReadFile(path)
		recording, readErr := timeline.ReadFile(path)
		l.ok(err, textErr, readErr)
		assert.True(l, json.Valid(text))
		assert.Equal(l, []int{5, os.Getpid()}, []int{recording.Rank, recording.PID})
		assert.Zero(l, recording.Dropped)
		for _, d := range timeline.Analyze(recording).Devices {
			assert.Equal(l, []int64{4, 4}, []int64{d.Upload.Bytes, d.Download.Bytes})
		}
		assert.Len(l, spansOf(recording, timeline.KindKernel), 2)
	})
}

func TestTheTimelineOfAKilledProcessStillOpens(t *testing.T) {
	const variable = "GPUYARD_TIMELINE_FILE"
	if isChild() {
		l := newLab(t, configured(t, "backend: host"))
		for {
			l.ok(wander(l.q, l.kernel(l.q, "add"), 1))
			time.Sleep(50 * time.Millisecond) // the reader must be able to catch up with the file
		}
	}
	path := filepath.Join(t.TempDir(), "killed.json")
	child := childCommand(t, variable+"="+path)
	require.NoError(t, child.Start())
	hasKernels := func() bool {
		recording, err := timeline.ReadFile(path)
		return err == nil && recording.Truncated && len(spansOf(recording, timeline.KindKernel)) != 0
	}
	assert.Eventually(t, hasKernels, time.Minute, 10*time.Millisecond)
	require.NoError(t, child.Process.Kill())
	assert.Error(t, child.Wait())
	assert.True(t, hasKernels())
}

func TestAWaitNamesItsCallAndItsCause(t *testing.T) {
	labsOn(t, cpuTargets, func(l *lab) {
		b, one := allocate[byte](l, l.far, 10), make([]byte, 1)
		l.sync(l.far)
		recording := l.recorded(func() {
			release := l.block(l.q)
			l.ok(devmgr.Fill(l.q, allocate[byte](l, l.q, 10), 1), l.far.After(l.q))
			release()
			l.ok(devmgr.Download(l.far, one, b.Slice(0, 1)), devmgr.Upload(l.far, b.Slice(0, 1), one))
		})
		point := func(s timeline.Span) timeline.Point {
			return timeline.Point{Device: s.Device, Queue: s.Queue, Seq: s.Seq}
		}
		waits := spansOf(recording, timeline.KindWait)
		across := waits[slices.IndexFunc(waits, func(s timeline.Span) bool { return s.Device == 1 })]
		assert.Equal(l, point(spansOf(recording, timeline.KindFill)[0]), across.Awaited)

		calls := map[string]timeline.Point{}
		for _, s := range spansOf(recording, timeline.KindHostWait) {
			calls[s.Name] = s.Awaited
		}
		assert.Equal(l, point(spansOf(recording, timeline.KindDownload)[0]), calls["Download"])
		assert.Equal(l, point(spansOf(recording, timeline.KindUpload)[0]), calls["Upload"])
	})
}

func TestCopiesBetweenDevicesAreTrafficOnEitherRoute(t *testing.T) {
	for _, route := range []string{config.RouteAuto, config.RouteStaged} {
		eachLab(t, func(l *lab) {
			here, there := allocate[byte](l, l.q, 4*mib), allocate[byte](l, l.far, 4*mib)
			taken, err := l.d.Route(there.Device())
			l.ok(err)
			report := timeline.Analyze(l.recorded(func() {
				l.ok(devmgr.Copy(l.q, there, here), devmgr.Copy(l.q, here.Slice(0, 100), there.Slice(0, 100)),
					devmgr.Download(l.q, make([]byte, 4*mib), there))
			}))
			require.Len(l, report.Traffic, 2)
			for i, bytes := range []int64{4 * mib, 100} {
				x := report.Traffic[i]
				assert.Equal(l, []int64{int64(i), int64(1 - i), bytes}, []int64{int64(x.From), int64(x.To), x.Bytes})
				assert.Equal(l, taken == devmgr.RouteStaged, x.StagedBytes == bytes)
			}
		}, routed(route))
	}
}

func TestAGroupsGraphIsWorkOfEveryDeviceThatItUses(t *testing.T) {
	labsOn(t, poclTarget, func(l *lab) {
		g, err := group.All(l.m, "compute")
		l.ok(err)
		var buffers []devmgr.Buffer[uint32]
		for _, q := range g.Queues() {
			buffers = append(buffers, allocate[uint32](l, q, 1))
		}
		graph, err := g.Capture(func(g *group.Group) error {
			return g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, buffers[i], 1) })
		})
		l.ok(err)
		recording := l.recorded(func() {
			release := l.block(l.q)
			l.ok(g.Replay(graph), g.Replay(graph)) // one of the first two runs on one queue
			release()
			l.ok(g.Sync(background), graph.Close())
		})
		replayed := map[int]time.Duration{}
		for _, s := range spansOf(recording, timeline.KindReplay) {
			replayed[s.Device] = s.End - s.Start
		}
		assert.Equal(l, map[int]time.Duration{0: replayed[0], 1: replayed[0], 2: replayed[0]}, replayed)
	}, func(c *config.Config) { c.Devices.List, c.Split = c.Devices.List[:1], 3 })
}
