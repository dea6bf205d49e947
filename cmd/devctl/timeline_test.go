package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/timeline"
)

// recordOneQueue records copies and kernels that cannot overlap.
func recordOneQueue(t *testing.T) string {
	cfg := config.Default()
	cfg.Backend, cfg.Host.Devices, cfg.Timeline.File = config.BackendHost, 1, filepath.Join(t.TempDir(), "run.json")
	m, err := devmgr.Open(cfg)
	require.NoError(t, err)
	d := m.Devices()[0]
	q, err := d.Queue("compute")
	require.NoError(t, err)
	program, err := d.Build(devmgr.Source{Go: map[string]devmgr.GoKernel{
		"wipe": devmgr.GoFunc(func(p devmgr.Part, data []byte) { clear(data[p.Lo[0]:min(p.Hi[0], len(data))]) }),
	}})
	require.NoError(t, err)
	kernel, err := program.Kernel("wipe")
	require.NoError(t, err)
	data, err := devmgr.Alloc[byte](q, 1<<20)
	require.NoError(t, err)
	pinned, err := devmgr.AllocPinned[byte](q, 1<<20)
	require.NoError(t, err)
	for range 3 {
		m.Step("step\x1b[2J")
		require.NoError(t, errors.Join(devmgr.Copy(q, data, pinned), q.Launch(kernel, devmgr.Range(data.Len()), data)))
	}
	require.NoError(t, errors.Join(data.Free(), pinned.Free(), m.Close()))
	return cfg.Timeline.File
}

func TestTimelineReportsOnARealRecording(t *testing.T) {
	path := recordOneQueue(t)
	r := decoded[object](t, devctl(t, nil, "timeline", path, "--json").exits(t, 0))
	assert.Len(t, r["steps"], 3)
	assert.Subset(t, objects(r["kernels"])[0], object{"name": "wipe", "count": 3.0})
	assert.Subset(t, objects(r["devices"])[0]["upload"], object{"count": 3.0, "bytes": float64(3 << 20)})
	assert.Equal(t, 0.0, r["overlap"])

	o := devctl(t, nil, "timeline", path, "--min-overlap", "50%").exits(t, exitFailure)
	assert.Contains(t, o.stdout, "wipe")
	assert.NotContains(t, o.stdout, "\x1b")
	assert.Contains(t, o.stderr, "50")
}

// hiddenCopy records a copy that a kernel hides wholly, and whatever more does.
func hiddenCopy(t *testing.T, more func(*timeline.Writer)) string {
	var file strings.Builder
	w := timeline.NewWriter(&file, timeline.Header{Rank: -1, Origin: time.Now()})
	w.Span(timeline.Span{Kind: timeline.KindKernel, End: time.Second})
	w.Span(timeline.Span{Kind: timeline.KindUpload, Queue: 1, End: time.Second})
	more(w)
	require.NoError(t, w.Close())
	return tempFile(t, "run.json", file.String())
}

func TestMinOverlapRefusesARecordingThatProvesNothing(t *testing.T) {
	devctl(t, nil, "timeline", hiddenCopy(t, func(*timeline.Writer) {}), "--min-overlap", "100").exits(t, 0)
	for says, flaw := range map[string]func(*timeline.Writer){
		"own work was not recorded": func(w *timeline.Writer) { w.UnseenWork(true) },
		"raise timeline.spans":      func(w *timeline.Writer) { w.Dropped(2, 0) },
		"failed or never ended":     func(w *timeline.Writer) { w.Dropped(2, 2) },
	} {
		o := devctl(t, nil, "timeline", hiddenCopy(t, flaw), "--min-overlap", "1").exits(t, exitFailure)
		assert.Regexp(t, "cannot judge overlap: .*"+says, o.stderr)
		assert.Equal(t, strings.Contains(says, "timeline.spans"), strings.Contains(o.stdout, "timeline.spans"), o)
	}
}

func TestTimelineTellsOfTheOtherRanksFiles(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", "0")
	t.Setenv("OMPI_COMM_WORLD_SIZE", "2")
	path := recordOneQueue(t)
	first := strings.Replace(path, "run.json", "run.rank0.json", 1)
	assert.Contains(t, devctl(t, nil, "timeline", path).exits(t, exitFailure).stderr, "but there is "+first)
	assert.Contains(t, devctl(t, nil, "timeline", first).exits(t, 0).stdout, "only 1 of the job's 2 ranks")
}

func TestTimelineReplacesOnlyItsOwnPages(t *testing.T) {
	path, other := recordOneQueue(t), recordOneQueue(t)
	page, recorded, otherRecorded := path+".html", contentOf(t, path), contentOf(t, other)
	for range 2 {
		devctl(t, nil, "timeline", path, "--html", page).exits(t, 0)
		assert.Contains(t, contentOf(t, page), "wipe")
	}
	alias := path + ".link"
	require.NoError(t, os.Link(path, alias))
	assert.Contains(t, devctl(t, nil, "timeline", path, "--html", alias, "--force").exits(t, 1).stderr, "would replace")
	assert.Contains(t, devctl(t, nil, "timeline", "--html", other, path).exits(t, 1).stderr, "not a timeline page")
	assert.Equal(t, recorded, contentOf(t, path))
	assert.Equal(t, otherRecorded, contentOf(t, other))
	devctl(t, nil, "timeline", path, "--html", other, "--force").exits(t, 0)
	assert.Equal(t, contentOf(t, page), contentOf(t, other))
}

func TestTimelineRefusesAForeignFileAndWritesNoPage(t *testing.T) {
	path := tempFile(t, "run.json", smallTrace)
	assert.Contains(t, devctl(t, nil, "timeline", path, "--html", path+".html").exits(t, 1).stderr, "run.json")
	assert.NoFileExists(t, path+".html")
}
