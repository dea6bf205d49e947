package timeline

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// Users keep files of format version 1 and parse reports, so these two must never be regenerated.
var (
	//go:embed testdata/version1.json
	sampleFile string
	//go:embed testdata/version1.report.json
	sampleReport string
)

const us = time.Microsecond

// span has the fields of the first release.
func span(device, queue int, kind Kind, name string, start, end, submitted time.Duration, bytes int64, c Cause) Span {
	return Span{
		Device: device, Queue: queue, Kind: kind, Name: name, Start: start, End: end, Submitted: submitted,
		Bytes: bytes, Cause: c,
	}
}

var sample = Trace{
	Header: testHeader,
	Devices: []Device{
		{ID: 0, Name: "first", Queues: []Queue{{0, "compute"}, {1, "copy"}}},
		{ID: 1, Name: "second", Queues: []Queue{{ID: 4}}},
	},
	Spans: []Span{
		span(0, HostLane, KindGrowth, "growth", 1*us, 9*us, 0, 1<<21, CauseNone),
		span(0, 1, KindUpload, "upload", 20*us, 60*us, 11*us, 400_000, CauseStaging),
		span(0, 0, KindFill, "fill", 20*us, 25*us, 12*us, 4096, CauseNone),
		span(0, 0, KindKernel, "stencil<float>", 30*us, 50*us, 13*us, 0, CauseNone),
		span(0, 0, KindWait, "wait", 50*us, 60*us, 14*us, 0, CauseEvent),
		span(0, 0, KindReplay, "replay", 60*us, 80*us, 15*us, 0, CauseNone),
		span(0, 0, KindHostWait, "Sync", 16*us, 85*us, 0, 0, CauseNone),
		span(0, 0, KindDownload, "download", 90*us, 100*us, 86*us, 200_000, CauseNone),
		span(1, 4, KindWait, "wait", 20*us, 30*us, 0, 0, CausePool),
		span(1, 4, KindCopy, "copy", 30*us, 40*us, 0, 1_000_000, CauseNone),
		span(1, 4, KindForeign, "gemm", 40*us, 60*us, 0, 0, CauseNone),
		span(AllDevices, HostLane, KindRegion, "halo", 11*us+1, 15*us+250, 0, 0, CauseNone),
		span(AllDevices, HostLane, KindStep, "solve", 10*us, 110*us, 0, 0, CauseNone),
	},
	Memory:  []Sample{{0, 9 * us, 1 << 20, 1 << 21, 100, 4096}},
	Dropped: 7,
}

func mustRead(t *testing.T, content string) *Trace {
	t.Helper()
	got, err := Read(strings.NewReader(content))
	require.NoError(t, err)
	return got
}

func TestVersion1FilesStillRead(t *testing.T) {
	got := mustRead(t, sampleFile)
	assert.Equal(t, &sample, got)
	report, err := json.Marshal(Analyze(got))
	require.NoError(t, err)
	var released, now any
	require.NoError(t, errors.Join(json.Unmarshal([]byte(sampleReport), &released), json.Unmarshal(report, &now)))
	dropNewKeys(now, released)
	assert.Equal(t, released, now)
}

func dropNewKeys(now, released any) {
	switch now := now.(type) {
	case map[string]any:
		old, _ := released.(map[string]any)
		for key := range now {
			if _, had := old[key]; had {
				dropNewKeys(now[key], old[key])
			} else {
				delete(now, key)
			}
		}
	case []any:
		old, _ := released.([]any)
		for i := range min(len(now), len(old)) {
			dropNewKeys(now[i], old[i])
		}
	}
}

func TestAFileThatPowerShellRedirectedStillReads(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleFile)
	require.NoError(t, err)
	assert.Equal(t, &sample, mustRead(t, wide))
}

