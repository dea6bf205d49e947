package layout

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSpelling bounds a Go type in a message. Past it, the fields that are left are given as bytes.
const maxSpelling = 2000

// GoType spells a Go type that matches this one, with its padding as blank fields.
func (t *Type) GoType() string {
	text, _ := t.spell(maxSpelling)
	return text
}

func (t *Type) hasGoScalar() bool { return t.Size <= 8 && (t.Kind == Integer || t.Size > 2) }

func byteArray(size int) string { return fmt.Sprintf("[%d]byte", size) }

// spell also gives the alignment that Go has for the type.
func (t *Type) spell(room int) (text string, alignment int) {
	switch {
	case t.inGo:
		return t.Name, 1
	case t.Kind == Vector || t.Kind == Array:
		if t.Size%t.Elem.Size == 0 {
			text, alignment = t.Elem.spell(room)
			return fmt.Sprintf("[%d]%s", t.Size/t.Elem.Size, text), alignment
		}
	case t.Kind == Struct:
		return t.spellStruct(room)
	case t.Kind == Opaque || t.Size > 8:
	case t.Kind == Float && t.Size > 2:
		return fmt.Sprintf("float%d", 8*t.Size), t.Size
	case t.Kind == Float || t.Unsigned:
		return fmt.Sprintf("uint%d", 8*t.Size), t.Size
	default:
		return fmt.Sprintf("int%d", 8*t.Size), t.Size
	}
	return byteArray(t.Size), 1
}

func (t *Type) spellStruct(room int) (text string, alignment int) {
	var fields []string
	end, taken := 0, map[string]bool{}
	alignment = 1
	for _, f := range (place{Type: t}).members() {
		if room < 0 {
			fields, end = append(fields, "Rest "+byteArray(t.Size-end)), t.Size
			break
		}
		if f.offset > end {
			fields = append(fields, "_ "+byteArray(f.offset-end))
		}
		// Go cannot pack a struct, so a field that it would move is given as bytes.
		spelling, aligned := f.spell(room)
		if f.offset%aligned != 0 || t.Size%aligned != 0 {
			spelling, aligned = byteArray(f.Size), 1
		}
		name := goName(f.field.Name)
		for taken[name] {
			name += "_"
		}
		taken[name], fields = true, append(fields, name+" "+spelling)
		end, alignment, room = f.offset+f.Size, max(alignment, aligned), room-len(name)-len(spelling)
	}
	if end < t.Size {
		fields = append(fields, "_ "+byteArray(t.Size-end))
	}
	return "struct{ " + strings.Join(fields, "; ") + " }", alignment
}

// goName turns cell_size into CellSize.
func goName(name string) (exported string) {
	for word := range strings.SplitSeq(name, "_") {
		if first, length := utf8.DecodeRuneInString(word); length > 0 {
			exported += string(unicode.ToUpper(first)) + word[length:]
		}
	}
	if first, _ := utf8.DecodeRuneInString(exported); !unicode.IsLetter(first) {
		return "Unnamed"
	}
	return exported
}
