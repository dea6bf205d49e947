package timelinepage

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/timeline"
)

const (
	ms         = time.Millisecond
	markupName = `</script><img src=x><marquee>"'&lt;{{.}}<!--`
)

func render(t *testing.T, traces ...*timeline.Trace) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, Write(&out, traces, timeline.Analyze(traces...)))
	return out.String()
}

func chartOf(spans ...timeline.Span) chart {
	trace := &timeline.Trace{Spans: spans}
	return newChart([]*timeline.Trace{trace}, timeline.Analyze(trace))
}

func TestThePageHoldsNoMarkupFromNamesAndNoAddress(t *testing.T) {
	page := render(t, &timeline.Trace{
		Path: markupName, Spans: []timeline.Span{{Kind: timeline.KindKernel, Name: markupName, End: ms}},
	})
	assert.NotContains(t, page, "<img")
	assert.NotContains(t, page, "://")
	assert.Equal(t, 2, strings.Count(page, "</script>"))
}

func TestEveryKindHasAColour(t *testing.T) {
	for kind := timeline.KindKernel; !strings.HasPrefix(kind.String(), "Kind("); kind++ {
		assert.Contains(t, drawScript, "  "+kind.String()+": { label:")
	}
}

func TestTheOverlapLaneSplitsCopyTime(t *testing.T) {
	c := chartOf(
		timeline.Span{Queue: 1, Kind: timeline.KindUpload, Start: 10, End: 40},
		timeline.Span{Queue: 2, Kind: timeline.KindDownload, Start: 15, End: 50},
		timeline.Span{Kind: timeline.KindKernel, Start: 20, End: 25},
		timeline.Span{Kind: timeline.KindReplay, Start: 25, End: 30},
		timeline.Span{Kind: timeline.KindKernel, Start: 45, End: 70},
		timeline.Span{Queue: 1, Kind: timeline.KindCopy, Start: 60, End: 65},
	)
	r := c.Groups[0].Lanes[3].Rows[0]
	var kinds []string
	for _, style := range r.Style {
		kinds = append(kinds, c.Styles[style].Kind)
	}
	assert.Equal(t, []string{"exposed", "hidden", "exposed", "hidden", "hidden"}, kinds)
	assert.Equal(t, []time.Duration{10, 10, 10, 15, 15}, r.Advance)
	assert.Equal(t, []time.Duration{10, 10, 15, 5, 5}, r.Length)
}

func TestNestedRegionsStackBelowTheirParent(t *testing.T) {
	region := func(start, end time.Duration) timeline.Span {
		return timeline.Span{Device: timeline.AllDevices, Kind: timeline.KindRegion, Start: start, End: end}
	}
	rows := chartOf(region(0, 4), region(5, 8), region(0, 9)).Groups[0].Lanes[0].Rows
	require.Len(t, rows, 2)
	assert.Equal(t, []time.Duration{9}, rows[0].Length)
	assert.Equal(t, []time.Duration{4, 3}, rows[1].Length)
}

func TestEachRankGetsItsOwnLanes(t *testing.T) {
	traces := []*timeline.Trace{
		{Spans: []timeline.Span{{Kind: timeline.KindKernel, End: 1}, {Device: 1, Kind: timeline.KindFill, End: 2}}},
		{Header: timeline.Header{Rank: 1}, Spans: []timeline.Span{{Kind: timeline.KindKernel, End: 3}}},
	}
	lengths := map[string][]time.Duration{}
	for _, g := range newChart(traces, timeline.Analyze(traces...)).Groups {
		lengths[g.Title] = g.Lanes[0].Rows[0].Length
	}
	assert.Equal(t, map[string][]time.Duration{
		"rank 0 device 0": {1}, "rank 0 device 1": {2}, "rank 1 device 0": {3},
	}, lengths)
}

func TestWriteReportsItsFailures(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	assert.ErrorIs(t, Write(w, nil, timeline.Analyze()), io.ErrClosedPipe)
	assert.ErrorContains(t, Write(io.Discard, []*timeline.Trace{{}}, timeline.Analyze()), "covers 0 traces")
}
