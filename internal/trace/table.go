package trace

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const delimiters = ",;\t|"

// columns is how many columns each format needs.
const columns = 4

// row holds a row's trimmed fields in the order of its format's columns.
type row [columns]string

type format struct {
	name    string
	columns row
	isLog   bool // written as a program runs, so its last row may be cut short
	read    func(*table, *builder) error
}

func formats() []format {
	return []format{
		{FormatEvents, row{"op", "id", "size", "stream"}, true, readEvents},
		{FormatLifetimes, row{"id", "lower", "upper", "size"}, false, readLifetimes},
		{FormatRMM, row{"action", "pointer", "size", "stream"}, true, readRMM},
	}
}

// table is the rows under a header.
type table struct {
	format     format
	delimiter  rune
	positions  [columns]int // of the format's columns among the file's
	width      int          // of the header
	headerLine int
	lines      *lineReader
	line       int // of the current row
	truncated  bool
}

// openTable reads up to and including the header.
func openTable(r io.Reader) (*table, error) {
	lines, err := newLineReader(r)
	if err != nil {
		return nil, err
	}
	var nearMiss error
	titles := 0
	for titles <= MaxTitleLines {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if bytes.IndexByte(line, 0) >= 0 && nearMiss == nil {
			nearMiss = errors.New("not text, or UTF-16 with no byte-order mark; save it as UTF-8")
		}
		text := strings.TrimLeft(string(line), "#\ufeff") // NumPy writes a header as a comment
		if strings.Trim(text, ` "`+delimiters) == "" {
			continue
		}
		titles++
		t, err := matchHeader(text)
		if t != nil {
			t.lines, t.headerLine = lines, lines.number
			return t, nil
		}
		if err != nil && nearMiss == nil {
			nearMiss = lineError{err, lines.number}
		}
	}
	const wanted = "op,id,size,stream or id,lower,upper,size or Thread,Time,Action,Pointer,Size,Stream"
	switch {
	case nearMiss != nil:
		return nil, nearMiss
	case titles == 0:
		return nil, errors.New("the file is empty; a trace starts with the header " + wanted)
	}
	return nil, fmt.Errorf("no header in the first %d lines; a trace starts with %s", lines.number, wanted)
}

// matchHeader returns a table if line is a header, an error if it nearly is, and otherwise neither.
func matchHeader(line string) (*table, error) {
	var nearMiss error
	fewestMissing := columns - 1
	for _, delimiter := range delimiters {
		names, err := newCSV(strings.NewReader(line), delimiter).Read()
		if err != nil {
			continue
		}
		for i, name := range names {
			names[i] = strings.ToLower(strings.TrimSpace(name))
		}
		for _, f := range formats() {
			t := &table{format: f, delimiter: delimiter, width: len(withoutTrailingBlanks(names))}
			var missing []string
			for i, name := range f.columns {
				if t.positions[i] = slices.Index(names, name); t.positions[i] < 0 {
					missing = append(missing, name)
				} else if slices.Contains(names[t.positions[i]+1:], name) {
					return nil, fmt.Errorf("the header has two columns called %s; remove or rename one", name)
				}
			}
			if len(missing) == 0 {
				return t, nil
			}
			if len(missing) < fewestMissing {
				fewestMissing = len(missing)
				nearMiss = fmt.Errorf("the header lacks %s; the %s format needs the columns %s",
					strings.Join(missing, " and "), f.name, strings.Join(f.columns[:], ", "))
			}
		}
	}
	return nil, nearMiss
}

func newCSV(r io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = delimiter != '\t' // it would swallow the tab after an empty field
	return reader
}

func withoutTrailingBlanks(fields []string) []string {
	for len(fields) > 0 && strings.TrimSpace(fields[len(fields)-1]) == "" {
		fields = fields[:len(fields)-1]
	}
	return fields
}

// each calls visit for every row that is not blank, and gives the row's line to any error.
func (t *table) each(visit func(row) error) error {
	reader := newCSV(t.lines, t.delimiter)
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return lineError{fmt.Errorf("%w; check the row's quotes", syntax.Err), t.headerLine + syntax.StartLine}
		} else if err != nil {
			return err
		}
		if fields = withoutTrailingBlanks(fields); len(fields) == 0 {
			continue
		}
		if t.isCut(fields) {
			t.truncated = true
			return nil
		}
		line, _ := reader.FieldPos(0)
		t.line = t.headerLine + line
		if len(fields) > t.width {
			return lineError{fmt.Errorf("the row has %d fields and the header %d; remove any %q within a value",
				len(fields), t.width, t.delimiter), t.line}
		}
		var r row
		for i, position := range t.positions {
			if position < len(fields) {
				r[i] = strings.TrimSpace(fields[position])
			}
		}
		if err := visit(r); err != nil {
			return lineError{err, t.line}
		}
	}
}

// isCut reports whether a log stops in the middle of this row. A missing line end alone does not show that, since
// editors leave it out too.
func (t *table) isCut(fields []string) bool {
	if !t.format.isLog || !t.lines.unended {
		return false
	}
	last := fields[len(fields)-1]
	return len(fields) <= slices.Max(t.positions[:]) || last == "0x" || strings.HasPrefix("(nil", last)
}

// require refuses a row in which one of the given columns is empty.
func (t *table) require(r row, needed ...int) error {
	for _, column := range needed {
		if r[column] == "" {
			return fmt.Errorf("%s is missing; a row holds %s, separated by %q",
				t.format.columns[column], strings.Join(t.format.columns[:], ", "), t.delimiter)
		}
	}
	return nil
}

// quote makes a field safe and short enough for a message.
func quote(field string) string {
	if len(field) > 40 {
		field = field[:40] + "..."
	}
	return strconv.Quote(field)
}
