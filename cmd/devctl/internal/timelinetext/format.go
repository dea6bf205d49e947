package timelinetext

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// absent fills a cell that has no figure.
const absent = "-"

const longestName = 48

// Plain spells out, as Go escapes, the characters of s that could move a cursor, colour a terminal or reorder text.
func Plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// name fits a user's text into a cell. It keeps both ends, since similar names tend to differ at either.
func name(s string) string {
	runes := []rune(Plain(s))
	if len(runes) <= longestName {
		return string(runes)
	}
	const tail = longestName / 3
	return string(runes[:longestName-tail-1]) + "…" + string(runes[len(runes)-tail:])
}

// scaled gives at least three significant digits of n, in the largest unit that leaves it at 1 or more.
func scaled(n, base float64, units ...string) string {
	unit := 0
	for ; math.Abs(n) >= base-0.5 && unit < len(units)-1; unit++ {
		n /= base
	}
	decimals := 0
	switch {
	case n == 0:
		return "0"
	case unit == 0:
	case math.Abs(n) < 9.995:
		decimals = 2
	case math.Abs(n) < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(n, 'f', decimals, 64) + " " + units[unit]
}

func duration(d time.Duration) string { return scaled(float64(d), 1000, "ns", "µs", "ms", "s") }
func size(bytes int64) string         { return scaled(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB") }

func bandwidth(bytes int64, d time.Duration) string {
	if d <= 0 {
		return absent
	}
	return scaled(float64(bytes)/d.Seconds(), 1000, "B/s", "kB/s", "MB/s", "GB/s", "TB/s")
}

func percent(part, whole time.Duration) string {
	if whole <= 0 {
		return absent
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

func count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && n > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}
