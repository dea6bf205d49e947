package clc

import (
	"fmt"
	"strings"
)

// formula defines a built-in function for scalars. For vectors it applies to each component.
//
// The shape has a letter for the result, then one for each parameter: g is the generic type, u its unsigned form, w
// its form of twice the width, i an int, t a truth value, f the floating type of its width, G a pointer to the generic
// type and I a pointer to int. In the body $T, $U and $W spell the types g, u and w, $B is the bits of g, $MIN and $MAX
// are its range, and $f is "f" for float.
type formula struct {
	shape, body string
	// body64 replaces body for 64-bit types.
	body64 string
}

var floatFormulas = withLibraryFunctions(map[string]formula{
	"mad":     {"gggg", "a * b + c", ""},
	"acospi":  {"gg", "acos$f(a) / ($T)3.141592653589793238463", ""},
	"asinpi":  {"gg", "asin$f(a) / ($T)3.141592653589793238463", ""},
	"atanpi":  {"gg", "atan$f(a) / ($T)3.141592653589793238463", ""},
	"atan2pi": {"ggg", "atan2$f(a, b) / ($T)3.141592653589793238463", ""},
	"tanpi":   {"gg", "sinpi$f(a) / cospi$f(a)", ""},
	"pown":    {"ggi", "$T r = pow$f(fabs$f(a), ($T)b); return b & 1 ? copysign$f(r, a) : r;", ""},
	"ldexp":   {"ggi", "ldexp$f(a, b)", ""},
	"ilogb":   {"ig", "a != a ? 2147483647 : ilogb$f(a)", ""},
	"frexp":   {"ggI", "frexp$f(a, b)", ""},
	"modf":    {"ggG", "modf$f(a, b)", ""},
	"sincos":  {"ggG", "$T s; sincos$f(a, &s, b); return s;", ""},
	"fract":   {"ggG", fract("0x1.fffffep-1f"), fract("0x1.fffffffffffffp-1")},
	"maxmag":  {"ggg", "fabs$f(a) > fabs$f(b) ? a : fabs$f(b) > fabs$f(a) ? b : fmax$f(a, b)", ""},
	"minmag":  {"ggg", "fabs$f(a) < fabs$f(b) ? a : fabs$f(b) < fabs$f(a) ? b : fmin$f(a, b)", ""},
	"min":     {"ggg", "fmin$f(a, b)", ""},
	"max":     {"ggg", "fmax$f(a, b)", ""},
	"clamp":   {"gggg", "fmin$f(fmax$f(a, b), c)", ""},
	"degrees": {"gg", "a * ($T)57.295779513082320876798", ""},
	"radians": {"gg", "a * ($T)0.017453292519943295769237", ""},
	"mix":     {"gggg", "a + (b - a) * c", ""},
	"step":    {"ggg", "b < a ? 0 : 1", ""},
	"smoothstep": {"gggg", "$T t = fmin$f(fmax$f((c - a) / (b - a), ($T)0), ($T)1); " +
		"return t * t * (3 - 2 * t);", ""},
	"sign": {"gg", "a > 0 ? 1 : a < 0 ? -1 : a == 0 ? a : 0", ""},

	"powr": {"ggg", "a < 0 || a != a || b != b || (a == 0 || isinf(a)) && b == 0 || a == 1 && isinf(b) " +
		"? $NAN : pow$f(fabs$f(a), b)", ""},
	// Rounding 1 / b would cost a double hundreds of ulps, so the part that is lost is put back.
	"rootn": {"ggi", "if (b == 0 || a < 0 && !(b & 1)) return $NAN; double x = fabs((double)a), r = pow(x, 1.0 / b); " +
		"if ($B == 64 && r > 0 && !isinf(r)) r = fma(r, fma(-1.0 / b, (double)b, 1.0) / b * log(x), r); " +
		"return b & 1 ? copysign$f(($T)r, a) : ($T)r;", ""},
	"lgamma_r": {"ggI", "*b = a < 0 ? (a == floor$f(a) ? 0 : fmod$f(floor$f(a), ($T)2) ? -1 : 1) : a > 0; " +
		"return lgamma$f(a);", ""},
	// CUDA's remquo gives three bits of the quotient, and OpenCL's seven.
	"remquo": {"gggI", "$T r = remainder$f(a, b), by = fabs$f(b), low = fmod$f(fabs$f(a), 128 * by); " +
		"int q = r != r ? 0 : (int)rint$f(low / by - remainder$f(low, by) / by) & 127; " +
		"*c = !signbit(a) == !signbit(b) ? q : -q; return r;", ""},
	"bitselect": {"gggg", "$U x, y, z; memcpy(&x, &a, sizeof x); memcpy(&y, &b, sizeof x); memcpy(&z, &c, sizeof x); " +
		"x = x & ~z | y & z; memcpy(&a, &x, sizeof x); return a;", ""},

	"isequal":        {"tgg", "a == b", ""},
	"isnotequal":     {"tgg", "a != b", ""},
	"isgreater":      {"tgg", "a > b", ""},
	"isgreaterequal": {"tgg", "a >= b", ""},
	"isless":         {"tgg", "a < b", ""},
	"islessequal":    {"tgg", "a <= b", ""},
	"islessgreater":  {"tgg", "a < b || a > b", ""},
	"isordered":      {"tgg", "a == a && b == b", ""},
	"isunordered":    {"tgg", "a != a || b != b", ""},
	"isfinite":       {"tg", "!!isfinite(a)", ""},
	"isinf":          {"tg", "!!isinf(a)", ""},
	"isnan":          {"tg", "!!isnan(a)", ""},
	"signbit":        {"tg", "!!signbit(a)", ""},
	"isnormal":       {"tg", "isfinite(a) && fabsf(a) >= 0x1p-126f", "isfinite(a) && fabs(a) >= 0x1p-1022"},

	"native_divide": {"ggg", "__fdividef(a, b)", "a / b"},
	"native_recip":  {"gg", "__fdividef(1.0f, a)", "1 / a"},
	"native_powr":   {"ggg", "__powf(a, b)", "pow(a, b)"},
	"half_divide":   {"ggg", "a / b", ""},
	"half_recip":    {"gg", "1 / a", ""},
})

