// What the corpus's snippets share, and its kernels of many items.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

typedef struct { char tag; float4 origin; double scale; short pair[3]; } Settings;

// in[i] is i. out starts as zeros.
#define KERNEL(name) kernel void name(global long *out, global const int *restrict in, local int *first, \
                                      local double *second, Settings settings)
#define I(x) (*next++ = (long)(x))
#define F(x) (*next++ = as_long((double)(x)))
#define I2(...) { long2 i2 = convert_long2(__VA_ARGS__); I(i2.x); I(i2.y); }
#define I4(...) { long4 i4 = convert_long4(__VA_ARGS__); I(i4.x); I(i4.y); I(i4.z); I(i4.w); }
#define F2(...) { double2 f2 = convert_double2(__VA_ARGS__); F(f2.x); F(f2.y); }
#define F4(...) { double4 f4 = convert_double4(__VA_ARGS__); F(f4.x); F(f4.y); F(f4.z); F(f4.w); }
// Values that no compiler can fold.
#define INPUTS global long *next = out; int zero = in[0], one = in[1], two = in[2], seven = in[7]; \
    float third = one / 3.0f; double tenth = one / 10.0; \
    float4 v = (float4)(one, two, in[3], in[4]); int4 w = (int4)(one, -two, in[3], -in[4]);

#define JOIN(a, b) a##b
#define EXPAND_JOIN(a, b) JOIN(a, b)
#define SUM(first, ...) (first + add3(__VA_ARGS__))
#if defined(FROM_HOST) && FROM_HOST * 2 == 84 && !defined NEVER
#define CONDITION 1
#elif 1
#error the define did not arrive
#endif

enum Colour { RED, GREEN = 5, BLUE };
typedef enum { BACK = -1, STILL, FORTH } Heading;
typedef struct Node { int value; struct Node *next; } Node;
struct Outer { struct Inner { short lo, hi; } inner; int xy[2]; union { uint bits; float real; }; };
typedef struct __attribute__((packed)) { char a; int b; } Packed;
typedef struct { char a; } __attribute__((aligned(16))) Aligned;
typedef struct { char a; float3 b; char c; double2 d; } Padded;
typedef float Matrix[2][3];

typedef struct { float4 origin; int steps; } Wide __attribute__((aligned(64)));
typedef int Roomy __attribute__((aligned(16)));
typedef int4 Loose __attribute__((aligned(4)));
typedef struct { char a; Loose v; long n __attribute__((packed)); Roomy r; char z; } Mixed;
typedef struct __attribute__((packed)) { char a; int2 v; struct Inner inner; short s[2]; } Tight;
#pragma pack(push, 2)
typedef struct { char a; long n; } Paired;
#pragma pack(pop)
typedef union { char a; float real; int2 pair; } Either;

extern constant Either EITHERS[];
constant Mixed MIXED = {1, (int4)(2), 3, 4, 5};
constant char NAMES[][4] = {"ab", {"c\x01"}, "defg"};
#define OVERLOAD __attribute__((overloadable)) int
OVERLOAD which(int a) { return 1; }
OVERLOAD which(float a) { return 2; }
OVERLOAD which(global const int *a) { return 3; }
OVERLOAD which(local int *a) { return 4; }
OVERLOAD abs(struct Inner a) { return a.lo + a.hi; }
float origin_z(constant Wide *wide) { return wide->origin.z; }
constant Wide WIDE = {(float4)(1, 2, 3, 4)};
float either(int at) { return EITHERS[at].real; }
constant Either EITHERS[] = {{1}, {.real = 2.5f}};
constant int ROWS = 2;
constant float HALF = 0.5f;
constant short SQUARES[] = {0, 1, 4, 9, [6] = 36, 49};
constant float2 CORNERS[2] = {(float2)(1, 2), {3, 4}};
constant struct Inner PAIRS[] = {1, 2, {.hi = 4}};

int odd_one(int n);
int add3(int a, int b, int c) { return a + b + c; }
int odd_one(int n) { return 2 * n + 1; }
static inline void swap(int *a, int *b) { int t = *a; *a = *b; *b = t; }
float4 scaled(float4 by, const float factor) { return by * factor; }
struct Inner flipped(struct Inner pair) { return (struct Inner){pair.hi, pair.lo}; }
float trace(Matrix m) { return m[0][0] + m[1][1]; }
int pick(constant short *table, int at) { return table[at]; }
int norm(int class, int new) { int this = class, template = new, threadIdx = 1; return this * template + threadIdx; }

kernel void store_nine(global long *to) { *to = 9; }

