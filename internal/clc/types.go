package clc

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/internal/layout"
)

type typeKind uint8

const (
	voidKind typeKind = iota
	integerKind
	floatKind
	vectorKind
	pointerKind
	arrayKind
	recordKind
	halfKind // It is only stored, so it is not a number.
)

type addressSpace uint8

const (
	privateSpace addressSpace = iota
	globalSpace
	constantSpace
	localSpace
)

type qualifiers struct {
	isConst, isVolatile, isRestrict bool
	space                           addressSpace
	// assumedAlign, unless it is 0, is all the alignment that an access may assume. C++ may think that the object has more.
	assumedAlign int64
}

// ctype is a type of OpenCL C. It never changes once made. An array's qualifiers are on its elements.
type ctype struct {
	kind       typeKind
	name, cuda string // of void or a scalar
	bytes      int64  // of a scalar
	signed     bool
	elem       *ctype
	n          int64 // a vector's or an array's length; 0 if an array's is not known yet
	record     *record
	aligned    int64 // A typedef sets this alignment in place of the natural one. The size stays as it was.
	qualifiers
}

// record is a struct or a union.
type record struct {
	name, cuda      string
	union           bool
	fields          []field
	index           map[string]int // of the field that is, or that anonymously holds, each member
	size, align     int64
	opened, defined bool
	pointers        bool
	depth           int
	refusal         *Error // Its definition was refused, and so is every use of its size or members.
	described       []layout.Field
}

type field struct {
	name string // empty for an anonymous struct or union
	cuda string
	typ  *ctype
	attributes
	offset, padding int64 // The padding comes before the field, and is a member in C++.
}

var (
	voidType   = &ctype{name: "void", cuda: "void"}
	boolType   = &ctype{kind: integerKind, name: "bool", cuda: "bool", bytes: 1}
	charType   = &ctype{kind: integerKind, name: "char", cuda: "signed char", bytes: 1, signed: true}
	ucharType  = &ctype{kind: integerKind, name: "uchar", cuda: "unsigned char", bytes: 1}
	shortType  = &ctype{kind: integerKind, name: "short", cuda: "short", bytes: 2, signed: true}
	ushortType = &ctype{kind: integerKind, name: "ushort", cuda: "unsigned short", bytes: 2}
	intType    = &ctype{kind: integerKind, name: "int", cuda: "int", bytes: 4, signed: true}
	uintType   = &ctype{kind: integerKind, name: "uint", cuda: "unsigned", bytes: 4}
	longType   = &ctype{kind: integerKind, name: "long", cuda: "long long", bytes: 8, signed: true}
	ulongType  = &ctype{kind: integerKind, name: "ulong", cuda: "unsigned long long", bytes: 8}
	floatType  = &ctype{kind: floatKind, name: "float", cuda: "float", bytes: 4, signed: true}
	doubleType = &ctype{kind: floatKind, name: "double", cuda: "double", bytes: 8, signed: true}
	halfType   = &ctype{kind: halfKind, name: "half", cuda: "unsigned short", bytes: 2}

	numberTypes = []*ctype{
		charType, ucharType, shortType, ushortType, intType, uintType, longType, ulongType, floatType, doubleType,
	}
	vectorLengths = map[string]int64{"2": 2, "3": 3, "4": 4, "8": 8, "16": 16}
	namedTypes    = nameTypes()
)

func nameTypes() map[string]*ctype {
	types := map[string]*ctype{
		"void": voidType, "bool": boolType, "_Bool": boolType, "cl_mem_fence_flags": uintType,
		"size_t": ulongType, "uintptr_t": ulongType, "ptrdiff_t": longType, "intptr_t": longType,
		"half": halfType, "event_t": ulongType,
	}
	for _, t := range numberTypes {
		types[t.name] = t
		for digits, n := range vectorLengths {
			types[t.name+digits] = vectorOf(t, n)
		}
	}
	return types
}

func integerOf(bytes int64, signed bool) *ctype {
	for _, t := range numberTypes {
		if t.bytes == bytes && t.signed == signed {
			return t
		}
	}
	return ulongType
}

// vectorOf gives the scalar itself for a length of 1.
func vectorOf(elem *ctype, n int64) *ctype {
	if n == 1 {
		return elem
	}
	return &ctype{kind: vectorKind, elem: elem, n: n}
}

func pointerTo(elem *ctype) *ctype { return &ctype{kind: pointerKind, elem: elem} }

func (t *ctype) isNumber() bool { return t.kind == integerKind || t.kind == floatKind }
func (t *ctype) isScalar() bool { return t.isNumber() || t.kind == pointerKind }
func (t *ctype) isVector() bool { return t.kind == vectorKind }

// lane is a vector's component type, or else the type itself.
func (t *ctype) lane() *ctype {
	if t.isVector() {
		return t.elem
	}
	return t
}

func (t *ctype) lanes() int64 {
	if t.isVector() {
		return t.n
	}
	return 1
}

// room is the number of components that a vector has room for.
func (t *ctype) room() int64 { return t.n + t.n%2 }

