// A test double of CUDA for g++: it runs a translation on the CPU, a thread for each item and one group at a time.
#include <cfenv>
#include <math.h>
#include <mutex>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thread>
#include <vector>

#define __device__
#define __constant__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(n)
#define __INFINITY__ INFINITY
#define __NAN__ NAN

struct Triple { unsigned x, y, z; };
static thread_local Triple threadIdx;
static Triple blockIdx, blockDim, gridDim;
alignas(32) static unsigned char clc_shared[1 << 17];
static pthread_barrier_t group_barrier;
static std::mutex atomic_lock;

static void __syncthreads() { pthread_barrier_wait(&group_barrier); }
static void __threadfence() { __sync_synchronize(); }
static void __threadfence_block() { __sync_synchronize(); }

#define ATOMIC(name, value) \
    template <class T> T name(T *p, T b, T c = 0) { \
        std::lock_guard<std::mutex> hold(atomic_lock); \
        T a = *p; \
        *p = value; \
        return a; \
    }
ATOMIC(atomicAdd, a + b) ATOMIC(atomicExch, b) ATOMIC(atomicCAS, a == b ? c : a) ATOMIC(atomicAnd, a & b)
ATOMIC(atomicOr, a | b) ATOMIC(atomicXor, a ^ b) ATOMIC(atomicMin, a < b ? a : b) ATOMIC(atomicMax, a > b ? a : b)

#define BOTH(name, value) \
    static double name(double a) { return value; } \
    static float name##f(float a) { return value; }
#define sinpi cpu_sinpi
#define cospi cpu_cospi
#define rsqrt cpu_rsqrt
#define sinpif cpu_sinpif
#define cospif cpu_cospif
#define rsqrtf cpu_rsqrtf
static long double half_turns(long double a) {
    long double whole = rintl(a);
    return a == whole ? 0 * a : sinl(M_PIl * (a - whole)) * (fmodl(whole, 2) ? -1 : 1);
}
BOTH(cpu_sinpi, half_turns(a)) BOTH(cpu_cospi, half_turns(0.5L - fmodl(fabs(a), 2)) + 0) BOTH(cpu_rsqrt, 1 / sqrt(a))
#define __cosf cosf
#define __sinf sinf
#define __tanf tanf
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
static float __fdividef(float a, float b) { return a / b; }

template <class To, class From> To bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
#define __int_as_float bits<float, int>
#define __longlong_as_double bits<double, long long>

static int __clz(int a) { return a ? __builtin_clz(a) : 32; }
static int __clzll(long long a) { return a ? __builtin_clzll(a) : 64; }
static int __popc(unsigned a) { return __builtin_popcount(a); }
static int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
static long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

#define ROUNDED(name, From, To, mode) \
    static To name(From from) { \
        fesetround(mode); \
        volatile From in = from; \
        volatile To out = in; \
        fesetround(FE_TONEAREST); \
        return out; \
    }
#define MODES(name, From, To) \
    ROUNDED(name##_rz, From, To, FE_TOWARDZERO) ROUNDED(name##_ru, From, To, FE_UPWARD) \
    ROUNDED(name##_rd, From, To, FE_DOWNWARD)
MODES(__ll2float, long long, float) MODES(__ull2float, unsigned long long, float) MODES(__double2float, double, float)
MODES(__int2float, int, float) MODES(__uint2float, unsigned, float)
MODES(__ll2double, long long, double) MODES(__ull2double, unsigned long long, double)

#define WHOLE(name, To) \
    static To name##_rn(double a) { return rint(a); } static To name##_rz(double a) { return a; } \
    static To name##_ru(double a) { return ceil(a); } static To name##_rd(double a) { return floor(a); }
#define WHOLES(name) WHOLE(name##2int, int) WHOLE(name##2uint, unsigned) \
    WHOLE(name##2ll, long long) WHOLE(name##2ull, unsigned long long)
WHOLES(__float) WHOLES(__double)

// These stand for the instructions of PTX that built-in functions use.
#define TO_HALF(name, mode) ROUNDED(name##_half, double, _Float16, mode) \
    static unsigned short name##_f16_f64(double a) { return bits<unsigned short>(name##_half(a)); } \
    static unsigned short name##_f16_f32(float a) { return name##_f16_f64(a); }
TO_HALF(cvt_rn, FE_TONEAREST) TO_HALF(cvt_rz, FE_TOWARDZERO) TO_HALF(cvt_rp, FE_UPWARD) TO_HALF(cvt_rm, FE_DOWNWARD)
#define sqrt_approx_f32 sqrtf
static float cvt_f32_f16(unsigned short a) { return bits<_Float16>(a); }

// run calls a kernel for each item, with zeroed output and with input that counts up, and prints the output.
template <class Kernel> void run(Kernel kernel, Triple groups, Triple group, int words) {
    std::vector<long long> out(words);
    std::vector<int> in;
    for (int i = 0; i < words; i++) in.push_back(i);
    gridDim = groups, blockDim = group;
    pthread_barrier_init(&group_barrier, nullptr, group.x * group.y * group.z);
    for (unsigned g = 0; g < groups.x * groups.y * groups.z; g++) {
        blockIdx = {g % groups.x, g / groups.x % groups.y, g / groups.x / groups.y};
        std::vector<std::thread> items;
        for (unsigned i = 0; i < group.x * group.y * group.z; i++)
            items.emplace_back([&, i] {
                threadIdx = {i % group.x, i / group.x % group.y, i / group.x / group.y};
                kernel(out.data(), in.data());
            });
        for (auto &item : items) item.join();
    }
    pthread_barrier_destroy(&group_barrier);
    fwrite(out.data(), 8, words, stdout);
}
