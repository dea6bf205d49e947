// What the programs of program.go share. A group of GROUP work items takes TILE elements. BITS is the unsigned type that
// holds a number of this KIND, and an element that is only moved is WORDS of type WORD.

#define UNSIGNED 0
#define SIGNED 1
#define FLOATING 2
#define SIGN ((BITS)1 << (8 * sizeof(BITS) - 1))

// A device with groups of fewer items than there are lanes gives each item several.
#define ROW 16
#define LANES (ROW * ROW)
#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define FOR_MY(lane, count) for (int lane = get_local_id(0); lane < (count); lane += GROUP)

// A kernel cannot take an array of buffers, so one that serves several parts of a card has parameters for each. Their
// elements are numbered end to end, and Starts has the first of each part and then the number of them all.
#define FAN 8
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7)
typedef struct {
    long of[FAN + 1];
} Starts;

// A CPU has groups of one item, and its compiler would take seconds longer over barriers and unrolled loops.
#if GROUP > 1
#define MEET barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLLED __attribute__((opencl_unroll_hint))
#else
#define MEET
#define UNROLLED __attribute__((opencl_unroll_hint(1)))
#endif

#if NVIDIA_WARPS
// ballot has a bit for each of the 32 items of a warp, all of which call it.
static inline uint ballot(uint vote) {
    uint votes;
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
                     : "=r"(votes) : "r"(vote));
    return votes;
}
#endif

// Sums is room for the exclusive sums of a value from each lane. A row is padded to keep the rows on different banks.
typedef struct {
    long lanes[ROW][ROW + 1], rows[ROW + 1];
} Sums;
#define TERM(sums, lane) (sums).lanes[(lane) / ROW][(lane) % ROW]
#define SUM_BEFORE(sums, lane) ((sums).rows[(lane) / ROW] + TERM(sums, lane))
#define TOTAL(sums) (sums).rows[ROW]

// add_up is called by the whole group, after each lane has set its TERM.
static inline void add_up(local Sums *sums) {
    MEET;
    FOR_MY(row, ROW) {
        long sum = 0;
        UNROLLED for (int k = 0; k < ROW; k++) {
            const long term = sums->lanes[row][k];
            sums->lanes[row][k] = sum;
            sum += term;
        }
        sums->lanes[row][ROW] = sum;
    }
    MEET;
    FOR_MY(row, ROW + 1) {
        long sum = 0;
        UNROLLED for (int k = 0; k < ROW; k++) sum += k < row ? sums->lanes[k][ROW] : 0;
        sums->rows[row] = sum;
    }
    MEET;
}
