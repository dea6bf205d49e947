package clc

import (
	"fmt"
	"math"
)

// cast reads what starts with a type in parentheses: a cast, a vector literal or a compound literal.
func (p *parser) cast() expr {
	at := p.next()
	t := p.typeName()
	if p.expect(")"); p.peek().is("{") {
		return p.postfix(p.compoundLiteral(t))
	}
	if t = t.unqualified(); t.isVector() && p.peek().is("(") && !p.startsType(p.second()) && !p.second().is("{") {
		return p.postfix(p.vectorLiteral(at, t, p.arguments()))
	}
	switch e := p.read(p.unary()); {
	case t.kind == voidKind:
		return expr{text: "(void)" + e.text, typ: t}
	case t.kind == pointerKind && e.typ.kind == integerKind:
		return p.fromAddress(e, t)
	case t.kind == integerKind && e.typ.kind == pointerKind && !same(t, boolType):
		return p.convert(at, p.address(e), t)
	default:
		return p.convert(at, e, t)
	}
}

// address gives a pointer as an integer. PTX written for NVIDIA's OpenCL takes a local pointer to be an offset in
// shared memory, so that is what it is in a source that has any.
func (p *parser) address(pointer expr) expr {
	if p.hasAssembly && pointer.typ.pointsInto(localSpace) {
		return expr{text: widened + "__cvta_generic_to_shared((const void *)(" + pointer.text + "))", typ: ulongType}
	}
	return expr{text: widened + "(" + pointer.text + ")", typ: ulongType}
}

func (p *parser) fromAddress(e expr, to *ctype) expr {
	text := widened + e.text
	if p.hasAssembly && to.pointsInto(localSpace) && !e.known {
		text = "__cvta_shared_to_generic(" + text + ")"
	}
	return expr{text: "(" + to.spelt() + ")" + text, typ: to}
}

// convert does what assignment to the type does to a value. If it changes the text, that binds as a cast does.
func (p *parser) convert(at token, e expr, to *ctype) expr {
	to = to.unqualified()
	switch from := e.typ; {
	case e.known && to.kind == integerKind:
		return integer(to, e.value)
	case e.real != nil && to.kind == integerKind && to.bytes >= 4 && math.Abs(*e.real) < math.MaxInt32 &&
		(to.signed || *e.real >= 0):
		return integer(to, int64(*e.real))
	case e.low != "" && to.kind == integerKind && to.bytes == 4:
		return expr{text: "(" + to.spelt() + ")" + e.low, typ: to}
	case to.kind == halfKind:
		refuseHalf(at)
	case same(from, to) && to.kind != pointerKind && to.kind != voidKind:
		return e
	case same(from, boolType) && to.isVector(): // True is -1 in a vector.
		return p.vectorLiteral(at, to, []expr{{text: "-(int)(" + e.text + ")", typ: intType}})
	case from.isNumber() && to.isVector():
		return p.vectorLiteral(at, to, []expr{e})
	case from.isNumber() && to.kind == floatKind:
		return expr{text: "(" + to.spelt() + ")(" + e.text + ")", typ: to, real: realValue(e, to)}
	case from.isNumber() && to.isNumber(), from.kind == pointerKind && same(to, boolType),
		to.kind == pointerKind && (from.kind == pointerKind || e.known && e.value == 0):
		return expr{text: "(" + to.spelt() + ")(" + e.text + ")", typ: to, literal: e.literal}
	}
	fail(at, "cannot convert %v to %v", e.typ, to)
	return expr{}
}

// compoundLiteral reads the braces after a type. In C the result is an object that lasts to the end of the block,
// where C++ would make a temporary, so it is assigned to a variable of the function's.
func (p *parser) compoundLiteral(t *ctype) expr {
	at := p.peek()
	value := p.initialiser(t)
	switch constant := p.current == nil || p.static; {
	case constant && t.kind == arrayKind:
		value.typ = value.typ.with(qualifiers{space: constantSpace})
		return p.unnamedConstant(at, value)
	case constant:
		value.text = "(" + value.text + ")"
		return value
	}
	name := p.unique("literal")
	holder := fmt.Sprintf("struct %s_t { %s; } %[1]s;", name, value.typ.writable().declare("it"))
	p.emitTo(&p.current.prologue, at, holder)
	text := fmt.Sprintf("(%s = %[1]s_t{%s}).it", name, value.text)
	return expr{text: text, typ: value.typ.with(t.qualifiers), lvalue: true}
}
