package clc

import (
	"fmt"
	"slices"
	"strings"
)

// swizzle is some components of a vector.
type swizzle struct {
	of    expr
	lanes []int64
}

func laneOf(vector string, index int64) string { return fmt.Sprintf("%s.s[%d]", vector, index) }

func typesOf(args []expr) []*ctype {
	types := make([]*ctype, len(args))
	for i, arg := range args {
		types[i] = arg.typ
	}
	return types
}

// assemble spells a vector from its components.
func assemble(t *ctype, lanes []string) string {
	return t.spelt() + "{{" + strings.Join(lanes, ", ") + "}}"
}

// inLane spells a formula for one component, which @ selects and whose index is #. A scalar is its only component.
func inLane(t *ctype, formula string, index int64) string {
	selector := ""
	if t.isVector() {
		selector = laneOf("", index)
	}
	return strings.ReplaceAll(strings.ReplaceAll(formula, "@", selector), "#", fmt.Sprint(index))
}

// joinLanes spells a formula for each component, with a separator between them.
func joinLanes(t *ctype, formula, separator string) string {
	terms := make([]string, t.lanes())
	for i := range t.lanes() {
		terms[i] = inLane(t, formula, i)
	}
	return strings.Join(terms, separator)
}

// perLane spells a scalar or a vector whose components a formula gives.
func perLane(t *ctype, formula string) string {
	if !t.isVector() {
		return inLane(t, formula, 0)
	}
	return assemble(t, []string{joinLanes(t, "("+t.elem.cuda+")("+formula+")", ", ")})
}

// lanewise applies a formula that calls nothing to each component. Each argument is evaluated once.
func (p *parser) lanewise(result *ctype, formula string, args ...expr) expr {
	return invoke(p.pureHelper(result, typesOf(args), perLane(result, formula)), result, args...)
}

func (p *parser) vectorLiteral(at token, t *ctype, args []expr) expr {
	var lanes []string
	for i, arg := range args {
		switch {
		case len(lanes) >= int(t.n):
			fail(at, "too many components for %v", t)
		case !arg.typ.isVector():
			args[i] = p.convert(at, arg, t.elem)
			lanes = append(lanes, paramName(i))
		case same(arg.typ.elem, t.elem):
			for lane := range arg.typ.n {
				lanes = append(lanes, laneOf(paramName(i), lane))
			}
		default:
			fail(at, "cannot make %v from %v; use convert_ or as_", t, arg.typ)
		}
	}
	if len(lanes) == 1 {
		lanes = slices.Repeat(lanes, int(t.n))
	}
	if len(lanes) != int(t.n) {
		fail(at, "%v has %d components, not %d", t, t.n, len(lanes))
	}
	if len(args) == len(lanes) { // Each is used once, so a table of vectors needs no calls.
		return expr{text: assemble(t, textsOf(args)), typ: t}
	}
	return invoke(p.pureHelper(t, typesOf(args), assemble(t, lanes)), t, args...)
}

// selectedLanes gives the components that a name such as xy, s03 or hi selects; nil if it is no such name.
func selectedLanes(t *ctype, name string) (lanes []int64) {
	half := t.room() / 2
	runs := map[string][2]int64{"lo": {0, 1}, "hi": {half, 1}, "even": {0, 2}, "odd": {1, 2}}
	if run, ok := runs[name]; ok {
		for i := range half {
			lanes = append(lanes, run[0]+i*run[1])
		}
		return lanes
	}
	alphabet := "xyzw"
	if name[0] == 's' || name[0] == 'S' {
		alphabet, name = "0123456789abcdef", strings.ToLower(name[1:])
	} else if strings.IndexByte("rgba", name[0]) >= 0 {
		alphabet = "rgba"
	}
	if len(name) != 1 && vectorLengths[fmt.Sprint(len(name))] == 0 {
		return nil
	}
	for _, letter := range name {
		lane := int64(strings.IndexRune(alphabet, letter))
		if lane < 0 || lane >= t.n {
			return nil
		}
		lanes = append(lanes, lane)
	}
	return lanes
}

func (p *parser) components(e expr, name token) expr {
	lanes := selectedLanes(e.typ, name.text)
	if lanes == nil {
		fail(name, "%v has no component %v", e.typ, name)
	}
	if e.swizzle != nil {
		for i, lane := range lanes {
			// The fourth component of three is undefined, so any will do.
			lanes[i] = e.swizzle.lanes[min(lane, e.typ.n-1)]
		}
		e = e.swizzle.of
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(lanes)))) == len(lanes)
	typ := vectorOf(e.typ.elem, int64(len(lanes)))
	result := expr{typ: typ.with(e.typ.qualifiers), lvalue: e.lvalue && distinct, swizzle: &swizzle{e, lanes}}
	if len(lanes) == 1 {
		result.text = laneOf(e.text, lanes[0])
	} else {
		result.text = invoke(p.pureHelper(typ, []*ctype{e.typ}, gather(typ, "a", lanes)), typ, p.read(e)).text
	}
	return result
}

