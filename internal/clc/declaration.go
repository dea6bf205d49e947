package clc

import (
	"slices"
	"strconv"
)

// declarator is one declared name with its type; for a function, the type that it returns.
type declarator struct {
	name       token // an end token if there is none
	typ        *ctype
	isFunction bool
	params     []declarator
	attributes
}

// derivation makes a pointer or an array of a type.
type derivation struct {
	array  bool
	length int64
	qualifiers
}

func (p *parser) declarator(s specifiers) declarator {
	d := declarator{name: token{file: p.peek().file, line: p.peek().line}, typ: s.typ, attributes: s.attributes}
	for _, step := range p.derivations(&d) {
		if !step.array {
			d.typ = pointerTo(d.typ).with(step.qualifiers)
			continue
		}
		if size := d.typ.size(); size == 0 || step.length > maxObjectBytes/size {
			fail(d.name, "the array's elements have no size, or it passes the limit of %d bytes", maxObjectBytes)
		}
		d.typ = &ctype{kind: arrayKind, elem: d.typ, n: step.length}
	}
	levels := 0
	for t := d.typ; t.elem != nil; t = t.elem {
		if levels++; levels > maxDerivations {
			fail(d.name, "the type has more than %d pointers and dimensions", maxDerivations)
		}
	}
	p.attributes(&d.attributes)
	return d
}

func (p *parser) namedDeclarator(s specifiers) declarator {
	d := p.declarator(s)
	if d.name.kind != nameToken {
		fail(p.peek(), "expected a name before %v", p.peek())
	}
	return d
}

// derivations reads a declarator, and gives its steps in the order in which they apply.
func (p *parser) derivations(d *declarator) []derivation {
	p.nest()
	defer p.unnest()
	var pointers, arrays, inner []derivation
	for p.accept("*") {
		var step derivation
		for more := true; more; {
			more = p.qualifier(&step.qualifiers) || p.attributes(&d.attributes)
		}
		pointers = append(pointers, step)
	}
	if p.accept("(") {
		if p.peek().is("^") {
			refuse(p.peek(), "a block")
		}
		inner = p.derivations(d)
		p.expect(")")
	} else if p.peek().kind == nameToken {
		d.name = p.name()
	}
	if at := p.peek(); p.accept("(") {
		if len(inner) > 0 || d.isFunction {
			refuse(at, "a pointer to a function")
		}
		d.isFunction, d.params = true, p.parameters()
	}
	for p.peek().is("[") {
		arrays = append(arrays, p.dimension())
	}
	if len(pointers)+len(arrays)+len(inner) > maxDerivations {
		fail(d.name, "the type has more than %d pointers and dimensions", maxDerivations)
	}
	slices.Reverse(arrays)
	return slices.Concat(pointers, arrays, inner)
}

func (p *parser) dimension() derivation {
	at := p.expect("[")
	step := derivation{array: true}
	for more := true; more; {
		more = p.qualifier(&step.qualifiers) || p.accept("static")
	}
	if !p.peek().is("]") {
		length := p.conditional()
		if !length.known || length.value == 0 {
			refuse(at, "an array whose length is 0 or is not a constant")
		}
		if step.length = length.value; step.length < 1 {
			fail(at, "an array's length is positive, not %d", step.length)
		}
	}
	p.expect("]")
	return step
}

func (p *parser) parameters() []declarator {
	if p.peek().is("void") && p.second().is(")") {
		p.next()
	}
	var params []declarator
	for more := !p.peek().is(")"); more; more = p.accept(",") {
		if p.peek().is("...") {
			refuse(p.peek(), "a variadic function")
		}
		d := p.declarator(p.specifiers())
		if d.isFunction {
			refuse(d.name, "a pointer to a function")
		}
		if d.typ.kind == arrayKind {
			d.typ = pointerTo(d.typ.elem)
		}
		params = append(params, d)
	}
	p.expect(")")
	return params
}

// typeName reads a type as a cast or sizeof has it.
func (p *parser) typeName() *ctype {
	d := p.declarator(p.specifiers())
	if d.name.kind == nameToken || d.isFunction {
		fail(d.name, "expected only a type")
	}
	return d.typ
}

func (p *parser) declaration() {
	if p.staticAssertion() {
		return
	}
	if isAssembly(p.peek()) && p.current == nil && p.symbols.visible[p.peek().text] == nil {
		refuse(p.peek(), "assembly outside a function")
	}
	s := p.specifiers()
	if p.accept(";") {
		return
	}
	for more := true; more; more = p.accept(",") {
		switch d := p.namedDeclarator(s); {
		case s.isTypedef:
			p.typedef(d)
		case d.isFunction:
			f := p.declareFunction(s, d)
			if p.current == nil && p.peek().is("{") {
				p.defineFunction(f, d)
				return
			}
		default:
			p.variable(s, d)
		}
	}
	p.expect(";")
}

func (p *parser) typedef(d declarator) {
	if d.isFunction {
		refuse(d.name, "a typedef of a function")
	}
	if d.lanes > 0 {
		if !d.typ.isNumber() || same(d.typ, boolType) || vectorLengths[strconv.Itoa(d.lanes)] == 0 {
			refuse(d.name, "a vector that is none of OpenCL's own")
		}
		d.typ = vectorOf(d.typ.unqualified(), int64(d.lanes)).with(d.typ.qualifiers)
	}
	if d.aligned > 0 { // As for clang, packed means nothing here.
		d.typ = d.typ.alignedAt(d.aligned)
	}
	if old := p.symbols.here(d.name.text); old != nil && old.kind == typeSymbol && same(old.typ, d.typ) {
		return
	}
	if r := d.typ.record; r != nil && r.anonymous() {
		r.name = d.name.text
	}
	p.symbols.add(d.name, &symbol{kind: typeSymbol, typ: d.typ})
}

// staticAssertion reads one, if one comes next.
func (p *parser) staticAssertion() bool {
	at := p.peek()
	if !p.accept("_Static_assert") {
		return false
	}
	p.expect("(")
	holds, message := p.constant() != 0, ""
	if p.accept(",") {
		message = p.text()
	}
	p.expect(")")
	p.expect(";")
	if !holds {
		fail(at, "the static assertion fails: %q", message)
	}
	return true
}
