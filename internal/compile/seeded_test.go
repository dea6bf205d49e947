package compile

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
)

// These tests give the built-in functions the same seeded inputs in a translation and on an OpenCL driver.

//go:embed testdata/seeded.cl
var seededText string

const (
	integers = "char uchar short ushort int uint long ulong"
	reals    = "float double"
)

// probe is expressions to try for some types. In them a, b and c are inputs, $T is their type and $L its components',
// $N its width, $U its unsigned form, and m has that. The variables i and r, an int and a $T of that width, and h, an
// array of halves, take second results.
type probe struct {
	types, expressions string
	// ulps is how far apart floating results may be: twice what OpenCL allows each side. It is -1 for integers.
	ulps   float64
	widths []int // Each type takes one in turn. With none, each is tried as a scalar and as one of the vectors.
}

func halfProbes() (probes []probe) {
	for _, rounding := range []string{"", "_rte", "_rtz", "_rtp", "_rtn"} {
		store := "(vstore_half$N" + rounding + "(a, 1, h), vload_half$N(1, h))"
		probes = append(probes, probe{reals, store, 0, nil},
			probe{reals, strings.ReplaceAll(store, "_half", "a_half"), 0, []int{2, 3, 4, 8, 16}})
	}
	return append(probes,
		probe{"ushort", "vload_half$N(1, (half *)ushorts)", 0, nil},
		probe{"float", "(vstorea_half3(a, 1, h), vload_half3(0, h + 4))", 0, []int{3}},
		probe{"float", "(vstore_half3(a, 1, h), vload_half3(0, h + 3))", 0, []int{3}})
}

// quickProbes has the functions that are written here in full, rather than taken from CUDA's library.
func quickProbes() []probe {
	powers := []int{2, 4, 8, 16}
	return append(halfProbes(),
		probe{"char uchar short ushort int uint ulong", "mad_sat(a, b, c)", -1, nil},
		probe{integers, "ctz(a)", -1, nil},
		probe{integers, "shuffle(a, m); shuffle2(a, b, m)", -1, powers},
		probe{reals, "shuffle(a, m); shuffle2(a, b, m)", 0, powers},
		probe{"int", "shuffle(a.lo, m); shuffle2((int16)(a, b), (int16)(c, a), m)", -1, []int{8}},
		probe{"uint ulong", "nan(a)", 0, nil},
		probe{reals, "lgamma_r(fabs(a) + 3, &i)", 32, nil},
		probe{"float", "rootn(fabs(a), i)", 32, nil},
		probe{"double", "rootn(fabs(a), i)", 32, []int{1}}, // PoCL overflows in a vector of doubles.
	)
}

// disputedProbes has those that NVIDIA's OpenCL gets wrong, by the specification and by PoCL.
func disputedProbes() []probe {
	return []probe{
		{"long", "mad_sat(a, b, c)", -1, nil},
		{reals, "rootn(a, i)", 32, []int{1}},
		{reals, "(lgamma_r(a, &i), i * convert_int$N((a > 0 | a != floor(a)) & isfinite(a) & 1))", -1, nil},
	}
}

