package clc

import (
	"cmp"
	"slices"
	"strings"
)

type macro struct {
	params   map[string]int // nil unless the macro is like a function
	variadic bool
	body     []token
	busy     bool // being expanded
	standard bool // OpenCL C defines it, not the source
	// compute gives the one token that a macro of the preprocessor's own stands for.
	compute func(e *expander, at token) string
}

func (p *preprocessor) define(directive token, args []token) {
	name := macroName(directive, args)
	m := &macro{body: args[1:]}
	if len(m.body) > 0 && m.body[0].is("(") && !m.body[0].spaced {
		end := slices.IndexFunc(m.body, func(t token) bool { return t.is(")") })
		if end < 0 {
			fail(directive, "the parameters of %s have no closing parenthesis", name)
		}
		m.readParams(m.body[1:end])
		m.body = m.body[end+1:]
	}
	if pastesAtAnEnd(m.body) {
		fail(directive, "## is at an end of the macro %s", name)
	}
	p.macros[name] = m
	if len(m.body) == 0 {
		delete(p.guesses, definedQuestion(name)) // it was an include guard
	}
}

func pastesAtAnEnd(body []token) bool {
	return len(body) > 0 && (body[0].is("##") || body[len(body)-1].is("##"))
}

func (m *macro) readParams(list []token) {
	m.params = map[string]int{}
	for i, t := range list {
		last := i == len(list)-1
		_, repeated := m.params[t.text]
		switch {
		case t.is("...") && last:
			m.variadic = true
			if i%2 == 0 {
				m.params["__VA_ARGS__"] = i / 2
			}
		case i%2 == 0 && t.kind == nameToken && !repeated:
			m.params[t.text] = i / 2
		case i%2 == 0 || !t.is(",") || last:
			fail(t, "unexpected %v among a macro's parameters", t)
		}
	}
}

// expansion is tokens waiting to be read again. Its macro stays busy until a read passes their end.
type expansion struct {
	tokens []token
	macro  *macro
}

// expander replaces macros in a stream of tokens.
type expander struct {
	p         *preprocessor
	stack     []expansion
	fromFiles bool
	end       token // where the stream ends, unless it is fromFiles
}

func (e *expander) raw() token {
	for len(e.stack) > 0 {
		top := &e.stack[len(e.stack)-1]
		if len(top.tokens) > 0 {
			t := top.tokens[0]
			top.tokens = top.tokens[1:]
			if m := e.p.macros[t.text]; m != nil && m.busy {
				t.painted = true
			}
			return t
		}
		if top.macro != nil {
			top.macro.busy = false
		}
		e.stack = e.stack[:len(e.stack)-1]
	}
	if e.fromFiles {
		return e.p.read()
	}
	return token{file: e.end.file, line: e.end.line}
}

func (e *expander) next() token {
	for {
		t := e.raw()
		m := e.p.macros[t.text]
		if t.kind != nameToken || t.painted || m == nil {
			return t
		}
		if m.compute != nil {
			t.kind, t.text = scan(m.compute(e, t))
			e.p.spend(t, 0, len(t.text))
			return t
		}
		if m.standard && m.params == nil && e.p.leavesStandard && !e.p.inDirective {
			return t
		}
		if m.standard && (versionMacros[t.text] || optionalMacros[t.text]) {
			t.kind, t.text = numberToken, e.p.standardValue(t.text, m)
			return t
		}
		var args [][]token
		if m.params != nil {
			if after := e.raw(); !after.is("(") {
				e.stack = append(e.stack, expansion{tokens: []token{after}})
				return t
			}
			args = e.arguments(t, m)
		}
		e.stack = append(e.stack, expansion{e.p.substitute(t, m, args), m})
		m.busy = true
	}
}

func (e *expander) definedOperand(at token) string {
	name := e.raw()
	if name.is("(") {
		if name = e.raw(); !e.raw().is(")") {
			fail(at, "defined has no closing parenthesis")
		}
	}
	return macroName(at, []token{name})
}

func (e *expander) arguments(call token, m *macro) [][]token {
	args := [][]token{nil}
	for depth := 0; ; {
		t := e.raw()
		e.p.spend(call, 1, 0)
		switch {
		case t.kind == endToken:
			fail(call, "the arguments of the macro %s have no closing parenthesis", call.text)
		case depth == 0 && t.is(")"):
			if m.variadic && len(args) == len(m.params)-1 {
				args = append(args, nil)
			}
			if len(args) != len(m.params) && (len(args) > 1 || len(m.params) > 0 || len(args[0]) > 0) {
				fail(call, "the macro %s takes %d arguments, not %d", call.text, len(m.params), len(args))
			}
			return args
		case depth == 0 && t.is(",") && (!m.variadic || len(args) < len(m.params)):
			args = append(args, nil)
			continue
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		}
		args[len(args)-1] = append(args[len(args)-1], t)
	}
}

