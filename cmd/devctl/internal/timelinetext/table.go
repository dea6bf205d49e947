package timelinetext

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Table is one part of a report. Its cells are free of control characters, but not escaped for any markup.
type Table struct {
	Title   string
	Columns []Column
	Rows    [][]string
	Notes   []string
}

// Column is the heading of a column.
type Column struct {
	Name    string
	Numeric bool
}

func newTable(title string, columns ...[]Column) Table {
	return Table{Title: title, Columns: slices.Concat(columns...)}
}

func words(names ...string) []Column   { return columns(names, false) }
func figures(names ...string) []Column { return columns(names, true) }

func columns(names []string, numeric bool) []Column {
	list := make([]Column, len(names))
	for i, name := range names {
		list[i] = Column{name, numeric}
	}
	return list
}

func (t *Table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

func (t *Table) dropEmptyColumns() {
	for i := len(t.Columns) - 1; i >= 0; i-- {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != absent && row[i] != "" }) {
			continue
		}
		t.Columns = slices.Delete(t.Columns, i, i+1)
		for r, row := range t.Rows {
			t.Rows[r] = slices.Delete(row, i, i+1)
		}
	}
}

// print lays the table out itself, because text/tabwriter aligns every column the same way.
func (t *Table) print(b *strings.Builder) {
	heading := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		heading[i] = strings.ToUpper(c.Name)
	}
	rows := append([][]string{heading}, t.Rows...)
	widths := make([]int, len(t.Columns))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], Width(cell))
		}
	}

	b.WriteString("\n" + t.Title + "\n")
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-Width(cell))
			if t.Columns[i].Numeric {
				line.WriteString("  " + padding + cell)
			} else {
				line.WriteString("  " + cell + padding)
			}
		}
		b.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	for _, note := range t.Notes {
		b.WriteString("  " + note + "\n")
	}
}

// Width counts the terminal columns that s takes.
func Width(s string) int {
	n := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