// libraryProbes has the rest of the specification's functions of numbers.
func libraryProbes() []probe {
	calls := func(names, args string) string { return strings.ReplaceAll(names, " ", args+"; ") + args }
	scalar := []int{1} // Vectors of the long functions would take long to compile, and go the same way as the others.
	probes := []probe{
		{integers, calls("abs clz popcount", "(a)"), -1, nil},
		{integers, calls("abs_diff add_sat sub_sat hadd rhadd max min mul_hi rotate", "(a, b)"), -1, nil},
		{integers, "clamp(a, min(b, c), max(b, c)); " + calls("mad_hi bitselect select", "(a, b, c)"), -1, nil},
		{"char uchar short ushort int uint", "upsample(a, m)", -1, nil},
		{"int uint", "mul24(a >> 8, b >> 25); mad24(a >> 25, b >> 8, c >> 2)", -1, nil},
		{reals, calls("ceil floor fabs logb rint round trunc", "(a)"), 0, nil},
		{reals, "sign(a) + 0; fma(a, b, c); ldexp(a, i)", 0, nil},
		{reals, calls("fdim fmod nextafter remainder step", "(a, b)") + "; select(a, b, m)", 0, nil},
		{reals, calls("fmax fmin maxmag minmag", "(a, b) + 0") + "; fract(a, &r) + 0; modf(a, &r)", 0, nil},
		{reals, "(fract(a, &r), r); (modf(a, &r), r); frexp(a, &i); copysign(a, ($T)(-1))", 0, nil},
		{reals, calls("isfinite isinf isnan isnormal", "(a)") + "; ilogb(fmin(a, ($T)INFINITY))", -1, nil},
		{reals, calls("isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isordered "+
			"isunordered", "(a, b)"), -1, nil},
		{reals, calls("acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt cosh cospi exp exp2 exp10 expm1 "+
			"log log2 log10 log1p rsqrt sinh sinpi sqrt tanh tanpi degrees radians", "(a)"), 12, scalar},
		{reals, calls("atan2 atan2pi hypot", "(a, b)"), 12, scalar},
		// PoCL gets these wrong in a vector that also has a huge component.
		{reals, "sin(a); cos(a); tan(a); sincos(a, &r); (sincos(a, &r), r)", 12, scalar},
		{reals, "erf(a); erfc(a); tgamma(a); pow(a, b); powr(a, b); pown(a, i)", 32, scalar},
	}
	const noNaN = "(fmax(a, ($L)-INFINITY))" // NVIDIA's driver does not always saturate NaN to 0.
	for _, rounding := range []string{"_rte", "_rtz", "_rtp", "_rtn"} {
		probes = append(probes,
			probe{reals, calls("convert_uchar$N convert_int$N convert_ulong$N", "_sat"+rounding+noNaN), -1, nil},
			probe{reals, calls("convert_ushort$N convert_uint$N convert_long$N", rounding+"(fmin(fabs(a), ($L)6e4))") +
				"; convert_char$N" + rounding + "(fmax(fmin(a, ($L)99.5), ($L)-99.5))", -1, []int{1, 4}},
			probe{"short int uint long ulong double", calls("convert_float$N convert_double$N", rounding+"(a)"), 0,
				[]int{1, 2}})
	}
	return probes
}

// result is one component of what an item stores.
type result struct {
	code string
	ulps float64
	unit float64 // The size of an ulp of 1.
}

const seededItems = 32 // in a group

// seeded is a kernel that tries the probes, with what each item stores.
func seeded(probes []probe) (src Source, results []result) {
	var text strings.Builder
	turn := 0
	for _, p := range probes {
		for lane := range strings.FieldsSeq(p.types) {
			widths := p.widths
			if turn++; widths == nil {
				widths = []int{1, []int{2, 3, 4, 8, 16, 2, 3}[turn%7]}
			} else {
				widths = widths[turn%len(widths):][:1]
			}
			for _, width := range widths {
				results = p.write(&text, lane, width, results)
			}
		}
	}
	return Source{Name: "seeded.cl", Defines: map[string]string{"SEED": "1"}, OpenCL: fmt.Sprintf(
		"%skernel void k(global long *out) { INPUTS\nout += %d * get_global_id(0);\n"+
			"ushort16 room[2]; half *h = (half *)room;\n%s}\n", seededText, len(results), &text)}, results
}