// selectsMany reports whether the expression is several components of a vector, which have no one place in C++.
func (e expr) selectsMany() bool { return e.swizzle != nil && len(e.swizzle.lanes) > 1 }

func gather(t *ctype, vector string, lanes []int64) string {
	texts := make([]string, len(lanes))
	for i, lane := range lanes {
		texts[i] = laneOf(vector, lane)
	}
	return assemble(t, texts)
}

// widen converts an operand to a vector. Unlike an assignment, it leaves true as 1.
func (p *parser) widen(op token, e expr, to *ctype) expr {
	if e.typ.isVector() {
		return e
	}
	return p.vectorLiteral(op, to, []expr{e})
}

// commonVector gives the type to which both operands convert, of which at least one is a vector.
func commonVector(op token, a, b *ctype) *ctype {
	vector, other := a, b
	if !a.isVector() {
		vector, other = b, a
	}
	if !same(a, b) && (!other.isNumber() || other.kind > vector.elem.kind) {
		mismatch(op, a, b)
	}
	return vector
}

func (p *parser) operateOnVectors(op token, a, b expr) expr {
	if integerOperators[op.text] && (a.typ.lane().kind != integerKind || b.typ.lane().kind != integerKind) {
		mismatch(op, a.typ, b.typ)
	}
	if isShift(op.text) {
		if !a.typ.isVector() || b.typ.isVector() && b.typ.n != a.typ.n {
			mismatch(op, a.typ, b.typ)
		}
		b = p.widen(op, b, vectorOf(a.typ.elem, a.typ.n))
		return p.lanewise(a.typ, fmt.Sprintf("a@ %s (b@ & %d)", op.text, 8*a.typ.elem.bytes-1), a, b)
	}
	typ := commonVector(op, a.typ, b.typ)
	a, b = p.widen(op, a, typ), p.widen(op, b, typ)
	if comparisons[op.text] || isLogical(op.text) {
		return p.lanewise(maskType(typ), "-(a@ "+op.text+" b@)", a, b)
	}
	return p.lanewise(typ, "a@ "+op.text+" b@", a, b)
}

// chooseLanes is the conditional operator with a vector for its test, whose top bits choose.
func (p *parser) chooseLanes(at token, test, yes, no expr) expr {
	var typ *ctype
	switch {
	case yes.typ.isVector() || no.typ.isVector():
		typ = commonVector(at, yes.typ, no.typ)
	case yes.typ.isNumber() && same(yes.typ, no.typ):
		typ = vectorOf(yes.typ, test.typ.n)
	case yes.typ.isNumber() && no.typ.isNumber():
		typ = vectorOf(usual(yes.typ, no.typ), test.typ.n)
	default:
		mismatch(at, yes.typ, no.typ)
	}
	if test.typ.elem.kind != integerKind || !same(maskType(test.typ), maskType(typ)) || same(typ.elem, boolType) {
		fail(at, "%v cannot choose between values of %v", test.typ, typ)
	}
	formula := "(" + maskType(typ).elem.cuda + ")a@ < 0 ? b@ : c@"
	return p.lanewise(typ, formula, test, p.convert(at, yes, typ), p.convert(at, no, typ))
}

// shuffle has shuffle and shuffle2, which pick components by the low bits of a mask.
func (p *parser) shuffle(name token) func([]expr) expr {
	sources := map[string]int{"shuffle": 1, "shuffle2": 2}[name.text]
	if sources == 0 {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, sources+1)
		from, mask := args[0].typ, args[sources].typ
		if !from.isVector() || !mask.isVector() || from.n == 3 || mask.n == 3 || !same(from, args[sources-1].typ) ||
			!same(mask.elem, integerOf(from.elem.bytes, false)) {
			badArguments(name, args)
		}
		// Choosing among the components keeps them in registers, where an index would put them in memory.
		var choice strings.Builder
		count := int64(sources) * from.n
		for i := range count {
			fmt.Fprintf(&choice, "(%s & %d) == %d ? %s : ",
				paramName(sources), count-1, i, laneOf(paramName(int(i/from.n)), i%from.n))
		}
		pick := p.helper(from.elem, append(typesOf(args[:sources]), mask.elem), choice.String()+"0")
		result := vectorOf(from.elem, mask.n)
		return p.apply(result, perLane(result, pick+[]string{"(a, b@)", "(a, b, c@)"}[sources-1]), args...)
	}
}
