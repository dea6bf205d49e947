kernel void write_all(global float *out, uint n) {
    const uint i = get_global_id(0);
    if (i < n) out[i] = i;
}
