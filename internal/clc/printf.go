package clc

import (
	"regexp"
	"slices"
	"strings"
)

// maxPrinted is the most values that one call of CUDA's printf takes.
const maxPrinted = 32

// conversionSpec matches a conversion's flags, width and precision; its vector's length; its size; and its letter.
var conversionSpec = regexp.MustCompile(`%([-+ #0]*(?:\d+|\*)?(?:\.(?:\d*|\*))?)(?:v(\d+))?(hh|hl|h|ll|l|z)?(.?)`)

// printed is part of a format, with the values that it takes.
type printed struct {
	format string
	values []string
}

// printf rewrites the format for CUDA, which has no vectors and no hh.
func (p *parser) printf(name token) expr {
	args := p.arguments()
	if len(args) == 0 || args[0].literal == nil {
		refuse(name, "printf with a format that is not a constant string")
	}
	format, _, _ := strings.Cut(*args[0].literal, "\x00")
	args = args[1:]
	calls, used, end := []printed{{}}, 0, 0
	add := func(format string, values ...string) {
		if len(calls[len(calls)-1].values)+len(values) > maxPrinted {
			calls = append(calls, printed{})
		}
		last := &calls[len(calls)-1]
		last.format, last.values = last.format+format, append(last.values, values...)
		p.made(expr{text: last.format})
	}
	take := func(lanes int64) expr {
		if used == len(args) || args[used].typ.lanes() != lanes || !args[used].typ.lane().isScalar() {
			fail(name, "the format needs another value as argument %d", used+2)
		}
		used++
		return expr{text: paramName(used - 1), typ: args[used-1].typ}
	}
	for _, at := range conversionSpec.FindAllStringIndex(format, -1) {
		add(format[end:at[0]])
		spec := conversionSpec.FindStringSubmatch(format[at[0]:at[1]])
		if end = at[1]; spec[4] == "%" {
			add("%%")
			continue
		}
		var widths []string
		for range strings.Count(spec[1], "*") {
			widths = append(widths, p.convert(name, take(1), intType).text)
		}
		value := take(max(vectorLengths[spec[2]], 1))
		for i := range value.typ.lanes() {
			lane := value
			if value.typ.isVector() {
				lane = expr{text: laneOf(value.text, i), typ: value.typ.elem}
			}
			letters, text := p.printable(name, lane, spec[3], spec[4])
			add(strings.Repeat(",", int(min(i, 1)))+"%"+spec[1]+letters, append(slices.Clone(widths), text)...)
		}
	}
	add(format[end:])
	body := "int r = 0; "
	for _, call := range calls {
		body += "r |= printf(" + strings.Join(slices.Insert(call.values, 0, quote(call.format)), ", ") + "); "
	}
	// CUDA's printf returns the number of values; OpenCL's, 0.
	return p.apply(intType, body+"return r < 0 ? -1 : 0;", args...)
}

// printable gives CUDA's size and letter for a conversion, and the value in just the type that those read.
func (p *parser) printable(at token, value expr, size, letter string) (letters, text string) {
	switch {
	case letter == "":
	case strings.Contains("sp", letter) && value.typ.kind == pointerKind:
		return letter, "(const char *)" + value.text
	case strings.Contains("fFeEgGaA", letter):
		return strings.Replace(letter, "F", "f", 1), p.convert(at, value, doubleType).text
	case strings.Contains("cdiouxX", letter):
		if value.typ.kind == pointerKind {
			value = p.address(value)
		}
		bytes := map[string]int64{"hh": 1, "h": 2, "": 4, "hl": 4, "l": 8, "ll": 8, "z": 8}[size]
		value = p.convert(at, value, integerOf(bytes, letter == "d" || letter == "i"))
		if bytes == 8 {
			letter = "ll" + letter
		}
		return letter, value.text
	}
	fail(at, "printf cannot print %v as %%%s", value.typ, letter)
	return "", ""
}