// innermost looks through arrays.
func (t *ctype) innermost() *ctype {
	for t.kind == arrayKind {
		t = t.elem
	}
	return t
}

func (t *ctype) pointsInto(space addressSpace) bool {
	return t.kind == pointerKind && t.elem.innermost().space == space
}

func (t *ctype) readOnly() bool { return t.innermost().isConst || t.innermost().space == constantSpace }

func (t *ctype) holdsPointers() bool {
	t = t.innermost()
	return t.kind == pointerKind || t.kind == recordKind && t.record.pointers
}

func (t *ctype) with(q qualifiers) *ctype {
	if q == (qualifiers{}) {
		return t
	}
	result := *t
	if t.kind == arrayKind {
		result.elem = t.elem.with(q)
		return &result
	}
	result.qualifiers = qualifiers{
		t.isConst || q.isConst, t.isVolatile || q.isVolatile, t.isRestrict || q.isRestrict, max(t.space, q.space),
		min(cmp.Or(t.assumedAlign, q.assumedAlign), cmp.Or(q.assumedAlign, t.assumedAlign)),
	}
	return &result
}

// alignedAt gives the type as a typedef with an alignment has it.
func (t *ctype) alignedAt(bytes int64) *ctype {
	result := *t
	if result.aligned = bytes; bytes < t.naturalAlign() {
		return result.with(qualifiers{assumedAlign: bytes})
	}
	return &result
}

func (t *ctype) unqualified() *ctype {
	if t.qualifiers == (qualifiers{}) {
		return t
	}
	result := *t
	result.qualifiers = qualifiers{}
	return &result
}

// writable drops const from an object that the translation sets after declaring it.
func (t *ctype) writable() *ctype {
	result := *t
	result.isConst = false
	if t.kind == arrayKind {
		result.elem = t.elem.writable()
	}
	return &result
}

// same ignores qualifiers, at every level.
func same(a, b *ctype) bool {
	return a.kind == b.kind && a.name == b.name && a.n == b.n && a.record == b.record &&
		(a.elem == nil || same(a.elem, b.elem))
}

// size is 0 for a type that is not complete.
func (t *ctype) size() int64 {
	switch t.kind {
	case vectorKind:
		return t.room() * t.elem.bytes
	case pointerKind:
		return 8
	case arrayKind: // Elements that a typedef aligns beyond their size stay adjacent, as they do for clang.
		return roundUp(t.naturalSize(), max(t.elem.align(), 1))
	case recordKind:
		if t.record.refusal != nil {
			panic(t.record.refusal)
		}
		return t.record.size
	default:
		return t.bytes
	}
}

func (t *ctype) align() int64 {
	switch {
	case t.aligned > 0:
		return t.aligned
	case t.kind == arrayKind:
		return t.elem.align()
	}
	return t.naturalAlign()
}

// naturalSize and naturalAlign are those of the type in C++, which sees no typedefs.
func (t *ctype) naturalSize() int64 {
	if t.kind == arrayKind {
		return t.n * t.elem.naturalSize()
	}
	return t.size()
}

func (t *ctype) naturalAlign() int64 {
	if t = t.innermost(); t.kind == recordKind {
		return t.record.align
	}
	return t.size()
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// String spells the type as OpenCL C does, without qualifiers.
func (t *ctype) String() string {
	switch t.kind {
	case vectorKind:
		return t.elem.name + strconv.FormatInt(t.n, 10)
	case pointerKind:
		return t.elem.String() + "*"
	case arrayKind:
		return fmt.Sprintf("%v[%d]", t.elem, t.n)
	case recordKind:
		return t.record.name
	default:
		return t.name
	}
}

// declare spells in C++ the declaration of a name, or with no name the type.
func (t *ctype) declare(name string) string {
	words := ""
	if t.isConst || t.space == constantSpace {
		words = "const "
	}
	if t.isVolatile {
		words += "volatile "
	}
	switch t.kind {
	case pointerKind:
		if t.isRestrict {
			words += "__restrict__ "
		}
		if t.elem.kind == arrayKind {
			return t.elem.declare("(*" + words + name + ")")
		}
		return t.elem.declare("*" + words + name)
	case arrayKind:
		return t.elem.declare(fmt.Sprintf("%s[%d]", name, t.n))
	case vectorKind:
		words += "clc_" + t.String()
	case recordKind:
		words += t.record.cuda
	default:
		words += t.cuda
	}
	return strings.TrimSpace(words + " " + name)
}

func (t *ctype) spelt() string { return t.unqualified().declare("") }

func promoted(t *ctype) *ctype {
	if t.kind == integerKind && t.bytes < 4 {
		return intType
	}
	return t
}

// usual gives the type in which C computes with two numbers.
func usual(a, b *ctype) *ctype {
	a, b = promoted(a), promoted(b)
	if b.kind > a.kind || b.kind == a.kind && (b.bytes > a.bytes || b.bytes == a.bytes && !b.signed) {
		return b
	}
	return a
}

// maskType is what comparing two values of the type gives.
func maskType(t *ctype) *ctype {
	if !t.isVector() {
		return intType
	}
	return vectorOf(integerOf(t.elem.bytes, true), t.n)
}
