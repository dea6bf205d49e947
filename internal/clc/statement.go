package clc

import "strings"

// blockItems reads up to and including the brace that closes a block.
func (p *parser) blockItems(opening token) {
	for !p.accept("}") {
		if p.peek().kind == endToken {
			fail(opening, "the brace is never closed")
		}
		p.statement()
	}
}

// body reads the statement that a branch or a loop governs, and writes it in braces.
func (p *parser) body(at token, head string) {
	p.emit(at, head+" {")
	p.openScope()
	if opening := p.peek(); p.accept("{") {
		p.blockItems(opening)
	} else {
		p.statement()
	}
	p.closeScope()
	p.code.WriteString("}\n")
}

func (p *parser) statement() {
	p.nest()
	defer p.unnest()
	for more := true; more; {
		more = p.label()
	}
	unroll := p.unrollHint()
	if isAssembly(p.peek()) && p.symbols.visible[p.peek().text] == nil {
		p.assembly()
		return
	}
	switch t := p.peek(); t.text {
	case "{":
		p.body(t, "")
	case "if":
		p.ifStatement()
	case "for":
		p.forStatement(unroll)
	case "while":
		p.body(p.next(), unroll+"while "+p.condition())
	case "do":
		p.body(p.next(), unroll+"do")
		p.emit(p.expect("while"), "while "+p.condition()+";")
		p.expect(";")
	case "switch":
		p.body(p.next(), "switch "+p.condition())
	case "break", "continue":
		p.emit(p.next(), t.text+";")
		p.expect(";")
	case "goto":
		p.next()
		label := p.name()
		p.current.gotos = append(p.current.gotos, label)
		p.emit(t, "goto "+cudaName(label.text)+";")
		p.expect(";")
	case "return":
		p.returnStatement()
	default:
		p.simpleStatement()
	}
}

// label reads one, if one comes next.
func (p *parser) label() bool {
	switch t := p.peek(); {
	case p.accept("case"):
		p.emit(t, "case "+p.constantExpr().text+":;")
		if p.peek().is("...") {
			refuse(t, "a range of cases")
		}
	case p.accept("default"):
		p.emit(t, "default:;")
	case t.kind == nameToken && p.second().is(":"):
		p.current.labels[p.name().text] = true
		p.emit(t, cudaName(t.text)+":;")
	default:
		return false
	}
	p.expect(":")
	return true
}

// simpleStatement reads a declaration, an expression or nothing, with its semicolon.
func (p *parser) simpleStatement() {
	switch t := p.peek(); {
	case p.accept(";"):
	case p.startsType(t) || t.is("_Static_assert"):
		p.declaration()
	case t.kind == nameToken && p.second().kind == nameToken && p.symbols.visible[t.text] == nil && !isReserved(t):
		undeclared(t, "%v is not a type")
	default:
		p.emit(t, p.expression().text+";")
		p.expect(";")
	}
}

func (p *parser) condition() string {
	p.expect("(")
	text := p.test()
	p.expect(")")
	return "(" + text + ")"
}

func (p *parser) test() string {
	at := p.peek()
	e := p.read(p.expression())
	if !e.typ.isScalar() {
		fail(at, "a condition is a number or a pointer, not %v", e.typ)
	}
	return e.text
}

func (p *parser) ifStatement() {
	for head := "if "; ; head = "else if " {
		p.body(p.next(), head+p.condition())
		at := p.peek()
		if !p.accept("else") {
			return
		}
		if !p.peek().is("if") {
			p.body(at, "else")
			return
		}
	}
}

// forStatement moves the first clause ahead of the loop, since a declaration may become several.
func (p *parser) forStatement(unroll string) {
	at := p.next()
	p.expect("(")
	p.openScope()
	p.code.WriteString("{\n")
	p.simpleStatement()
	clauses := []string{"", "", ""}
	if !p.peek().is(";") {
		clauses[1] = p.test()
	}
	p.expect(";")
	if !p.peek().is(")") {
		clauses[2] = p.expression().text
	}
	p.expect(")")
	p.body(at, unroll+"for ("+strings.Join(clauses, "; ")+")")
	p.code.WriteString("}\n")
	p.closeScope()
}

func (p *parser) returnStatement() {
	at := p.next()
	value := expr{typ: voidType}
	if !p.peek().is(";") {
		value = p.read(p.expression())
	}
	if (value.typ.kind == voidKind) != (p.current.typ.kind == voidKind) {
		fail(at, "%v returns %v, not %v", p.current.name, p.current.typ, value.typ)
	}
	if value.typ.kind != voidKind {
		value = p.convert(at, value, p.current.typ)
	}
	p.emit(at, "return "+value.text+";")
	p.expect(";")
}
