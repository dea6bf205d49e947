package timelinetext

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/timeline"
)

func TestARecordingThatLacksTheProgramsOwnWorkSaysSoAndGivesNoAdvice(t *testing.T) {
	for _, unseen := range []bool{false, true} {
		var file bytes.Buffer
		w := timeline.NewWriter(&file, timeline.Header{Rank: -1, Origin: time.Now()})
		for i := range 4 {
			start := time.Duration(i) * time.Second
			w.Span(timeline.Span{Device: i % 2, Kind: timeline.KindKernel, Start: start, End: start + time.Millisecond})
			w.UnseenWork(unseen)
		}
		require.NoError(t, w.Close())
		trace, err := timeline.Read(&file)
		require.NoError(t, err)

		var text strings.Builder
		require.NoError(t, Write(&text, timeline.Analyze(trace)))
		assert.Equal(t, unseen, strings.Contains(text.String(), "work of its own"), &text)
		assert.Equal(t, !unseen, strings.Contains(text.String(), "Largest loss"), &text)
		assert.Equal(t, !unseen, strings.Contains(text.String(), "Slowest"), &text)
	}
}

func TestAnUneditedProgramIsNotAdvisedToUseGpuyardsAPI(t *testing.T) {
	report := &timeline.Report{Sources: []timeline.Source{{Unedited: true}}, Breakdown: &timeline.Breakdown{}}
	assert.NotContains(t, leadTitle(report), "Manager")
	// These are the reasons that a recording of devctl run can give.
	for _, reason := range []timeline.Reason{
		timeline.ReasonSameQueue, timeline.ReasonEventWait, timeline.ReasonStaging, timeline.ReasonHostWait,
		timeline.ReasonHostBusy, timeline.ReasonLaunchLatency, timeline.ReasonSlowDevice, timeline.ReasonNoKernel,
		timeline.ReasonUnknown,
	} {
		assert.NotRegexp(t, `\w\.\w|Batch|^$`, remedy(report, &timeline.Loss{Reason: reason}))
	}
	report.Sources[0].Unedited = false
	assert.Contains(t, remedy(report, &timeline.Loss{Reason: timeline.ReasonHostBusy}), "Manager.Region")
}
