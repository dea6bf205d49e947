package clc

import (
	"slices"
	"strings"
)

// These are the parts of clang's dialect that kernels use because most OpenCL drivers are built on it.

// identical is same, and also tells pointers apart by the qualifiers of what they point at.
func identical(a, b *ctype) bool {
	return same(a, b) && (a.kind != pointerKind || a.elem.innermost().qualifiers == b.elem.innermost().qualifiers)
}

// The ranks of an argument's conversion, from the best.
const (
	exactRank = iota
	qualifiedRank
	promotedRank
	convertedRank
	widenedRank
	noRank
)

func rank(arg expr, to *ctype) int {
	switch from := arg.typ; {
	case identical(from, to):
		return exactRank
	case to.kind == pointerKind && from.pointsInto(to.elem.innermost().space):
		if has, wants := from.elem.innermost(), to.elem.innermost(); has.isConst && !wants.isConst {
			return noRank
		} else if same(from, to) {
			return qualifiedRank
		} else if has.kind == voidKind || wants.kind == voidKind {
			return convertedRank
		}
	case same(promoted(from), to) || same(from, floatType) && same(to, doubleType):
		return promotedRank
	case from.isNumber() && to.isNumber() || to.kind == pointerKind && arg.known && arg.value == 0:
		return convertedRank
	case from.isNumber() && to.isVector():
		return widenedRank
	}
	return noRank
}

// bestOverload finds the function that suits the arguments better than any other does, or else nil.
func bestOverload(overloads []*function, args []expr) (best *function, exact bool) {
	least := -1
	for _, f := range overloads {
		if len(f.params) != len(args) {
			continue
		}
		total, worst := 0, exactRank
		for i, arg := range args {
			r := rank(arg, f.params[i].typ)
			total, worst = total+r, max(worst, r)
		}
		switch {
		case worst == noRank:
		case least < 0 || total < least:
			best, least, exact = f, total, worst <= qualifiedRank
		case total == least:
			best = nil
		}
	}
	return best, exact && best != nil
}

func (p *parser) genericSelection(at token) expr {
	p.expect("(")
	subject := p.read(p.assignment()).typ
	var chosen, otherwise expr
	for p.accept(",") {
		into := &otherwise
		if !p.accept("default") {
			if into = new(expr); identical(p.typeName(), subject) {
				into = &chosen
			}
		}
		p.expect(":")
		*into = p.assignment()
	}
	p.expect(")")
	if chosen.typ == nil {
		chosen = otherwise
	}
	if chosen.typ == nil {
		fail(at, "_Generic has no choice for %v", subject)
	}
	chosen.text = "(" + chosen.text + ")"
	return chosen
}

// statementExpression reads ({ ... }) after its first parenthesis. It becomes a lambda that is called at once.
func (p *parser) statementExpression(at token) expr {
	length := groupLength(p.tokens[p.at:])
	p.copied += length
	if p.current == nil || slices.ContainsFunc(p.tokens[p.at:p.at+length], func(t token) bool {
		return t.is("return") || t.is("goto")
	}) {
		refuse(at, "a statement expression outside a function, or with return or goto in it,")
	}
	outer, value := p.code, expr{typ: voidType}
	p.code = new(strings.Builder)
	p.openScope()
	for p.expect("{"); !p.accept("}"); {
		t := p.peek()
		if t.kind == endToken || t.is(";") || t.is("{") || keywords[t.text] && !t.is("sizeof") || isAssembly(t) ||
			p.startsType(t) || p.second().is(":") {
			p.statement()
			continue
		}
		e := p.expression()
		if p.expect(";"); p.peek().is("}") {
			value = p.read(e)
			e.text = "return " + value.text
		}
		p.emit(t, e.text+";")
	}
	p.closeScope()
	p.expect(")")
	text := "([&]() -> " + value.typ.spelt() + " {\n" + p.code.String() + "}())"
	p.code = outer
	return expr{text: text, typ: value.typ}
}

// compilerBuiltIns has the functions of clang's own that are translated.
var compilerBuiltIns = wordSet(`__builtin_expect __builtin_offsetof __builtin_unreachable __builtin_assume
	__builtin_astype`)

func (p *parser) compilerBuiltIn(name token) expr {
	p.expect("(")
	result := expr{text: "(void)0", typ: voidType} // The hints need not be passed on.
	switch name.text {
	case "__builtin_expect":
		result = p.convert(name, p.read(p.assignment()), longType)
		result.text = "(" + result.text + ")"
		p.expect(",")
		p.assignment()
	case "__builtin_assume":
		p.assignment()
	case "__builtin_astype":
		value := p.read(p.assignment())
		p.expect(",")
		to := p.typeName()
		if !to.lane().isScalar() || to.size() != value.typ.size() {
			badArguments(name, []expr{value})
		}
		result = p.reinterpret(value, to)
	case "__builtin_offsetof":
		result = integer(ulongType, p.offsetOf(p.typeName()))
	}
	p.expect(")")
	return result
}

// offsetOf reads a comma and a path such as a.b[2] through the type.
func (p *parser) offsetOf(t *ctype) (offset int64) {
	for step := p.expect(","); ; step = p.next() {
		if step.is("[") && t.kind == arrayKind {
			t = t.elem
			offset += p.constant() * t.size()
			p.expect("]")
		} else {
			for _, f := range t.pathTo(p.name()) {
				t, offset = f.typ, offset+f.offset
			}
		}
		if !p.peek().is(".") && !p.peek().is("[") {
			return offset
		}
	}
}
