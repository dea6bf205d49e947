package clc

import (
	"fmt"
	"math"
	"strings"
)

var (
	comparisons      = wordSet("== != < > <= >=")
	integerOperators = wordSet("% & | ^ << >> ~")
)

func isLogical(op string) bool { return op == "&&" || op == "||" }
func isShift(op string) bool   { return op == "<<" || op == ">>" }

func mismatch(op token, a, b *ctype) { fail(op, "%v cannot take %v and %v", op, a, b) }

// operate applies a binary operator to two values.
func (p *parser) operate(op token, a, b expr) expr {
	result := expr{typ: p.plainInt}
	switch {
	case a.typ.isVector() || b.typ.isVector():
		return p.operateOnVectors(op, a, b)
	case !a.typ.isScalar() || !b.typ.isScalar(),
		integerOperators[op.text] && (a.typ.kind != integerKind || b.typ.kind != integerKind):
		mismatch(op, a.typ, b.typ)
	case isLogical(op.text):
		decided := a.known && (a.value != 0) == op.is("||")
		result.known, result.value = decided || a.known && b.known, truth(b.value != 0)
		if decided {
			result.value = truth(a.value != 0)
		}
	case a.typ.kind == pointerKind || b.typ.kind == pointerKind:
		return p.operateOnPointers(op, a, b)
	default:
		in := usual(a.typ, b.typ)
		if isShift(op.text) {
			in = promoted(a.typ)
			b = shiftCount(in, b)
		}
		if !comparisons[op.text] {
			result.typ = in
		}
		switch {
		case a.known && b.known:
			result.value, result.known = fold(op.text, in, wrap(in, a.value), wrap(in, b.value))
		case in.kind == floatKind:
			result.real = foldReal(op.text, in, realValue(a, in), realValue(b, in))
			if r := result.real; r != nil && (math.IsInf(*r, 0) || math.IsNaN(*r)) {
				return notFinite(in, *r)
			}
		}
	}
	result.text = a.text + " " + op.text + " " + b.text
	return result
}

// shiftCount keeps the low bits of a count, as OpenCL does. CUDA would shift everything out.
func shiftCount(shifted *ctype, count expr) expr {
	mask := 8*shifted.bytes - 1
	if count.known {
		return integer(intType, count.value&mask)
	}
	return expr{text: fmt.Sprintf("((%s) & %d)", count.text, mask), typ: promoted(count.typ)}
}

func (p *parser) operateOnPointers(op token, a, b expr) expr {
	pointer, other := a.typ, b.typ
	if pointer.kind != pointerKind {
		pointer, other = other, pointer
	}
	typ := pointer
	switch {
	case comparisons[op.text]:
		a, b, typ = p.convert(op, a, pointer), p.convert(op, b, pointer), intType
	case op.is("-") && same(a.typ, b.typ):
		pointee(op, pointer)
		return expr{text: "(long long)(" + a.text + " - " + b.text + ")", typ: longType}
	case pointer.elem.kind == voidKind:
		refuse(op, "arithmetic on a pointer to void")
	case other.kind == integerKind && (op.is("+") || op.is("-") && pointer == a.typ):
		pointee(op, pointer)
	default:
		mismatch(op, a.typ, b.typ)
	}
	return expr{text: a.text + " " + op.text + " " + b.text, typ: typ}
}

func (p *parser) prefix(op token, e expr) expr {
	lane := e.typ.lane()
	if op.is("~") && lane.kind != integerKind || !lane.isNumber() && (!op.is("!") || !lane.isScalar()) {
		fail(op, "%v cannot take %v", op, e.typ)
	}
	switch {
	case e.typ.isVector() && op.is("!"):
		return p.lanewise(maskType(e.typ), "-!a@", e)
	case e.typ.isVector():
		return p.lanewise(e.typ, op.text+"a@", e)
	}
	result := expr{text: op.text + " " + e.text, typ: promoted(e.typ), known: e.known, value: e.value}
	result.real = foldReal(op.text, e.typ, new(0.0), e.real)
	switch op.text {
	case "!":
		result.typ, result.value = p.plainInt, truth(e.value == 0)
	case "-":
		result.value = wrap(result.typ, -e.value)
	case "~":
		result.value = wrap(result.typ, ^e.value)
	}
	return result
}

// choose is the conditional operator.
func (p *parser) choose(at token, test, yes, no expr) expr {
	typ := yes.typ
	switch {
	case test.typ.isVector():
		return p.chooseLanes(at, test, yes, no)
	case !test.typ.isScalar():
		fail(at, "a condition is a number or a pointer, not %v", test.typ)
	case yes.typ.isNumber() && no.typ.isNumber():
		typ = usual(yes.typ, no.typ)
	case yes.typ.isVector() || no.typ.isVector():
		typ = commonVector(at, yes.typ, no.typ)
	case yes.typ.kind == pointerKind && no.typ.kind == pointerKind:
		if yes.typ.elem.kind == voidKind {
			typ = no.typ // yes is NULL, or else nothing can be done with the result but convert it
		}
	case no.typ.kind == pointerKind:
		typ = no.typ
	}
	if yes.typ.kind != voidKind || no.typ.kind != voidKind {
		yes, no = p.convert(at, yes, typ), p.convert(at, no, typ)
	}
	taken := no
	if test.value != 0 {
		taken = yes
	}
	return expr{
		text: test.text + " ? " + yes.text + " : " + no.text, typ: typ,
		known: test.known && taken.known, value: taken.value,
	}
}

func checkAssignable(op token, target expr) {
	if target.typ.kind == halfKind {
		refuseHalf(op)
	}
	if !target.lvalue || target.typ.readOnly() || target.typ.kind == arrayKind {
		fail(op, "the operand of %v cannot be assigned to", op)
	}
}

func (p *parser) assign(op token, target, value expr) expr {
	checkAssignable(op, target)
	typ, operator := target.typ.unqualified(), op
	operator.text = strings.TrimSuffix(op.text, "=")
	switch {
	case target.selectsMany() || target.typ.indirect() || typ.isVector() && !op.is("="):
		return p.update(operator, target, value, true)
	case op.is("="):
		value = p.convert(op, value, typ)
	default:
		if result := p.operate(operator, expr{typ: typ}, value).typ; result.isVector() ||
			(result.kind == pointerKind) != (typ.kind == pointerKind) {
			mismatch(op, typ, value.typ)
		}
		if isShift(operator.text) {
			value = shiftCount(promoted(typ), value)
		}
	}
	return expr{text: target.text + " " + op.text + " " + value.text, typ: typ}
}

// step is ++ or --.
func (p *parser) step(op token, target expr, before bool) expr {
	checkAssignable(op, target)
	typ := target.typ.unqualified()
	switch {
	case typ.isVector() || target.typ.indirect() || same(typ, boolType):
		op.text = op.text[:1]
		return p.update(op, target, integer(intType, 1), before)
	case !typ.isScalar():
		fail(op, "%v cannot take %v", op, typ)
	case typ.kind == pointerKind:
		pointee(op, typ)
	}
	if before {
		return expr{text: op.text + target.text, typ: typ}
	}
	return expr{text: target.text + op.text, typ: typ}
}
