// Seeded inputs that are the same on every device, with the awkward values among them.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

ulong draw(ulong *state) {
    ulong x = *state += 0x9e3779b97f4a7c15UL;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9UL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebUL;
    return x ^ x >> 31;
}

__attribute__((noinline)) ulong draw_integer(ulong *state, int bits) {
    ulong kind = draw(state), x = draw(state);
    switch (kind % 4) {
    case 0: return x % 9 - 4;
    case 1: return (1UL << (bits - 1)) + x % 5 - 2;
    case 2: return (long)x >> (64 - bits + (kind >> 8) % bits);
    default: return x;
    }
}

constant double SPECIAL[] = {0, -0.0, 1 / 0.0, -1 / 0.0, 0 / 0.0, 1, -1, 0.5, 65504, 65520, -65519, 0x1p-25, -0x1p-24};

__attribute__((noinline)) double draw_real(ulong *state, int bits) {
    ulong kind = draw(state), x = draw(state);
    switch (kind % 8) {
    case 0: return SPECIAL[x % 13];
    case 1: {
        double any = bits == 32 ? as_float((uint)x) : as_double(x);
        return any == any ? any : 0; // Libraries differ over signalling NaNs.
    }
    case 2: return ((int)(x % 41) - 20) * 0.5;
    case 3: return ((int)(x % 8192) - 4096) * as_double((993 + (kind >> 8) % 36) << 52); // Many are ties for half.
    case 4: return (long)x * 0x1p-53;
    case 5: return (long)x * 0x1p-60;
    default: return (long)x * 0x1p-63;
    }
}

// DRAW declares an array of inputs for three vectors.
#define DRAW(T, from) T T##s[48]; \
    _Pragma("unroll 1") for (int i = 0; i < 48; i++) T##s[i] = from(&state, 8 * sizeof(T));
#define INPUTS ulong state = SEED * 1000003UL + get_global_id(0); \
    DRAW(char, draw_integer) DRAW(uchar, draw_integer) DRAW(short, draw_integer) DRAW(ushort, draw_integer) \
    DRAW(int, draw_integer) DRAW(uint, draw_integer) DRAW(long, draw_integer) DRAW(ulong, draw_integer) \
    DRAW(float, draw_real) DRAW(double, draw_real)

// The spellings that serve for a width of one.
#define vload1(at, p) (p)[at]
#define vstore1(value, at, p) ((p)[at] = (value))
