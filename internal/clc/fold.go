package clc

import (
	"cmp"
	"strings"
)

// fold applies an operator to integer constants of a type.
func fold(op string, in *ctype, a, b int64) (value int64, known bool) {
	order := cmp.Compare(a, b)
	if !in.signed {
		order = cmp.Compare(uint64(a), uint64(b))
	}
	switch op {
	case "+":
		value = a + b
	case "-":
		value = a - b
	case "*":
		value = a * b
	case "&":
		value = a & b
	case "|":
		value = a | b
	case "^":
		value = a ^ b
	case "<<":
		value = a << b
	case ">>":
		if value = a >> b; !in.signed {
			value = int64(uint64(a) >> b)
		}
	case "/", "%":
		if b == 0 {
			return 0, false
		}
		if value = a / b; !in.signed {
			value = int64(uint64(a) / uint64(b))
		}
		if op == "%" {
			value = a - value*b
		}
	case "!=":
		value = truth(order != 0)
	default:
		value = truth(strings.IndexByte(op, "<=>"[order+1]) >= 0)
	}
	return wrap(in, value), true
}

// Floating constants are followed since an integer constant may be cast from one, and since C++ does not take 1.0 / 0
// for a constant.

// realValue gives a constant's value in a floating type, or nil if the expression is not a constant.
func realValue(e expr, in *ctype) *float64 {
	switch {
	case e.real != nil:
		return rounded(in, *e.real)
	case e.known && e.value >= -1<<53 && e.value <= 1<<53 && (e.typ.signed || e.value >= 0):
		return rounded(in, float64(e.value))
	}
	return nil
}

func rounded(in *ctype, value float64) *float64 {
	if in.bytes == 4 {
		value = float64(float32(value))
	}
	return &value
}

func foldReal(op string, in *ctype, a, b *float64) *float64 {
	switch {
	case a == nil || b == nil:
	case op == "+":
		return rounded(in, *a+*b)
	case op == "-":
		return rounded(in, *a-*b)
	case op == "*":
		return rounded(in, *a**b)
	case op == "/":
		return rounded(in, *a / *b)
	}
	return nil
}