// expand replaces the macros in tokens that stand alone.
func (p *preprocessor) expand(at token, tokens []token) []token {
	if p.depth++; p.depth > MaxNesting {
		exceed(at, "macro arguments nest deeper than the limit of %d", MaxNesting)
	}
	result := []token{}
	source := expander{p: p, stack: []expansion{{tokens: tokens}}, end: at}
	for t := source.next(); t.kind != endToken; t = source.next() {
		result = append(result, t)
	}
	p.depth--
	return result
}

// substitute gives a macro's body with its arguments in place. The body's own tokens take the line of the call.
func (p *preprocessor) substitute(call token, m *macro, args [][]token) []token {
	var result []token
	expanded := make([][]token, len(args))
	pasting, leftEmpty := false, false
	body := p.resolveOptions(call, m, args)
	for i := 0; i < len(body); i++ {
		t := body[i]
		t.file, t.line = call.file, call.line
		piece := []token{t}
		index, isParam := m.params[t.text]
		switch {
		case t.kind == endToken:
			piece = nil
		case t.is("##"):
			pasting = true
			continue
		case t.is("#") && m.params != nil:
			i++
			piece[0].kind, piece[0].text = stringToken, m.stringise(t, body[i:], args)
		case isParam && (pasting || i+1 < len(body) && body[i+1].is("##")):
			piece = args[index]
		case isParam:
			if expanded[index] == nil {
				expanded[index] = p.expand(call, args[index])
			}
			piece = expanded[index]
		}
		p.spend(call, max(len(piece), 1), textBytes(piece))
		empty, last := len(piece) == 0, len(result)-1
		switch {
		case !pasting || leftEmpty:
			leftEmpty = empty
		case isParam && m.variadic && index == len(args)-1 && result[last].is(","):
			if empty { // the comma before an empty __VA_ARGS__ goes
				result, leftEmpty = result[:last], true
			}
		case !empty:
			result[last] = p.paste(result[last], piece[0])
			piece = piece[1:]
		}
		start := len(result)
		if result = append(result, piece...); start < len(result) && !pasting {
			result[start].spaced = t.spaced
		}
		pasting = false
	}
	if len(result) > 0 {
		result[0].spaced = call.spaced
	}
	return result
}

// resolveOptions gives a macro's body with each __VA_OPT__ replaced by its contents, or by an end token for nothing.
func (p *preprocessor) resolveOptions(call token, m *macro, args [][]token) (body []token) {
	if !m.variadic || !slices.ContainsFunc(m.body, func(t token) bool { return t.is("__VA_OPT__") }) {
		return m.body
	}
	p.spend(call, len(m.body), 0)
	wanted := len(p.expand(call, args[len(args)-1])) > 0
	for i := 0; i < len(m.body); i++ {
		if !m.body[i].is("__VA_OPT__") {
			body = append(body, m.body[i])
			continue
		}
		length := groupLength(m.body[i+1:])
		if length == 0 || !m.body[i+1].is("(") {
			fail(call, "__VA_OPT__ takes its text in parentheses")
		}
		contents := m.body[i+2 : i+length]
		if pastesAtAnEnd(contents) {
			fail(call, "## is at an end of __VA_OPT__")
		}
		if !wanted || len(contents) == 0 {
			contents = []token{{}}
		}
		body, i = append(body, contents...), i+length
	}
	return body
}

// groupLength counts the tokens from an opening bracket to the one that closes it. It is 0 if none does.
func groupLength(tokens []token) int {
	depth := 0
	for i, t := range tokens {
		switch {
		case t.is("(") || t.is("[") || t.is("{"):
			depth++
		case t.is(")") || t.is("]") || t.is("}"):
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return 0
}

func textBytes(tokens []token) (bytes int) {
	for _, t := range tokens {
		bytes += len(t.text)
	}
	return bytes
}

func (m *macro) stringise(at token, rest []token, args [][]token) string {
	if len(rest) > 0 {
		if index, ok := m.params[rest[0].text]; ok {
			return quote(spell(args[index]))
		}
	}
	fail(at, "# in a macro is not followed by a parameter")
	return ""
}

func (p *preprocessor) paste(left, right token) token {
	joined := left.text + right.text
	p.spend(left, 0, len(joined))
	if left.kind == pragmaToken || right.kind == pragmaToken {
		fail(left, "## meets a pragma")
	}
	kind, text := scan(joined)
	if text != joined || strings.HasPrefix(joined, "/*") {
		fail(left, "pasting %v and %v makes no token", left, right)
	}
	left.kind, left.text, left.painted = kind, cmp.Or(digraphs[joined], joined), false
	return left
}
