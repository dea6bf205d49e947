// The kernels of packages ops and group, for elements of type T. U is the type that T is added and multiplied in, so
// that integers wrap round. kernels.go has the same kernels in Go, and tiles.go explains the order of a reduction.

// A fused multiply-add would round a product that is added here differently from one that is sent on to be added.
#pragma OPENCL FP_CONTRACT OFF
#if DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define SUM 0
#define MIN 1
#define MAX 2

// USES has a bit for each kernel that is to be built.
#define USES_TILES (USES & 1)
#define USES_FINISH (USES & 2)
#define USES_COMBINE (USES & 4)
#define USES_SCAN (USES & 8)

#define ROW 16
#define LANES (ROW * ROW)
#define DEPTH 16
#define TILE (LANES * DEPTH)

// The lanes fix the order of the arithmetic. A device with smaller groups gives each work item several.
#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define FOR_MY(lane, count) for (int lane = get_local_id(0); lane < (count); lane += GROUP)

// A GPU needs its loops unrolled to keep arrays in registers. A CPU's compiler would take seconds longer over that, and
// over barriers that a lone work item does not need.
#if GROUP > 1
#define MEET barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLLED __attribute__((opencl_unroll_hint))
#define IN_ORDER UNROLLED
#else
#define MEET
#define UNROLLED __attribute__((opencl_unroll_hint(1)))
// Intel's CPU runtime reorders the sum of a loop that it vectorises.
#define IN_ORDER _Pragma("clang loop unroll(disable) vectorize(disable)")
#endif

static inline T add(T a, T b) { return (T)((U)a + (U)b); }
static inline T multiply(T a, T b) { return (T)((U)a * (U)b); }

// As in Go, a NaN wins, and -0 is less than +0.
#if FLOATING
static inline T least(T a, T b) { return (b < a) | (b != b) | ((b == a) & (signbit(b) != 0)) ? b : a; }
static inline T greatest(T a, T b) { return (b > a) | (b != b) | ((b == a) & (signbit(b) == 0)) ? b : a; }
#else
static inline T least(T a, T b) { return b < a ? b : a; }
static inline T greatest(T a, T b) { return b > a ? b : a; }
#endif

static inline T identity(int op) { return op == SUM ? (T)0 : op == MIN ? (T)(HIGHEST) : (T)(LOWEST); }
static inline T apply(int op, T a, T b) { return op == SUM ? add(a, b) : op == MIN ? least(a, b) : greatest(a, b); }

// apply_all applies DEPTH values to v, in order.
static inline T apply_all(int op, T v, const T *x) {
    if (op == SUM) {
        IN_ORDER for (int k = 0; k < DEPTH; k++) v = add(v, x[k]);
    } else if (op == MIN) {
        UNROLLED for (int k = 0; k < DEPTH; k++) v = least(v, x[k]);
    } else {
        UNROLLED for (int k = 0; k < DEPTH; k++) v = greatest(v, x[k]);
    }
    return v;
}

// take applies to v one lane's share of the first n elements of a, times those of b unless it is NULL. All the loads
// come before the first use, so that they are in flight together.
static inline T take(int op, T v, global const T *a, global const T *b, int first, int n) {
    T x[DEPTH], y[DEPTH];
    UNROLLED for (int k = 0; k < DEPTH; k++) x[k] = first + k * LANES < n ? a[first + k * LANES] : identity(op);
    if (b) {
        UNROLLED for (int k = 0; k < DEPTH; k++) y[k] = first + k * LANES < n ? b[first + k * LANES] : (T)1;
        UNROLLED for (int k = 0; k < DEPTH; k++) x[k] = multiply(x[k], y[k]);
    }
    return apply_all(op, v, x);
}

static inline T fold_row(int op, local const T *first, int stride) {
    T x[ROW];
    UNROLLED for (int k = 0; k < ROW; k++) x[k] = first[k * stride];
    return apply_all(op, identity(op), x);
}

