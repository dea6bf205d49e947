package clc

import "fmt"

// indirect reports whether objects of the type are read and written through helpers. C++ cannot copy a volatile struct,
// and it would give a less aligned object its natural alignment, for which CUDA's wide loads fault.
func (t *ctype) indirect() bool {
	return t.assumedAlign > 0 || t.isVolatile && (t.isVector() || t.kind == recordKind)
}

// pieces gives the loop that copies an indirect object piece by piece, and the pieces of it (at a) and of its value b.
func pieces(t *ctype) (loop, ofObject, ofValue string) {
	piece, count := t.lane(), t.lanes()
	switch {
	case t.assumedAlign >= t.naturalAlign() && !t.isVolatile:
		piece, count = t, 1
	case t.kind == recordKind || t.assumedAlign > 0 && t.assumedAlign < piece.size():
		piece, count = ucharType, t.size()
	}
	piece = piece.unqualified()
	return fmt.Sprintf("for (int i = 0; i < %d; i++) ", count),
		"((" + pointerTo(piece.with(qualifiers{isVolatile: t.isVolatile})).spelt() + ")a)[i]",
		"((" + pointerTo(piece).spelt() + ")&b)[i]"
}

func untypedAddress(place expr) expr {
	return expr{text: "(void *)&" + place.text, typ: pointerTo(voidType)}
}

// load reads an indirect object.
func (p *parser) load(place expr) expr {
	loop, object, value := pieces(place.typ)
	body := place.typ.unqualified().declare("b") + "; " + loop + value + " = " + object + "; return b;"
	return p.apply(place.typ, body, untypedAddress(place))
}

// loadWhole reads a vector of settings in one instruction, as NVIDIA's OpenCL does. Read one by one, the components
// that a condition tests would each need a load and a branch. The empty asm stops the compiler splitting the load.
func (p *parser) loadWhole(vector expr) expr {
	size := vector.typ.size()
	if size != 8 && size != 16 || vector.typ.indirect() {
		return vector
	}
	words := joinLanes(vectorOf(uintType, size/4), `"+r"(w@)`, ", ")
	return p.apply(vector.typ, fmt.Sprintf(`clc_uint%d w; memcpy(&w, &a, sizeof a); asm("" : %s); `+
		"memcpy(&a, &w, sizeof a); return a;", size/4, words), vector)
}

// store spells a statement that writes a value of an object's own type to it.
func (p *parser) store(place, value expr) string {
	if !place.typ.indirect() {
		return place.text + " = " + value.text + "; "
	}
	loop, object, piece := pieces(place.typ)
	return p.apply(voidType, loop+object+" = "+piece+";", untypedAddress(place), value).text + "; "
}

// update is an assignment that C++ cannot make as it stands. It first applies the operator, unless that is empty. The
// target is evaluated once.
func (p *parser) update(op token, target, value expr, giveNew bool) expr {
	typ, whole := target.typ.unqualified(), target
	if target.selectsMany() {
		whole = target.swizzle.of
	}
	place := expr{text: "(*a)", typ: whole.typ, lvalue: true}
	body, result := "", expr{text: "b", typ: typ}
	if op.text == "" {
		value = p.convert(op, value, typ)
	} else {
		old := p.read(place).text
		if target.selectsMany() {
			body, old = whole.typ.spelt()+" all = "+old+"; ", gather(typ, "all", target.swizzle.lanes)
		}
		body += typ.declare("old") + " = " + old + "; "
		result = p.convert(op, p.operate(op, expr{text: "old", typ: typ}, expr{text: "b", typ: value.typ}), typ)
	}
	body += typ.declare("r") + " = " + result.text + "; "
	if target.selectsMany() {
		for i, lane := range target.swizzle.lanes {
			body += p.store(expr{text: laneOf(place.text, lane), typ: typ.elem.with(whole.typ.qualifiers)},
				expr{text: laneOf("r", int64(i)), typ: typ.elem})
		}
	} else {
		body += p.store(place, expr{text: "r", typ: typ})
	}
	if giveNew {
		body += "return r;"
	} else {
		body += "return old;"
	}
	return p.apply(typ, body, expr{text: "&" + whole.text, typ: pointerTo(whole.typ)}, value)
}