func writeSample(out io.Writer) error {
	w := NewWriter(out, sample.Header)
	w.Device(0, "first")
	w.Queue(0, 0, "compute")
	w.Queue(0, 1, "copy")
	w.Memory(sample.Memory[0])
	w.Dropped(2, 0)
	for _, s := range sample.Spans {
		w.Span(s)
	}
	w.Device(1, "second")
	w.Dropped(7, 0)
	w.Dropped(7, 0)
	return w.Close()
}

func TestTheWriterStillWritesVersion1(t *testing.T) {
	var out strings.Builder
	require.NoError(t, writeSample(&out))
	assert.JSONEq(t, sampleFile, out.String())
}

func TestAFileCutAtAnyByteKeepsEveryWholeSpan(t *testing.T) {
	headerEnd := strings.Index(sampleFile, "}}") + 2
	for n := range strings.Index(sampleFile, endEvent) {
		cut := sampleFile[:n]
		got, err := Read(strings.NewReader(cut))
		if n < headerEnd {
			require.Error(t, err, "cut at %d", n)
			continue
		}
		require.NoError(t, err, "cut at %d", n)
		whole := strings.Count(cut[:strings.LastIndex(cut, "}}")], `"ph":"X"`)
		require.Equal(t, sample.Spans[:whole], append([]Span{}, got.Spans...), "cut at %d", n)
		require.True(t, got.Truncated)
	}
}

func gzipped(t *testing.T, content string) string {
	var out strings.Builder
	z := gzip.NewWriter(&out)
	_, err := io.WriteString(z, content)
	require.NoError(t, errors.Join(err, z.Close()))
	return out.String()
}

func TestWhatACrashLeavesBehindReadsAsTruncated(t *testing.T) {
	open := sampleFile[:strings.LastIndex(sampleFile, "},")+1]
	zipped := gzipped(t, open)
	for name, content := range map[string]string{
		"unwritten blocks":       open + strings.Repeat("\x00", 5000),
		"one byte overwritten":   open + "," + closing[1:],
		"two bytes overwritten":  open + ",\n" + closing[2:],
		"gzip without its check": zipped[:len(zipped)-4],
	} {
		got := mustRead(t, content)
		assert.True(t, got.Truncated, name)
		assert.Equal(t, sample.Spans, got.Spans, name)
	}
}

func TestFilesThatOtherToolsHaveRewrittenStillRead(t *testing.T) {
	var generic any
	require.NoError(t, json.Unmarshal([]byte(sampleFile), &generic))
	indented, err := json.MarshalIndent(generic, "", "\t")
	require.NoError(t, err)
	for name, content := range map[string]string{
		"sorted and indented": string(indented),
		"Windows":             "\ufeff" + strings.ReplaceAll(sampleFile, "\n", "\r\n"),
		"gzip":                gzipped(t, sampleFile),
		"more keys":           `{"otherData":{"a":[1]},` + sampleFile[1:],
		"more events":         strings.Replace(sampleFile, "}},", `}},{"ph":"i","args":{"bytes":"many"}},`, 1),
	} {
		assert.Equal(t, &sample, mustRead(t, content), name)
	}
}

