
// One pass of a radix sort. count finds how often each digit occurs in each tile, offsets adds those counts up, and
// scatter moves the elements. A single kernel would need groups to wait for each other, which OpenCL does not allow.

#define DIGITS LANES
#define ITEMS (TILE / GROUP)

// digit_of reads a key so that the order of the bits is that of the numbers, with every NaN last.
static inline uint digit_of(BITS key, int shift) {
#if KIND == FLOATING
    const BITS infinity = (BITS)(sizeof(BITS) == 4 ? 0x7f800000UL : 0x7ff0000000000000UL);
    key = (key & ~SIGN) > infinity ? ~(BITS)0 : key & SIGN ? ~key : key | SIGN;
#elif KIND == SIGNED
    key ^= SIGN;
#endif
    return (uint)(key >> shift) & (DIGITS - 1);
}

// count writes a row of counts for each digit. It takes the tiles last first, since the end is what the pass before
// left in the cache, and leaves the start there for scatter.
GROUP_KERNEL void count(global long *counts, global const BITS *keys, long n, int shift) {
    local uint seen[DIGITS];
    const long tiles = get_num_groups(0), tile = tiles - 1 - get_group_id(0);
    const int length = (int)min(n - tile * TILE, (long)TILE);
    keys += tile * TILE;
    FOR_MY(digit, DIGITS) seen[digit] = 0;
#if GROUP > 1
    const int me = get_local_id(0);
    BITS key[ITEMS];
    UNROLLED for (int k = 0; k < ITEMS; k++) key[k] = me + k * GROUP < length ? keys[me + k * GROUP] : 0;
    MEET;
    UNROLLED for (int k = 0; k < ITEMS; k++) if (me + k * GROUP < length) atomic_inc(&seen[digit_of(key[k], shift)]);
    MEET;
#else
    for (int i = 0; i < length; i++) seen[digit_of(keys[i], shift)]++;
#endif
    FOR_MY(digit, DIGITS) counts[digit * tiles + tile] = seen[digit];
}

// scatter moves no values if WORDS is 0. If values is NULL, each key's value is its index.
#define SCATTER \
    GROUP_KERNEL void scatter(global BITS *new_keys, global WORD *new_values, global const BITS *keys, \
                              global const WORD *values, global const long *offsets, global const long *totals, \
                              long n, int shift)

#if GROUP == 1
SCATTER {
    const long tiles = get_num_groups(0), tile = get_group_id(0);
    long next[DIGITS], lesser = 0;
    for (int digit = 0; digit < DIGITS; lesser += totals[digit++]) next[digit] = lesser + offsets[digit * tiles + tile];
    for (long i = tile * TILE; i < min(n, (tile + 1) * TILE); i++) {
        const long place = next[digit_of(keys[i], shift)]++;
        new_keys[place] = keys[i];
        if (WORDS) new_values[place] = values ? values[i] : (WORD)i;
    }
}
#else

// A team of items ranks one stretch of the tile, a key for each item at a time.
#define TEAM (GROUP < 32 ? GROUP : 32)
#define TEAMS (GROUP / TEAM)

// alike has a bit for each item of the caller's team that has the same digit. The whole group calls it.
#if NVIDIA_WARPS
#define TEAM_MEET __asm__ volatile("bar.warp.sync 0xffffffff;" : : : "memory")
static inline uint alike(uint digit, local uchar *shown) {
    uint same = ~0u;
    UNROLLED for (uint bit = 1; bit < DIGITS; bit *= 2) same &= ballot(digit & bit) ^ (digit & bit ? 0 : ~0u);
    return same;
}
#else
#define TEAM_MEET MEET
static inline uint alike(uint digit, local uchar *shown) {
    const int me = get_local_id(0);
    shown[me] = digit;
    MEET;
    uint same = 0;
    for (int i = 0; i < TEAM; i++) same |= (uint)(shown[me - me % TEAM + i] == digit) << i;
    return same;
}
#endif

