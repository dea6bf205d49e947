package clc

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	charToken
	stringToken
	punctToken
	pragmaToken // text is what follows #pragma
	strayToken  // an error only if it survives preprocessing
)

// file is where tokens come from.
type file struct {
	name string // for messages
	path string // on disk; empty for the source itself
}

type token struct {
	text    string
	file    *file
	line    int32
	kind    tokenKind
	first   bool // on its line
	spaced  bool // white space comes before it
	painted bool // a macro's name met inside its own expansion, and so never expanded
}

func (t token) is(text string) bool { return t.text == text && t.kind != pragmaToken }

func (t token) String() string {
	if t.kind == endToken {
		return "the end of the text"
	}
	return fmt.Sprintf("%.60q", t.text)
}

// Clean drops a byte-order mark and makes every line end in a line feed alone.
func Clean(text string) string {
	text = strings.TrimPrefix(text, "\uFEFF")
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// CheckText refuses a text that is past the limits on size, or that a driver would cut short.
func CheckText(name, text string) error {
	return catch(func() { checkText(&file{name: name}, text) })
}

func checkText(from *file, text string) {
	if len(text) > MaxSourceBytes {
		exceed(token{file: from, line: 1}, "the text has %d bytes; the limit is %d", len(text), MaxSourceBytes)
	}
	at := token{file: from}
	for line := range strings.Lines(Clean(text)) {
		at.line++
		if len(line) > MaxLineBytes {
			exceed(at, "the line has %d bytes; the limit is %d", len(line), MaxLineBytes)
		}
		if strings.Contains(line, "\x00") {
			fail(at, "the line holds a NUL byte; save the text as UTF-8")
		}
	}
}

// lexer yields the tokens of one text.
type lexer struct {
	text    string
	at      int
	splices []int // where a line was joined to the next, ascending
	file    *file
	line    int32
	first   bool
}

var trigraphs = strings.NewReplacer(
	"??=", "#", "??(", "[", "??)", "]", "??<", "{", "??>", "}", "??/", `\`, "??'", "^", "??!", "|", "??-", "~")

func newLexer(from *file, text string) *lexer {
	if strings.Contains(text, "??") {
		text = trigraphs.Replace(text)
	}
	l := &lexer{file: from, line: 1, first: true}
	var joined strings.Builder
	for line := range strings.Lines(Clean(text)) {
		head, continued := strings.CutSuffix(strings.TrimRight(line, " \t\n"), `\`)
		if continued {
			joined.WriteString(head)
			l.splices = append(l.splices, joined.Len())
		} else {
			joined.WriteString(line)
		}
	}
	l.text = joined.String()
	return l
}

func (l *lexer) here() token {
	for len(l.splices) > 0 && l.splices[0] <= l.at {
		l.splices = l.splices[1:]
		l.line++
	}
	return token{file: l.file, line: l.line, first: l.first}
}

// skipBlanks passes comments and white space up to the end of the line.
func (l *lexer) skipBlanks() {
	for l.at < len(l.text) {
		rest := l.text[l.at:]
		switch {
		case rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\f' || rest[0] == '\v':
			l.at++
		case strings.HasPrefix(rest, "//"):
			comment, _, _ := strings.Cut(rest, "\n")
			l.at += len(comment)
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				fail(l.here(), "the comment is never closed")
			}
			l.line += int32(strings.Count(comment, "\n"))
			l.at += len(comment) + 4
		default:
			r, size := utf8.DecodeRuneInString(rest)
			if size == 1 || !unicode.IsSpace(r) {
				return
			}
			l.at += size
		}
	}
}

// nextOnLine gives the end token at the end of the line.
func (l *lexer) nextOnLine() token {
	start := l.at
	l.skipBlanks()
	t := l.here()
	if l.at == len(l.text) || l.text[l.at] == '\n' {
		return t
	}
	t.spaced = l.at > start || l.first
	t.kind, t.text = scan(l.text[l.at:])
	l.at += len(t.text)
	if t.kind == punctToken {
		t.text = cmp.Or(digraphs[t.text], t.text)
	}
	l.first = false
	return t
}

func (l *lexer) next() token {
	for {
		if t := l.nextOnLine(); t.kind != endToken || l.at == len(l.text) {
			return t
		}
		l.at++
		l.line++
		l.first = true
	}
}

func (l *lexer) restOfLine() []token {
	var tokens []token
	for t := l.nextOnLine(); t.kind != endToken; t = l.nextOnLine() {
		tokens = append(tokens, t)
	}
	return tokens
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var punctuators = wordSet(`<<= >>= ... -> ++ -- << >> <= >= == != && || += -= *= /= %= &= |= ^= ##
	[ ] ( ) { } . & * + - ~ ! / % < > ^ | ? : ; = , # <: :> <% %> %: %:%:`)

var digraphs = map[string]string{"<:": "[", ":>": "]", "<%": "{", "%>": "}", "%:": "#", "%:%:": "##"}

// nameLength measures the letters and digits at the start of a text. As for clang, they include $ and all of Unicode's.
func nameLength(text string) (n int) {
	for n < len(text) {
		r, size := utf8.DecodeRuneInString(text[n:])
		switch {
		case isLetter(text[n]) || isDigit(text[n]) || r == '$':
		case size > 1 && unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
		case strings.HasPrefix(text[n:], `\u`) || strings.HasPrefix(text[n:], `\U`):
		default:
			return n
		}
		n += size
	}
	return n
}

// scan finds the token at the start of a text that is not empty.
func scan(text string) (tokenKind, string) {
	n := 1
	switch c := text[0]; {
	case isDigit(c) || c == '.' && len(text) > 1 && isDigit(text[1]):
		for ; n < len(text); n++ {
			signed := (text[n] == '+' || text[n] == '-') && strings.IndexByte("eEpP", text[n-1]) >= 0
			if !signed && !isLetter(text[n]) && !isDigit(text[n]) && text[n] != '.' {
				break
			}
		}
		return numberToken, text[:n]
	case c == '"' || c == '\'':
		return scanQuoted(text)
	case strings.HasPrefix(text, "L'"):
		kind, quoted := scanQuoted(text[1:])
		return kind, text[:1+len(quoted)]
	}
	if n = nameLength(text); n > 0 {
		return nameToken, text[:n]
	}
	for n = min(4, len(text)); n > 0; n-- {
		if punctuators[text[:n]] {
			return punctToken, text[:n]
		}
	}
	for n = 1; n < len(text) && text[n]&0xC0 == 0x80; {
		n++
	}
	return strayToken, text[:n]
}

func scanQuoted(text string) (tokenKind, string) {
	n := 1
	for ; n < len(text) && text[n] != '\n'; n++ {
		switch {
		case text[n] == '\\' && n+1 < len(text) && text[n+1] != '\n':
			n++
		case text[n] == text[0] && text[0] == '"':
			return stringToken, text[:n+1]
		case text[n] == text[0]:
			return charToken, text[:n+1]
		}
	}
	return strayToken, text[:n]
}

// spell writes tokens as they were spaced.
func spell(tokens []token) string {
	var text strings.Builder
	for i, t := range tokens {
		if t.spaced && i > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(t.text)
	}
	return text.String()
}

// quote makes a C string literal of any text.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c == '?' || c == 0x7F: // a question mark could start a trigraph
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
