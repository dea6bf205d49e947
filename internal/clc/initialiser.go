package clc

import "strings"

// filling is an object's initialiser, part read. C++ has neither C's designators nor its leave to narrow, so the
// parts are put in place here and written out in order.
type filling struct {
	typ     *ctype
	text    string  // of the whole object, if one expression gave it
	literal *string // of an array that a string filled
	parts   map[int64]*filling
	length  int64 // one past the last part
}

// cursor is the part of an aggregate that the next initialiser goes to.
type cursor struct {
	object *filling
	index  int64
}

// initialiser reads the value of an object. For an array, the result's type has the length.
func (p *parser) initialiser(t *ctype) expr {
	at := p.peek()
	object := &filling{typ: t}
	switch {
	case p.fillFromString(object):
	case !at.is("{"):
		return p.convert(at, p.read(p.assignment()), t)
	case t.kind != arrayKind && t.size() == 0:
		fail(at, "the incomplete type %v cannot be initialised", t)
	default:
		p.fill(object)
	}
	if t.kind == arrayKind && t.n == 0 {
		t = &ctype{kind: arrayKind, elem: t.elem, n: object.length, aligned: t.aligned}
	}
	var text strings.Builder
	if object.text == "" && t.kind != arrayKind {
		text.WriteString(t.spelt())
	}
	p.writeFilling(at, &text, object)
	return expr{text: text.String(), typ: t.unqualified(), literal: object.literal}
}

// capacity is the number of parts that a list can give in order.
func (f *filling) capacity() int64 {
	switch t := f.typ; {
	case t.kind == recordKind && t.record.union:
		return 1
	case t.kind == recordKind:
		return int64(len(t.record.fields))
	case t.n == 0:
		return maxObjectBytes / t.elem.size()
	default:
		return t.n
	}
}

func (c cursor) part(at token) *filling {
	f := c.object
	if f.text != "" {
		refuse(at, "initialising part of what is already initialised")
	}
	if f.parts == nil || f.parts[c.index] == nil && f.typ.kind == recordKind && f.typ.record.union {
		f.length = 0 // A union keeps only the member that was given last.
		f.parts = map[int64]*filling{}
	}
	if f.parts[c.index] == nil {
		typ := f.typ.elem
		if f.typ.kind == recordKind {
			typ = f.typ.record.fields[c.index].typ
		}
		f.parts[c.index] = &filling{typ: typ}
		f.length = max(f.length, c.index+1)
	}
	return f.parts[c.index]
}

// fill reads a list in braces.
func (p *parser) fill(object *filling) {
	p.nest()
	defer p.unnest()
	p.expect("{")
	*object = filling{typ: object.typ}
	whole := true
	switch t := object.typ; {
	case t.kind == halfKind:
		refuseHalf(p.peek())
	case p.peek().is("}") && t.isScalar():
		object.text = p.convert(p.peek(), integer(intType, 0), t).text
	case t.isScalar():
		object.text = p.initialiser(t).text
	case t.isVector() && !p.peek().is("}"):
		object.text = p.vectorInBraces(t).text
	default:
		whole = p.fillFromString(object)
	}
	if whole {
		p.accept(",")
		p.expect("}")
		return
	}
	path := []cursor{{object, 0}}
	for !p.peek().is("}") {
		if p.peek().is(".") || p.peek().is("[") {
			path = p.designation(object)
		} else if path[0].index >= object.capacity() && len(path) == 1 {
			fail(p.peek(), "too many initialisers for %v", object.typ)
		}
		path = p.fillNext(path)
		path[len(path)-1].index++
		for len(path) > 1 && path[len(path)-1].index >= path[len(path)-1].object.capacity() {
			path = path[:len(path)-1]
			path[len(path)-1].index++
		}
		if !p.accept(",") {
			break
		}
	}
	p.expect("}")
}

