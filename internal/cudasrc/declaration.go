package cudasrc

import "slices"

// declaration is one declaration in a namespace or a class, as far as its shape tells what it is.
type declaration struct {
	tokens []token
	head   []token // those before any body or initialiser
	// names are what it may declare. There may be too many, but no keyword.
	names    []string
	function bool // its head has a name and parameters
	body     bool // it is a function's definition
	macro    bool // it is a macro that stands for whole declarations
	members  []declaration
}

// macros holds every body that each macro has anywhere.
type macros map[string][]token

func (m macros) define(directive []token) {
	if textAt(directive, 1) == "define" && len(directive) > 2 {
		m[directive[2].text] = append(m[directive[2].text], directive[3:]...)
	}
}

// leadingTo gives the words, and the macros that may expand to any of them.
func (m macros) leadingTo(words string) map[string]bool {
	set := wordSet(words)
	for known := 0; known != len(set); {
		known = len(set)
		for name, body := range m {
			if mentions(body, set) {
				set[name] = true
			}
		}
	}
	return set
}

func mentions(tokens []token, words map[string]bool) bool {
	return slices.ContainsFunc(tokens, func(t token) bool { return words[t.text] })
}

var (
	classKeys  = wordSet("struct class union enum")
	labels     = wordSet("public protected private")
	attributes = wordSet(`__attribute__ __align__ __builtin_align__ alignas decltype __typeof__ typeof __declspec
		__launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ static_assert requires`)
	keywords = wordSet(`auto bool char class const constexpr double enum extern final float inline int long namespace
		operator private protected public short signed static struct template typedef typename union unsigned using void
		volatile size_t std`)
	afterParameters = wordSet("; { : = -> & const volatile noexcept override final throw try __attribute__")
	afterName       = wordSet("= , ; [ ( { : < final")
)

// maxNesting bounds the classes within classes whose members are read.
const maxNesting = 32

// parser divides tokens into declarations. It passes over the braces of namespaces, so it needs no tree of them.
type parser struct {
	tokens     []token
	at         int
	macros     macros
	statements map[string]bool // macros that may end a declaration
	class      string          // whose members the tokens are
	nesting    int
}

func (p *parser) text(offset int) string { return textAt(p.tokens, p.at+offset) }

func (p *parser) declarations() (list []declaration) {
	for p.at < len(p.tokens) {
		switch t := p.tokens[p.at]; {
		case t.inert || t.text == "}" || t.text == "{" || t.text == ";":
			p.at++
		case labels[t.text] && p.text(1) == ":":
			p.at += 2
		case p.enterScope():
		case p.statements[t.text] && !attributes[t.text]:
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
	case p.macros[p.text(0)] != nil:
		n = 1
	}
	if n == 0 || p.text(n) != "{" {
		return false
	}
	p.at += n + 1
	return true
}

// skipGroup passes a token, and if it opens a bracket, all up to the end of that.
func (p *parser) skipGroup() {
	for depth := 0; p.at < len(p.tokens); {
		depth += p.tokens[p.at].depthChange()
		if p.at++; depth <= 0 {
			return
		}
	}
}

func (p *parser) invocation() declaration {
	start := p.at
	if p.at++; p.text(0) == "(" {
		p.skipGroup()
	}
	d := declaration{tokens: p.tokens[start:p.at], head: p.tokens[start:p.at], macro: true}
	for _, t := range slices.Concat(d.tokens[1:], p.macros[d.tokens[0].text]) {
		d.declare(t)
	}
	return d
}

func (d *declaration) declare(t token) {
	if t.isName() && !keywords[t.text] {
		d.names = append(d.names, t.text)
	}
}

// reading is the state within one declaration.
type reading struct {
	declaration
	start       int
	angles      int    // open ones
	key         string // struct, class, union or enum
	initialiser bool
	bases       bool // a colon has come, so names are no longer declared
}

func (p *parser) declaration() declaration {
	r := reading{start: p.at}
	for done := false; !done && p.at < len(p.tokens); {
		t := p.tokens[p.at]
		if t.depthChange() < 0 && p.at > r.start {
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
	return r.declaration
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
	case t.text == "<":
		r.angles++
	case r.angles > 0:
		if t.text == ">" {
			r.angles--
		}
	case t.text == "operator":
		for r.function = true; p.text(1) != "(" && p.text(1) != ";" && p.text(1) != ""; {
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
	case t.text == "(":
		r.function = p.opensParameters(r)
	case !r.bases && afterName[p.text(1)] && (p.text(1) != "<" || classKeys[p.text(-1)]):
		r.declare(t)
	}
	return false
}

// opensParameters says no when in doubt, since a data member that was taken for a function would be left out.
func (p *parser) opensParameters(r *reading) bool {
	name := p.text(-1)
	switch {
	case p.at == r.start || attributes[name] || keywords[name] || r.bases || p.text(-2) == r.key && r.key != "":
		return false
	case name == ")":
		return p.nesting == 0 && len(r.names) == 0 // a macro made the name
	case p.nesting == 0:
		return true
	}
	ahead := *p
	ahead.skipGroup()
	return afterParameters[ahead.text(0)] && (name == p.class || p.at-r.start > 1 && p.macros[name] == nil)
}

// braces takes in what a pair of them held, and reports whether they end the declaration.
func (p *parser) braces(r *reading, inside []token) bool {
	switch {
	case r.initialiser:
	case r.function:
		// More follows a member's initialiser, or a try block.
		r.body = true
		return p.text(0) != "," && p.text(0) != "{" && p.text(0) != "catch"
	case r.key == "enum":
		for i, t := range inside {
			if i == 0 || inside[i-1].text == "," {
				r.declare(t)
			}
		}
	case r.key != "" && p.nesting < maxNesting:
		members := parser{tokens: inside, macros: p.macros, statements: p.statements, nesting: p.nesting + 1}
		if len(r.names) > 0 {
			members.class = r.names[len(r.names)-1]
		}
		r.members = members.declarations()
	}
	r.bases = false
	return false
}
