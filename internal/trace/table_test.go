package trace

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestHowATraceWasSavedMakesNoDifference(t *testing.T) {
	replace := func(pattern, with string) func(string) string {
		return func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, with) }
	}
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			require.NoError(t, err)
			return text
		}
	}
	for name, save := range map[string]func(string) string{
		"byte-order mark":   replace(`\A`, "\ufeff"),
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"CRLF":              replace(`\n`, "\r\n"),
		"CR":                replace(`\n`, "\r"),
		"no final line end": strings.TrimSpace,
		"zeros at the end":  replace(`\z`, "\x00\x00\x00"),
		"semicolons":        replace(`,`, ";"),
		"tabs":              replace(`,`, "\t"),
		"spaces":            replace(`,`, " , "),
		"capitals":          strings.ToUpper,
		"blank rows":        replace(`\n`, "\n\n,,,\n  \n"),
		"comments":          replace(`\n`, "\n# a \"note\", this\n"),
		"a title":           replace(`\A`, "sep=,\nRun 7, \"large\" size\n\n"),
		"commented header":  replace(`\A`, "# "),
		"quoted fields":     replace(`[^,\n]+`, `"$0"`),
		"trailing commas":   replace(`\n`, ",,\n"),
		"another column":    replace(`(?m)^.`, `"a note, this",$0`),
		"reordered columns": func(text string) (reordered string) {
			for line := range strings.Lines(text) {
				fields := strings.Split(strings.TrimSpace(line), ",")
				slices.Reverse(fields)
				reordered += strings.Join(fields, ",") + "\n"
			}
			return reordered
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, sample := range []string{sampleEvents, sampleLifetimes, sampleRMM} {
				got, err := Read(iotest.OneByteReader(strings.NewReader(save(sample))), "sample.csv")
				require.NoError(t, err)
				want := mustRead(t, sample)
				for i := range min(len(want.Failures), len(got.Failures)) {
					want.Failures[i].Line = got.Failures[i].Line // a title or a comment moves it
				}
				assert.Equal(t, want, got)
			}
		})
	}
}

func TestWholeNumbersMayBeWrittenAsSpreadsheetsDo(t *testing.T) {
	for _, size := range []string{
		"1048576.0", "1048576,00", "1,048,576", "1.048.576", "1 048 576", "1\u202f048\u202f576", "1'048'576",
		"1,048,576.00", "1.048576E+06", "1.048576000000000000e+06",
	} {
		assert.EqualValues(t, 1<<20, mustRead(t, "op;id;size;stream\nalloc;1;"+size+";0").PeakLive, size)
	}
	assert.EqualValues(t, 4000, mustRead(t, eventsHeader+`alloc,1,"4,000",0`).PeakLive)
}

func TestAnIDThatStartsWithAHashIsNotAComment(t *testing.T) {
	assert.Equal(t, 1, mustRead(t, lifetimesHeader+"#1,0,1,8\n").Buffers)
}

func TestALineOverTheLimitIsRefusedWithoutReadingOn(t *testing.T) {
	row := func(length int) string { return "alloc," + strings.Repeat("x", length-len("alloc,,8,0")) + ",8,0\r\n" }
	assert.Equal(t, 1, mustRead(t, eventsHeader+row(MaxLineBytes)).Buffers)
	for _, length := range []int{MaxLineBytes + 1, 20 * MaxLineBytes} {
		file := strings.NewReader(eventsHeader + row(length))
		_, err := Read(file, "sample.csv")
		assert.ErrorContains(t, err, "sample.csv:2: the line is longer than the limit of 65536 bytes")
		assert.Less(t, file.Size()-int64(file.Len()), int64(2*MaxLineBytes))
	}
}

func TestALogCutAtAnyByteOpensAndSaysSo(t *testing.T) {
	for _, sample := range []string{sampleEvents, rmmHeader + "1,allocate,0x10,64,(nil)\n2,free,0x10,64,(nil)\n"} {
		whole := mustRead(t, sample)
		for length := strings.Index(sample, "\n") + 1; length < len(sample); length++ {
			cut := sample[:length]
			completeRows := strings.Count(sample[:length+1], "\n") - 1
			midRow := sample[length-1] != '\n' && sample[length] != '\n'

			got := mustRead(t, cut)
			require.Len(t, got.Events, completeRows, cut)
			assert.True(t, slices.Equal(whole.Events[:completeRows], got.Events), cut)
			assert.Equal(t, midRow, got.Truncated, cut)
			assert.Equal(t, midRow, got.Skipped == 1, cut)
		}
	}
}