func (p probe) write(text *strings.Builder, lane string, width int, results []result) []result {
	unsigned := map[string]string{"float": "uint", "double": "ulong"}[lane]
	if unsigned == "" {
		unsigned = "u" + strings.TrimPrefix(lane, "u")
	}
	n, unit := "", 0x1p-23
	if width > 1 {
		n = fmt.Sprint(width)
	}
	if lane == "double" {
		unit = 0x1p-52
	}
	fill := strings.NewReplacer("$T", lane+n, "$L", lane, "$N", n, "$W", fmt.Sprint(width), "$U", unsigned).Replace
	text.WriteString(fill("{ $T a = vload$W(0, $Ls), b = vload$W(1, $Ls), c = vload$W(2, $Ls), r;\n" +
		"$U$N m = vload$W(2, $Us); int$N i = convert_int$N(vload$W(0, chars));\n"))
	for expression := range strings.SplitSeq(p.expressions, "; ") {
		stored := "double"
		if p.ulps < 0 {
			stored = "long"
		}
		text.WriteString(fill(fmt.Sprintf("vstore$W(convert_%s$N(%s), 0, (global %[1]s *)out + %[3]d);\n",
			stored, expression, len(results))))
		for range width {
			results = append(results, result{fill(expression + " of $T"), p.ulps, unit})
		}
	}
	text.WriteString("}\n")
	return results
}

func (r result) agrees(a, b uint64) bool {
	x, y := math.Float64frombits(a), math.Float64frombits(b)
	smallest := map[float64]float64{0x1p-52: 0x1p-1022, 0x1p-23: 0x1p-126}[r.unit]
	return a == b || r.ulps >= 0 && math.IsNaN(x) && math.IsNaN(y) ||
		r.ulps > 0 && math.Abs(x-y) <= r.ulps*r.unit*max(min(math.Abs(x), math.Abs(y)), smallest)
}

// compareSeeded reports the first difference for each expression.
func compareSeeded(t *testing.T, results []result, ours, theirs []byte) {
	require.Len(t, ours, len(theirs))
	reported := map[string]bool{}
	for at := range len(ours) / 8 {
		a, b := binary.LittleEndian.Uint64(ours[8*at:]), binary.LittleEndian.Uint64(theirs[8*at:])
		if r := results[at%len(results)]; !r.agrees(a, b) && !reported[r.code] {
			reported[r.code] = true
			var got, want any = int64(a), int64(b)
			if r.ulps >= 0 {
				got, want = math.Float64frombits(a), math.Float64frombits(b)
			}
			t.Errorf("%s, item %d: the translation gives %v and the driver %v", r.code, at/len(results), got, want)
		}
	}
}

func (d device) runSeeded(t *testing.T, src Source, groups, results int) []byte {
	kernel, _, err := d.build(t, src, "").Kernel("k")
	require.NoError(t, err)
	return d.run(t, &backend.Launch{
		Kernel: kernel, Dims: 1, Groups: [3]int{groups, 1, 1}, Group: [3]int{seededItems, 1, 1},
		Args: []backend.Arg{d.buffer(t, make([]byte, 8*groups*seededItems*results))},
	})
}

// openReference opens the first OpenCL device that is a GPU, or the first that is not.
func openReference(t *testing.T, gpu bool) device {
	driver := loadOpenCL(t)
	at := slices.IndexFunc(driver.Devices(), func(info backend.DeviceInfo) bool { return info.GPU == gpu })
	if at < 0 {
		t.Skipf("OpenCL has no device for which GPU is %v", gpu)
	}
	return open(t, driver, driver.Devices()[at])
}

func TestTheLibrarysFunctionsTranslateForEveryType(t *testing.T) {
	src, _ := seeded(libraryProbes())
	require.NoError(t, translate(t, src).Kernels[0].Refusal)
}

func runSeededOnCPUDouble(t *testing.T, src Source, groups, results int) []byte {
	return runOnCPUDouble(t, translate(t, src), fmt.Sprintf(
		"run([](auto out, auto) { k_cl(out, {%d, 1, 1, 0, 1}); }, {%d, 1, 1}, {%d, 1, 1}, %d);",
		groups*seededItems, groups, seededItems, groups*seededItems*results))
}

