package cudasrc

import (
	"regexp"
	"strings"
)

// token is a name, a literal or a piece of punctuation, in a text that has not been preprocessed.
type token struct {
	text string
	at   int
	// inert means that the token takes no part in the text's structure: it is under #if 0, or in a later branch of a
	// condition whose first branch left a bracket open or closed.
	inert bool
	// braces is 1 for a macro that leaves a brace open, and -1 for one that closes a brace that it did not open.
	braces int
	// libraryMacro is one that a condition around the token tests, and that a header of host code would define.
	libraryMacro string
}

func (t token) end() int { return t.at + len(t.text) }

func (t token) isName() bool {
	return t.text != "" && isLetter(t.text[0]) && !strings.ContainsAny(t.text, `"'`)
}

func isLetter(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z'
}
func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// depthChange is 1 for a bracket that opens and -1 for one that closes.
func (t token) depthChange() int {
	switch {
	case t.inert:
		return 0
	case len(t.text) == 1 && t.braces == 0:
		return strings.Count("([{", t.text) - strings.Count(")]}", t.text)
	}
	return t.braces
}

// groupEnd is the index after a token, or after the end of the bracket that the token opens.
func groupEnd(tokens []token, at int) int {
	for depth := 0; at < len(tokens); {
		depth += tokens[at].depthChange()
		if at++; depth <= 0 {
			break
		}
	}
	return at
}

// callEnd is the index after a name and after its arguments, if it has any.
func callEnd(tokens []token, at int) int {
	if textAt(tokens, at+1) == "(" {
		return groupEnd(tokens, at+1)
	}
	return at + 1
}

// lex divides a text into its code and its directives, each of which starts with its #.
func lex(text string) (code []token, directives [][]token) {
	var branches conditions
	var directive []token
	lineIsEmpty := true
	for at := 0; at <= len(text); {
		if at == len(text) || text[at] == '\n' {
			if directive != nil {
				branches.obey(directive)
				directives, directive = append(directives, directive), nil
			}
			at, lineIsEmpty = at+1, true
			continue
		}
		if n := blankLength(text[at:]); n > 0 {
			at += n
			continue
		}
		t := token{text: text[at : at+tokenLength(text[at:])], at: at}
		t.inert, t.libraryMacro = branches.inert, branches.libraryMacro
		if directive != nil || lineIsEmpty && t.text == "#" {
			directive = append(directive, t)
		} else {
			code, branches.depth = append(code, t), branches.depth+t.depthChange()
		}
		at, lineIsEmpty = at+len(t.text), false
	}
	return code, directives
}

// conditions follows #if and its kin, without knowing which way they go.
type conditions struct {
	depth        int // of brackets
	inert        bool
	libraryMacro string
	open         []conditions // as they were at each #if
}

func (c *conditions) obey(directive []token) {
	word, last := textAt(directive, 1), len(c.open)-1
	switch {
	case strings.HasPrefix(word, "if"):
		c.open = append(c.open, conditions{depth: c.depth, inert: c.inert, libraryMacro: c.libraryMacro})
		c.inert = c.inert || len(directive) == 3 && directive[2].text == "0"
	case last < 0:
		return
	case strings.HasPrefix(word, "el"):
		c.inert = c.open[last].inert || c.depth != c.open[last].depth
	case word == "endif":
		c.inert, c.libraryMacro, c.open = c.open[last].inert, c.open[last].libraryMacro, c.open[:last]
		return
	default:
		return
	}
	for _, t := range directive {
		if versionMacros[t.text] != "" {
			c.libraryMacro = t.text
		}
	}
}

// textAt is empty outside the tokens.
func textAt(tokens []token, i int) string {
	if i < 0 || i >= len(tokens) {
		return ""
	}
	return tokens[i].text
}

// blankLength measures the space, comment or joining of lines that starts a text.
func blankLength(text string) int {
	switch {
	case strings.IndexByte(" \t\f\v", text[0]) >= 0:
		return 1
	case strings.HasPrefix(text, "\\\n"):
		return 2
	case strings.HasPrefix(text, "/*"):
		return through(text, 2, "*/")
	case strings.HasPrefix(text, "//"):
		n := 2
		for n < len(text) && (text[n] != '\n' || text[n-1] == '\\') {
			n++
		}
		return n
	}
	return 0
}

// through is the length of the text up to the end of the first mark after from, or all of it.
func through(text string, from int, mark string) int {
	if at := strings.Index(text[from:], mark); at >= 0 {
		return from + at + len(mark)
	}
	return len(text)
}

var rawString = regexp.MustCompile(`^(?:u8|[uUL])?R"([^ ()\\\n]{0,16})\(`)

func tokenLength(text string) int {
	n := 1
	switch c := text[0]; {
	case isLetter(c) || isDigit(c):
		for n < len(text) && (isLetter(text[n]) || isDigit(text[n]) || isDigit(c) && text[n] == '\'') {
			n++
		}
		if text[n-1] == 'R' {
			if raw := rawString.FindStringSubmatch(text[:min(len(text), 24)]); raw != nil {
				return through(text, len(raw[0]), ")"+raw[1]+`"`)
			}
		}
	case c == '"' || c == '\'':
		for ; n < len(text) && text[n] != '\n'; n++ {
			if text[n] == c {
				return n + 1
			}
			if text[n] == '\\' {
				n++
			}
		}
	case strings.HasPrefix(text, "::") || strings.HasPrefix(text, "->"):
		return 2
	}
	return min(n, len(text))
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
