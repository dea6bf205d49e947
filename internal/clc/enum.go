package clc

// enum reads one after its keyword, and gives the integer type that stands for it.
func (p *parser) enum() *ctype {
	var attrs attributes
	p.attributes(&attrs)
	var tag token
	if !p.peek().is("{") {
		tag = p.name()
	}
	if !p.accept("{") {
		found := p.tags.visible[tag.text]
		if found == nil || found.typ.kind != integerKind {
			refuse(tag, "an enum that is used before its definition")
		}
		return found.typ
	}
	var enumerators []*symbol
	var least, greatest int64
	for value := int64(0); !p.peek().is("}"); value++ {
		name := p.name()
		if p.attributes(new(attributes)); p.accept("=") {
			given := p.constantExpr()
			if value = given.value; value < 0 && !given.typ.signed {
				refuse(name, "an enumerator that does not fit a long")
			}
		}
		least, greatest = min(least, value), max(greatest, value)
		entry := &symbol{kind: enumeratorSymbol, value: integer(enumType(min(value, -1), value, 4), value)}
		p.symbols.add(name, entry)
		if enumerators = append(enumerators, entry); !p.accept(",") {
			break
		}
	}
	p.expect("}")
	typ := enumType(least, greatest, 4)
	for _, entry := range enumerators {
		if entry.value.typ != intType {
			entry.value = integer(typ, entry.value.value)
		}
	}
	if p.attributes(&attrs); attrs.packed {
		typ = enumType(least, greatest, 1)
	}
	if attrs.aligned > 0 {
		typ = typ.alignedAt(attrs.aligned)
	}
	if tag.kind == nameToken {
		p.tags.add(tag, &symbol{typ: typ})
	}
	return typ
}

// enumType is the first type of at least so many bytes that holds the values. It is unsigned unless one is negative.
func enumType(least, greatest, bytes int64) *ctype {
	t := integerOf(bytes, least < 0)
	if wrap(t, least) != least || wrap(t, greatest) != greatest {
		return enumType(least, greatest, 2*bytes)
	}
	return t
}