// The tile is sorted in local memory first, so that neighbouring items write neighbouring elements. If offsets is NULL
// there are only a few tiles, and the group counts the digits of them all itself.
SCATTER {
    local union {
        BITS keys[TILE];
        WORD values[TILE];
        uint seen[2][DIGITS]; // in the earlier tiles, and in the rest
    } sorted;
    local ushort before[TEAMS][DIGITS];
    local long shifts[DIGITS]; // from a place in the sorted tile to one in the whole
    local uchar shown[GROUP];
    local Sums sums;
    const long tiles = get_num_groups(0), tile = get_group_id(0), start = tile * TILE;
    const int length = (int)min(n - start, (long)TILE), me = get_local_id(0), team = me / TEAM;
    const int first = team * TEAM * ITEMS + me % TEAM;

    BITS key[ITEMS];
    FOR_MY(digit, DIGITS) sorted.seen[0][digit] = sorted.seen[1][digit] = 0;
    MEET;
    for (int at = me; !offsets && at < n; at += TILE) {
        UNROLLED for (int k = 0; k < ITEMS; k++) key[k] = at + k * GROUP < n ? keys[at + k * GROUP] : 0;
        UNROLLED for (int k = 0; k < ITEMS; k++) {
            if (at + k * GROUP < n) atomic_inc(&sorted.seen[at >= start][digit_of(key[k], shift)]);
        }
    }
    MEET;

    UNROLLED for (int k = 0; k < ITEMS; k++) key[k] = first + k * TEAM < length ? keys[start + first + k * TEAM] : 0;
    FOR_MY(digit, DIGITS) {
        UNROLLED for (int t = 0; t < TEAMS; t++) before[t][digit] = 0;
        const long total = offsets ? totals[digit] : sorted.seen[0][digit] + sorted.seen[1][digit];
        shifts[digit] = offsets ? offsets[digit * tiles + tile] : sorted.seen[0][digit];
        TERM(sums, digit) = total << 16; // one sum serves the whole and, in its low bits, the tile
    }
    MEET;

    // The places beyond the end take the last digit, and so stay last.
#define DIGIT(k) (first + (k) * TEAM < length ? digit_of(key[k], shift) : DIGITS - 1)
    uint place[ITEMS];
    UNROLLED for (int k = 0; k < ITEMS; k++) {
        const uint digit = DIGIT(k), same = alike(digit, shown), earlier = popcount(same & ((1u << me % TEAM) - 1));
        place[k] = before[team][digit] + earlier;
        TEAM_MEET;
        if (earlier == 0) before[team][digit] = place[k] + popcount(same);
        TEAM_MEET;
    }
    MEET;
    FOR_MY(digit, DIGITS) {
        uint sum = 0;
        UNROLLED for (int t = 0; t < TEAMS; t++) sum += before[t][digit];
        TERM(sums, digit) += sum;
    }
    add_up(&sums);
    FOR_MY(digit, DIGITS) {
        const long lesser = SUM_BEFORE(sums, digit);
        uint sum = lesser & 0xffff;
        shifts[digit] += (lesser >> 16) - sum;
        UNROLLED for (int t = 0; t < TEAMS; t++) {
            const uint own = before[t][digit];
            before[t][digit] = sum;
            sum += own;
        }
    }
    MEET;
    UNROLLED for (int k = 0; k < ITEMS; k++) {
        place[k] += before[team][DIGIT(k)];
        sorted.keys[place[k]] = key[k];
    }
#if WORDS
    WORD value[ITEMS];
    UNROLLED for (int k = 0; k < ITEMS; k++) {
        const long i = start + first + k * TEAM;
        value[k] = values && first + k * TEAM < length ? values[i] : (WORD)i;
    }
#endif
    MEET;
    uint digits[(ITEMS + 3) / 4] = {0}; // packed, to spare registers
    UNROLLED for (int k = 0; k < ITEMS; k++) {
        const int i = me + k * GROUP;
        const BITS moved = sorted.keys[i];
        const uint digit = digit_of(moved, shift);
        digits[k / 4] |= digit << k % 4 * 8;
        if (i < length) new_keys[shifts[digit] + i] = moved;
    }
#if WORDS
    MEET;
    UNROLLED for (int k = 0; k < ITEMS; k++) sorted.values[place[k]] = value[k];
    MEET;
    UNROLLED for (int k = 0; k < ITEMS; k++) {
        const int i = me + k * GROUP;
        if (i < length) new_values[shifts[digits[k / 4] >> k % 4 * 8 & 0xff] + i] = sorted.values[i];
    }
#endif
}
#endif
