package ops

import "math/bits"

// PhiloxSource defines [Philox] and [Uniform] for kernels. Put it before a source in OpenCL C or CUDA C++, whose lines
// keep their numbers:
//
//	uint4 philox(uint4 counter, uint2 key);
//	float philox_uniform(uint word);
//
// It may be included twice. All its own names start with philox, so that a program's macros do not reach it.
const PhiloxSource = `#ifndef PHILOX_DEFINED
#define PHILOX_DEFINED
#ifdef __CUDACC__
#define PHILOX_FUNCTION static __device__ inline
#define PHILOX_HIGH __umulhi
#else
#define PHILOX_FUNCTION static inline
#define PHILOX_HIGH mul_hi
#endif
PHILOX_FUNCTION uint4 philox(uint4 philox_counter, uint2 philox_key) {
    for (int philox_round = 0; philox_round < 10; philox_round++) {
        const uint4 philox_old = philox_counter;
        philox_counter.x = PHILOX_HIGH(0xCD9E8D57u, philox_old.z) ^ philox_old.y ^ philox_key.x;
        philox_counter.y = 0xCD9E8D57u * philox_old.z;
        philox_counter.z = PHILOX_HIGH(0xD2511F53u, philox_old.x) ^ philox_old.w ^ philox_key.y;
        philox_counter.w = 0xD2511F53u * philox_old.x;
        philox_key.x += 0x9E3779B9u;
        philox_key.y += 0xBB67AE85u;
    }
    return philox_counter;
}
PHILOX_FUNCTION float philox_uniform(unsigned int philox_word) {
    return (float)(philox_word >> 8 | 1) * 5.9604644775390625e-8f;
}
#undef PHILOX_FUNCTION
#undef PHILOX_HIGH
#endif
#line 1
`

// Philox gives four random words for each counter and key. It is Philox4x32-10, from Salmon and others, "Parallel
// random numbers: as easy as 1, 2, 3" (2011). It has no state, so with a seed for the key, and a particle's number and
// the step in the counter, a program draws the same numbers however its work is divided.
func Philox(counter [4]uint32, key [2]uint32) [4]uint32 {
	for range 10 {
		high0, low0 := bits.Mul32(0xD2511F53, counter[0])
		high2, low2 := bits.Mul32(0xCD9E8D57, counter[2])
		counter = [4]uint32{high2 ^ counter[1] ^ key[0], low2, high0 ^ counter[3] ^ key[1], low0}
		key = [2]uint32{key[0] + 0x9E3779B9, key[1] + 0xBB67AE85}
	}
	return counter
}

// Uniform makes a random word a number between 0 and 1, and never either. Nothing is rounded, so every device gives the
// same bits.
func Uniform(word uint32) float32 { return float32(word>>8|1) / (1 << 24) }
