package clc

import "math"

// expr is a typed expression. Its text binds in C++ as tightly as the source did, so that no parentheses are added.
type expr struct {
	text    string
	typ     *ctype
	lvalue  bool
	known   bool // it is an integer constant, with this value
	value   int64
	real    *float64 // the value of a floating constant
	literal *string  // the text of a string that it is, or that it always points at
	swizzle *swizzle // set if it selects components of a vector
	low     string   // if set, a cheaper way to the low 32 bits
	// setting means that it is in a struct that a constant pointer points at.
	setting bool
}

// read gives the expression as a value.
func (p *parser) read(e expr) expr {
	switch {
	case e.typ.kind == arrayKind:
		e.typ = pointerTo(e.typ.elem)
	case e.typ.kind == halfKind:
		refuseHalf(p.peek())
	case e.lvalue && e.typ.indirect() && !e.selectsMany() && !p.static:
		e = p.load(e)
	case e.swizzle != nil && e.swizzle.of.setting && !e.selectsMany() && !p.static:
		e.text = laneOf(p.loadWhole(e.swizzle.of).text, e.swizzle.lanes[0])
	}
	e.typ, e.lvalue, e.swizzle = e.typ.unqualified(), false, nil
	return e
}

// made charges the work of joining an expression's text, which grows with the square of its length.
func (p *parser) made(e expr) expr {
	if p.copied += len(e.text); p.copied > maxCopiedBytes {
		fail(p.peek(), "the expressions are too long; split them into statements")
	}
	return e
}

func (p *parser) expression() expr {
	e := p.assignment()
	for p.accept(",") {
		right := p.read(p.assignment())
		known := p.plainInt == longType && right.known // Only #if takes a comma in a constant.
		e = p.made(expr{text: e.text + ", " + right.text, typ: right.typ, known: known, value: right.value})
	}
	return e
}

func (p *parser) constantExpr() expr {
	at := p.peek()
	e := p.conditional()
	if !e.known {
		fail(at, "expected an integer constant")
	}
	return integer(e.typ, e.value)
}

func (p *parser) constant() int64 { return p.constantExpr().value }

var assignments = wordSet("= += -= *= /= %= &= |= ^= <<= >>=")

func (p *parser) assignment() expr {
	left := p.conditional()
	if !assignments[p.peek().text] {
		return left
	}
	p.nest()
	defer p.unnest()
	op := p.next()
	return p.made(p.assign(op, left, p.read(p.assignment())))
}

func (p *parser) conditional() expr {
	test := p.binary(1)
	at := p.peek()
	if !p.accept("?") {
		return test
	}
	p.nest()
	defer p.unnest()
	if p.peek().is(":") {
		refuse(at, "?: with no middle operand")
	}
	yes := p.read(p.expression())
	yes.text = "(" + yes.text + ")"
	p.expect(":")
	return p.made(p.choose(at, p.read(test), yes, p.read(p.conditional())))
}

var precedence = map[string]int{
	"||": 1, "&&": 2, "|": 3, "^": 4, "&": 5, "==": 6, "!=": 6, "<": 7, ">": 7, "<=": 7, ">=": 7,
	"<<": 8, ">>": 8, "+": 9, "-": 9, "*": 10, "/": 10, "%": 10,
}

func (p *parser) binary(lowest int) expr {
	left := p.unary()
	for precedence[p.peek().text] >= lowest {
		op := p.next()
		left = p.made(p.operate(op, p.read(left), p.read(p.binary(precedence[op.text]+1))))
	}
	return left
}

func (p *parser) unary() expr {
	p.nest()
	defer p.unnest()
	switch t := p.peek(); {
	case t.is("++") || t.is("--"):
		return p.made(p.step(p.next(), p.unary(), true))
	case t.is("+") || t.is("-") || t.is("~") || t.is("!"):
		return p.made(p.prefix(p.next(), p.read(p.unary())))
	case p.accept("*"):
		e := p.read(p.unary())
		return p.made(expr{text: "*" + e.text, typ: pointee(t, e.typ), lvalue: true})
	case p.accept("&"):
		e := p.unary()
		if !e.lvalue || e.swizzle != nil {
			fail(t, "& needs a variable, an element or a member, but not a vector's component")
		}
		return p.made(expr{text: "(&" + e.text + ")", typ: pointerTo(e.typ)})
	case t.is("sizeof") || t.is("vec_step") || t.is("_Alignof") || t.is("__alignof__") || t.is("__alignof"):
		return p.measure(p.next())
	case t.is("(") && p.startsType(p.second()):
		return p.made(p.cast())
	}
	return p.postfix(p.primary())
}

