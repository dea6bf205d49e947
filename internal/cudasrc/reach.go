package cudasrc

import "slices"

// reach is what device code may refer to, directly or through other declarations. It goes by names alone, so it has too
// much rather than too little.
type reach struct {
	*Unit
	kinds map[*declaration]kind
	// needed has the declarations whose absence device code could notice.
	needed map[*declaration]bool
	// named has the names that device code looks up, and mentioned adds those after a dot or an arrow.
	named, mentioned map[string]bool
	// examined has the names in operands such as decltype's. Only there can device code refer to a host function.
	examined map[string]bool
	// libraryMacros are those that conditions around device code test.
	libraryMacros map[string]bool
}

// newReach starts from the device code and from the names in some more text.
func newReach(u *Unit, kinds map[*declaration]kind, more string) *reach {
	r := &reach{
		Unit: u, kinds: kinds, needed: map[*declaration]bool{}, named: map[string]bool{}, mentioned: map[string]bool{},
		examined: map[string]bool{}, libraryMacros: map[string]bool{},
	}
	tokens, _ := lex(more)
	r.mention(tokens)
	for _, f := range u.files {
		if f.fragment {
			r.mention(f.code)
		}
	}
	for known := -1; known != len(r.needed); {
		known = len(r.needed)
		for _, f := range u.files {
			r.spread(f.declarations)
		}
	}
	return r
}

// spread goes backwards, since a declaration comes before its uses.
func (r *reach) spread(list []*declaration) {
	for _, d := range slices.Backward(list) {
		if !r.needed[d] && r.isNeeded(d) {
			r.needed[d] = true
			r.mention(r.ownTokens(d))
		}
		if r.needed[d] {
			r.spread(d.members)
		}
	}
}

// isNeeded is asked about a member only if its class is needed.
func (r *reach) isNeeded(d *declaration) bool {
	first, second := d.tokens[0].text, textAt(d.tokens, 1)
	switch kind := r.kinds[d]; {
	case kind == deviceCode:
		return true
	case kind == hostFunction && d.class != "" && (isDestructor(d) || isAssignment(d)):
		return true // these decide whether a class is trivial, and that decides layouts
	case kind == hostFunction:
		return r.examined[d.name()] && !isConstructor(d) && (!d.qualified || has(d.head, "auto"))
	case kind == hostVariable:
		return d.class != "" && anyIn(r.examined, d.names)
	case d.class != "":
		return !takesNoRoom(d) || len(d.names) == 0 || anyIn(r.mentioned, d.names)
	case first == "using" && second == "namespace", first == "template" && second != "<", first == "static_assert":
		return false // these declare no name
	case d.function && has(d.head, "operator"), d.macro && isUnbalanced(d):
		return true // a constexpr operator, or a macro that opens or closes a namespace
	case d.qualified:
		return anyIn(r.mentioned, d.names)
	}
	return anyIn(r.named, d.names)
}

func isAssignment(d *declaration) bool {
	at := slices.IndexFunc(d.tokens, func(t token) bool { return t.text == "operator" })
	return at >= 0 && textAt(d.tokens, at+1) == "=" && textAt(d.tokens, at+2) == "("
}

func isUnbalanced(d *declaration) bool { return d.tokens[0].braces < 0 }

// ownTokens leaves out the members, which count one by one, and the body of a host function unless it gives the
// function's type.
func (r *reach) ownTokens(d *declaration) []token {
	if r.kinds[d] == hostFunction && !has(d.head, "auto") {
		return d.signature()
	}
	if len(d.members) == 0 {
		return d.tokens
	}
	last := d.members[len(d.members)-1].tokens
	start, end := d.members[0].tokens[0].at, last[len(last)-1].end()
	return slices.DeleteFunc(slices.Clone(d.tokens), func(t token) bool { return start <= t.at && t.at < end })
}

func (r *reach) mention(tokens []token) {
	examinedTo := 0
	for i, t := range tokens {
		if r.libraryMacros[t.libraryMacro] = true; !t.isName() {
			continue
		}
		before := textAt(tokens, i-1)
		r.named[t.text] = r.named[t.text] || before != "." && before != "->"
		if !r.mentioned[t.text] {
			r.mentioned[t.text] = true
			r.mention(r.macros[t.text])
		}
		if r.words.unevaluated[t.text] && i >= examinedTo {
			examinedTo = operandEnd(tokens, i)
			r.examine(tokens[i+1 : examinedTo])
		} else if before == "::" && textAt(tokens, i-3) == "&" { // a member's address, as the argument of a template
			r.examine(tokens[i : i+1])
		}
	}
}

// operandEnd is the index after the operand of sizeof, decltype or their kin.
func operandEnd(tokens []token, at int) int {
	switch end := callEnd(tokens, at); {
	case tokens[at].text == "requires" && textAt(tokens, end) == "{":
		return groupEnd(tokens, end)
	case tokens[at].text == "sizeof" && end == at+1:
		return min(at+2, len(tokens))
	default:
		return end
	}
}

func (r *reach) examine(tokens []token) {
	for _, t := range tokens {
		if t.isName() && !r.examined[t.text] {
			r.examined[t.text] = true
			r.examine(r.macros[t.text])
		}
	}
}
