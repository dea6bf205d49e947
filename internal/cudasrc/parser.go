package cudasrc

import "cmp"

var (
	classKeys  = wordSet("struct class union enum")
	labels     = wordSet("public protected private")
	attributes = wordSet(`__attribute__ __align__ __builtin_align__ alignas decltype __typeof__ typeof __declspec
		__launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ static_assert requires _Pragma`)
	keywords = wordSet(`auto bool char class const constexpr double enum extern final float inline int long namespace
		operator private protected public short signed static struct template typedef typename union unsigned using void
		volatile size_t std`)
	afterParameters = wordSet("; { : = -> & const volatile noexcept override final throw try __attribute__")
	afterName       = wordSet("= , ; [ ( { : < final __attribute__")
	// starters cannot follow a function's parameters, so what came before them was a macro.
	starters = wordSet("struct class union enum template namespace extern typedef using")
)

// maxNesting bounds the classes within classes whose members are read.
const maxNesting = 32

// parser divides tokens into declarations. It passes over the braces of namespaces, so it needs no tree of them.
type parser struct {
	tokens  []token
	at      int
	macros  macros
	words   *vocabulary
	class   string // whose members the tokens are
	nesting int
}

func (p *parser) text(offset int) string { return textAt(p.tokens, p.at+offset) }

func (p *parser) declarations() (list []*declaration) {
	for p.at < len(p.tokens) {
		switch t := p.tokens[p.at]; {
		case t.inert || t.text == "}" || t.text == "{" || t.text == ";":
			p.at++
		case labels[t.text] && p.text(1) == ":":
			p.at += 2
		case p.enterScope():
		case p.words.statement[t.text] && !attributes[t.text]:
			list = append(list, p.invocation())
		default:
			list = append(list, p.declaration())
		}
	}
	return list
}

// enterScope passes the opening of a namespace or of an extern "C" block.
func (p *parser) enterScope() bool {
	n := 0
	if p.text(0) == "inline" {
		n++
	}
	switch {
	case p.text(n) == "namespace":
		for n++; p.at+n < len(p.tokens) && (p.tokens[p.at+n].isName() || p.text(n) == "::"); {
			n++
		}
	case p.text(0) == "extern":
		n = 2
	case p.words.opensScope(p.text(0)):
		n = callEnd(p.tokens, p.at) - p.at
	}
	if n == 0 || p.text(n) != "{" {
		return false
	}
	p.at += n + 1
	return true
}

// skipGroup passes a token, and if it opens a bracket, all up to the end of that.
func (p *parser) skipGroup() { p.at = groupEnd(p.tokens, p.at) }

// invocation takes a macro with its arguments, and with the block that it opens or that follows it.
func (p *parser) invocation() *declaration {
	start := p.at
	if p.at = callEnd(p.tokens, groupEnd(p.tokens, p.at)-1); p.text(0) == "{" {
		p.skipGroup()
	}
	return p.asMacro(p.tokens[start:p.at])
}

func (p *parser) asMacro(tokens []token) *declaration {
	d := &declaration{tokens: tokens, head: tokens, macro: true, class: p.class}
	for _, t := range p.macros.withBodies(tokens) {
		if p.macros[t.text] == nil {
			d.declare(t)
		}
	}
	return d
}

func (d *declaration) declare(t token) {
	if t.isName() && !keywords[t.text] && !attributes[t.text] {
		d.names = append(d.names, t.text)
	}
}

// reading is the state within one declaration.
type reading struct {
	declaration
	start       int
	angles      int // open ones
	initialiser bool
	bases       bool // a colon has come, so names are no longer declared
}

func (p *parser) declaration() *declaration {
	r := reading{declaration: declaration{class: p.class}, start: p.at}
	for done := false; !done && p.at < len(p.tokens); {
		t := p.tokens[p.at]
		if p.at > r.start && (t.depthChange() < 0 || p.startsAnother(&r)) {
			break
		}
		done = !t.inert && p.step(&r, t)
		from := p.at
		if p.skipGroup(); t.text == "{" && !t.inert {
			done = p.braces(&r, p.tokens[from+1:max(p.at-1, from+1)])
		}
	}
	if r.tokens = p.tokens[r.start:p.at]; r.head == nil {
		r.head = r.tokens
	}
	// In "TRAITS(float) {...}" or "SPECIALISE(float, 4);" the macro only looks like a function's name.
	if name := r.name(); r.function && p.macros[name] != nil &&
		(p.words.opensBlock[name] || r.body == 0 && r.tokens[0].text == name) {
		return p.asMacro(r.tokens)
	}
	return &r.declaration
}

