package clc

import "strings"

var geometricArguments = map[string]int{
	"dot": 2, "cross": 2, "distance": 2, "length": 1, "normalize": 1,
	"fast_distance": 2, "fast_length": 1, "fast_normalize": 1,
}

func (p *parser) geometric(name token) func([]expr) expr {
	count, found := geometricArguments[name.text]
	if !found {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, count)
		t := genericType(name, "gg", args)
		if t.lane().kind != floatKind || t.lanes() > 4 || name.is("cross") && t.lanes() < 3 {
			badArguments(name, args)
		}
		for i := range args {
			args[i] = p.convert(name, args[i], t)
		}
		op, fast := strings.CutPrefix(name.text, "fast_")
		switch op {
		case "dot":
			return p.apply(t.lane(), joinLanes(t, "a@ * b@", " + "), args...)
		case "cross":
			return p.apply(t, assemble(t, []string{
				"a.s[1] * b.s[2] - a.s[2] * b.s[1]",
				"a.s[2] * b.s[0] - a.s[0] * b.s[2]",
				"a.s[0] * b.s[1] - a.s[1] * b.s[0]",
			}), args...)
		case "normalize":
			return p.apply(t, normalised(t, fast), args...)
		case "distance":
			args = []expr{p.apply(t, perLane(t, "a@ - b@"), args...)}
		}
		return p.apply(t.lane(), specialise(sumOfSquares(t, fast)+"return sqrt$f(sum) * scale;", t.lane()), args...)
	}
}

// sumOfSquares sets sum. Unless fast, a vector whose squares would overflow or underflow is first divided by scale.
func sumOfSquares(t *ctype, fast bool) string {
	squares := joinLanes(t, "a@ * a@", " + ")
	text := "$T sum = " + squares + ", scale = 1; "
	if fast {
		return text
	}
	tiny, up, down := "0x1p-100f", "0x1p100f", "0x1p-100f"
	if t.lane().bytes == 8 {
		tiny, up, down = "0x1p-960", "0x1p600", "0x1p-600"
	}
	return text + "if (sum < " + tiny + " || isinf(sum)) { scale = sum < 1 ? " + down + " : " + up + "; " +
		"$T by = sum < 1 ? " + up + " : " + down + "; a = " + perLane(t, "a@ * by") + "; sum = " + squares + "; } "
}

func normalised(t *ctype, fast bool) string {
	text := sumOfSquares(t, fast) + "if (sum == 0) return a; "
	if !fast {
		text += "if (isinf(sum)) { a = " + perLane(t, "copysign$f(($T)!!isinf(a@), a@)") +
			"; sum = " + joinLanes(t, "a@ * a@", " + ") + "; } "
	}
	return specialise(text+"scale = rsqrt$f(sum); return "+perLane(t, "a@ * scale")+";", t.lane())
}

// relational has the functions that read the top bits of a mask.
func (p *parser) relational(name token) func([]expr) expr {
	if name.is("select") {
		return func(args []expr) expr { return p.selectBy(name, args) }
	}
	separator, found := map[string]string{"any": " || ", "all": " && "}[name.text]
	if !found {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 1)
		t := genericType(name, "g", args)
		if t.lane().kind != integerKind || !t.lane().signed {
			badArguments(name, args)
		}
		return p.apply(intType, joinLanes(t, "a@ < 0", separator), p.convert(name, args[0], t))
	}
}

func (p *parser) selectBy(name token, args []expr) expr {
	wantArguments(name, args, 3)
	t, mask := genericType(name, "gg-", args), args[2]
	no, yes := p.convert(name, args[0], t), p.convert(name, args[1], t)
	if mask.typ.lane().kind != integerKind || mask.typ.lanes() != t.lanes() {
		badArguments(name, args)
	}
	if t.isVector() {
		return p.chooseLanes(name, mask, yes, no)
	}
	return p.apply(t, "c ? b : a", no, yes, mask)
}
