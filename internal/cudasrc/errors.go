package cudasrc

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// diagnostic is one of the compiler's errors.
type diagnostic struct {
	summary string // its first line
	// places are where it is, and then where the template that has it was instantiated from.
	places []place
}

// place is where the compiler says that something is. The column counts characters from 1, and is 0 if unknown.
type place struct {
	file         string
	line, column int
}

var (
	errorLine     = regexp.MustCompile(`^(\S.*?)\((\d+)\): error(?: #[\w-]+)?: `)
	caretLine     = regexp.MustCompile(`^  [ \t]*\^$`)
	instantiation = regexp.MustCompile(`^ +(?:detected during|instantiation|implicit).* at line (\d+)(?: of (.*))?$`)
)

func diagnostics(log string) (all []diagnostic) {
	for block := range strings.SplitSeq(log, "\n\n") {
		lines := strings.Split(strings.TrimLeft(block, "\n"), "\n")
		match := errorLine.FindStringSubmatch(lines[0])
		if match == nil {
			continue
		}
		d := diagnostic{lines[0], []place{{file: match[1], line: number(match[2])}}}
		for _, line := range lines[1:] {
			if caretLine.MatchString(line) {
				d.places[0].column = len(line) - len("  ")
			} else if from := instantiation.FindStringSubmatch(line); from != nil {
				d.places = append(d.places, place{file: cmp.Or(from[2], match[1]), line: number(from[1])})
			}
		}
		all = append(all, d)
	}
	return all
}

// number is 0 for a text that is no number.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// physicalLines gives the lines of a file, counted from 1, that the compiler may mean by a place. Directives can
// renumber and rename them.
func (f *file) physicalLines(p place) (lines []int) {
	name, first, shift := f.plainName(), 1, 0
	consider := func(last int) {
		if line := p.line - shift; name == p.file && first <= line && line <= last {
			lines = append(lines, line)
		}
	}
	for _, directive := range f.directives {
		operands := directive[1:]
		if textAt(operands, 0) == "line" {
			operands = operands[1:]
		}
		if next := number(textAt(operands, 0)); next > 0 {
			here := 1 + strings.Count(f.text[:directive[0].at], "\n")
			consider(here)
			name, first, shift = cmp.Or(strings.Trim(textAt(operands, 1), `"`), name), here+1, next-here-1
		}
	}
	consider(1 + strings.Count(f.text, "\n"))
	return lines
}

// span gives the range of the original file that a column of a rewritten line comes from, or that the whole line does.
func (r rewritten) span(line, column int) (start, end int) {
	for range line - 1 {
		start += strings.IndexByte(r.text[start:], '\n') + 1
	}
	text, _, _ := strings.Cut(r.text[start:], "\n")
	if characters := []rune(text); column > 0 && column <= len(characters) {
		start = r.original(start + len(string(characters[:column-1])))
		return start, start + 1
	}
	return r.original(start), r.original(start + len(text))
}

// learn leaves out what a log's errors are in, where that is safe, and reports whether it left out anything more.
func (h *hostCode) learn(r *rewriting, log string) (progress bool) {
	for _, d := range diagnostics(log) {
		if !h.mixed || strings.Contains(d.summary, "static assertion failed") {
			continue // nvcc would refuse it too
		}
		for _, p := range d.places {
			if h.rejectAt(r, p, d.summary) {
				progress = true
				break
			}
		}
	}
	return progress
}

func (h *hostCode) rejectAt(r *rewriting, p place, why string) (progress bool) {
	for i, f := range h.files {
		for _, line := range f.physicalLines(p) {
			start, end := r.files[i].span(line, p.column)
			progress = h.reject(f.declarations, start, end, why) || progress
		}
	}
	return progress
}

var unresolved = regexp.MustCompile(`Unresolved extern function '([\w$]+)'`)

const hostHint = "Host code is left out, so a function or variable that a kernel uses must be __device__ or a constant."

// explain adds to a log what the compiler cannot know: which host code its errors are about, and why that is gone.
func (h *hostCode) explain(log string) string {
	called, notes := "", ""
	if match := unresolved.FindStringSubmatch(log); match != nil {
		called = readSymbol(match[1]).Name
		called, _, _ = strings.Cut(called, "<")
		called = strings.TrimLeft(called[strings.LastIndex(called, ":")+1:], "~")
	}
	for _, f := range h.files {
		walk(f.declarations, func(d *declaration) {
			why, gone := h.removed[d]
			if gone && strings.Contains(log, fmt.Sprintf("%s<%d>", hostCodeType, d.number)) ||
				h.kinds[d] == hostFunction && called != "" && d.name() == called {
				notes += fmt.Sprintf("%s(%d): note: %s is host code", f.plainName(),
					1+strings.Count(f.text[:d.tokens[0].at], "\n"), d.name())
				if _, reason, found := strings.Cut(why, ": error"); found {
					notes += ", since NVRTC rejects it" + reason
				}
				notes += "\n"
			}
		})
	}
	if notes != "" || h.mixed && (strings.Contains(log, "is undefined") || strings.Contains(log, "not defined")) {
		return strings.TrimRight(log, "\n") + "\n" + notes + hostHint
	}
	return log
}