// startsAnother reports whether the token in hand starts a declaration, after a macro that needed no semicolon.
func (p *parser) startsAnother(r *reading) bool {
	if p.tokens[p.at].inert {
		return false
	}
	if p.text(0) == "namespace" {
		return p.text(-1) != "using"
	}
	return r.function && starters[p.text(0)] && p.text(-1) == ")"
}

// step takes in the token in hand, and reports whether it ends the declaration.
func (p *parser) step(r *reading, t token) bool {
	if r.head == nil && r.angles == 0 && (t.text == "{" || t.text == "=") {
		r.head = p.tokens[r.start:p.at]
	}
	switch {
	case t.text == ";":
		return true
	case r.initialiser:
		r.initialiser = t.text != ","
	case r.function:
		if r.body == 0 && (t.text == "{" || t.text == ":" || t.text == "try") {
			r.body = p.at - r.start
		}
	case t.text == "<" && (p.text(1) == "<" || p.text(1) == "="):
		p.at++ // a shift or a comparison, in the arguments of a template
	case t.text == "<":
		r.angles++
	case r.angles > 0:
		if t.text == ">" {
			r.angles--
		}
	case t.text == "operator":
		r.function, r.names, r.qualified = true, nil, p.text(-1) == "::"
		for p.text(1) != "(" && p.text(1) != ";" && p.text(1) != "" {
			p.at++
		}
	case t.text == "=":
		r.initialiser = true
	case t.text == ":":
		r.bases = true
	case classKeys[t.text] && r.key == "":
		r.key = t.text
	case t.text == "(" && (p.text(1) == "*" || p.text(1) == "&"):
		if p.at+2 < len(p.tokens) {
			r.declare(p.tokens[p.at+2])
		}
	case t.text == "(" && p.macros[p.text(1)] != nil && p.text(2) == "*" && p.text(4) == ")" && p.text(5) == "(":
		r.declare(p.tokens[p.at+3]) // a pointer to a function, with a macro for its calling convention
	case t.text == "(":
		r.function = p.opensParameters(r)
	case !r.bases && t.isName() && p.isDeclared(r):
		r.declare(t)
		r.qualified = p.text(-1) == "::" || p.text(-1) == "~" && p.text(-2) == "::"
	}
	return false
}

// isDeclared reports whether the name in hand may be the one that is declared, and not part of its type.
func (p *parser) isDeclared(r *reading) bool {
	switch p.text(1) {
	case "<": // it may be that of a specialisation
		return p.words.template[p.tokens[r.start].text] || r.key != ""
	case "(":
		return p.text(2) != "*" && p.text(2) != "&"
	}
	return afterName[p.text(1)]
}

// opensParameters says no when in doubt, since a data member that was taken for a function would be left out.
func (p *parser) opensParameters(r *reading) bool {
	name, after := p.text(-1), textAt(p.tokens, groupEnd(p.tokens, p.at))
	switch {
	case after == "," || p.text(1) != "" && isDigit(p.text(1)[0]) || r.key != "" && !afterParameters[after]:
		return false
	case p.at == r.start || attributes[name] || keywords[name] || r.bases || p.text(-2) == r.key && r.key != "":
		return false
	case name == ")":
		return p.nesting == 0 && len(r.names) == 0 // a macro made the name
	case p.nesting == 0:
		return true
	}
	return afterParameters[after] && (name == p.class || p.at-r.start > 1 && p.macros[name] == nil)
}

// braces takes in what a pair of them held, and reports whether they end the declaration.
func (p *parser) braces(r *reading, inside []token) bool {
	switch {
	case r.initialiser:
	case r.function:
		// More follows a member's initialiser, or a try block.
		return p.text(0) != "," && p.text(0) != "{" && p.text(0) != "catch"
	case r.key == "" && (p.text(0) == ";" || p.text(0) == ",") && !mentions(inside, wordSet(";")):
	case r.key == "":
		// Whatever this is, it ends here, and it may declare anything that it names.
		r.braced = true
		for _, t := range inside {
			r.declare(t)
		}
		return true
	case r.key == "enum":
		r.braced = true
		for i, t := range inside {
			if i == 0 || inside[i-1].text == "," {
				r.declare(t)
			}
		}
	default:
		if r.braced = true; p.nesting < maxNesting {
			members := parser{tokens: inside, macros: p.macros, words: p.words, nesting: p.nesting + 1}
			members.class = cmp.Or(r.name(), "<unnamed>")
			r.members = members.declarations()
		}
	}
	r.bases = false
	return false
}
