package trace

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// The log as the first release writes it. Later releases must read it alike, so do not edit it.
	//go:embed testdata/v1-events.csv
	sampleEvents string
	//go:embed testdata/lifetimes.csv
	sampleLifetimes string
	// Made up to follow RMM's format; not the log of a real run.
	//go:embed testdata/rmm.csv
	sampleRMM string
)

const (
	eventsHeader    = "op,id,size,stream\n"
	lifetimesHeader = "id,lower,upper,size\n"
	rmmHeader       = "Time,Action,Pointer,Size,Stream\n"
)

func mustRead(t *testing.T, text string) Trace {
	t.Helper()
	trace, err := Read(strings.NewReader(text), "sample.csv")
	require.NoError(t, err, text)
	return trace
}

func TestALogFromTheFirstReleaseStillReadsAlike(t *testing.T) {
	assert.Equal(t, Trace{
		Format: FormatEvents, Buffers: 4, Streams: 2, PeakLive: 5<<30 + 4096,
		Events: []Event{
			{false, 0, 0, 1 << 20}, {false, 1, 1, 4096}, {true, 0, 0, 1 << 20}, {false, 2, 1, 5 << 30},
			{false, 3, 0, 0}, {true, 1, 0, 4096}, {true, 3, 0, 0},
		},
	}, mustRead(t, sampleEvents))
}

func TestWithinATickFreesComeFirstAndThenRowOrder(t *testing.T) {
	assert.Equal(t, Trace{
		Format: FormatLifetimes, Buffers: 4, Streams: 1, PeakLive: 5<<30 + 1<<20 + 4096, Skipped: 1,
		Events: []Event{
			{false, 0, 0, 1 << 20}, {false, 1, 0, 512},
			{true, 1, 0, 512}, {false, 2, 0, 4096}, {false, 3, 0, 5 << 30},
			{true, 2, 0, 4096},
			{true, 0, 0, 1 << 20}, {true, 3, 0, 5 << 30},
		},
	}, mustRead(t, sampleLifetimes+"empty,2,2,64\n"))
}

func TestAnRMMLogMayReuseAddressesAndFreeWhatItNeverAllocated(t *testing.T) {
	want := Trace{
		Failures: []Failure{{Line: 5, After: 2, Size: 99999999999, Live: 1052672}},
		Format:   FormatRMM, Buffers: 3, Streams: 2, PeakLive: 1<<20 + 4096, Skipped: 3,
		Events: []Event{{false, 0, 0, 1 << 20}, {false, 1, 1, 4096}, {true, 0, 0, 1 << 20}, {false, 2, 1, 2048}},
	}
	assert.Equal(t, want, mustRead(t, sampleRMM))
	withoutThread := strings.NewReplacer("Thread,", "", "4211,", "", "4212,", "").Replace(sampleRMM)
	assert.Equal(t, want, mustRead(t, withoutThread))
}

func TestARefusalIsFatalIfNothingWasAllocatedAfterIt(t *testing.T) {
	log := mustRead(t, eventsHeader+"refused,0,9,0\nalloc,1,8,0\nrefused,0,7,0\nfree,1,8,0\n")
	assert.Equal(t, []Failure{{Line: 2, Size: 9}, {Line: 4, After: 1, Size: 7, Live: 8, Fatal: true}}, log.Failures)
	assert.Zero(t, log.Skipped)
}

func TestAFreeNeedNotRepeatTheSize(t *testing.T) {
	assert.Equal(t, Event{Free: true, Size: 64}, mustRead(t, eventsHeader+"alloc,a,64,0\nfree,a,,0\n").Events[1])
}

func TestPublicTracesHaveTheirKnownEventsAndPeaks(t *testing.T) {
	directory := filepath.Join("..", "..", "..", "shared", "traces")
	if _, err := os.Stat(directory); err != nil {
		t.Skip("the public traces are not beside this checkout")
	}
	for name, want := range map[string][2]int64{
		"somas_resnet50.csv":         {2084, 1515472556},
		"somas_pangu_2.6B.csv":       {37384, 5530099775},
		"somas_bert_large.csv":       {21488, 4310278401},
		"lm_medium_128_training.csv": {12393, 5221560324},
		"alexnet_train.csv":          {386, 1443669632},
	} {
		trace, err := ReadFile(filepath.Join(directory, name))
		require.NoError(t, err)
		assert.Equal(t, want, [2]int64{int64(len(trace.Events)), trace.PeakLive}, name)
		requireConsistent(t, trace)
	}
}

