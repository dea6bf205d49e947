kernel void damp(global float *out, global const float *x, global const float *y, float a, uint n) {
    const uint i = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);
    if (i < n) out[i] = x[i] - a * x[i] * y[i];
}
