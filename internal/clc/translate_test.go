package clc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What translations compute is tested in package compile, on devices.

// refusals has statements, each with part of the message that refuses it.
var refusals = map[string]string{
	"half h;":                                     "half is not in the portable subset",
	"image2d_t image;":                            "image2d_t is not in",
	"long long n;":                                "wider than long",
	"get_work_dim();":                             "not a built-in function of the portable subset",
	"async_work_group_copy(0, 0, 0, 0);":          "not a built-in function",
	"struct { int a : 3; } s;":                    "bit-field",
	"union { int a; float b; } u = {.b = 1};":     "any member but its first",
	"int (*f)(int);":                              "pointer to a function",
	"int a[*out];":                                "expected an integer constant",
	"int a[2] = {1, 2, 3};":                       "too many initialisers",
	"int *p = (int[]){1};":                        "compound literal of an array",
	"static int n = 1;":                           "not an initialised constant",
	"local int n = 1;":                            "has no initialiser",
	"int n __attribute__((mode(QI)));":            "the attribute",
	"typedef int T __attribute__((aligned(16)));": "typedef's layout",
	"_Pragma(\"pack(1)\")":                        "#pragma pack",
	"asm(\"exit;\");":                             "asm is not in",
	"*out = ({ 1; });":                            "statement expression",
	"printf(\"%v4f\", v);":                        "printf with a vector",
	"v = (float4)(1, 2, 3);":                      "4 components, not 3",
	"v = (float4)((int4)(1));":                    "use convert_ or as_",
	"v = v + (int4)(1);":                          "cannot take float4 and int4",
	"(int4)(1) * 0.5f;":                           "cannot take int4 and float",
	"v.xx = 1;":                                   "cannot be assigned",
	"v.xy.z;":                                     "no component",
	"float *p = &v.x;":                            "vector's component",
	"if (v > 0) {}":                               "a condition is a number",
	"*out = as_int(1.0);":                         "cannot take [double]",
	"*out = sqrt(2);":                             "cannot take [int]",
	"atomic_add((global float *)out, 1);":         "cannot take",
	"const int n = 1; n++;":                       "cannot be assigned",
	"out = 1;":                                    "cannot convert int to int*",
	"*out = missing;":                             `"missing" is not declared`,
	"flaot x;":                                    `"flaot" is not a type`,
	"int v;":                                      "declared twice",
	"goto nowhere;":                               "no label",
	"*out = 1":                                    `expected ";"`,
	"*out = 09;":                                  "not a number",
	"*out = 1 @ 2;":                               "stray",
	"/* open":                                     "never closed",
	"#if 1":                                       "no #endif",
	"volatile struct S { int n; } a, b; a = b;":   "whole volatile",
	"*out = " + strings.Repeat("(", 5000) + "1;":  "nests deeper",
	strings.Repeat("{", 5000):                     "nests deeper",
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
		"int counter;":                          "not an initialised constant",
		"kernel void k(int *p) {}":              "must be global, constant or local",
		"kernel int k() {}":                     "cannot return int",
		"void f(); kernel void k() { f(); }":    "never defined",
		"void f(int); void f(float x) {}":       "other types",
		"void f() { local int n; }":             "belongs in a kernel",
		"struct S { struct S inner; };":         "has no size",
		"#define f(x) x\nf(1, 2)":               "takes 1 arguments, not 2",
		"#define f(a, b) a##b\nf(+, -)":         "makes no token",
		"#define f(x) x\n" + nested("f(", 1100): "nest deeper",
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
		kernels, _ := Kernels(in)
		translation, err := Translate(in)
		if err != nil {
			require.IsType(t, &Error{}, err)
			return
		}
		assert.Equal(t, translation.Kernels, kernels)
	})
}
