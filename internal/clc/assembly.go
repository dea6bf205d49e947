package clc

import (
	"fmt"
	"strconv"
	"strings"
)

func isAssembly(t token) bool { return t.is("asm") || t.is("__asm") || t.is("__asm__") }

// registers has the type of each of PTX's constraints.
var registers = map[string]*ctype{"h": ushortType, "r": uintType, "l": ulongType, "f": floatType, "d": doubleType}

// oneInstruction gives the body of a helper that applies a PTX instruction to a.
func oneInstruction(instruction string, result, operand *ctype) string {
	letters := map[*ctype]string{ushortType: "h", floatType: "f", doubleType: "d"}
	return fmt.Sprintf(`%s r; asm("%s %%0, %%1;" : "=%s"(r) : "%s"(a)); return r;`,
		result.cuda, instruction, letters[result], letters[operand])
}

// assembly is an asm statement being read. CUDA wants each operand to have just its register's type, where clang
// converts, so results pass through variables.
type assembly struct {
	template      string
	registers     []*ctype // of the operands so far
	before, after string
}

// maxOperands is clang's limit.
const maxOperands = 30

// assembly passes inline PTX through, as NVIDIA's OpenCL takes it.
func (p *parser) assembly() {
	at, head := p.next(), "asm"
	for ; p.peek().kind == nameToken; p.next() {
		switch strings.Trim(p.peek().text, "_") {
		case "volatile":
			head = "asm volatile"
		case "inline":
		default:
			refuse(p.peek(), "asm "+p.peek().text)
		}
	}
	p.expect("(")
	a := assembly{template: p.text()}
	lists := ""
	for section := 0; section < 3 && p.accept(":"); section++ {
		var items []string
		for more := !p.peek().is(":") && !p.peek().is(")"); more; more = p.accept(",") {
			if section < 2 {
				items = append(items, p.operand(&a, section == 0))
			} else if p.text() == "memory" { // PTX has no other state to clobber.
				items = []string{`"memory"`}
			}
		}
		lists += " : " + strings.Join(items, ", ")
	}
	p.expect(")")
	p.expect(";")
	p.emit(at, "{ "+a.before+head+"("+quote(a.template)+strings.TrimRight(lists, " :")+"); "+a.after+"}")
}

func (p *parser) operand(a *assembly, isOutput bool) string {
	if len(a.registers) == maxOperands {
		fail(p.peek(), "asm takes at most %d operands", maxOperands)
	}
	if p.accept("[") {
		a.template = strings.ReplaceAll(a.template, "%["+p.name().text+"]", fmt.Sprint("%", len(a.registers)))
		p.expect("]")
	}
	at, constraint := p.peek(), strings.ReplaceAll(p.text(), "&", "")
	p.expect("(")
	e := p.expression()
	p.expect(")")
	letter := strings.TrimLeft(constraint, "=+")
	if len(constraint)-len(letter) != int(truth(isOutput)) {
		fail(at, "an output's constraint starts with = or +, and an input's does not")
	}
	register := registers[letter]
	if tied, err := strconv.ParseUint(letter, 10, 8); err == nil && !isOutput && int(tied) < len(a.registers) {
		register = a.registers[tied]
	}
	a.registers = append(a.registers, register)
	switch {
	case !isOutput && e.known && (letter == "n" || letter == "i"):
		return `"n"(` + integer(promoted(e.typ), e.value).text + ")"
	case register == nil:
		refuse(at, fmt.Sprintf("the constraint %q with this operand", constraint))
	case !isOutput:
		return quote(letter) + "(" + p.toRegister(at, p.read(e), register).text + ")"
	case e.selectsMany():
		refuse(at, "an output in several components of a vector")
	}
	checkAssignable(at, e)
	place, value := p.unique("place"), expr{text: p.unique("output"), typ: register}
	a.before += "auto " + place + " = &(" + e.text + "); " + register.declare(value.text)
	e = expr{text: "(*" + place + ")", typ: e.typ, lvalue: true}
	if constraint[0] == '+' {
		a.before += " = " + p.toRegister(at, p.read(e), register).text
	}
	a.before += "; "
	a.after += p.store(e, p.fromRegister(at, value, e.typ.unqualified()))
	return quote(constraint) + "(" + value.text + ")"
}

func (p *parser) toRegister(at token, e expr, register *ctype) expr {
	if e.typ.pointsInto(constantSpace) {
		refuse(at, "a constant pointer as an operand of asm")
	}
	if e.typ.kind == pointerKind {
		e = p.address(e)
	}
	return p.sameBits(at, e, register)
}

func (p *parser) fromRegister(at token, e expr, to *ctype) expr {
	if to.kind == pointerKind {
		return p.fromAddress(p.sameBits(at, e, ulongType), to)
	}
	return p.sameBits(at, e, to)
}

// sameBits moves a value to or from a register. Only an integer may change its width.
func (p *parser) sameBits(at token, e expr, to *ctype) expr {
	switch {
	case e.typ.kind == to.kind && (to.kind == integerKind || same(e.typ, to)):
		return p.convert(at, e, to)
	case e.typ.size() != to.size() || !e.typ.lane().isNumber() || !to.lane().isNumber():
		fail(at, "the operand does not fit its register: %v cannot become %v", e.typ, to)
	}
	return p.reinterpret(e, to)
}
