package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var testHeader = Header{Rank: 3, Host: "node7", PID: 4242, Origin: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)}

func record(t require.TestingT, h Header, spans ...Span) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, h)
	for _, s := range spans {
		w.Span(s)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

// anySpan draws spans that a file keeps unchanged, with times below limit.
func anySpan(limit time.Duration) *rapid.Generator[Span] {
	moment := rapid.Map(rapid.Int64Range(0, int64(limit/2)), func(n int64) time.Duration { return time.Duration(n) })
	return rapid.Custom(func(t *rapid.T) Span {
		s := Span{
			Device: rapid.IntRange(0, 1).Draw(t, "device"), Queue: rapid.IntRange(0, 2).Draw(t, "queue"),
			Kind: Kind(rapid.IntRange(int(KindKernel), int(KindRegion)).Draw(t, "kind")),
			Name: rapid.StringN(1, 8, -1).Draw(t, "name"), Cause: Cause(rapid.IntRange(0, 3).Draw(t, "cause")),
			Start: moment.Draw(t, "start"), Submitted: moment.Draw(t, "submitted"),
			Bytes: rapid.Int64Range(0, 1<<55).Draw(t, "bytes"),
		}
		s.End = s.Start + moment.Draw(t, "length")
		if s.Kind.namedByUser() {
			s.Device, s.Queue = AllDevices, HostLane
		}
		return s
	})
}

func TestSpansSurviveAFileToTheNanosecond(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spans := rapid.SliceOfN(anySpan(14*24*time.Hour), 1, 40).Draw(t, "spans")
		file := record(t, testHeader, spans...)
		require.True(t, json.Valid(file))
		got, err := Read(bytes.NewReader(file))
		require.NoError(t, err)
		assert.Equal(t, spans, got.Spans)
		assert.Equal(t, testHeader, got.Header)
		assert.False(t, got.Truncated)
	})
}

func TestOddSpansAreWrittenInAFormThatReads(t *testing.T) {
	got, err := Read(bytes.NewReader(record(t, Header{},
		Span{Kind: KindKernel, Name: "\xff\x00\"\\\n", Start: -1500, End: -2},
		Span{Kind: KindFill, Start: 9, End: 4, Submitted: -1},
		Span{Kind: KindStep, Device: 5, Queue: 5, Name: "s"},
	)))
	require.NoError(t, err)
	assert.Equal(t, []Span{
		{Kind: KindKernel, Name: "\ufffd\x00\"\\\n", Start: -1500, End: -2},
		{Kind: KindFill, Name: "fill", Start: 9, End: 9},
		{Kind: KindStep, Device: AllDevices, Queue: HostLane, Name: "s"},
	}, got.Spans)
}

func TestAnInvalidSpanIsReportedAndLosesNoOther(t *testing.T) {
	for want, bad := range map[string]Span{
		"Kind(0)":               {},
		"Cause(9)":              {Kind: KindWait, Cause: 9},
		"-4 bytes":              {Kind: KindCopy, Bytes: -4},
		"device -1 is negative": {Kind: KindKernel, Device: AllDevices},
	} {
		var out bytes.Buffer
		w := NewWriter(&out, testHeader)
		w.Span(bad)
		w.Span(Span{Kind: KindKernel})
		assert.ErrorContains(t, w.Close(), want)
		got, err := Read(&out)
		require.NoError(t, err)
		assert.Len(t, got.Spans, 1)
	}
}

func TestAFileIsValidJSONAtEveryMoment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.json")
	f, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	current := func() *Trace {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, json.Valid(content))
		got, err := ReadFile(path)
		require.NoError(t, err)
		return got
	}

	w := NewWriter(f, testHeader)
	assert.True(t, current().Truncated)
	for range 2000 {
		w.Span(Span{Kind: KindKernel})
	}
	assert.Greater(t, len(current().Spans), 1000, "the writer holds only a bounded amount")
	require.NoError(t, w.Flush())
	assert.Len(t, current().Spans, 2000)
	assert.True(t, current().Truncated)

	require.NoError(t, w.Close())
	w.Span(Span{Kind: KindKernel})
	assert.ErrorContains(t, w.Flush(), "closed")
	require.NoError(t, w.Close())
	assert.Len(t, current().Spans, 2000)
	assert.False(t, current().Truncated)
}