// fold_columns leaves in the first ROW lanes what fold_row needs to give the result of them all.
static inline void fold_columns(int op, local T *lanes) {
    MEET;
    FOR_MY(column, ROW) lanes[column] = fold_row(op, lanes + column, ROW);
    MEET;
}

#if USES_TILES
// tiles writes the message of a part of n elements: its head, the result of each whole tile, and its tail. A group
// does one tile. There is one group even with no whole tile, which writes a result only if the part is empty.
GROUP_KERNEL void tiles(global T *message, global const T *a, global const T *b, long n, int head, int tail, int op) {
    local T lanes[LANES];
    const long tile = get_group_id(0), start = head + tile * TILE, end = n - tail;
    const int length = (int)min(end - start, (long)TILE);
    FOR_MY(lane, LANES) lanes[lane] = take(op, identity(op), a + start, b ? b + start : b, lane, length);
    fold_columns(op, lanes);
    const int results = length > 0 || n == 0;
    if (get_local_id(0) == 0 && results) message[head + tile] = fold_row(op, lanes, 1);

    if (tile == 0) FOR_MY(i, head) message[i] = b ? multiply(a[i], b[i]) : a[i];
    if (tile == get_num_groups(0) - 1)
        FOR_MY(i, tail) message[head + tile + results + i] = b ? multiply(a[end + i], b[end + i]) : a[end + i];
}
#endif

#define EACH_OF_EIGHT(f) f(x0) f(x1) f(x2) f(x3) f(x4) f(x5) f(x6) f(x7)
#define PARAMETER(x) , global T *x

#if USES_FINISH
// finish reduces the messages of all the parts of n elements, and writes the result to each x that is not NULL. The
// boundaries between parts cut the tiles in cut_tiles. It runs as one group.
GROUP_KERNEL void finish(global const T *messages, long n, global const int *cut_tiles, int cuts, int op
                         EACH_OF_EIGHT(PARAMETER)) {
    local T lanes[LANES], pieces[LANES];
    global const T *none = 0;
    FOR_MY(lane, LANES) lanes[lane] = identity(op);
    long next = 0; // the tile that messages starts with
    for (int c = 0; c <= cuts; c++) {
        const long cut = c < cuts ? cut_tiles[c] : (n + TILE - 1) / TILE;

        // The tiles up to the cut have their results already. Tile t belongs to lane t % LANES.
        for (long t = next; t < cut; t += TILE) {
            const int length = (int)min(cut - t, (long)TILE);
            FOR_MY(lane, LANES)
                lanes[lane] = take(op, lanes[lane], messages + (t - next), none, (int)(lane - t) & (LANES - 1), length);
        }
        if (c == cuts) break;

        // The tile that is cut has come as its elements.
        messages += cut - next;
        const int length = (int)min(n - cut * TILE, (long)TILE);
        FOR_MY(lane, LANES) pieces[lane] = take(op, identity(op), messages, none, lane, length);
        fold_columns(op, pieces);
        if (get_local_id(0) == 0) lanes[cut % LANES] = apply(op, lanes[cut % LANES], fold_row(op, pieces, 1));
        MEET;
        messages += length;
        next = cut + 1;
    }
    fold_columns(op, lanes);
    if (get_local_id(0) == 0) {
        const T result = fold_row(op, lanes, 1);
#define WRITE_RESULT(x) if (x) *x = result;
        EACH_OF_EIGHT(WRITE_RESULT)
    }
}
#endif

#if USES_COMBINE
// combine applies the xs that are not NULL to each other, element by element and in order, and writes the results to
// them all. The first is never NULL.
kernel void combine(long n, int op EACH_OF_EIGHT(PARAMETER)) {
    const long i = get_global_id(0);
    if (i >= n) return;
    T v = x0[i];
#define READ(x) if (x) v = apply(op, v, x[i]);
#define WRITE(x) if (x) x[i] = v;
    READ(x1) READ(x2) READ(x3) READ(x4) READ(x5) READ(x6) READ(x7)
    EACH_OF_EIGHT(WRITE)
}
#endif