func fract(belowOne string) string {
	return "*b = floor$f(a); return a != a || a == 0 ? a : isinf(a) ? copysign$f(($T)0, a) : " +
		"fmin$f(a - *b, " + belowOne + ");"
}

// withLibraryFunctions adds those that CUDA's library has under the same name.
func withLibraryFunctions(table map[string]formula) map[string]formula {
	for name := range strings.FieldsSeq(`acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi erf erfc exp exp2
		exp10 expm1 fabs floor lgamma log log2 log10 log1p logb rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma
		trunc`) {
		table[name] = formula{shape: "gg", body: name + "$f(a)"}
	}
	for name := range strings.FieldsSeq("atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder") {
		table[name] = formula{shape: "ggg", body: name + "$f(a, b)"}
	}
	table["fma"] = formula{shape: "gggg", body: "fma$f(a, b, c)"}
	table["half_powr"] = table["powr"]
	for name := range strings.FieldsSeq("cos exp exp2 exp10 log log2 log10 rsqrt sin sqrt tan") {
		table["half_"+name], table["native_"+name] = table[name], table[name]
		if name != "exp2" && !strings.HasSuffix(name, "sqrt") {
			table["native_"+name] = formula{"gg", "__" + name + "f(a)", name + "(a)"}
		}
	}
	table["native_sqrt"] = formula{"gg", oneInstruction("sqrt.approx.f32", floatType, floatType), "sqrt(a)"}
	return table
}

const (
	highProduct32 = "(($W)a * ($W)b >> $B)"
	highProduct64 = "($MIN < 0 ? ($U)__mul64hi(a, b) : __umul64hi(a, b))"

	saturatedProduct32 = "$W r = ($W)a * ($W)b + ($W)c; return r > $MAX ? $MAX : r < $MIN ? $MIN : r;"
	// The sum fits if its high word only extends the low one.
	saturatedProduct64 = "$U low = ($U)a * ($U)b + ($U)c; $T high = " + highProduct64 + " + (low < ($U)c) - (c < 0); " +
		"return high == (($T)low < 0 ? ($T)-1 : 0) ? low : high < 0 ? $MIN : $MAX;"
)

var integerFormulas = map[string]formula{
	"min":       {"ggg", "b < a ? b : a", ""},
	"max":       {"ggg", "a < b ? b : a", ""},
	"clamp":     {"gggg", "$T t = a < b ? b : a; return c < t ? c : t;", ""},
	"abs":       {"ug", "a < 0 ? 0 - ($U)a : ($U)a", ""},
	"abs_diff":  {"ugg", "a < b ? ($U)b - ($U)a : ($U)a - ($U)b", ""},
	"add_sat":   {"ggg", "b > 0 && a > $MAX - b ? $MAX : b < 0 && a < $MIN - b ? $MIN : a + b", ""},
	"sub_sat":   {"ggg", "b < 0 && a > $MAX + b ? $MAX : b > 0 && a < $MIN + b ? $MIN : a - b", ""},
	"hadd":      {"ggg", "(a >> 1) + (b >> 1) + (a & b & 1)", ""},
	"rhadd":     {"ggg", "(a >> 1) + (b >> 1) + ((a | b) & 1)", ""},
	"clz":       {"gg", "__clz(($U)a) - (32 - $B)", "__clzll(a)"},
	"popcount":  {"gg", "__popc(($U)a)", "__popcll(a)"},
	"rotate":    {"ggg", "int n = b & ($B - 1); return ($U)a << n | ($U)a >> (-n & ($B - 1));", ""},
	"mul_hi":    {"ggg", highProduct32, highProduct64},
	"mad_hi":    {"gggg", highProduct32 + " + ($U)c", highProduct64 + " + ($U)c"},
	"mul24":     {"ggg", "($U)a * ($U)b", ""},
	"mad24":     {"gggg", "($U)a * ($U)b + ($U)c", ""},
	"mad_sat":   {"gggg", saturatedProduct32, saturatedProduct64},
	"ctz":       {"gg", "a ? __popc(~(unsigned)a & ((unsigned)a - 1)) : $B", "__popcll(~a & (($U)a - 1))"},
	"nan":       {"fg", "__int_as_float(a | 0x7fc00000)", "__longlong_as_double(a | 0x7ff8000000000000)"},
	"upsample":  {"wgu", "(unsigned long long)a << $B | b", ""},
	"bitselect": {"gggg", "a & ~c | b & c", ""},
}