// vectorInBraces reads the components of a vector. Those that are left out are zero.
func (p *parser) vectorInBraces(t *ctype) expr {
	at, lanes := p.peek(), int64(0)
	var args []expr
	for more := true; more; more = p.accept(",") && !p.peek().is("}") {
		args = append(args, p.read(p.assignment()))
		lanes += args[len(args)-1].typ.lanes()
	}
	for ; lanes < t.n; lanes++ {
		args = append(args, integer(intType, 0))
	}
	return p.vectorLiteral(at, t.unqualified(), args)
}

func isText(t *ctype) bool {
	return t.kind == arrayKind && t.elem.kind == integerKind && t.elem.bytes == 1
}

// stringIsNext reports whether the next initialiser is a string and nothing more.
func (p *parser) stringIsNext() bool {
	after := p.at
	for p.tokens[after].kind == stringToken {
		after++
	}
	return after > p.at && (p.tokens[after].is(",") || p.tokens[after].is("}") || p.tokens[after].is(";"))
}

// fillFromString reads a string into an array of characters, if those are what it has.
func (p *parser) fillFromString(object *filling) bool {
	if !isText(object.typ) || !p.stringIsNext() {
		return false
	}
	at, text := p.peek(), p.text()
	if int64(len(text)) > object.capacity() {
		fail(at, "the string is too long for %v", object.typ)
	}
	*object = filling{typ: object.typ, text: characters(object.typ.elem, text), literal: &text}
	object.length = int64(len(text)) + 1
	return true
}

// fillNext reads one initialiser, going down into aggregates whose braces are left out.
func (p *parser) fillNext(path []cursor) []cursor {
	at, top := p.peek(), path[len(path)-1]
	part := top.part(at)
	if at.is("{") {
		p.fill(part)
		return path
	}
	descend := func(until func(*ctype) bool) {
		for (part.typ.kind == arrayKind || part.typ.kind == recordKind) && !until(part.typ) {
			path = append(path, cursor{part, 0})
			part = path[len(path)-1].part(at)
		}
	}
	if p.stringIsNext() {
		if descend(isText); p.fillFromString(part) {
			return path
		}
	}
	value := p.read(p.assignment())
	// A scalar fills a whole vector, as it does in an assignment.
	descend(func(t *ctype) bool { return same(t, value.typ) })
	*part = filling{typ: part.typ, text: p.convert(at, value, part.typ).text}
	return path
}

func (p *parser) designation(object *filling) []cursor {
	var path []cursor
	for !p.accept("=") {
		at := p.next()
		if len(path) > 0 {
			object = path[len(path)-1].part(at)
		}
		switch {
		case at.is("[") && object.typ.kind == arrayKind:
			index := p.constant()
			if index < 0 || index >= object.capacity() {
				fail(at, "the index %d is outside %v", index, object.typ)
			}
			if p.peek().is("...") {
				refuse(at, "a range of indices")
			}
			p.expect("]")
			path = append(path, cursor{object, index})
		case at.is(".") && object.typ.kind == recordKind:
			path = designateMember(path, object, p.name())
		default:
			fail(at, "%v designates no part of %v", at, object.typ)
		}
	}
	return path
}

func designateMember(path []cursor, object *filling, name token) []cursor {
	for {
		r := object.typ.record
		index, found := r.index[name.text]
		if !found {
			fail(name, "%s has no member %v", r.name, name)
		}
		path = append(path, cursor{object, int64(index)})
		if r.fields[index].name != "" {
			return path
		}
		object = path[len(path)-1].part(name)
	}
}

func (p *parser) writeFilling(at token, text *strings.Builder, f *filling) {
	if f.text != "" {
		text.WriteString(f.text)
		return
	}
	p.wrote(at, 4*int(f.length))
	text.WriteString("{")
	r := f.typ.record
	for i := range f.length {
		part := f.parts[i]
		switch {
		case r == nil:
		case r.union && part == nil:
			continue
		case r.union && i > 0:
			p.needsDesignators = true
			text.WriteString("." + r.fields[i].cuda + " = ")
		case r.fields[i].padding > 0:
			text.WriteString("{}, ")
		}
		if part != nil {
			p.writeFilling(at, text, part)
		} else {
			text.WriteString("{}")
		}
		text.WriteString(", ")
	}
	text.WriteString("}")
}