func TestBadFilesGetAnErrorThatNamesTheCause(t *testing.T) {
	edit := func(from, to string) string {
		require.Contains(t, sampleFile, from)
		return strings.Replace(sampleFile, from, to, 1)
	}
	for _, c := range []struct{ content, want string }{
		{"", "the file is empty"},
		{"size,time\n1,2\n", "not a gpuyard timeline"},
		{"\x7fELF\x02\x00", "not a gpuyard timeline"},
		{`[{"ph":"X"}]`, "not a gpuyard timeline"},
		{`{"devices":[]}`, "it has no trace events"},
		{`{"traceEvents":7}`, "is not a list"},
		{`{"traceEvents":[{"ph":"X","pid":"GPU 0"}]}`, "open other tools' traces in Perfetto"},
		{"\x1f\x8bnot really gzip", "damaged gzip"},
		{edit(`"version":1,"rank":3`, `"version":2,"rank":[]`), "format version 2"},
		{edit(`"version":1,`, ""), "no format version"},
		{edit(`"rank":3`, `"rank":"3"`), `"args.rank"`},
		{edit("2026-01-02", "02/01/2026"), "RFC 3339"},
		{edit(`"dur":40`, `"dur":4x`), "event 11, after byte"},
		{edit(`"dur":40`, `"dur":"40"`), `"dur" has the wrong type`},
		{edit(`"dur":40`, `"dur":-40`), `"dur" is negative`},
		{edit(`"dur":40`, `"dur":1e300`), "over ten years"},
		{edit(`"dur":40,`, ""), `it has no "dur"`},
		{edit(`"ts":20,`, `"ts":null,`), `it has no "ts"`},
		{edit(`"bytes":4096`, `"bytes":-1`), `"bytes" is negative`},
		{edit(`"queue":-1,`, ""), `it has no "queue"`},
		{edit(`"cat":"fill"`, `"cat":"Fill"`), `"cat" is "Fill"`},
		{edit(`"cause":"pool"`, `"cause":"luck"`), `"cause" is "luck"`},
		{edit(`"gemm","pid":3`, `"gemm","pid":0`), `"pid" is 0`},
		{edit("}},", "}},42,"), `no "ph"`},
		{edit(endEvent, headerEvent), "a second recording"},
		{sampleFile + sampleFile, "keep each recording in its own file"},
	} {
		_, err := Read(strings.NewReader(c.content))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestAFailedReadIsNotMistakenForACut(t *testing.T) {
	broken := errors.New("stale file handle")
	for _, n := range []int{0, 1000, len(sampleFile)} {
		_, err := Read(io.MultiReader(strings.NewReader(sampleFile[:n]), iotest.ErrReader(broken)))
		assert.ErrorIs(t, err, broken)
	}
}

func TestRanksAreSortedAndPutOnOneClock(t *testing.T) {
	save := func(name string, h Header) string {
		path := filepath.Join(t.TempDir(), name)
		content := record(t, h, Span{Kind: KindKernel, Start: 10, End: 20, Submitted: 5}, Span{Kind: KindFill})
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	early := save("early.json", Header{Rank: 1, Origin: testHeader.Origin})
	late := save("late.json", Header{Rank: 0, Origin: testHeader.Origin.Add(1000)})

	traces, err := ReadFiles(early, late)
	require.NoError(t, err)
	assert.Equal(t, late, traces[0].Path)
	assert.Equal(t, testHeader.Origin, traces[0].Origin)
	assert.Equal(t, []Span{
		{Kind: KindKernel, Name: "kernel", Start: 1010, End: 1020, Submitted: 1005},
		{Kind: KindFill, Name: "fill", Start: 1000, End: 1000},
	}, traces[0].Spans)
	assert.Equal(t, time.Duration(10), traces[1].Spans[0].Start)

	_, err = ReadFiles(early, late, early)
	assert.ErrorContains(t, err, "early.json are the same recording")
	_, err = ReadFiles(early, save("far.json", Header{Origin: testHeader.Origin.AddDate(400, 0, 0)}))
	assert.ErrorContains(t, err, "far.json began over ten years after")
	_, err = ReadFiles(early, late+".missing")
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = ReadFiles()
	assert.ErrorContains(t, err, "no files")
}

func FuzzWhateverReadsCanBeAnalysed(f *testing.F) {
	f.Add([]byte(sampleFile))
	header := sampleFile[:strings.Index(sampleFile, "}}")+2]
	for line := range strings.Lines(sampleFile) {
		f.Add([]byte(header + "," + line))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		trace, err := Read(bytes.NewReader(content))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "timeline: "))
			return
		}
		report := Analyze(trace)
		requireConsistent(t, report)
		_, err = json.Marshal(report)
		require.NoError(t, err)
	})
}

func BenchmarkRead(b *testing.B) {
	file := record(b, testHeader, pipeline(10_000)...)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		if _, err := Read(bytes.NewReader(file)); err != nil {
			b.Fatal(err)
		}
	}
}
