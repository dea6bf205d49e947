package ui

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const columnGap = "  "

// Table aligns rows of text. Its cells have been through Clean, but are not escaped for any markup.
type Table struct {
	Columns  []Column
	Headless bool // the headings only align their columns
	Rows     [][]string
}

// Column is the heading of a column.
type Column struct {
	Name    string
	Numeric bool // aligned to the right
}

// NewTable starts a table. A heading that begins with ">" aligns its column to the right. With no headings, the
// table has no heading row.
func NewTable(headings ...string) *Table {
	t := &Table{Headless: len(headings) == 0}
	for _, heading := range headings {
		name, numeric := strings.CutPrefix(heading, ">")
		t.Columns = append(t.Columns, Column{Clean(name), numeric})
	}
	return t
}

// Row adds a row.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Clean(cell)
	}
	t.Rows = append(t.Rows, row)
}

// Text gives the table's lines, each with its line end.
func (t *Table) Text(palette Palette) string {
	rows := t.Rows
	if !t.Headless {
		heading := make([]string, len(t.Columns))
		for i, c := range t.Columns {
			heading[i] = c.Name
		}
		rows = slices.Concat([][]string{heading}, rows)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	var out strings.Builder
	for n, row := range rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			gap := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			if padded[i] = cell + gap; i < len(t.Columns) && t.Columns[i].Numeric {
				padded[i] = gap + cell
			}
		}
		line := strings.TrimRight(strings.Join(padded, columnGap), " ")
		if n == 0 && !t.Headless {
			line = palette.Bold(line)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// Width is the terminal columns that the longest line takes.
func (t *Table) Width() (columns int) {
	for line := range strings.Lines(t.Text(Palette{})) {
		columns = max(columns, ansi.StringWidth(line))
	}
	return columns
}
