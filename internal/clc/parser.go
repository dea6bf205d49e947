package clc

import "strconv"

// parser reads declarations, statements and expressions, and writes each as C++ as it goes.
type parser struct {
	tokens []token
	at     int
	depth  int
	copied int
	// pragmas holds the unroll pragma, if any, before the token at each index.
	pragmas map[int]token
	// packings has each change that #pragma pack makes, in order, and packStack what it has saved.
	packings  []packing
	packStack []int64
	// outline passes over functions' bodies.
	outline bool
	// plainInt is int, except in #if, where every integer has 64 bits.
	plainInt *ctype

	symbols, tags scopes
	functions     []*function
	overloads     map[string][]*function // A name has one function unless that is overloadable.
	current       *function
	unfinished    []*record // Their members are being read.
	constantBytes int64
	// static means that the initialiser in hand must be a constant in C++.
	static bool

	singleConstants, hasAssembly, noContraction, needsDesignators bool

	output
}

type symbolKind uint8

const (
	variableSymbol symbolKind = iota
	typeSymbol
	enumeratorSymbol
	functionSymbol
	refusedSymbol
)

type symbol struct {
	kind     symbolKind
	typ      *ctype
	value    expr // of a variable or an enumerator
	external bool // The variable is declared, and not yet defined.
	refusal  *Error
	level    int
	hidden   *symbol
}

// scopes finds a name in constant time at any depth.
type scopes struct {
	visible map[string]*symbol
	added   [][]string
}

func (s *scopes) open() { s.added = append(s.added, nil) }

func (s *scopes) close() {
	for _, name := range s.added[len(s.added)-1] {
		s.visible[name] = s.visible[name].hidden
	}
	s.added = s.added[:len(s.added)-1]
}

// here finds a name in the innermost scope only.
func (s *scopes) here(name string) *symbol {
	if found := s.visible[name]; found != nil && found.level == len(s.added) {
		return found
	}
	return nil
}

func (s *scopes) add(name token, entry *symbol) {
	switch old := s.here(name.text); {
	case old == nil:
	case old.kind == refusedSymbol:
		panic(old.refusal)
	default:
		fail(name, "%v is declared twice", name)
	}
	entry.level, entry.hidden = len(s.added), s.visible[name.text]
	s.visible[name.text] = entry
	s.added[len(s.added)-1] = append(s.added[len(s.added)-1], name.text)
}

// newParser takes over tokens, whose last is an end token.
func newParser(tokens []token) *parser {
	p := &parser{tokens: tokens[:0], pragmas: map[int]token{}, overloads: map[string][]*function{}, plainInt: intType}
	p.symbols.visible, p.tags.visible, p.helpers = map[string]*symbol{}, map[string]*symbol{}, map[string]string{}
	p.openScope()
	for _, t := range tokens {
		switch t.kind {
		case pragmaToken:
			p.pragma(t)
		case strayToken:
			fail(t, "stray %v", t)
		default:
			p.tokens = append(p.tokens, t)
			p.hasAssembly = p.hasAssembly || isAssembly(t)
		}
	}
	return p
}

// evaluate works out the integer expression of a directive.
func evaluate(at token, tokens []token) int64 {
	p := newParser(append(tokens, token{file: at.file, line: at.line}))
	p.plainInt = longType
	value := p.constant()
	if p.peek().kind != endToken {
		fail(at, "unexpected %v in the directive", p.peek())
	}
	return value
}

func (p *parser) openScope() {
	p.symbols.open()
	p.tags.open()
}

func (p *parser) closeScope() {
	p.symbols.close()
	p.tags.close()
}

func (p *parser) peek() token   { return p.tokens[p.at] }
func (p *parser) second() token { return p.tokens[min(p.at+1, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != endToken {
		p.at++
	}
	return t
}

func (p *parser) accept(text string) bool {
	found := p.peek().is(text)
	if found {
		p.at++
	}
	return found
}

func (p *parser) expect(text string) token {
	t := p.peek()
	if !p.accept(text) {
		at := t
		if text == ";" && p.at > 0 {
			at = p.tokens[p.at-1] // it is missing from the line before
		}
		fail(at, "expected %s before %v", strconv.Quote(text), t)
	}
	return t
}

var keywords = wordSet(`break case continue default do else for goto if return sizeof switch while true false
	_Static_assert _Generic`)

func isReserved(t token) bool {
	return keywords[t.text] || specifierWords[t.text] || t.is("void") || t.is("float") || t.is("double")
}

func (p *parser) name() token {
	t := p.next()
	if t.kind != nameToken || isReserved(t) {
		fail(t, "expected a name, not %v", t)
	}
	return t
}

// nest bounds recursion. The caller defers unnest.
func (p *parser) nest() {
	if p.depth++; p.depth > MaxNesting {
		fail(p.peek(), "the code nests deeper than the limit of %d", MaxNesting)
	}
}

func (p *parser) unnest() { p.depth-- }

// skipGroup passes from an opening bracket to just after the one that closes it.
func (p *parser) skipGroup(opening, closing string) {
	start := p.expect(opening)
	for depth := 1; depth > 0; {
		switch t := p.next(); {
		case t.kind == endToken:
			fail(start, "the %v is never closed", start)
		case t.is(opening):
			depth++
		case t.is(closing):
			depth--
		}
	}
}
