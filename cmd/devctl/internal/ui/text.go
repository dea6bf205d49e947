// Package ui prints for devctl: tables, JSON, sizes, colour and progress. Nothing in it is safe across goroutines
// unless it says so.
package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/bufpool"
)

// Clean spells out what a terminal would obey rather than show: control characters, line ends, marks that reverse
// the text, and bytes that are not UTF-8.
func Clean(text string) string {
	var out strings.Builder
	for len(text) != 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// CleanLines is Clean for text whose line ends and tabs are meant.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// JSON writes v, indented. It escapes every character that Clean would.
func JSON[T any](w io.Writer, v T) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r != '\n' && isControl(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

// Bytes spells a size as the library's errors do, as in "1.5 GiB".
func Bytes(n int64) string { return bufpool.FormatBytes(n) }

// Figure rounds a number to three figures, or to a whole number if it has more.
func Figure(value float64) string {
	switch size := max(value, -value); {
	case size < 9.995:
		return fmt.Sprintf("%.2f", value)
	case size < 99.95:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

// scaled rounds a number in the largest unit that leaves it at 1 or more. Each unit is 1,000 of the one before.
func scaled(value float64, units ...string) string {
	for ; math.Abs(value) >= 999.5 && len(units) > 1; units = units[1:] {
		value /= 1000
	}
	return Figure(value) + " " + units[0]
}

// Nanoseconds rounds a time to three figures in a unit that suits it, as in "41.2 ns".
func Nanoseconds(ns float64) string { return scaled(ns, "ns", "µs", "ms", "s") }

// Duration is Nanoseconds for a time.Duration. No time at all is "0".
func Duration(d time.Duration) string {
	if d == 0 {
		return "0"
	}
	return Nanoseconds(float64(d))
}

// Bandwidth rounds bytes a second to three figures in a decimal unit, as in "52.1 GB/s".
func Bandwidth(bytesPerSecond float64) string {
	return scaled(bytesPerSecond, "B/s", "kB/s", "MB/s", "GB/s", "TB/s")
}

// Count gives a number with its noun, as in "1 queue" and "1,024 queues".
func Count[N int | int64](n N, noun string) string { return english.Plural(int(n), noun, "") }