var mistakes = []struct{ text, want string }{
	{"", "sample.csv: the file is empty"},
	{"name,age\nx,1\n", "sample.csv: no header"},
	{strings.Repeat("title\n", MaxTitleLines+1) + sampleEvents, "no header in the first 101 lines"},
	{"\x1f\x8b\x08", "unpack it"},
	{"\x80\x04\x95\x10\x00\x00\x00\x00\x00\x00\x00}\x94(\x8c\x08segments", "PyTorch memory snapshot"},
	{`{"traceEvents":[`, "which devctl timeline reads"},
	{"{\n  \"schemaVersion\": 1", "this is JSON"},
	{eventsHeader + "refused,0,,0\n", ":2: size is missing"},
	{"PK\x03\x04", "save it as CSV"},
	{"title\nop,id,bytes,stream\n", ":2: the header lacks size"},
	{"op,id,size,Size,stream\n", ":1: the header has two columns called size"},
	{"title\n\n" + eventsHeader + "\n# note\nmalloc,1,8,0\n", `:6: unknown op "malloc"`},
	{eventsHeader + "alloc,1,8\n", ":2: stream is missing"},
	{eventsHeader + "alloc,1,,0\n", ":2: size is missing"},
	{eventsHeader + "alloc,1,1,024,0\n", ":2: the row has 5 fields"},
	{eventsHeader + "alloc,1,\"8,0\nalloc,2,8,0\n", ":2: extraneous or missing"},
	{eventsHeader + "alloc,1,-8,0\n", ":2: size -8 is negative"},
	{eventsHeader + "alloc,1,8KiB,0", `:2: size "8KiB" is not a whole number`},
	{eventsHeader + "alloc,1,1.5,0\n", "not a whole number"},
	{eventsHeader + "alloc,1,1.2345E+03,0\n", "not a whole number"},
	{eventsHeader + "alloc,1,1.07E+09,0\n", "may have lost digits"},
	{eventsHeader + "alloc,1,4.000,0\n", "could be 4 or 4000"},
	{eventsHeader + "alloc,1,9223372036854775808,0\n", "does not fit"},
	{eventsHeader + "alloc,1,9223372036854775807,0\nalloc,2,1,0\n", ":3: a further 1 bytes"},
	{eventsHeader + "alloc,1,8,0\nalloc,1,8,0\n", `:3: "1" is allocated again while still live from line 2`},
	{eventsHeader + "alloc,1,8,0\nfree,1,8,0\nfree,1,8,0\n", `:4: "1" is freed but is not live`},
	{eventsHeader + "alloc,1,8,0\nfree,1,9,0\n", ":3: \"1\" is freed with size 9, but line 2 allocated 8"},
	{lifetimesHeader + "0,3,2,8\n", ":2: upper, 2, is below lower, 3"},
	{lifetimesHeader + "0,0,1,8\n0,1,2,8\n", `:3: id "0" is on line 2 too`},
	{lifetimesHeader + "0,0,1,8\nTotal,0,1,8\n", ":3: \"Total\" looks like a spreadsheet's row of totals"},
	{lifetimesHeader + "0,0,1", ":2: size is missing"},
	{rmmHeader + "0,allocate,here,8,0\n", `:2: pointer "here" is not a hexadecimal address`},
	{rmmHeader + "0,resize,0x10,8,0\n", `:2: unknown action "resize"`},
}

func TestEachMistakeGetsItsLineAndItsCause(t *testing.T) {
	for _, c := range mistakes {
		_, err := Read(strings.NewReader(c.text), "sample.csv")
		assert.ErrorContains(t, err, c.want, c.text)
	}
}

func TestAFailedReadIsNotTakenForTheEndOfTheLog(t *testing.T) {
	failure := errors.New("disk failed")
	_, err := Read(io.MultiReader(strings.NewReader(eventsHeader+"alloc,1"), iotest.ErrReader(failure)), "sample.csv")
	assert.ErrorIs(t, err, failure)
	_, err = ReadFile(filepath.Join(t.TempDir(), "absent.csv"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

// requireConsistent checks what replaying relies on.
func requireConsistent(t *testing.T, trace Trace) {
	t.Helper()
	sizes := map[int]int64{}
	var buffers, streams int
	var live, peak int64
	for i, e := range trace.Events {
		size, isLive := sizes[e.Buffer]
		valid := e.Size >= 0 && e.Stream >= 0 && e.Stream <= streams
		if e.Free {
			valid = valid && isLive && size == e.Size
			delete(sizes, e.Buffer)
			live -= e.Size
		} else {
			valid = valid && e.Buffer == buffers
			sizes[e.Buffer] = e.Size
			buffers++
			live += e.Size
		}
		if !valid {
			require.Failf(t, "inconsistent event", "event %d is %+v", i, e)
		}
		streams, peak = max(streams, e.Stream+1), max(peak, live)
	}
	require.Equal(t, buffers, trace.Buffers)
	require.Equal(t, streams, trace.Streams)
	require.Equal(t, peak, trace.PeakLive)
}

func FuzzAnAcceptedTraceCanBeReplayed(f *testing.F) {
	for _, sample := range []string{sampleEvents, sampleLifetimes, sampleRMM} {
		f.Add(sample)
	}
	for _, c := range mistakes {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Read(strings.NewReader(text), "sample.csv")
		if err != nil {
			require.Regexp(t, `^trace: sample\.csv:`, err.Error())
			return
		}
		requireConsistent(t, trace)
	})
}

// BenchmarkRead shows how reading scales: the time for a row should barely change with ten times the rows.
func BenchmarkRead(b *testing.B) {
	for _, rows := range []int{40_000, 400_000} {
		events, lifetimes := []byte(eventsHeader), []byte(lifetimesHeader)
		for i := range rows {
			events = fmt.Appendf(events, "alloc,%d,4096,%d\n", i, i%16)
			start := i * 7919 % rows
			lifetimes = fmt.Appendf(lifetimes, "%d,%d,%d,4096\n", i, start, start+1+i%1000)
		}
		for format, text := range map[string]string{FormatEvents: string(events), FormatLifetimes: string(lifetimes)} {
			b.Run(fmt.Sprintf("%s/%d", format, rows), func(b *testing.B) {
				for b.Loop() {
					_, err := Read(strings.NewReader(text), format)
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
			})
		}
	}
}

func TestUTF16WithNoMarkIsRefusedByName(t *testing.T) {
	_, err := Read(strings.NewReader(strings.Join(strings.Split(eventsHeader, ""), "\x00")), "t.csv")
	assert.ErrorContains(t, err, "UTF-16 with no byte-order mark; save it as UTF-8")
}