func (p *parser) formula(name token) func([]expr) expr {
	forFloats, takesFloats := floatFormulas[name.text]
	forIntegers, takesIntegers := integerFormulas[name.text]
	if !takesFloats && !takesIntegers {
		return nil
	}
	return func(args []expr) expr {
		f := forFloats
		if !takesFloats {
			f = forIntegers
		}
		wantArguments(name, args, len(f.shape)-1)
		generic := genericType(name, f.shape[1:], args)
		switch lane := generic.lane(); {
		case lane.kind == floatKind && takesFloats:
		case lane.kind == integerKind && takesIntegers && (f.shape[0] != 'w' || lane.bytes < 8) &&
			(f.shape[0] != 'f' || lane.bytes >= 4):
			f = forIntegers
		default:
			badArguments(name, args)
		}
		return p.applyFormula(name, f, generic, args)
	}
}

// genericType picks the overload: the arguments' own type if they agree, else the one to which C would convert them.
func genericType(name token, shape string, args []expr) *ctype {
	var generic *ctype
	for i, arg := range args {
		t := arg.typ
		if same(t, boolType) {
			t = intType
		}
		if shape[i] == 'G' {
			t = pointee(name, t).unqualified()
		}
		switch {
		case shape[i] != 'g' && shape[i] != 'G':
		case !t.lane().isNumber():
			badArguments(name, args)
		case generic == nil || same(generic, t):
			generic = t
		case generic.isVector() || t.isVector():
			generic = commonVector(name, generic, t)
		default:
			generic = usual(generic, t)
		}
	}
	return generic
}

func shaped(letter byte, generic *ctype) *ctype {
	lane, n := generic.lane(), generic.lanes()
	switch letter {
	case 'u':
		return vectorOf(integerOf(lane.bytes, false), n)
	case 'w':
		return vectorOf(integerOf(min(2*lane.bytes, 8), lane.signed), n)
	case 'i':
		return vectorOf(intType, n)
	case 'f':
		return vectorOf(map[int64]*ctype{4: floatType, 8: doubleType}[lane.bytes], n)
	case 't':
		return maskType(generic)
	case 'G', 'I':
		return pointerTo(shaped(letter+'a'-'A', generic))
	default:
		return generic
	}
}

// integerRange gives the least and the greatest value of an integer type.
func integerRange(t *ctype) (least, greatest expr) {
	if !t.signed {
		return integer(t, 0), integer(t, -1)
	}
	top := int64(1) << (8*t.bytes - 1)
	return integer(t, top), integer(t, top-1)
}

// specialise fills in the $ words of a body.
func specialise(body string, lane *ctype) string {
	least, greatest := integerRange(integerOf(lane.bytes, lane.signed))
	single := ""
	if lane.bytes == 4 {
		single = "f"
	}
	return strings.NewReplacer(
		"$T", lane.cuda, "$U", shaped('u', lane).cuda, "$W", shaped('w', lane).cuda, "$B", fmt.Sprint(8*lane.bytes),
		"$MIN", least.text, "$MAX", greatest.text, "$NAN", notANumber, "$f", single,
	).Replace(body)
}

func (p *parser) applyFormula(name token, f formula, generic *ctype, args []expr) expr {
	lane, body := generic.lane(), f.body
	if lane.bytes == 8 && f.body64 != "" {
		body = f.body64
	}
	params, laneArgs := make([]*ctype, len(args)), make([]string, len(args))
	for i := range args {
		want := shaped(f.shape[i+1], generic)
		params[i], laneArgs[i] = shaped(f.shape[i+1], lane), paramName(i)+"@"
		if want.kind == pointerKind {
			if !same(want, args[i].typ) || args[i].typ.elem.readOnly() {
				badArguments(name, args)
			}
			laneArgs[i] = "&(*" + paramName(i) + ")@"
		}
		args[i] = p.convert(name, args[i], want)
	}
	scalar := p.helper(shaped(f.shape[0], lane), params, specialise(body, lane))
	result := shaped(f.shape[0], generic)
	if !generic.isVector() {
		return invoke(scalar, result, args...)
	}
	if f.shape[0] == 't' {
		scalar = "-" + scalar
	}
	return p.apply(result, perLane(result, scalar+"("+strings.Join(laneArgs, ", ")+")"), args...)
}
