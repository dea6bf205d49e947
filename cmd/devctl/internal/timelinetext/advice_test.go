package timelinetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/timeline"
)

// steps is a rank's ten steps of 10 ms, each with the same spans, whose times are counted from the step's start.
func steps(rank int, device string, spans ...timeline.Span) *timeline.Trace {
	trace := &timeline.Trace{Header: timeline.Header{Rank: rank}, Devices: []timeline.Device{{Name: device}}}
	for n := range 10 {
		at := time.Duration(n+1) * 10 * ms
		trace.Spans = append(trace.Spans, timeline.Span{Kind: timeline.KindStep, Start: at, End: at + 10*ms})
		for _, s := range spans {
			s.Submitted, s.Start, s.End = s.Submitted+at, s.Start+at, s.End+at
			trace.Spans = append(trace.Spans, s)
		}
	}
	return trace
}

func kernelFrom(start time.Duration) timeline.Span {
	return timeline.Span{Kind: timeline.KindKernel, Submitted: start, Start: start, End: 10 * ms}
}

func TestBatchIsAdvisedOnlyWhereItCanHelp(t *testing.T) {
	for _, c := range []struct {
		device  string
		replays int64
		advised bool
	}{{"cuda:0 card", 0, true}, {"cuda:0 card", 50, false}, {"opencl:0 card", 0, false}, {"host:0 CPU", 0, false}} {
		report := timeline.Analyze(steps(-1, c.device, kernelFrom(0)))
		loss := &timeline.Loss{Reason: timeline.ReasonLaunchLatency, Count: 100, Replays: c.replays}
		assert.Equal(t, c.advised, remedy(report, loss) == reasons[loss.Reason].remedy, c)
	}
}

func TestAWaitInsideGpuyardIsLaidAtTheProgramsCall(t *testing.T) {
	assert.Contains(t, text(t, steps(-1, "", kernelFrom(6*ms),
		timeline.Span{Kind: timeline.KindRegion, Name: "group.NewRouting", End: 6 * ms},
		timeline.Span{Kind: timeline.KindHostWait, Name: "Download", End: 6 * ms},
	)), "try calling group.NewRouting less often")
}

func TestRanksThatWaitAlikeAreNotToldToMoveWork(t *testing.T) {
	waits := func(name string, start, end time.Duration) timeline.Span {
		return timeline.Span{
			Kind: timeline.KindHostWait, Queue: timeline.HostLane, Cause: timeline.CauseRank, Name: name,
			Start: start, End: end,
		}
	}
	first := steps(0, "", kernelFrom(8*ms), waits("group.NewRouting waits for rank 1", 0, 8*ms))
	got := text(t, first, steps(1, "", kernelFrom(7*ms), waits("group.Exchange waits for rank 0", 0, 7*ms)))
	assert.Contains(t, got, `most of all where "group.NewRouting waits for rank 1";`)
	assert.Contains(t, got, "No rank is the slowest")
	assert.NotContains(t, got, "Layout.Shares")

	got = text(t, first, steps(1, "", kernelFrom(0)))
	assert.Contains(t, got, "Slowest rank: 1")
	assert.Contains(t, got, "Layout.Shares")
}

func TestFilesThatAreNotOneWholeJobAreFlagged(t *testing.T) {
	of := func(rank, ranks, step int) *timeline.Trace {
		return &timeline.Trace{Header: timeline.Header{Rank: rank, Ranks: ranks}, Spans: stepWithKernel(step, "", ms)}
	}
	assert.NotContains(t, text(t, of(0, 2, 0), of(1, 2, 0)), "Warning")
	assert.NotContains(t, text(t, of(-1, 0, 0), of(-1, 0, 5)), "Warning")
	assert.Contains(t, text(t, of(1, 2, 0)), "only 1 of the job's 2 ranks")
	assert.Contains(t, text(t, of(0, 2, 1), of(1, 2, 1), of(2, 3, 0)), "rank 2 seems to be of an earlier run")
	assert.Contains(t, text(t, of(0, 0, 5), of(1, 0, 0)), "rank 1 seems to be of an earlier run")
}
