package clc

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var conversionName = regexp.MustCompile(`^(as|convert)_([a-z]+(?:[0-9]*|_t))(_sat)?(?:_rt([ezpn]))?$`)

// conversion has as_T and convert_T.
func (p *parser) conversion(name token) func([]expr) expr {
	parts := conversionName.FindStringSubmatch(name.text)
	if parts == nil {
		return nil
	}
	reinterpret, to, saturate, rounding := parts[1] == "as", namedTypes[parts[2]], parts[3] != "", parts[4]
	if to == nil || !to.lane().isNumber() || to == boolType || reinterpret && (saturate || rounding != "") ||
		saturate && to.lane().kind == floatKind {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 1)
		from := genericType(name, "g", args)
		arg := p.convert(name, args[0], from)
		if reinterpret && from.size() != to.size() || !reinterpret && from.lanes() != to.lanes() {
			badArguments(name, args)
		}
		if reinterpret {
			return p.reinterpret(arg, to)
		}
		scalar := p.helper(to.lane(), []*ctype{from.lane()}, converted(from.lane(), to.lane(), saturate, rounding))
		if !to.isVector() {
			return invoke(scalar, to, arg)
		}
		return p.apply(to, perLane(to, scalar+"(a@)"), arg)
	}
}

// reinterpret gives a value's bits another type of the same size.
func (p *parser) reinterpret(e expr, to *ctype) expr {
	return p.apply(to, to.spelt()+" r; memcpy(&r, &a, sizeof r); return r;", e)
}

// converted gives the body that converts the scalar a. The rounding is the last letter of its suffix.
func converted(from, to *ctype, saturate bool, rounding string) string {
	mode := map[string]string{"e": "rn", "z": "rz", "p": "ru", "n": "rd"}[rounding]
	intrinsic := fmt.Sprintf("__%s2%s_%s(a)", intrinsicWord(from), intrinsicWord(to), cmp.Or(mode, "rz"))
	body := ""
	switch {
	case to.kind == floatKind:
		if exact := from.bytes < to.bytes || same(from, to); exact || mode == "" || mode == "rn" {
			return "a"
		}
		return intrinsic
	case from.kind == floatKind && !saturate:
		return "(" + to.cuda + ")" + intrinsic
	case from.kind == floatKind:
		if round := map[string]string{"e": "rint", "p": "ceil", "n": "floor"}[rounding]; round != "" {
			body = specialise("a = "+round+"$f(a); ", from)
		}
		body += "if (a != a) return 0; if (a <= $MIN) return $MIN; if (a >= $MAX) return $MAX; "
	case saturate:
		body = "if (a < 0 && (long long)a < (long long)$MIN) return $MIN; " +
			"if (a > 0 && (unsigned long long)a > (unsigned long long)$MAX) return $MAX; "
	}
	return specialise(body+"return ($T)a;", to)
}

// intrinsicWord is what CUDA's conversions, such as __float2int_rd, call the type or the one that it is promoted to.
func intrinsicWord(t *ctype) string { return strings.Replace(promoted(t).name, "long", "ll", 1) }
