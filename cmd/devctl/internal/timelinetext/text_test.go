package timelinetext

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/timeline"
)

const ms = time.Millisecond

func text(t *testing.T, traces ...*timeline.Trace) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, Write(&out, timeline.Analyze(traces...)))
	return out.String()
}

// stepWithKernel is the nth step of 10 ms, with one kernel on device 0.
func stepWithKernel(n int, name string, busy time.Duration) []timeline.Span {
	at := time.Duration(n) * 10 * ms
	return []timeline.Span{
		{Kind: timeline.KindStep, Name: name, Start: at, End: at + 10*ms},
		{Kind: timeline.KindKernel, Name: "stencil", Start: at, End: at + busy},
	}
}

func TestASmallRunIsPrintedInFull(t *testing.T) {
	assert.Equal(t, `run.json (process 7 on node1): 4 spans over 10.0 ms, 2 devices, 1 step.

A step takes 6.00 ms (mean of 1 step). On the average of 2 devices:
  compute            41.7%  2.50 ms
  exposed copies      8.3%   500 µs  no kernel was left to run
  fills              16.7%  1.00 ms
  idle: slow device  33.3%  2.00 ms  another device had more to do
Largest loss: 33.3% of the time, because the others wait for device 0, which is busy for 1.50 times the mean; `+
		`try giving that device less of the work.

Overlap: 75.0% of copy time was hidden behind kernels (3.00 ms hidden, 1.00 ms exposed).
Slowest: device 0, busy for 6.00 ms, which is 1.50 times the mean.

Each device (set-up apart)
  DEVICE    COMPUTE  EXPOSED   IDLE  LARGEST LOSS
  device 0    83.3%    16.7%   0.0%  no kernel, 16.7%
  device 1     0.0%     0.0%  66.7%  slow device, 66.7%

Kernels
  DEVICE    NAME     COUNT    TOTAL     MEAN
  device 0  stencil      1  5.00 ms  5.00 ms

Devices (whole recording)
  DEVICE    NAME       BUSY  COMPUTE   HIDDEN  EXPOSED  OVERLAP  IDLE  GAPS  LONGEST GAP
  device 0  加速器  6.00 ms  5.00 ms  3.00 ms  1.00 ms    75.0%     0     0            0
  device 1  other   2.00 ms        0        0        0        -     0     0            0

Copies
  DEVICE    DIRECTION  COUNT       SIZE     TIME  BANDWIDTH
  device 0  upload         1  38.15 MiB  4.00 ms  10.0 GB/s

Why work serialised (whole recording)
  DEVICE    REASON     EXPOSED  IDLE  MEANING
  device 0  no kernel  1.00 ms     0  no kernel was left to run

Steps
  STEP      DEVICE         BUSY   HIDDEN  EXPOSED  OVERLAP  IDLE     UPLOAD  MAIN REASON
  #0 solve  device 0 *  6.00 ms  3.00 ms  1.00 ms    75.0%     0  10.0 GB/s  no kernel
            device 1    2.00 ms        0        0        -     0          -  -
  * The slowest device.

Memory (peaks)
  DEVICE     LIVE  RESERVED  PINNED LIVE  PINNED RESERVED  GROWTHS  GROWTH TIME
  device 0  512 B     2 MiB          0 B              0 B        0            0
`, text(t, &timeline.Trace{
		Header: timeline.Header{Rank: -1, Host: "node1", PID: 7}, Path: "run.json",
		Devices: []timeline.Device{{Name: "加速器"}, {ID: 1, Name: "other"}},
		Memory:  []timeline.Sample{{Live: 512, Reserved: 2 << 20}},
		Spans: append(stepWithKernel(0, "solve", 5*ms),
			timeline.Span{Queue: 1, Kind: timeline.KindUpload, Start: 2 * ms, End: 6 * ms, Bytes: 40e6},
			timeline.Span{Device: 1, Kind: timeline.KindFill, End: 2 * ms}),
	}))
}

func TestThousandsOfStepsAreCondensedAndTheOutlierShown(t *testing.T) {
	var trace timeline.Trace
	for i := range 5000 {
		busy := 2 * ms
		if i == 1234 {
			busy = 9 * ms
		}
		trace.Spans = append(trace.Spans, stepWithKernel(i, fmt.Sprint("iteration ", i), busy)...)
	}
	got := text(t, &trace)
	assert.Less(t, strings.Count(got, "\n"), 40)
	assert.Regexp(t, `iteration N ×5,000 +device 0 +2.00 ms`, got)
	assert.Regexp(t, `MAIN REASON\n +#1234 iteration 1234 +device 0 +9.00 ms`, got)
	assert.Contains(t, got, "4,995 more steps")
}

