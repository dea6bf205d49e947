package timelinepage

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/timeline"
)

//go:embed testdata/probe.js
var probe string

const kernelColour = "#3b6fd4"

// visit is what the probe saw.
type visit struct {
	Errors []string
	Text   string
	Markup int
	Steps  map[string]struct {
		From, To   float64
		Rectangles int
		Arrows     int
		Colour     string
		Tip        []string
	}
}

func browse(t *testing.T, fragment string, traces ...*timeline.Trace) visit {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs chromium: %v", err)
		t.Skip("chromium is not installed")
	}
	dir := t.TempDir()
	page := url.URL{Scheme: "file", Path: filepath.Join(dir, "page.html"), Fragment: fragment}
	probed := strings.Replace(render(t, traces...), "<title>", "<script>"+probe+"</script><title>", 1)
	require.NoError(t, os.WriteFile(page.Path, []byte(probed), 0o600))

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--window-size=1280,900", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to run as root with it
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, page.String())...)
	cmd.Stderr, cmd.WaitDelay = &complaints, time.Minute
	dom, err := cmd.Output()
	require.NoError(t, err, complaints.String())

	result := regexp.MustCompile(`RESULT:(%7B.*):END`).FindSubmatch(dom)
	require.NotNil(t, result, "the page's script did not finish:\n%s", &complaints)
	decoded, err := url.PathUnescape(string(result[1]))
	require.NoError(t, err)
	var v visit
	require.NoError(t, json.Unmarshal([]byte(decoded), &v))
	require.Empty(t, v.Errors)
	return v
}

func TestThePageZoomsPansAndShowsMarkupAsText(t *testing.T) {
	v := browse(t, "from=20&to=80", &timeline.Trace{
		Header: timeline.Header{Host: markupName}, Path: markupName,
		Devices: []timeline.Device{{Name: markupName, Queues: []timeline.Queue{{Name: markupName}}}},
		Memory:  []timeline.Sample{{At: ms, Live: 1, Reserved: 2}},
		Spans: []timeline.Span{
			{Device: timeline.AllDevices, Kind: timeline.KindStep, Name: markupName, End: 100 * ms},
			{Kind: timeline.KindKernel, Name: markupName, Start: 40 * ms, End: 60 * ms, Submitted: 35 * ms},
			{Queue: 1, Kind: timeline.KindUpload, Name: "upload", Start: 30 * ms, End: 50 * ms, Bytes: 1 << 20},
		},
	})
	viewOf := func(step string) []float64 { return []float64{v.Steps[step].From, v.Steps[step].To} }

	assert.Equal(t, []float64{20, 80}, viewOf("open"))
	assert.Equal(t, kernelColour, v.Steps["open"].Colour)
	assert.Equal(t, []string{
		markupName, "Kind", "kernel", "Where", "device 0, " + markupName, "Start", "40.000 ms", "Duration", "20 ms",
		"Queued for", "5 ms", "Step", markupName,
	}, v.Steps["hover"].Tip)
	assert.InDeltaSlice(t, []float64{37.8, 62.2}, viewOf("wheel"), 0.1)
	assert.Greater(t, v.Steps["drag"].From, v.Steps["wheel"].From)
	assert.Equal(t, []float64{39, 61}, viewOf("double-click"))
	assert.Equal(t, []float64{0, 100}, viewOf("fit"))
	assert.Equal(t, []float64{25, 75}, viewOf("plus"))

	assert.Zero(t, v.Markup)
	for _, want := range []string{markupName, "50.0% of copy time", "copy exposed", "memory live"} {
		assert.Contains(t, v.Text, want)
	}
}

func TestAFrameOf100000SpansCostsOnlyItsPixels(t *testing.T) {
	slow.Test(t)
	var trace timeline.Trace
	for i := range time.Duration(100_000) {
		trace.Spans = append(trace.Spans, timeline.Span{Kind: timeline.KindKernel, Start: i * ms, End: i*ms + ms})
	}
	v := browse(t, "from=nonsense", &trace)
	assert.InDelta(t, 100_000, v.Steps["open"].To, 0)
	assert.Equal(t, kernelColour, v.Steps["open"].Colour)
	assert.Less(t, v.Steps["fit"].Rectangles, 1500)
	assert.Positive(t, v.Steps["fit"].Rectangles)
	assert.Contains(t, v.Steps["hover"].Tip, "1 ms")
	assert.InDelta(t, 1.1, v.Steps["double-click"].To-v.Steps["double-click"].From, 1e-6)
}

func TestAnEmptyRecordingMakesAWorkingPage(t *testing.T) {
	assert.Contains(t, browse(t, "", &timeline.Trace{Truncated: true}).Text, "never closed")
}

func TestAWaitHasAnArrowAndNamesItsCause(t *testing.T) {
	v := browse(t, "", &timeline.Trace{Spans: []timeline.Span{
		{Kind: timeline.KindWait, Name: "wait", End: 60 * ms, Awaited: timeline.Point{Device: 1, Seq: 2}},
		{Device: 1, Kind: timeline.KindKernel, Name: "awaited", End: 60 * ms, Seq: 1},
		{Device: 1, Kind: timeline.KindKernel, Name: "later", Start: 60 * ms, End: 100 * ms, Seq: 3},
	}})
	assert.Contains(t, v.Steps["hover"].Tip, "awaited on device 1, queue 0")
	assert.Equal(t, 1, v.Steps["fit"].Arrows)
	assert.Contains(t, v.Text, "compute 100.0%")
}