KERNEL(coordinates) {
    size_t at = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);
    long digits = 0;
    for (uint d = in[0]; d < 3; d++) {
        int id = get_global_id(d);
        digits = digits * 10 + id + get_global_offset(d);
        digits = (digits * 10 + get_local_id(d)) * 10 + get_group_id(d);
        digits = (digits * 10 + get_local_size(d)) * 10 + get_num_groups(d);
    }
    int x = get_global_id(0), width = get_global_size(0);
    out[at] = digits * 100 + x * 10 + width;
}

double group_sum(local double *cells, double mine) {
    int item = get_local_id(0);
    cells[item] = mine;
    for (int stride = get_local_size(0) / 2; stride > 0; stride >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < stride) cells[item] += cells[item + stride];
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    return cells[0];
}

__attribute__((reqd_work_group_size(32, 1, 1)))
KERNEL(sharing) {
    local int tile[ROWS][32], leader;
    __local float2 pairs[32];
    int item = get_local_id(0), id = get_global_id(0);
    local int *mine = &tile[1][item]; // each item has a pointer of its own
    if (item == 0) leader = id;
    *mine = in[id];
    first[item] = 3 * id;
    pairs[item] = (float2)(id, 1);
    double sum = group_sum(second, id);
    out[4 * id] = tile[1][31 - item] + 1000 * *mine;
    out[4 * id + 1] = first[(item + 1) % 32];
    out[4 * id + 2] = sum;
    out[4 * id + 3] = leader + pairs[item ^ 1].x;
}

void add_float(volatile global float *sum, float term) {
    union { uint bits; float real; } seen, wanted;
    do {
        seen.real = *sum;
        wanted.real = seen.real + term;
    } while (atomic_cmpxchg((volatile global uint *)sum, seen.bits, wanted.bits) != seen.bits);
}

#define WORD(type, at) ((volatile global type *)&out[at])
KERNEL(contending) {
    local uint count;
    int id = get_global_id(0);
    local float ids;
    if (get_local_id(0) == 0) count = ids = *second = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&count);
    atomic_add(WORD(int, 0), id);
    atomic_sub(WORD(int, 1), id);
    atomic_dec(WORD(uint, 2));
    atomic_min(WORD(int, 3), -id);
    atomic_max(WORD(uint, 4), -id);
    atomic_or(WORD(uint, 5), 1u << id);
    atomic_xor(WORD(int, 6), id * id);
    atom_add(WORD(long, 7), (long)id << 33);
    atom_sub(WORD(long, 8), (long)id);
    atom_min(WORD(long, 9), -((long)id << 33));
    atom_max(WORD(ulong, 10), -(ulong)id);
    atom_inc(WORD(ulong, 11));
    atom_dec(WORD(long, 12));
    add_float(WORD(float, 13), 0.5f);
    gpuyard_atomic_add(WORD(float, 15), 0.5f);
    gpuyard_atomic_add(WORD(double, 16), id / 4.0f);
    gpuyard_atomic_add(&ids, id);
    gpuyard_atomic_add(WORD(double, 18), gpuyard_atomic_add(second, 1)); // Each sees another count.
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) > 0) return;
    atom_add(WORD(uint, 14), count);
    gpuyard_atomic_add(WORD(float, 17), ids);
}

uint dimensions(void) { return get_work_dim(); }

KERNEL(copying) {
    local int spread[21];
    local long sums[21];
    global const int *from = in + 100 * get_group_id(0);
    out += 64 * get_group_id(0);
    prefetch(from, 64);
    event_t events[2];
    events[0] = async_work_group_copy(first, from, 21, 0);
    events[1] = async_work_group_strided_copy(spread, from, 21, 3, 0);
    wait_group_events(2, events);
    for (int i = get_local_id(1) * 4 + get_local_id(0); i < 21; i += 8)
        sums[20 - i] = first[20 - i] + 1000 * spread[20 - i];
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t done = async_work_group_strided_copy(out, sums, 21, 2, 0);
    wait_group_events(1, &done);
    out[63] = dimensions();
}

// Its variables fit every OpenCL GPU's local memory, and yet go to CUDA's dynamic shared memory.
KERNEL(large) {
    local char flag;
    local int table[11264];
    int item = get_local_id(0), id = get_global_id(0);
    for (int i = item; i < 11264; i += 16) table[i] = i;
    first[item] = id;
    flag = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[3 * id] = table[11263 - (item ^ 1)];
    out[3 * id + 1] = first[item ^ 1];
    out[3 * id + 2] = flag;
}
