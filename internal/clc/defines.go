package clc

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// CheckDefine refuses a macro that would be anything but one #define of one name.
func CheckDefine(name, value string) error {
	if !isName(name) || name == "defined" {
		return fmt.Errorf("the define %.60q is not a C identifier", name)
	}
	if err := checkValue(value); err != nil {
		return fmt.Errorf("the value %.60q of the define %s %w", value, name, err)
	}
	return nil
}

var isName = regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString

func checkValue(value string) error {
	switch {
	case len(value) > MaxLineBytes/2:
		return fmt.Errorf("is longer than %d bytes", MaxLineBytes/2)
	case strings.ContainsAny(value, "\n\r\x00"):
		return errors.New("holds a line break or a NUL byte")
	case strings.HasSuffix(strings.TrimSpace(value), `\`) || strings.Contains(value, "??/"):
		return errors.New("would run on to the next line")
	}
	var tokens []token
	if catch(func() { tokens = newLexer(&file{}, value).restOfLine() }) != nil {
		return errors.New("opens a comment that it does not close")
	}
	for _, t := range tokens {
		if t.kind == strayToken {
			return fmt.Errorf("holds the stray text %v", t)
		}
	}
	return nil
}

// Standalone is the text with its defines, which have passed CheckDefine, written ahead of it. They go there because
// drivers split an option string by rules of their own.
func (in Input) Standalone() string {
	return in.defineLines() + "#line 1 " + quote(in.Name) + "\n" + Clean(in.Text) + "\n"
}

func (in Input) defineLines() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(in.Defines)) {
		fmt.Fprintf(&lines, "#define %s %s\n", name, in.Defines[name])
	}
	return lines.String()
}

// predefined gives the macros of OpenCL C as lines of a name and a value.
func (in Input) predefined() string {
	macros := standardMacros
	for line := range strings.Lines(mathsConstants) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		macros += fmt.Sprintf("%s %s\n%[1]s_F %[2]sf\n", name, value)
	}
	if !in.NoDoubles {
		macros += "cl_khr_fp64 1\n"
	}
	if in.FastMath {
		macros += "__FAST_RELAXED_MATH__ 1\n"
	}
	return macros
}

const mathsConstants = `M_E 2.718281828459045235360
M_LOG2E 1.442695040888963407360
M_LOG10E 0.434294481903251827651
M_LN2 0.693147180559945309417
M_LN10 2.302585092994045684018
M_PI 3.141592653589793238463
M_PI_2 1.570796326794896619231
M_PI_4 0.785398163397448309616
M_1_PI 0.318309886183790671538
M_2_PI 0.636619772367581343076
M_2_SQRTPI 1.128379167095512573896
M_SQRT2 1.414213562373095048802
M_SQRT1_2 0.707106781186547524401
`

const standardMacros = `__STDC__ 1
__STDC_VERSION__ 199901L
__OPENCL_VERSION__ 120
__OPENCL_C_VERSION__ 120
__ENDIAN_LITTLE__ 1
CL_VERSION_1_0 100
CL_VERSION_1_1 110
CL_VERSION_1_2 120
CL_VERSION_2_0 200
CL_VERSION_3_0 300
cl_khr_byte_addressable_store 1
cl_khr_global_int32_base_atomics 1
cl_khr_global_int32_extended_atomics 1
cl_khr_local_int32_base_atomics 1
cl_khr_local_int32_extended_atomics 1
cl_khr_int64_base_atomics 1
cl_khr_int64_extended_atomics 1
__kernel_exec(X, T) __kernel __attribute__((work_group_size_hint(X, 1, 1))) __attribute__((vec_type_hint(T)))
kernel_exec(X, T) __kernel_exec(X, T)
__extension__
NULL ((void *)0)
CLK_LOCAL_MEM_FENCE 1
CLK_GLOBAL_MEM_FENCE 2
CHAR_BIT 8
CHAR_MAX 127
CHAR_MIN (-127 - 1)
SCHAR_MAX 127
SCHAR_MIN (-127 - 1)
UCHAR_MAX 255
SHRT_MAX 32767
SHRT_MIN (-32767 - 1)
USHRT_MAX 65535
INT_MAX 2147483647
INT_MIN (-2147483647 - 1)
UINT_MAX 0xffffffffU
LONG_MAX 0x7fffffffffffffffL
LONG_MIN (-0x7fffffffffffffffL - 1)
ULONG_MAX 0xffffffffffffffffUL
FLT_DIG 6
FLT_MANT_DIG 24
FLT_MAX_10_EXP 38
FLT_MAX_EXP 128
FLT_MIN_10_EXP (-37)
FLT_MIN_EXP (-125)
FLT_RADIX 2
FLT_MAX 0x1.fffffep127f
FLT_MIN 0x1.0p-126f
FLT_EPSILON 0x1.0p-23f
DBL_DIG 15
DBL_MANT_DIG 53
DBL_MAX_10_EXP 308
DBL_MAX_EXP 1024
DBL_MIN_10_EXP (-307)
DBL_MIN_EXP (-1021)
DBL_RADIX 2
DBL_MAX 0x1.fffffffffffffp1023
DBL_MIN 0x1.0p-1022
DBL_EPSILON 0x1.0p-52
FP_ILOGB0 (-2147483647 - 1)
FP_ILOGBNAN 2147483647
FP_FAST_FMA 1
FP_FAST_FMAF 1
MAXFLOAT 0x1.fffffep127f
INFINITY __clc_infinity
HUGE_VALF __clc_infinity
HUGE_VAL ((double)__clc_infinity)
NAN __clc_nan
`
