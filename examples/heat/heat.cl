// A work item updates a column of up to DEPTH cells, so that it reads each from memory once.
#define DEPTH 16

// diffuse takes planes lo up to hi of a slab one step on. The slab is `planes` planes of n by n cells, and below and
// above are the planes next to it. Where one is NULL, and at the sides, is an insulating wall: there a cell stands in
// for its own neighbour. The range is n by n by ceil((hi - lo) / DEPTH).
kernel void diffuse(global float *restrict next, global const float *restrict field,
                    global const float *restrict below, global const float *restrict above,
                    int n, int planes, int lo, int hi, float rate) {
    const int x = get_global_id(0), y = get_global_id(1);
    const int first = lo + (int)get_global_id(2) * DEPTH, end = min(first + DEPTH, hi);
    if (x >= n || y >= n || first >= end) return;

    const int plane = n * n, cell = y * n + x;
    const int west = x > 0 ? -1 : 0, east = x < n - 1 ? 1 : 0, south = y > 0 ? -n : 0, north = y < n - 1 ? n : 0;
    global const float *in = field + (long)first * plane + cell;
    global float *out = next + (long)first * plane + cell;
    global const float *lid = above ? above + cell : field + (long)(planes - 1) * plane + cell;

    float here = *in;
    float down = first > 0 ? in[-plane] : below ? below[cell] : here;
    for (int z = first; z < end; z++, in += plane, out += plane) {
        const float up = *(z < planes - 1 ? in + plane : lid);
        const float around = (in[west] + in[east]) + (in[south] + in[north]) + (down + up);
        // Spelling out fma leaves the compiler no choice of rounding, so the bits do not depend on the slabs.
        *out = fma(rate, fma(-6.0f, here, around), here);
        down = here;
        here = up;
    }
}
