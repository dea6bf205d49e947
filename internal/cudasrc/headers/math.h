#pragma once
#pragma nv_diag_suppress 47 // libcu++ defines these macros again, in other words
// NVRTC has the functions already.
#ifndef M_PI
#define M_PI 3.141592653589793238463
#endif
#define M_E 2.718281828459045235360
#define M_LOG2E 1.442695040888963407360
#define M_LOG10E 0.434294481903251827651
#define M_LN2 0.693147180559945309417
#define M_LN10 2.302585092994045684018
#define M_PI_2 1.570796326794896619231
#define M_PI_4 0.785398163397448309616
#define M_1_PI 0.318309886183790671538
#define M_2_PI 0.636619772367581343076
#define M_2_SQRTPI 1.128379167095512573896
#define M_SQRT2 1.414213562373095048802
#define M_SQRT1_2 0.707106781186547524401
#define INFINITY __INFINITY__
#define HUGE_VALF __INFINITY__
#define HUGE_VAL ((double)__INFINITY__)
#define NAN __NAN__
#define MAXFLOAT 3.40282347e+38F
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4

extern "C++" {
// In C++ a function of real numbers also takes integers, and mixed types, as doubles. NVRTC has only the overloads for
// floats alone and for doubles alone, and these templates add the rest.
template <class _T> struct gpuyard_number {};
template <> struct gpuyard_number<float> { enum { __sort = 1 }; };
template <> struct gpuyard_number<double> { enum { __sort = 2 }; };
#define gpuyard_integer(_T) template <> struct gpuyard_number<_T> { enum { __sort = 4 }; };
gpuyard_integer(bool) gpuyard_integer(char) gpuyard_integer(signed char) gpuyard_integer(unsigned char)
gpuyard_integer(short) gpuyard_integer(unsigned short) gpuyard_integer(int) gpuyard_integer(unsigned)
gpuyard_integer(long) gpuyard_integer(unsigned long) gpuyard_integer(long long) gpuyard_integer(unsigned long long)
template <bool, class _R> struct gpuyard_only_if {};
template <class _R> struct gpuyard_only_if<true, _R> { typedef _R __result; };
#define gpuyard_mixed(_R, _A, _B, _C) __device__ inline typename gpuyard_only_if< \
    ((int)gpuyard_number<_A>::__sort | (int)gpuyard_number<_B>::__sort | (int)gpuyard_number<_C>::__sort) >= 3, \
    _R>::__result
#define gpuyard_unary(_R, __f) template <class _A> gpuyard_mixed(_R, _A, _A, _A) __f(_A __a) { return __f((double)__a); }
#define gpuyard_binary(__f) template <class _A, class _B> \
    gpuyard_mixed(double, _A, _B, _B) __f(_A __a, _B __b) { return __f((double)__a, (double)__b); }
#define gpuyard_real(__f) gpuyard_unary(double, __f)
gpuyard_real(acos) gpuyard_real(acosh) gpuyard_real(asin) gpuyard_real(asinh) gpuyard_real(atan) gpuyard_real(atanh)
gpuyard_real(cbrt) gpuyard_real(ceil) gpuyard_real(cos) gpuyard_real(cosh) gpuyard_real(erf) gpuyard_real(erfc)
gpuyard_real(exp) gpuyard_real(exp2) gpuyard_real(expm1) gpuyard_real(fabs) gpuyard_real(floor) gpuyard_real(lgamma)
gpuyard_real(log) gpuyard_real(log10) gpuyard_real(log1p) gpuyard_real(log2) gpuyard_real(logb) gpuyard_real(nearbyint)
gpuyard_real(rint) gpuyard_real(round) gpuyard_real(sin) gpuyard_real(sinh) gpuyard_real(sqrt) gpuyard_real(tan)
gpuyard_real(tanh) gpuyard_real(tgamma) gpuyard_real(trunc) gpuyard_unary(int, ilogb) gpuyard_unary(long, lrint)
gpuyard_unary(long, lround) gpuyard_unary(long long, llrint) gpuyard_unary(long long, llround)
gpuyard_unary(bool, isfinite) gpuyard_unary(bool, isinf) gpuyard_unary(bool, isnan) gpuyard_unary(bool, signbit)
gpuyard_binary(atan2) gpuyard_binary(copysign) gpuyard_binary(fdim) gpuyard_binary(fmax) gpuyard_binary(fmin)
gpuyard_binary(fmod) gpuyard_binary(hypot) gpuyard_binary(nextafter) gpuyard_binary(pow) gpuyard_binary(remainder)
template <class _A, class _B, class _C> gpuyard_mixed(double, _A, _B, _C) fma(_A __a, _B __b, _C __c) {
    return fma((double)__a, (double)__b, (double)__c);
}
#define gpuyard_second(__f, _B) template <class _A> \
    gpuyard_mixed(double, _A, _A, _A) __f(_A __a, _B __b) { return __f((double)__a, __b); }
gpuyard_second(ldexp, int) gpuyard_second(scalbn, int) gpuyard_second(scalbln, long) gpuyard_second(frexp, int *)

// NVRTC lacks these altogether.
template <class _A, int = gpuyard_number<_A>::__sort> __device__ inline int fpclassify(_A __a) {
    const double __size = fabs((double)__a);
    const double __least = gpuyard_number<_A>::__sort == 1 ? 1.17549435e-38F : 2.2250738585072014e-308;
    return __a != __a ? FP_NAN : __size == HUGE_VAL ? FP_INFINITE : __size == 0 ? FP_ZERO :
           __size < __least ? FP_SUBNORMAL : FP_NORMAL;
}
template <class _A, int = gpuyard_number<_A>::__sort> __device__ inline bool isnormal(_A __a) {
    return fpclassify(__a) == FP_NORMAL;
}
#define gpuyard_comparison(__f, __holds) \
    template <class _A, class _B, int = gpuyard_number<_A>::__sort, int = gpuyard_number<_B>::__sort> \
    __device__ inline bool __f(_A __a, _B __b) { const double __x = __a, __y = __b; return __holds; }
gpuyard_comparison(isgreater, __x > __y) gpuyard_comparison(isgreaterequal, __x >= __y)
gpuyard_comparison(isless, __x < __y) gpuyard_comparison(islessequal, __x <= __y)
gpuyard_comparison(islessgreater, __x < __y || __x > __y) gpuyard_comparison(isunordered, __x != __x || __y != __y)
}

namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit; using ::acos; using ::acosf;
using ::acosh; using ::acoshf; using ::asin; using ::asinf; using ::asinh; using ::asinhf; using ::atan; using ::atanf;
using ::atan2; using ::atan2f; using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf; using ::ceil; using ::ceilf;
using ::copysign; using ::copysignf; using ::cos; using ::cosf; using ::cosh; using ::coshf; using ::erf; using ::erff;
using ::erfc; using ::erfcf; using ::exp; using ::expf; using ::exp2; using ::exp2f; using ::expm1; using ::expm1f;
using ::fabs; using ::fabsf; using ::fdim; using ::fdimf; using ::floor; using ::floorf; using ::fma; using ::fmaf;
using ::fmax; using ::fmaxf; using ::fmin; using ::fminf; using ::fmod; using ::fmodf; using ::frexp; using ::frexpf;
using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf; using ::ldexp; using ::ldexpf; using ::lgamma;
using ::lgammaf; using ::llrint; using ::llrintf; using ::llround; using ::llroundf; using ::log; using ::logf;
using ::log10; using ::log10f; using ::log1p; using ::log1pf; using ::log2; using ::log2f; using ::logb; using ::logbf;
using ::lrint; using ::lrintf; using ::lround; using ::lroundf; using ::modf; using ::modff; using ::nan; using ::nanf;
using ::nearbyint; using ::nearbyintf; using ::nextafter; using ::nextafterf; using ::pow; using ::powf;
using ::remainder; using ::remainderf; using ::remquo; using ::remquof; using ::rint; using ::rintf; using ::round;
using ::roundf; using ::scalbln; using ::scalblnf; using ::scalbn; using ::scalbnf; using ::sin; using ::sinf;
using ::sinh; using ::sinhf; using ::sqrt; using ::sqrtf; using ::tan; using ::tanf; using ::tanh; using ::tanhf;
using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf; using ::fpclassify; using ::isnormal;
using ::isgreater; using ::isgreaterequal; using ::isless; using ::islessequal; using ::islessgreater;
using ::isunordered;
}
