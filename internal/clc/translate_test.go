package clc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

// What translations compute is tested in package compile, on devices.

// refusals has statements, each with part of the message that refuses it.
var refusals = map[string]string{
	"half h = 1;":                                   "other than through vload_half",
	"*out = *(global half *)out;":                   "other than through vload_half",
	"half4 h;":                                      "half4 is not in the portable subset",
	"image2d_t image;":                              "image2d_t is not in",
	"*out = CLK_FILTER_LINEAR;":                     "CLK_FILTER_LINEAR is not in",
	"sub_group_barrier(0);":                         "sub_group_barrier is not in",
	"memory_order o;":                               "memory_order is not in",
	"long long n;":                                  "long long",
	"sqrtt(1.0f);":                                  "not a built-in function",
	"async_work_group_copy(out, out, 1, 0);":        "cannot take",
	"vload_half(0, 1);":                             "needs a pointer",
	"shuffle(v, (uchar4)(0));":                      "cannot take",
	"gpuyard_atomic_add(out, 1);":                   "cannot take",
	"struct { int a : 3; } s;":                      "bit-field",
	"union { int a; float b; } u = {1, 2};":         "too many initialisers",
	"char s[2] = \"abc\";":                          "too long",
	"_Static_assert(sizeof v == 4, \"why\");":       `fails: "why"`,
	"int (*f)(int);":                                "pointer to a function",
	"int a[*out];":                                  "is not a constant",
	"int a[2] = {1, 2, 3};":                         "too many initialisers",
	"static int n = 1;":                             "not an initialised constant",
	"local int n = 1;":                              "has no initialiser",
	"int n __attribute__((mode(QI)));":              "the attribute",
	"_Pragma(\"pack(3)\")":                          "#pragma pack",
	"asm(\"x\" : \"=v\"(*out));":                    `the constraint "=v"`,
	"asm(\"x\" : \"r\"(*out));":                     "starts with = or +",
	"asm(\"x\" :: \"d\"(v.x));":                     "does not fit its register",
	"asm(\"x\" :: \"l\"(\"a\"));":                   "a constant pointer",
	"*out = ({ return; 1; });":                      "statement expression",
	"printf(\"%v2f\", v);":                          "another value as argument 2",
	"printf(\"%n\", out);":                          "cannot print",
	"v = (float4)(1, 2, 3);":                        "4 components, not 3",
	"v = (float4)((int4)(1));":                      "use convert_ or as_",
	"v = v + (int4)(1);":                            "cannot take float4 and int4",
	"(int4)(1) * 0.5f;":                             "cannot take int4 and float",
	"v.xx = 1;":                                     "cannot be assigned",
	"v.xy.z;":                                       "no component",
	"float *p = &v.x;":                              "vector's component",
	"if (v > 0) {}":                                 "a condition is a number",
	"*out = as_int(1.0);":                           "cannot take [double]",
	"*out = sqrt(2);":                               "cannot take [int]",
	"atomic_add((global float *)out, 1);":           "cannot take",
	"const int n = 1; n++;":                         "cannot be assigned",
	"out = 1;":                                      "cannot convert int to int*",
	"*out = missing;":                               `"missing" is not declared`,
	"flaot x;":                                      `"flaot" is not a type`,
	"int v;":                                        "declared twice",
	"goto nowhere;":                                 "no label",
	"*out = 1":                                      `expected ";"`,
	"*out = 09;":                                    "not a number",
	"*out = 1 @ 2;":                                 "stray",
	"/* open":                                       "never closed",
	"#if 1":                                         "no #endif",
	"*out = " + strings.Repeat("(", 5000) + "1;":    "nests deeper",
	strings.Repeat("{", 5000):                       "nests deeper",
	"*out = 1" + strings.Repeat("+*out", 1e5) + ";": "too long",
	"int " + strings.Repeat("*", 100) + "p;":        "pointers and dimensions",
	"char a[] = {[1000000000] = 1};":                "translation passes the limit",
	"int a[1 << 30][1 << 30];":                      "passes the limit",
}

func inKernel(statement string) string {
	return "#define NOTHING \\\n\nkernel void k(global int *out) { float4 v;\n" + statement + "\n}\n"
}

func TestWhatTheSubsetLacksIsRefusedWithItsLine(t *testing.T) {
	for statement, want := range refusals {
		_, err := Translate(Input{Name: "a.cl", Text: inKernel(statement)})
		if assert.Error(t, err, "%.80s", statement) {
			assert.Contains(t, err.Error(), "a.cl:4: error: ", "%.80s", statement)
			assert.Contains(t, err.Error(), want, "%.80s", statement)
		}
	}
}

func TestFaultsOutsideFunctionsAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		"int n; kernel void k() { n++; }":         "not an initialised constant",
		"void f(image2d_t a) { (":                 "image2d_t is not in",
		"void f() { typo(); } kernel void k() {}": `"typo" is not declared`,
		"kernel void k(int *p) {}":                "must be global, constant or local",
		"kernel int k() {}":                       "cannot return int",
		"void f(); kernel void k() { f(); }":      "never defined",
		"void f(int); void f(float x) {}":         "other types",
		"void f() { local int n; }":               "belongs in a kernel",
		"struct S { struct S inner; };":           "has no size",
		"#define f(...) __VA_OPT__(## b)\nf(1)":   "## is at an end",
		"#define f(x) x\nf(1, 2)":                 "takes 1 arguments, not 2",
		"#define f(a, b) a##b\nf(+, -)":           "makes no token",
		"#define f(x) x\n" + nested("f(", 1100):   "nest deeper",
	} {
		_, err := Translate(Input{Text: source})
		assert.ErrorContains(t, err, want, "%.80s", source)
	}
}

func nested(call string, depth int) string {
	return strings.Repeat(call, depth) + strings.Repeat(")", depth)
}

func TestLongChainsAndTablesAreWithinTheLimits(t *testing.T) {
	_, err := Translate(Input{Text: "constant float table[] = {" + strings.Repeat("1.5f,\n", 50_000) + "};\n" +
		inKernel(strings.Repeat("if (*out == 1) v += 1; else\n", 3000)+"*out = 1"+strings.Repeat(" + *out", 5000)+";")})
	assert.NoError(t, err)
}

func TestTurningContractionOffReachesTheCompiler(t *testing.T) {
	translation, err := Translate(Input{Text: "#pragma OPENCL FP_CONTRACT OFF\n"})
	require.NoError(t, err)
	assert.Contains(t, translation.Options, "--fmad=false")
}

func TestConstantsMayBeMadeSinglePrecision(t *testing.T) {
	text := "_Static_assert(sizeof 0.1 + sizeof 0x1p2 + sizeof 1.f == 12);"
	_, err := Translate(Input{Text: text, SingleConstants: true})
	assert.NoError(t, err)
}

func TestAGenericSelectionGoesByTheValuesType(t *testing.T) {
	_, err := Translate(Input{Text: inKernel(`_Static_assert(_Generic(v.x, int: 1, float: 2, default: 3) == 2 &&
		_Generic(out, local int *: 1, global int *: 2) == 2 && _Generic(v, default: 3, float: 1) == 3);`)})
	assert.NoError(t, err)
}

// FuzzReaders wants an answer or an *Error, never a panic or a hang, and one signature from both readers of OpenCL C.
func FuzzReaders(f *testing.F) {
	for statement := range refusals {
		if len(statement) < 100 {
			f.Add(inKernel(statement))
		}
	}
	for _, seed := range []string{
		nativeSource,
		"#define j(a, ...) a##__VA_ARGS__ #a , ##__VA_ARGS__\n" +
			"#if defined X || 1 << 2\nj(,) j(1,2)\n#endif\n#line 3 \"x\"",
		"typedef struct S { int a[2]; union { float2 b; char c; }; } T; constant T t[] = {1, 2, .5f, [2].b = {1}};",
		"enum E { A = -1 }; int f(local int (*p)[2]); kernel void g(constant int *p, enum E e) { g(p, A); }",
		"#define o(...) a ## __VA_OPT__(b) __COUNTER__\n#if __has_builtin(x)\n#elifdef o\nint o(1);\n#endif",
		"#pragma pack(push, 2)\nstruct S { char c[3]; float4 v; } constant s = {\"a\", 1};\n#pragma pack(pop)",
		"typedef int4 U __attribute__((aligned(4))); kernel void k(global U *u) { u->xy++; *u = (U){u[1].xy, 1}; }",
		"__attribute__((overloadable)) int f(int a) { return _Generic(a, int: ({ typeof(a) b = a; b; })); }",
		unreached,
		inKernel(`local int t[20000]; asm volatile("a %[b]" : [b] "+r"(*out) : "l"(t), "n"(1), "0"(2) : "memory");`),
		inKernel(`printf("%*d %.1v4hlf %s", 1, get_work_dim(), v, __func__); vstorea_half4_rtz(v, 0, (half *)out);`),
		inKernel("v.hi.yx += select(v.xy, 1, v.lo < 2) ? 1 : 2; v[1]++;"),
		inKernel("vstore2(convert_int2_sat(fract(v, &v).xy), 0, out);"),
		inKernel("\n#pragma unroll 2\nfor (int i = 0; i < sizeof v; i++) " +
			"switch (i) { case 1: a: atom_inc(out); goto a; }"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") || strings.Contains(text, "import") {
			t.Skip("a header could be any file on the machine")
		}
		in := Input{Name: "a.cl", Text: text}
		_, _ = NativeKernels(in, "sm_90")
		ScanHeaders(in)
		NativeMembers(in, "sm_90")
		Texts(in)
		kernels, unread := Kernels(in)
		translation, err := Translate(in)
		if err != nil {
			require.IsType(t, &Error{}, err)
			return
		}
		for _, k := range translation.Kernels {
			if k.Translated = (backend.Translated{}); k.Refusal == nil && unread == nil {
				assert.Contains(t, kernels, k)
			}
		}
	})
}
