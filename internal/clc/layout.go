package clc

import "github.com/gpuyard/gpuyard/internal/layout"

// layout tells where the numbers lie in a type. It is nil for void and for a struct that is not defined.
func (t *ctype) layout() *layout.Type {
	if t.size() == 0 {
		return nil
	}
	result := &layout.Type{Name: t.String(), Size: int(t.size())}
	switch t.kind {
	case integerKind, pointerKind:
		result.Kind, result.Unsigned = layout.Integer, !t.signed
	case floatKind, halfKind:
		result.Kind = layout.Float
	case vectorKind:
		result.Kind, result.Elem, result.Len = layout.Vector, t.elem.layout(), int(t.n)
	case arrayKind:
		result.Kind, result.Elem, result.Len = layout.Array, t.elem.layout(), int(t.n)
	case recordKind:
		if !t.record.union {
			result.Kind, result.Fields = layout.Struct, t.record.describeFields()
		}
	}
	return result
}

// describeFields works once for each struct, since structs within structs could otherwise take exponential time.
func (r *record) describeFields() []layout.Field {
	if r.described == nil {
		for _, f := range r.fields {
			r.described = append(r.described, layout.Field{Name: f.name, Offset: int(f.offset), Type: f.typ.layout()})
		}
	}
	return r.described
}
