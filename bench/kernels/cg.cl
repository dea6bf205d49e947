#define CELL const int i = get_global_id(0); if (i >= cells) return
#define IN global const double *
kernel void multiply(int cells, global double *ap, IN p, int n) {
    CELL;
    const int x = i % n, y = i / n % n, c = i + n * n;
    ap[i] = 6 * p[c] - (x > 0) * p[c - 1] - (x < n - 1) * p[c + 1] - (y > 0) * p[c - n] - (y < n - 1) * p[c + n]
        - p[c - n * n] - p[c + n * n];
}
kernel void advance(int cells, global double *u, global double *r, global double *old, IN p, IN ap, IN rr, IN pap) {
    CELL;
    const double alpha = *rr / fmax(*pap, DBL_MIN);
    u[i] += alpha * p[i];
    r[i] -= alpha * ap[i];
    if (i == 0) *old = *rr;
}
kernel void turn(int cells, global double *p, IN r, IN rr, IN old) {
    CELL;
    p[i] = r[i] + *rr / fmax(*old, DBL_MIN) * p[i];
}
