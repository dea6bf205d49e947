package clc

import (
	"fmt"
	"strings"
)

// record reads a struct or union after its keyword.
func (p *parser) record(keyword token) *ctype {
	var attrs attributes
	p.attributes(&attrs)
	var tag token
	if !p.peek().is("{") {
		tag = p.name()
	}
	found := p.tags.visible[tag.text]
	if p.peek().is("{") || p.peek().is(";") {
		found = p.tags.here(tag.text)
	}
	if found == nil {
		r := &record{name: strings.TrimSpace(keyword.text + " " + tag.text), union: keyword.is("union")}
		r.cuda = p.unique(keyword.text) + "_" + cudaName(tag.text)
		found = &symbol{typ: &ctype{kind: recordKind, record: r}}
		p.emitTo(&p.records, keyword, keyword.text+" "+r.cuda+";")
		if tag.kind == nameToken {
			p.tags.add(tag, found)
		}
	}
	r := found.typ.record
	if r == nil || r.union != keyword.is("union") {
		fail(tag, "%v is not a %s", tag, keyword.text)
	}
	if p.accept("{") {
		if r.opened {
			fail(tag, "%s is defined twice", r.name)
		}
		r.opened, r.index, p.unfinished = true, map[string]int{}, append(p.unfinished, r)
		most := p.packingAt(p.at - 1)
		for !p.accept("}") {
			p.members(r)
		}
		p.attributes(&attrs)
		p.defineRecord(keyword, r, r.layOut(keyword, attrs, most))
		p.unfinished = p.unfinished[:len(p.unfinished)-1]
	}
	return found.typ
}

func (p *parser) members(r *record) {
	if p.accept(";") || p.staticAssertion() {
		return
	}
	s := p.specifiers()
	if at := p.peek(); p.accept(";") {
		if inner := s.typ.record; inner != nil && inner.anonymous() && s.typ.size() > 0 {
			for name := range inner.index {
				r.claim(at, name)
			}
			p.wrote(at, len(inner.index))
			r.fields = append(r.fields, field{cuda: p.unique("member"), typ: s.typ})
		}
		return
	}
	for more := true; more; more = p.accept(",") {
		d := p.declarator(s)
		switch {
		case p.peek().is(":"):
			refuse(d.name, "a bit-field")
		case d.name.kind != nameToken:
			fail(p.peek(), "expected a name before %v", p.peek())
		case d.typ.kind == arrayKind && d.typ.n == 0:
			refuse(d.name, "a flexible array member")
		case d.isFunction || d.typ.size() == 0:
			fail(d.name, "the member %v has no size", d.name)
		}
		r.claim(d.name, d.name.text)
		r.fields = append(r.fields, field{
			name: d.name.text, cuda: cudaName(d.name.text), typ: d.typ, attributes: d.attributes,
		})
	}
	p.expect(";")
}

func (r *record) anonymous() bool { return r.name == "struct" || r.name == "union" }

// claim gives a member's name to the field that is about to be added.
func (r *record) claim(at token, name string) {
	if _, taken := r.index[name]; taken {
		fail(at, "%s has two members of one name", r.name)
	}
	r.index[name] = len(r.fields)
}

// pathTo gives the fields that lead to a member, through any anonymous records.
func (t *ctype) pathTo(name token) (path []field) {
	for inner := t; inner.kind == recordKind && inner.size() > 0; inner = path[len(path)-1].typ {
		index, found := inner.record.index[name.text]
		if !found {
			break
		}
		if path = append(path, inner.record.fields[index]); path[len(path)-1].name != "" {
			return path
		}
	}
	fail(name, "%v has no member %v", t, name)
	return nil
}

// layOut places the fields as clang does, with no field aligned to more than most bytes. It reports whether C++ would
// place them otherwise, even if told their alignments.
func (r *record) layOut(keyword token, attrs attributes, most int64) (irregular bool) {
	if len(r.fields) == 0 {
		refuse(keyword, "an empty "+keyword.text)
	}
	size, align := int64(0), max(attrs.aligned, 1)
	for i := range r.fields {
		f := &r.fields[i]
		if !attrs.packed && !f.packed {
			f.aligned = max(f.aligned, f.typ.align())
		}
		f.aligned = min(max(f.aligned, 1), most)
		if !r.union {
			f.offset = roundUp(size, f.aligned)
		}
		size, align = max(size, f.offset+f.typ.size()), max(align, f.aligned)
		irregular = irregular || f.aligned < f.typ.naturalAlign() || f.typ.size() != f.typ.naturalSize()
		r.pointers = r.pointers || f.typ.holdsPointers()
		if inner := f.typ.innermost().record; inner != nil {
			r.depth = max(r.depth, inner.depth+1)
		}
	}
	if size > maxObjectBytes || r.depth > maxDerivations {
		fail(keyword, "%s passes the limit of %d bytes or %d levels", r.name, maxObjectBytes, maxDerivations)
	}
	r.size, r.align, r.defined = roundUp(size, align), align, true
	return irregular
}

// defineRecord writes the definition, with a check that the C++ compiler agrees on the layout. An irregular record is
// packed in C++, with its padding spelt out, and its fields may be less aligned than their types.
func (p *parser) defineRecord(keyword token, r *record, irregular bool) {
	var members strings.Builder
	end := int64(0)
	for i := range r.fields {
		f := &r.fields[i]
		if !irregular {
			members.WriteString(alignedTo(f.aligned, f.typ))
		} else {
			if f.padding = max(f.offset-end, 0); f.padding > 0 {
				fmt.Fprintf(&members, "char clc_padding%d[%d]; ", i, f.padding)
			}
			if !r.union {
				end = f.offset + f.typ.naturalSize()
			}
			f.typ = f.typ.with(qualifiers{assumedAlign: lowestBit(f.offset | r.align)})
		}
		members.WriteString(f.typ.writable().declare(f.cuda) + "; ")
	}
	if irregular && end < r.size {
		fmt.Fprintf(&members, "char clc_padding[%d]; ", r.size-end)
	}
	text := fmt.Sprintf(`%s alignas(%d) %s { %s}; static_assert(sizeof(%[3]s) == %[5]d && alignof(%[3]s) == %[2]d);`,
		keyword.text, r.align, r.cuda, &members, r.size)
	if irregular {
		text = "#pragma pack(push, 1)\n" + text + "\n#pragma pack(pop)"
	}
	p.emitTo(&p.records, keyword, text)
}

func lowestBit(n int64) int64 { return n & -n }

func alignedTo(bytes int64, t *ctype) string {
	if bytes <= t.naturalAlign() {
		return ""
	}
	return fmt.Sprintf("alignas(%d) ", bytes)
}