func TestFilesThatCannotRewindGetValidJSON(t *testing.T) {
	write := func(t *testing.T, f *os.File) {
		w := NewWriter(f, testHeader)
		for range 2 {
			w.Span(Span{Kind: KindKernel})
			require.NoError(t, w.Flush())
		}
		require.NoError(t, errors.Join(w.Close(), f.Close()))
	}
	t.Run("append only", func(t *testing.T) {
		f, err := os.OpenFile(filepath.Join(t.TempDir(), "run.json"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		require.NoError(t, err)
		write(t, f)
		content, err := os.ReadFile(f.Name())
		require.NoError(t, err)
		assert.True(t, json.Valid(content), "%s", content)
	})
	t.Run("pipe", func(t *testing.T) {
		r, f, err := os.Pipe()
		require.NoError(t, err)
		write(t, f)
		content, err := io.ReadAll(r)
		require.NoError(t, errors.Join(err, r.Close()))
		assert.True(t, json.Valid(content), "%s", content)
	})
}

func TestAFailedWriteIsReportedFromThenOn(t *testing.T) {
	full := errors.New("disk full")
	r, out := io.Pipe()
	require.NoError(t, r.CloseWithError(full))
	w := NewWriter(out, testHeader)
	assert.ErrorIs(t, w.Flush(), full)
	for range 5000 {
		w.Span(Span{Kind: KindKernel})
	}
	assert.Less(t, len(w.buf), flushAt)
	assert.ErrorIs(t, w.Close(), full)
}

func TestSlicesOfAThreadNestAsViewersRequire(t *testing.T) {
	type slice struct {
		Ph       string
		Pid, Tid int
		Ts, Dur  float64
	}
	rapid.Check(t, func(t *rapid.T) {
		spans := rapid.SliceOfN(anySpan(200), 0, maxThreadsPerLane).Draw(t, "spans")
		for i := range spans {
			s := &spans[i]
			s.Kind, s.Device = max(s.Kind, KindHostWait), 0
			s.Start, s.End = s.Start*time.Microsecond, s.End*time.Microsecond
		}
		var file struct{ TraceEvents []slice }
		require.NoError(t, json.Unmarshal(record(t, testHeader, spans...), &file))
		for _, a := range file.TraceEvents {
			for _, b := range file.TraceEvents {
				if a.Ph == "X" && b.Ph == "X" && a.Tid == b.Tid {
					require.False(t, a.Ts < b.Ts && b.Ts < a.Ts+a.Dur && a.Ts+a.Dur < b.Ts+b.Dur, "%v crosses %v", a, b)
				}
			}
		}
	})
}

func TestNestedRegionsShareOneThread(t *testing.T) {
	var spans []Span
	for i := range time.Duration(500) {
		spans = append(spans, Span{Kind: KindRegion, Start: 10 * i, End: 10*i + 5})
	}
	spans = append(spans, Span{Kind: KindRegion, End: 5000})
	assert.Equal(t, 1, strings.Count(string(record(t, testHeader, spans...)), threadEvent))
}

func TestWritingDoesNotAllocate(t *testing.T) {
	w := NewWriter(io.Discard, testHeader)
	var now time.Duration
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for range 1000 {
			now += 10
			for kind := KindKernel; kind <= KindRegion; kind++ {
				w.Span(Span{Kind: kind, Name: "é", Start: now, End: now + 5, Submitted: 1, Bytes: 8, Cause: CausePool})
			}
			w.Memory(Sample{At: now})
			w.Dropped(int64(now), 0)
		}
	}))
	require.NoError(t, w.Close())
}

func BenchmarkWriteSpan(b *testing.B) {
	s := Span{Kind: KindKernel, Name: "stencil", Start: 123456789, End: 123459999, Submitted: 123450001}
	b.Run("Writer", func(b *testing.B) {
		w := NewWriter(io.Discard, testHeader)
		for b.Loop() {
			w.Span(s)
		}
	})
	b.Run("encoding/json", func(b *testing.B) {
		enc := json.NewEncoder(io.Discard)
		for b.Loop() {
			if err := enc.Encode(&s); err != nil {
				b.Fatal(err)
			}
		}
	})
}
