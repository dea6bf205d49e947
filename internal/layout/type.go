// Package layout compares a Go type with the type that a kernel declares, byte by byte, so that an argument which the
// kernel would misread is refused. All functions are safe across goroutines.
package layout

import (
	"reflect"
	"regexp"
	"strings"
)

// Kind is the sort of a type.
type Kind uint8

// The kinds of type.
const (
	// Opaque is a union, or a type of which only the size is known. Any bytes match it.
	Opaque Kind = iota
	Integer
	Float
	Vector
	Array
	Struct
)

// Type is where the numbers lie in a value. It never changes once made, and a nil Type is one that is not known.
type Type struct {
	Kind     Kind
	Name     string // as its own language spells it; may be empty for a vector, an array or a struct
	Size     int
	Unsigned bool

	// Elem and Len describe a vector or an array. A vector of three may have room for four.
	Elem *Type
	Len  int

	// Fields are those of a struct, by rising offset, and do not overlap.
	Fields []Field
	// Partial means that the struct may have more fields than these, so the bytes between them need not be padding.
	Partial bool

	inGo bool
}

// Field is a member of a struct. Its name is empty if it is an anonymous struct or union.
type Field struct {
	Name   string
	Offset int
	Type   *Type
}

// Of gives the layout of a Go type that holds no pointers.
func Of(t reflect.Type) *Type {
	result := &Type{Name: t.String(), Size: int(t.Size()), inGo: true}
	switch zero := reflect.Zero(t); {
	case zero.CanFloat():
		result.Kind = Float
	case t.Kind() == reflect.Complex64:
		result.Kind, result.Elem, result.Len = Array, Of(reflect.TypeFor[float32]()), 2
	case t.Kind() == reflect.Complex128:
		result.Kind, result.Elem, result.Len = Array, Of(reflect.TypeFor[float64]()), 2
	case t.Kind() == reflect.Array:
		result.Kind, result.Elem, result.Len = Array, Of(t.Elem()), t.Len()
	case t.Kind() == reflect.Struct:
		result.Kind = Struct
		for f := range t.Fields() {
			if f.Type.Size() > 0 {
				result.Fields = append(result.Fields, Field{f.Name, int(f.Offset), Of(f.Type)})
			}
		}
	default:
		result.Kind, result.Unsigned = Integer, zero.CanUint()
	}
	return result
}

func (t *Type) isScalar() bool { return t.Kind == Integer || t.Kind == Float }

func (t *Type) isByte() bool { return t.Kind == Integer && t.Size == 1 && t.Unsigned }

// plainName is what is left of a field's name once the habits of C and Go are set aside: cell_size is CellSize.
func (f *Field) plainName() string { return strings.ToLower(strings.ReplaceAll(f.Name, "_", "")) }

// paddingName takes only the first letters for numbers, since pad_x and pad_h are sizes.
var paddingName = regexp.MustCompile(`^(\d*|(pad|padding|unused|reserved|dummy|spare|filler)(\d*|[abc]))$`)

// isPadding reports whether the field is called _, pad, unused or the like. C has no blank name.
func (f *Field) isPadding() bool { return f.Name != "" && paddingName.MatchString(f.plainName()) }