func TestAFewStepNamesKeepTheirNumbers(t *testing.T) {
	var trace timeline.Trace
	for i := range 40 {
		trace.Spans = append(trace.Spans, stepWithKernel(i, []string{"2 queues", "4 queues"}[i%2], ms)...)
	}
	assert.Regexp(t, `(?s)2 queues ×20.*4 queues ×20`, text(t, &trace))
}

func TestAStepOfManyRanksShowsItsSlowest(t *testing.T) {
	var traces []*timeline.Trace
	for rank := range 20 {
		spans := stepWithKernel(0, "solve", time.Duration(rank+1)*ms/4)
		traces = append(traces, &timeline.Trace{Header: timeline.Header{Rank: rank}, Spans: spans})
	}
	_, steps, _ := strings.Cut(text(t, traces...), "\nSteps\n")
	assert.Contains(t, steps, "rank 19 device 0 *")
	assert.NotContains(t, steps, "rank 11 ")
	assert.Contains(t, steps, "Only the 8 slowest")
}

func TestFilesOfOneRankAreToldApart(t *testing.T) {
	trace := &timeline.Trace{Spans: stepWithKernel(0, "solve", ms)}
	assert.Regexp(t, `(?s)file 1 device 0.*file 2 device 0`, text(t, trace, trace))
}

func TestIncompleteRecordingsAreFlagged(t *testing.T) {
	got := text(t, &timeline.Trace{Dropped: 1200, Truncated: true, Spans: stepWithKernel(0, "idle", 0)[:1]})
	assert.Contains(t, got, "Warning: rank 0 was never closed")
	assert.Contains(t, got, "1,200 dropped spans")
	assert.Contains(t, got, "no copies")
	assert.Regexp(t, `#0 idle +no work`, got)
}

func TestNamesCannotControlTheTerminal(t *testing.T) {
	const odd = "a\x1b[2J\r\n\t\u009b\u202e\xff"
	got := text(t, &timeline.Trace{
		Header: timeline.Header{Host: odd}, Path: odd, Truncated: true, Devices: []timeline.Device{{Name: odd}},
		Spans: []timeline.Span{
			{Kind: timeline.KindStep, Name: odd, End: 9}, {Kind: timeline.KindRegion, Name: odd, End: 9},
			{Kind: timeline.KindKernel, Name: odd + strings.Repeat("x", 5000) + "end", End: 9},
		},
	})
	assert.Equal(t, 8, strings.Count(got, `a\x1b[2J\r\n\t\u009b\u202e`))
	assert.False(t, strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }))
	assert.Regexp(t, `x…x{13}end `, got)
}

func TestAFailedWriteIsReturned(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	assert.ErrorIs(t, Write(w, timeline.Analyze()), io.ErrClosedPipe)
}

func TestALossThatComesCloseIsNamedToo(t *testing.T) {
	got := text(t, &timeline.Trace{Spans: []timeline.Span{
		{Kind: timeline.KindKernel, End: ms}, {Kind: timeline.KindGrowth, Start: ms, End: 6 * ms},
		{Kind: timeline.KindKernel, Submitted: 9 * ms, Start: 9 * ms, End: 10 * ms},
	}})
	assert.Regexp(t, `Largest loss: 50.0% .* grow a pool.*\nNext loss: 30.0% .* other work`, got)
}

func TestTheLeadNamesTheWaitAndWhatToTry(t *testing.T) {
	trace := &timeline.Trace{Devices: []timeline.Device{{Queues: []timeline.Queue{{Name: "compute"}}}}}
	for n := range 10 {
		at := time.Duration(n+1) * 10 * ms
		trace.Spans = append(trace.Spans,
			timeline.Span{Kind: timeline.KindStep, Start: at, End: at + 10*ms},
			timeline.Span{Kind: timeline.KindRegion, Name: "dot", Start: at, End: at + 6*ms},
			timeline.Span{Kind: timeline.KindHostWait, Name: "Download", Start: at, End: at + 6*ms},
			timeline.Span{Kind: timeline.KindRegion, Name: "group.Exchange", Start: at + 6*ms, End: at + 7*ms},
			timeline.Span{Kind: timeline.KindKernel, Submitted: at + 6*ms, Start: at + 6*ms, End: at + 10*ms})
	}
	got := text(t, trace)
	assert.Contains(t, got, `
A step takes 10.0 ms (mean of 10 steps):
  compute          40.0%  4.00 ms
  exposed copies    0.0%        0
  idle: host wait  60.0%  6.00 ms  the host waited for a device, so it submitted late
Largest loss: 60.0% of the time, because the device runs dry while the host waits in Download for queue "compute" `+
		`in region "dot" (1 wait a step); try keeping results on the device`)
	assert.Regexp(t, `Group calls\n.*\n  group.Exchange +10 +10.0 ms +1.00 ms +40.0 ms +4.00 ms\n\nRegions`, got)
}
