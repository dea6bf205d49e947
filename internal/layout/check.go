package layout

import (
	"errors"
	"fmt"
	"reflect"
)

// CheckValue refuses a Go value that a kernel would misread as this type. A nil Type takes any.
func (t *Type) CheckValue(value reflect.Type) error {
	if t == nil {
		return nil
	}
	given := Of(value)
	text := fmt.Sprintf("a Go %s would be misread", value)
	if given.Size != t.Size {
		text = fmt.Sprintf("it takes %d bytes, and a Go %s is %d", t.Size, value, given.Size)
	}
	detail, differs := t.difference(given, min(t.Size, given.Size))
	switch {
	case !differs && given.Size == t.Size:
		return nil
	case t.isScalar() && given.isScalar() && t.hasGoScalar():
		return fmt.Errorf("%s; convert it with %s(x)", text, t.GoType())
	case t.Kind == Opaque:
		return errors.New(text)
	}
	return fmt.Errorf("%s%s; use a %s", text, detail, t.GoType())
}

// CheckElements refuses a buffer of Go elements that a kernel would misread as elements of this type. A nil Type takes
// any, and bytes pass as anything.
func (t *Type) CheckElements(element reflect.Type) error {
	given := Of(element)
	if t == nil || given.isByte() {
		return nil
	}
	sizes, compared := "", max(t.Size, given.Size)
	if !t.tilesWith(given) {
		sizes = fmt.Sprintf(": the kernel's elements are %d bytes and these are %d", t.Size, given.Size)
		compared = min(t.Size, given.Size)
	}
	detail, differs := t.difference(given, compared)
	if !differs && sizes == "" {
		return nil
	}
	remedy := fmt.Sprintf("use a Buffer[%s]", t.GoType())
	if t.Kind == Opaque {
		remedy = "pad the Go type to match"
	}
	return fmt.Errorf("a Buffer[%s] would be misread%s%s; %s, or Cast to a Buffer[byte] if that is meant",
		element, sizes, detail, remedy)
}

// tilesWith reports whether a run of the kernel's elements and a run of Go's keep in step. Numbers and vectors may be
// given in parts or several at a time, as in a flat buffer of floats for float4. A struct is given whole.
func (t *Type) tilesWith(given *Type) bool {
	if t.Kind != Struct && t.Kind != Opaque {
		return t.Size%given.Size == 0 || given.Size%t.Size == 0
	}
	return given.partOfSize(t.Size).Size == t.Size
}

// partOfSize looks into arrays for as long as they are larger than the size.
func (t *Type) partOfSize(size int) *Type {
	for t.Kind == Array && t.Size > size {
		t = t.Elem
	}
	return t
}

// difference compares so many bytes of a run of each type. The detail continues a sentence, and is empty where the two
// types' names say it all.
func (t *Type) difference(given *Type, bytes int) (detail string, differs bool) {
	if t.isScalar() && given.isScalar() {
		return "", !t.readsScalar(given)
	}
	if detail = movedField(place{Type: t}, place{Type: given.partOfSize(t.Size)}); detail == "" {
		detail = misreadBytes(t, given, bytes)
	}
	if detail == "" {
		return "", false
	}
	return ": " + detail, true
}

// readsScalar passes over the sign, which changes no bit. Go has no half floats, so 16-bit integers stand in for them.
func (t *Type) readsScalar(given *Type) bool {
	return t.Size == given.Size && (t.Kind == given.Kind || t.Size == 2)
}

// movedField finds a field that both sides have by name, but at different offsets. Nothing else shows that two fields
// of one type have changed places.
func movedField(kernel, given place) string {
	if kernel.Kind == Array && given.Kind == Array {
		return movedField(kernel.element(0), given.element(0))
	}
	theirs, ours := kernel.members(), given.members()
	for _, g := range ours {
		k, found := g.namesake(theirs, ours)
		if found && k.offset != g.offset {
			return fmt.Sprintf("the kernel has %s at byte %d, and Go has %s at byte %d", k.path(), k.offset, g.path(),
				g.offset)
		}
		for i := 0; i < len(theirs) && !found; i++ {
			k, found = theirs[i], theirs[i].offset == g.offset && theirs[i].Size == g.Size
		}
		if found {
			if detail := movedField(k, g); detail != "" {
				return detail
			}
		}
	}
	return ""
}

// misreadBytes walks both types, a stretch of like bytes at a time, as far as the first that would be misread.
func misreadBytes(kernel, given *Type, bytes int) string {
	// A Go field may lie where the kernel perhaps has a member: one that cannot be seen, or one called pad. But if Go's
	// padding then lies over the kernel's numbers, the padding is misplaced.
	doubtful := false
	for offset := 0; offset < bytes; {
		k, g := kernel.at(offset), given.at(offset)
		switch {
		case k.use == anyBytes && k.Partial, k.use == padding && k.isScalar() && k.holdsSameNumber(&g):
			doubtful = doubtful || g.use == number && g.startsField(offset)
		case k.use == anyBytes:
		case k.use == padding:
			if g.use != padding && g.startsField(offset) && (!k.isSpareLane(offset) || g.end > k.end) {
				return fmt.Sprintf("Go has %s at byte %d, where the kernel has padding%s", g.path(), offset,
					kernel.nextField("the kernel", offset))
			}
		case doubtful && g.use == padding && !g.isGap():
			return fmt.Sprintf("the kernel has %s at byte %d, where Go has padding", k.describe(), k.offset)
		case g.use == anyBytes, k.holdsSameNumber(&g):
		case g.use != padding:
			return fmt.Sprintf("the kernel has %s at byte %d, where Go has %s at byte %d", k.describe(), k.offset,
				g.describe(), g.offset)
		case g.isGap() || k.startsField(offset) || !k.mayBeLeftOut():
			return fmt.Sprintf("the kernel has %s at byte %d, where Go has padding%s", k.describe(), k.offset,
				given.nextField("Go", offset))
		}
		offset = min(k.end, g.end)
	}
	return ""
}

// nextField continues a sentence with the first field past some padding, if there is one.
func (t *Type) nextField(side string, offset int) string {
	for ; offset < t.Size; offset = t.at(offset).end {
		if s := t.at(offset); s.use != padding {
			return fmt.Sprintf(", and %s has %s at byte %d", side, s.path(), s.offset)
		}
	}
	return ""
}
