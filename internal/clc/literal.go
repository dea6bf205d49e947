package clc

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// wrap converts a value to an integer type.
func wrap(t *ctype, value int64) int64 {
	unused := 64 - 8*t.bytes
	switch {
	case same(t, boolType):
		return truth(value != 0)
	case t.signed:
		return value << unused >> unused
	default:
		return int64(uint64(value) << unused >> unused)
	}
}

// integer makes a constant whose text has the same type in C++.
func integer(t *ctype, value int64) expr {
	value = wrap(t, value)
	text := strconv.FormatUint(uint64(value), 10)
	if t.signed {
		text = strconv.FormatInt(value, 10)
	}
	ending := map[string]string{"uint": "U", "long": "LL", "ulong": "ULL"}[t.name]
	switch {
	case t.bytes < 4:
		text = "((" + t.cuda + ")" + text + ")"
	case t.signed && value == math.MinInt64>>(64-8*t.bytes): // its magnitude does not fit the type
		text = "(" + strconv.FormatInt(value+1, 10) + ending + " - 1)"
	case t.signed && value < 0:
		text = "(" + text + ending + ")"
	default:
		text += ending
	}
	return expr{text: text, typ: t.unqualified(), known: true, value: value}
}

func (p *parser) number(t token) expr {
	text := strings.ToLower(t.text)
	hex := strings.HasPrefix(text, "0x")
	if strings.ContainsAny(text, ".p") || !hex && strings.Contains(text, "e") {
		if p.singleConstants && !strings.ContainsAny(text[len(text)-1:], "fhl") {
			text += "f"
		}
		return floating(t, text)
	}
	digits := strings.TrimRight(text, "ul")
	ending := text[len(digits):]
	if strings.Contains(ending, "ll") && p.plainInt != longType {
		refuse(t, "a long long constant")
	}
	value, err := strconv.ParseUint(digits, 0, 64)
	if err != nil || strings.ContainsAny(digits, "_o") || len(ending) > 3 || strings.Count(ending, "u") > 1 {
		fail(t, "%v is not a number that fits 64 bits", t)
	}
	unsigned, decimal := strings.Contains(ending, "u"), digits[0] != '0'
	for _, typ := range []*ctype{intType, uintType, longType} {
		wideEnough := typ.bytes >= p.plainInt.bytes && (typ.bytes == 8 || !strings.Contains(ending, "l"))
		rightSign := typ.signed != unsigned || !unsigned && !decimal
		if wideEnough && rightSign && value>>(8*typ.bytes-truth(typ.signed)) == 0 {
			return integer(typ, int64(value))
		}
	}
	return integer(ulongType, int64(value))
}

func floating(t token, text string) expr {
	typ := doubleType
	digits, single := strings.CutSuffix(text, "f")
	if single {
		typ = floatType
	}
	if strings.HasSuffix(text, "h") || strings.HasSuffix(text, "l") {
		refuse(t, "a half or long double constant")
	}
	value, err := strconv.ParseFloat(digits, int(8*typ.bytes))
	switch {
	case errors.Is(err, strconv.ErrRange):
		return notFinite(typ, value)
	case err != nil || strings.Contains(digits, "_"):
		fail(t, "%v is not a number", t)
	case value == 0: // it may have underflowed, which C++ refuses
		text = "0.0" + text[len(digits):]
	}
	return expr{text: text, typ: typ, real: &value}
}

// NVRTC has no math.h, but it has these constants.
const (
	infinity   = "__INFINITY__"
	notANumber = "__NAN__"
)

func notFinite(t *ctype, value float64) expr {
	text := notANumber
	if math.IsInf(value, 0) {
		text = strings.Repeat("-", int(truth(value < 0))) + infinity
	}
	return expr{text: "((" + t.cuda + ")" + text + ")", typ: t, real: &value}
}

func (p *parser) character(t token) expr {
	quoted, wide := strings.CutPrefix(t.text, "L")
	t.text = quoted
	text, value := unescape(t), int64(0)
	switch {
	case text == "":
		fail(t, "the character constant is empty")
	case wide:
		value = int64([]rune(text)[0])
	case len(text) == 1:
		value = int64(int8(text[0]))
	default:
		for _, c := range []byte(text) {
			value = wrap(intType, value<<8|int64(c))
		}
	}
	return integer(p.plainInt, value)
}

var escape = regexp.MustCompile(`\\(?:[0-7]{1,3}|x[[:xdigit:]]+|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)

// unescape gives the bytes of a string or a character constant.
func unescape(t token) string {
	return escape.ReplaceAllStringFunc(t.text[1:len(t.text)-1], func(sequence string) string {
		letter, digits, base := sequence[1], sequence[2:], 16
		if at := strings.IndexByte("abefnrtv", letter); at >= 0 {
			return "\a\b\x1b\f\n\r\t\v"[at : at+1]
		}
		switch {
		case '0' <= letter && letter <= '7':
			digits, base = sequence[1:], 8
		case letter != 'x' && letter|0x20 != 'u':
			return sequence[1:]
		}
		value, err := strconv.ParseUint(digits, base, 21)
		if err == nil && letter|0x20 == 'u' {
			return string(rune(value))
		}
		if err != nil || value > math.MaxUint8 {
			fail(t, "%.20s is not a character", sequence)
		}
		return string([]byte{byte(value)})
	})
}

// text reads a run of strings.
func (p *parser) text() string {
	if p.peek().kind != stringToken {
		fail(p.peek(), "expected a string before %v", p.peek())
	}
	var text strings.Builder
	for p.peek().kind == stringToken {
		text.WriteString(unescape(p.next()))
	}
	return text.String()
}

// characters spells a text as the initialiser of an array, which C++ pads with zeros.
func characters(elem *ctype, text string) string {
	list := []byte{'{'}
	for _, c := range []byte(text) {
		list = append(strconv.AppendInt(list, wrap(elem, int64(c)), 10), ',')
	}
	return string(append(list, '}'))
}

func (p *parser) stringConstant(at token, text string) expr {
	typ := &ctype{kind: arrayKind, elem: charType.with(qualifiers{space: constantSpace}), n: int64(len(text)) + 1}
	e := p.unnamedConstant(at, expr{text: characters(charType, text), typ: typ})
	e.literal = &text
	return e
}
