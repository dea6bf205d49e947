package ui

import (
	"io"
	"math"
	"os"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// IsTerminal reports whether w is a terminal that can move its cursor.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd())) && obeysEscapes(file)
}

// Columns is the width of a terminal. A pipe or a file has no limit.
func Columns(w io.Writer) int {
	if !IsTerminal(w) {
		return math.MaxInt
	}
	if columns, _, err := term.GetSize(int(w.(*os.File).Fd())); err == nil && columns > 0 {
		return columns
	}
	return DefaultColumns
}

// The customary size, for a terminal that tells none.
const (
	DefaultColumns = 80
	DefaultRows    = 24
)

// Palette colours text for one destination. The zero Palette leaves text as it is.
type Palette struct{ on bool }

// PaletteFor gives colours only to a terminal, and none if NO_COLOR is set.
func PaletteFor(w io.Writer) Palette {
	return Palette{on: os.Getenv("NO_COLOR") == "" && IsTerminal(w)}
}

// Bold is for headings.
func (p Palette) Bold(text string) string { return p.paint(ansi.Style{}.Bold(), text) }

// Good is green.
func (p Palette) Good(text string) string {
	return p.paint(ansi.Style{}.ForegroundColor(ansi.Green), text)
}

// Warn is yellow.
func (p Palette) Warn(text string) string {
	return p.paint(ansi.Style{}.ForegroundColor(ansi.Yellow), text)
}

// Bad is red.
func (p Palette) Bad(text string) string {
	return p.paint(ansi.Style{}.ForegroundColor(ansi.Red), text)
}

func (p Palette) paint(style ansi.Style, text string) string {
	if !p.on {
		return text
	}
	return style.Styled(text)
}
