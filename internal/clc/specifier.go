package clc

import "strings"

var (
	specifierWords = wordSet(`typedef static extern inline __inline __inline__ register auto kernel __kernel
		const __const __const__ volatile __volatile __volatile__ restrict __restrict __restrict__
		global __global constant __constant local __local private __private __attribute__ __attribute
		struct union enum signed __signed__ unsigned char short int long _Alignas _Noreturn __typeof __typeof__`)
	spaces = map[string]addressSpace{
		"global": globalSpace, "constant": constantSpace, "local": localSpace, "private": privateSpace,
	}
)

// specifiers is what comes before the declarators in a declaration.
type specifiers struct {
	typ                                     *ctype
	isTypedef, isStatic, isExtern, isKernel bool
	attributes
}

// namedType finds the type that a name stands for, if it stands for one.
func (p *parser) namedType(t token) *ctype {
	if found := p.symbols.visible[t.text]; found != nil {
		switch found.kind {
		case typeSymbol:
			return found.typ
		case refusedSymbol:
			panic(found.refusal)
		default:
			return nil
		}
	}
	if p.outline && driversTypes[t.text] != nil {
		return driversTypes[t.text]
	}
	if lackedWords[t.text] {
		refuse(t, t.text)
	}
	return namedTypes[t.text]
}

func (p *parser) startsType(t token) bool {
	return specifierWords[t.text] || p.namedType(t) != nil || t.is("typeof") && p.symbols.visible[t.text] == nil
}

func (p *parser) qualifier(q *qualifiers) bool {
	t := p.peek()
	word := strings.Trim(t.text, "_")
	space, isSpace := spaces[word]
	switch {
	case !specifierWords[t.text]:
		return false
	case isSpace:
		q.space = space
	case word == "const":
		q.isConst = true
	case word == "volatile":
		q.isVolatile = true
	case word == "restrict":
		q.isRestrict = true
	default:
		return false
	}
	p.next()
	return true
}

func (p *parser) specifiers() specifiers {
	p.nest()
	defer p.unnest()
	var s specifiers
	var q qualifiers
	var words []string
	start, first := p.peek(), p.at
	for more := true; more; {
		if p.qualifier(&q) || p.attributes(&s.attributes) {
			continue
		}
		switch t := p.next(); t.text {
		case "typedef":
			s.isTypedef = true
		case "static":
			s.isStatic = true
		case "extern":
			s.isExtern = true
		case "_Alignas":
			s.aligned = max(s.aligned, p.alignas(t))
		case "kernel", "__kernel":
			s.isKernel = true
		case "inline", "__inline", "__inline__", "register", "auto", "_Noreturn":
		case "signed", "__signed__", "unsigned", "char", "short", "int", "long":
			words = append(words, strings.Trim(t.text, "_"))
		default:
			more = s.typ == nil && words == nil
			if more && p.at > first+1 && t.kind == nameToken && endsName[p.peek().text] && !p.startsType(t) {
				s.typ, more = intType, false // As in "const n = 4", C assumes int.
			}
			if more {
				s.typ = p.typeSpecifier(t)
			} else if t.kind != endToken {
				p.at--
			}
		}
	}
	if words != nil {
		s.typ = integerNamed(start, s.typ, words)
	}
	s.typ = s.typ.with(q)
	return s
}

// endsName has the tokens that can follow the name in a declarator.
var endsName = wordSet("( [ = , ;")

func (p *parser) typeSpecifier(t token) *ctype {
	switch t.text {
	case "struct", "union":
		return p.record(t)
	case "enum":
		return p.enum()
	}
	named := p.namedType(t)
	switch {
	case named != nil:
	case strings.Trim(t.text, "_") == "typeof":
		return p.measured()
	default:
		undeclared(t, "%v is not a type")
	}
	return named
}

func integerNamed(at token, other *ctype, words []string) *ctype {
	count := map[string]int{}
	bytes := int64(4)
	for _, word := range words {
		count[word]++
		if named := namedTypes[word]; named != nil && word != "int" {
			bytes = named.bytes
		}
	}
	if count["long"] > 1 || count["long"] == 1 && other != nil {
		refuse(at, "long long or long double")
	}
	if other != nil || count["signed"]+count["unsigned"] > 1 || count["char"]+count["short"]+count["long"] > 1 ||
		count["char"]+count["int"] > 1 {
		fail(at, "the declaration names two types")
	}
	return integerOf(bytes, count["unsigned"] == 0)
}
