package ui

import (
	"strings"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/timelinetext"
)

// Table aligns rows of text. Every cell goes through Clean.
type Table struct {
	headed bool
	right  map[int]bool
	rows   [][]string
}

// NewTable starts a table. A heading that begins with ">" aligns its column to the right. With no headings, the
// table has no heading row.
func NewTable(headings ...string) *Table {
	t := &Table{headed: len(headings) != 0, right: map[int]bool{}}
	if t.headed {
		names := make([]string, len(headings))
		for i, heading := range headings {
			names[i], t.right[i] = strings.CutPrefix(heading, ">")
		}
		t.Row(names...)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Clean(cell)
	}
	t.rows = append(t.rows, row)
}

// Text gives the table's lines, each with its line end.
func (t *Table) Text(palette Palette) string {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], timelinetext.Width(cell))
		}
	}
	var out strings.Builder
	for n, row := range t.rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			gap := strings.Repeat(" ", widths[i]-timelinetext.Width(cell))
			if padded[i] = cell + gap; t.right[i] {
				padded[i] = gap + cell
			}
		}
		line := strings.TrimRight(strings.Join(padded, "  "), " ")
		if n == 0 && t.headed {
			line = palette.Bold(line)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
