
// mark boils the flags down to a bit each, so that they are read only once. Then offsets adds up the tiles' counts, and
// pack moves the elements.

// A mark is for 32 elements, and a tile has one for each lane. Its low half has their bits, and its high half counts the
// flags before them in the tile.
GROUP_KERNEL void mark(global ulong *marks, global long *counts, global const int *flags, long n) {
    local uint bits[LANES];
    local Sums sums;
    const long tile = get_group_id(0);
    const int length = (int)min(n - tile * TILE, (long)TILE);
    flags += tile * TILE;
#if NVIDIA_WARPS
    const int me = get_local_id(0);
    int flag[TILE / GROUP];
    UNROLLED for (int k = 0; k < TILE / GROUP; k++) flag[k] = me + k * GROUP < length ? flags[me + k * GROUP] : 0;
    UNROLLED for (int k = 0; k < TILE / GROUP; k++) {
        const uint votes = ballot(flag[k]);
        if (me % 32 == 0) bits[(me + k * GROUP) / 32] = votes;
    }
    MEET;
#else
    FOR_MY(lane, LANES) {
        uint votes = 0;
        for (int k = 0; k < min(32, length - lane * 32); k++) votes |= (uint)(flags[lane * 32 + k] != 0) << k;
        bits[lane] = votes;
    }
#endif
    FOR_MY(lane, LANES) TERM(sums, lane) = popcount(bits[lane]);
    add_up(&sums);
    FOR_MY(lane, LANES) marks[tile * LANES + lane] = (ulong)SUM_BEFORE(sums, lane) << 32 | bits[lane];
    if (get_local_id(0) == 0) counts[tile] = TOTAL(sums);
}

// An item's loads come before its stores, DEPTH at a time, so that they are in flight together.
#define DEPTH 8

GROUP_KERNEL void pack(global WORD *dst, global const WORD *src, global const ulong *marks, global const long *offsets) {
    local ulong own[LANES];
    const long tile = get_group_id(0);
    FOR_MY(lane, LANES) own[lane] = marks[tile * LANES + lane];
    dst += offsets[tile] * WORDS;
    src += tile * TILE * WORDS;
    MEET;
    for (long first = get_local_id(0); first < (long)TILE * WORDS; first += GROUP * DEPTH) {
        WORD word[DEPTH];
        int place[DEPTH];
        UNROLLED for (int k = 0; k < DEPTH; k++) {
            const uint i = (uint)((first + k * GROUP) / WORDS), bit = 1u << i % 32, bits = (uint)own[i / 32];
            place[k] = bits & bit ? (int)(own[i / 32] >> 32) + (int)popcount(bits & (bit - 1)) : -1;
            word[k] = bits & bit ? src[first + k * GROUP] : 0;
        }
        UNROLLED for (int k = 0; k < DEPTH; k++)
            if (place[k] >= 0) dst[(long)place[k] * WORDS + (first + k * GROUP) % WORDS] = word[k];
    }
}
