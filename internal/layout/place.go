package layout

import (
	"fmt"
	"sort"
	"strings"
)

// place is a value, or a field or an element at any depth in it.
type place struct {
	*Type
	offset int    // from the start of the run of values
	outer  *place // what it lies in; nil for a whole value
	field  *Field // nil unless it is a field of outer
	index  int    // if it is an element of outer
}

func (p place) element(index int) place {
	return place{Type: p.Elem, offset: p.offset + index*p.Elem.Size, outer: &p, index: index}
}

func (p place) member(f *Field) place {
	return place{Type: f.Type, offset: p.offset + f.Offset, outer: &p, field: f}
}

// members gives the fields of a struct, with those of its anonymous structs, and leaves out its padding.
func (p place) members() (members []place) {
	for i := range p.Fields {
		if f := &p.Fields[i]; f.Name == "" && f.Type.Kind == Struct {
			members = append(members, p.member(f).members()...)
		} else if !f.isPadding() {
			members = append(members, p.member(f))
		}
	}
	return members
}

// namesake finds the other side's field of this name. A name that either side has twice, as n and N, tells nothing.
func (p place) namesake(others, siblings []place) (other place, found bool) {
	name := p.field.plainName()
	count := func(fields []place) (n int) {
		for _, f := range fields {
			if f.field.plainName() == name {
				other, n = f, n+1
			}
		}
		return n
	}
	found = count(siblings) == 1 && count(others) == 1
	return other, found
}

// path spells the way to the place, such as "bodies[2].mass". It is empty for a whole value.
func (p place) path() string {
	switch {
	case p.outer == nil:
		return ""
	case p.field == nil:
		return fmt.Sprintf("%s[%d]", p.outer.path(), p.index)
	}
	return strings.Trim(p.outer.path()+"."+p.field.Name, ".")
}

func (p place) describe() string {
	if path := p.path(); strings.Trim(path, "[]0123456789") != "" {
		return fmt.Sprintf("%s (%s)", path, p.Name)
	}
	return p.Name
}

// startsField reports whether the innermost field that holds the place starts at this offset.
func (p place) startsField(offset int) bool {
	for p.field == nil && p.outer != nil {
		p = *p.outer
	}
	return p.field != nil && p.offset == offset
}

// isBlank reports whether the place lies in a field called _, which a program cannot set.
func (p place) isBlank() bool {
	return p.field != nil && p.field.Name == "_" || p.outer != nil && p.outer.isBlank()
}

// use is what some bytes are for.
type use uint8

const (
	number use = iota
	padding
	anyBytes
)

// stretch is the bytes from some offset up to end, which all have one use. Its place is the innermost that holds the
// offset: a number, or else the struct or vector in which it is a gap.
type stretch struct {
	place
	use use
	end int
}

func (s *stretch) isGap() bool { return s.use == padding && !s.isScalar() && s.Kind != Opaque }

// isSpareLane reports whether the offset is that of the fourth component of a vector of three.
func (s *stretch) isSpareLane(offset int) bool {
	return s.Kind == Vector && offset == s.offset+s.Len*s.Elem.Size
}

// mayBeLeftOut reports whether a blank field may stand for the number. It may for a vector's last components, as where
// a float4 holds a position. A vector of three has none to spare.
func (s *stretch) mayBeLeftOut() bool {
	return s.outer == nil || s.outer.Kind == Vector && s.outer.Len != 3
}

func (s *stretch) holdsSameNumber(given *stretch) bool {
	return given.isScalar() && !given.isBlank() && s.offset == given.offset && s.readsScalar(given.Type)
}

// at gives the stretch at an offset into a run of values of the type.
func (t *Type) at(offset int) stretch {
	s := stretch{place: place{Type: t, offset: offset - offset%t.Size}}
	for {
		within := offset - s.offset
		s.end = s.offset + s.Size
		switch s.Kind {
		case Vector, Array:
			if within >= s.Len*s.Elem.Size {
				s.use = padding
				return s
			}
			if s.inGo && s.Elem.isByte() && s.use == number {
				s.use = anyBytes
			}
			end := s.offset + s.Len*s.Elem.Size
			if s.place = s.element(within / s.Elem.Size); s.isScalar() {
				s.end = end
				return s
			}
		case Struct:
			next := sort.Search(len(s.Fields), func(i int) bool {
				return s.Fields[i].Offset+s.Fields[i].Type.Size > within
			})
			if next == len(s.Fields) || s.Fields[next].Offset > within {
				return s.gapBefore(next)
			}
			if s.place = s.member(&s.Fields[next]); s.field.isPadding() {
				s.use = padding
			}
		default:
			if s.Kind == Opaque && s.use == number {
				s.use = anyBytes
			}
			return s
		}
	}
}

// gapBefore narrows a stretch that is a whole struct to the gap before one of its fields, or after the last.
func (s stretch) gapBefore(field int) stretch {
	if field < len(s.Fields) {
		s.end = s.offset + s.Fields[field].Offset
	}
	if s.use = padding; s.Partial {
		s.use = anyBytes
	}
	return s
}
