package timelinetext

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
)

const (
	absent      = "-" // fills a cell that has no figure
	longestName = 48
)

// Table is one part of a report.
type Table struct {
	*ui.Table
	Title string
	Notes []string
}

// newTable takes headings as ui.NewTable does.
func newTable(title string, headings ...string) Table {
	return Table{Table: ui.NewTable(headings...), Title: title}
}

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

func (t *Table) print(b *strings.Builder) {
	for i := range t.Columns {
		t.Columns[i].Name = strings.ToUpper(t.Columns[i].Name)
	}
	b.WriteString("\n" + t.Title + "\n" + indented(t.Table))
	for _, note := range t.Notes {
		b.WriteString("  " + note + "\n")
	}
}

func indented(t *ui.Table) string {
	var b strings.Builder
	for line := range strings.Lines(t.Text(ui.Palette{})) {
		b.WriteString("  " + line)
	}
	return b.String()
}

// name fits a user's text into a cell. It keeps both ends, since similar names tend to differ at either.
func name(s string) string {
	const tail = longestName / 3
	s = ui.Clean(s)
	if width := ansi.StringWidth(s); width > longestName {
		return ansi.Truncate(s, longestName-tail, "…") + ansi.TruncateLeft(s, width-tail, "")
	}
	return s
}

func bandwidth(bytes int64, d time.Duration) string {
	if d <= 0 {
		return absent
	}
	return ui.Bandwidth(float64(bytes) / d.Seconds())
}

func percent(part, whole time.Duration) string {
	if whole <= 0 {
		return absent
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