func pointee(at token, t *ctype) *ctype {
	if t.kind != pointerKind || t.elem.size() == 0 {
		fail(at, "%v needs a pointer to a complete type, not %v", at, t)
	}
	return t.elem
}

// measured reads the type or the expression that sizeof, or an operator like it, takes.
func (p *parser) measured() *ctype {
	if !p.peek().is("(") {
		return p.unary().typ
	}
	start := p.at
	if p.next(); p.startsType(p.peek()) {
		t := p.typeName()
		if p.expect(")"); !p.peek().is("{") {
			return t
		}
		return p.postfix(p.compoundLiteral(t)).typ
	}
	p.at = start
	return p.unary().typ
}

func (p *parser) measure(op token) expr {
	t := p.measured()
	switch {
	case t.size() == 0:
		fail(op, "%v has no size", t)
	case op.is("vec_step"):
		return integer(intType, t.size()/t.lane().size())
	case !op.is("sizeof"):
		return integer(ulongType, t.align())
	}
	return integer(ulongType, t.size())
}

func (p *parser) postfix(e expr) expr {
	for {
		switch t := p.peek(); {
		case p.accept("["):
			e = p.index(t, e, p.read(p.expression()))
			p.expect("]")
		case p.accept("."):
			e = p.member(e, p.name())
		case p.accept("->"):
			e = p.read(e)
			target := expr{text: "(*" + e.text + ")", typ: pointee(t, e.typ), lvalue: true}
			target.setting = target.typ.kind == recordKind && target.typ.space == constantSpace
			e = p.member(target, p.name())
		case t.is("++") || t.is("--"):
			e = p.step(p.next(), e, false)
		default:
			return e
		}
		p.made(e)
	}
}

func (p *parser) index(at token, e, index expr) expr {
	if e.typ.isVector() && index.typ.kind == integerKind {
		typ := e.typ.elem.with(e.typ.qualifiers)
		return expr{text: e.text + ".s[" + index.text + "]", typ: typ, lvalue: e.lvalue && e.swizzle == nil}
	}
	e = p.read(e)
	pointer := e.typ
	if index.typ.kind != integerKind {
		if pointer = index.typ; e.typ.kind != integerKind {
			fail(at, "an index is an integer, not %v", index.typ)
		}
	}
	return expr{text: e.text + "[" + index.text + "]", typ: pointee(at, pointer), lvalue: true}
}

func (p *parser) member(e expr, name token) expr {
	if e.typ.isVector() {
		return p.components(e, name)
	}
	for _, f := range e.typ.pathTo(name) {
		e = expr{text: e.text + "." + f.cuda, typ: f.typ.with(e.typ.qualifiers), lvalue: e.lvalue, setting: e.setting}
	}
	return e
}

func (p *parser) primary() expr {
	switch t := p.next(); {
	case t.kind == numberToken:
		return p.number(t)
	case t.kind == charToken:
		return p.character(t)
	case t.kind == stringToken:
		p.at--
		return p.stringConstant(t, p.text())
	case t.is("(") && p.peek().is("{"):
		return p.made(p.statementExpression(t))
	case t.is("_Generic"):
		return p.made(p.genericSelection(t))
	case t.is("^"):
		refuse(t, "a block")
	case t.is("("):
		e := p.expression()
		p.expect(")")
		e.text = "(" + e.text + ")"
		return p.made(e)
	case t.is("true") || t.is("false"):
		return integer(boolType, truth(t.is("true")))
	case t.kind == nameToken && !isReserved(t):
		return p.made(p.named(t))
	default:
		fail(t, "expected an expression before %v", t)
	}
	return expr{}
}

func (p *parser) named(name token) expr {
	switch found := p.symbols.visible[name.text]; {
	case name.is("__clc_infinity"):
		return notFinite(floatType, math.Inf(1))
	case name.is("__clc_nan"):
		return notFinite(floatType, math.NaN())
	case found == nil && p.current != nil && (name.is("__func__") || name.is("__FUNCTION__")):
		return p.stringConstant(name, p.current.name.text)
	case found == nil && p.peek().is("("):
		return p.builtIn(name)
	case found == nil:
		undeclared(name, "%v is not declared")
	case found.kind == refusedSymbol:
		panic(found.refusal)
	case found.kind == functionSymbol:
		return p.call(name)
	case found.kind != typeSymbol:
		return found.value
	}
	fail(name, "expected an expression, not the type %v", name)
	return expr{}
}
