package ui

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hostile = "a\x1b[2J\r\n\u009b\u202e\x7f é\xff"

func TestCleanSpellsOutWhatATerminalWouldObey(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\u009b\u202e\x7f é\xff`, Clean(hostile))
	assert.Equal(t, "a\n    b\\r", CleanLines("a\n\tb\r"))
}

func TestJSONIsSafeToShowAndReadsBack(t *testing.T) {
	var out strings.Builder
	text := strings.ToValidUTF8(hostile, "")
	require.NoError(t, JSON(&out, text))
	assert.Equal(t, out.String(), CleanLines(out.String()))
	var back string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
	assert.Equal(t, text, back)
}

func TestFiguresRoundIntoTheNextUnit(t *testing.T) {
	for ns, want := range map[float64]string{41.24: "41.2 ns", 999.7: "1.00 µs", 2.5e8: "250 ms", 3e12: "3000 s"} {
		assert.Equal(t, want, Nanoseconds(ns))
	}
}

func TestTablesAlignWideAndHostileText(t *testing.T) {
	table := NewTable("NAME", ">SIZE")
	table.Row("計算機", "1")
	table.Row("a\nb", "12345")
	table.Row("e\u0301", "2")
	assert.Equal(t, "NAME     SIZE\n計算機      1\na\\nb    12345\ne\u0301           2\n", table.Text(Palette{}))
}