func TestBuiltInsOnACPUDoubleOfCUDAAgreeWithOpenCL(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const groups = 32
	// PoCL's time to compile a kernel grows much faster than the kernel does.
	for i, probes := range slices.Collect(slices.Chunk(append(quickProbes(), disputedProbes()...), 2)) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			src, results := seeded(probes)
			theirs := openReference(t, false).runSeeded(t, src, groups, len(results))
			compareSeeded(t, results, runSeededOnCPUDouble(t, src, groups, len(results)), theirs)
		})
	}
}

// exactRemquo gives the remainder, and the quotient's sign and low seven bits, by rational arithmetic.
func exactRemquo(a, b float64) (remainder, quotient float64) {
	switch {
	case math.IsNaN(a) || math.IsNaN(b) || math.IsInf(a, 0) || b == 0:
		return math.NaN(), 0
	case math.IsInf(b, 0):
		return a, 0
	}
	x, y := new(big.Rat).SetFloat64(math.Abs(a)), new(big.Rat).SetFloat64(math.Abs(b))
	ratio := new(big.Rat).Quo(x, y)
	whole, rest := new(big.Int).QuoRem(ratio.Num(), ratio.Denom(), new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(ratio.Denom()); half > 0 || half == 0 && whole.Bit(0) == 1 {
		whole.Add(whole, big.NewInt(1))
	}
	remainder, _ = x.Sub(x, y.Mul(y, new(big.Rat).SetInt(whole))).Float64()
	quotient = float64(whole.And(whole, big.NewInt(127)).Int64())
	return remainder * math.Copysign(1, a), quotient * math.Copysign(1, a) * math.Copysign(1, b)
}

// No driver is the reference here, since on AVX-512 PoCL 3.1 gets the remainders of a double16 wrong.
func TestTranslatedRemquoIsExact(t *testing.T) {
	t.Parallel()
	const groups = 8
	check := func(t *testing.T, run func(t *testing.T, src Source, groups, results int) []byte) {
		widths := []int{1, 1, 3, 3, 16, 16} // for a float and then for a double
		var probes []probe
		for i, width := range widths {
			lane := strings.Fields(reals)[i%2]
			probes = append(probes, probe{lane, "a; b; remquo(a, b, &i); (remquo(a, b, &i), i)", 0, []int{width}})
		}
		src, results := seeded(probes)
		values := make([]float64, groups*seededItems*len(results))
		_, err := binary.Decode(run(t, src, groups, len(results)), binary.LittleEndian, values)
		require.NoError(t, err)
		for _, width := range slices.Repeat(widths, groups*seededItems) {
			for lane := range width {
				a, b, got := values[lane], values[width+lane], values[2*width+lane]
				remainder, quotient := exactRemquo(a, b)
				require.Equal(t, fmt.Sprint(remainder), fmt.Sprint(got), "remquo(%v, %v) of width %d", a, b, width)
				if !math.IsNaN(remainder) {
					require.Equal(t, quotient, values[3*width+lane], "the quotient of %v and %v", a, b)
				}
			}
			values = values[4*width:]
		}
		assert.Empty(t, values)
	}
	t.Run("CPUDouble", func(t *testing.T) { check(t, runSeededOnCPUDouble) })
	t.Run("cuda", func(t *testing.T) { onCUDA(t, func(t *testing.T, d device) { check(t, d.runSeeded) }) })
}

func TestBuiltInsOnCUDAAgreeWithOpenCL(t *testing.T) {
	t.Parallel()
	const groups = 128
	try := func(name string, probes []probe, onGPU bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src, results := seeded(probes)
			onCUDA(t, func(t *testing.T, d device) {
				compareSeeded(t, results, d.runSeeded(t, src, groups, len(results)),
					openReference(t, onGPU).runSeeded(t, src, groups, len(results)))
			})
		})
	}
	try("disputed", disputedProbes(), false)
	for i, probes := range slices.Collect(slices.Chunk(append(quickProbes(), libraryProbes()...), 3)) {
		try(fmt.Sprint(i), probes, true)
	}
}