#if USES_SCAN
// A lane of a scan adds up RUN neighbouring elements, which fits a group into 20 KiB of local memory. The padding keeps
// the lanes on different banks of it.
#define RUN (64 / SIZE)
#define PADDED(i) ((i) + (i) / (2 * RUN))

// scan writes the exclusive sums of each tile, starting from that tile's offset, or from 0 if offsets is NULL. It takes
// the tiles last first, since the end of src is what the pass before left in the cache.
//
// Adding 0 must leave a float's sum as it is, though the additions are not made from left to right. So each sum is
// carry + (the rows before + (the lanes before + the elements before)), in which the end of one lane, row or round is
// to the bit the start of the next. The next tile's offset was summed in another order, so the zeros at the end of a
// tile are given that offset afterwards.
GROUP_KERNEL void scan(global T *dst, global const T *src, global const T *offsets, long n) {
    local T values[PADDED(LANES * RUN)], lanes[ROW][ROW + 1], rows[ROW];
    const long tile = get_num_groups(0) - 1 - get_group_id(0);
    T carry = offsets ? offsets[tile] : (T)0;
#if FLOATING
    local int zeros; // where the zeros at the end of the tile start
    int my_zeros = 0, ends_in_zeros = 0;
    if (get_local_id(0) == 0) zeros = 0;
#endif
    for (int done = 0; done < TILE; done += LANES * RUN) {
        const long start = tile * TILE + done;
        const int length = (int)min(n - start, (long)TILE);
        FOR_MY(lane, LANES) {
            T x[RUN];
            UNROLLED for (int k = 0; k < RUN; k++)
                x[k] = lane + k * LANES < length ? src[start + lane + k * LANES] : (T)0;
            UNROLLED for (int k = 0; k < RUN; k++) values[PADDED(lane + k * LANES)] = x[k];
        }
        MEET;
#if FLOATING
        ends_in_zeros = get_group_id(0) > 0 && values[PADDED(LANES * RUN - 1)] == 0;
        if (ends_in_zeros || done + LANES * RUN < TILE) FOR_MY(lane, LANES) {
            UNROLLED for (int k = 0; k < RUN; k++)
                if (values[PADDED(lane * RUN) + k] != 0) my_zeros = done + lane * RUN + k + 1;
        }
#endif
        FOR_MY(lane, LANES) {
            T sum = 0;
            IN_ORDER for (int k = 0; k < RUN; k++) sum = add(sum, values[PADDED(lane * RUN) + k]);
            lanes[lane / ROW][lane % ROW] = sum;
        }
        MEET;
        FOR_MY(row, ROW) {
            T sum = 0;
            UNROLLED for (int k = 0; k < ROW; k++) {
                const T x = lanes[row][k];
                lanes[row][k] = sum;
                sum = add(sum, x);
            }
            rows[row] = sum;
        }
        MEET;
        T total = 0;
        FOR_MY(lane, LANES) {
            T rows_before = 0, sum = 0;
            total = 0;
            IN_ORDER for (int row = 0; row < ROW; row++) {
                rows_before = row == lane / ROW ? total : rows_before;
                total = add(total, rows[row]);
            }
            const T lanes_before = lanes[lane / ROW][lane % ROW];
            UNROLLED for (int k = 0; k < RUN; k++) {
                const T x = values[PADDED(lane * RUN) + k];
                values[PADDED(lane * RUN) + k] = add(carry, add(rows_before, add(lanes_before, sum)));
                sum = add(sum, x);
            }
        }
        carry = add(carry, total);
        MEET;
        FOR_MY(lane, LANES) {
            UNROLLED for (int k = 0; k < RUN; k++)
                if (lane + k * LANES < length) dst[start + lane + k * LANES] = values[PADDED(lane + k * LANES)];
        }
    }
#if FLOATING
    if (ends_in_zeros) {
        atomic_max(&zeros, my_zeros);
        MEET;
        // Each item writes only elements that it has written before.
        FOR_MY(i, TILE) if (i >= zeros) dst[tile * TILE + i] = offsets[tile + 1];
    }
#endif
}
#endif
