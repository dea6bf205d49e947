package main

import "github.com/gpuyard/gpuyard/devmgr"

type in = devmgr.Const[float64]

// leastNormal is DBL_MIN. It keeps a residual of 0 from being divided by.
const leastNormal = 0x1p-1022

// The kernels work on one device's cells, in planes of n by n. Beyond the cube the field is 0, as p's ghosts are there.
var kernels = devmgr.Source{OpenCL: `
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
}`, Go: map[string]devmgr.GoKernel{
	"multiply": devmgr.GoFunc(func(w devmgr.Part, cells int32, ap []float64, p in, n int32) {
		near := func(room, at int32) float64 { return float64(min(room, 1)) * p[at] } // 0 where there is no room
		for i := int32(w.Lo[0]); i < min(int32(w.Hi[0]), cells); i++ {
			x, y, c := i%n, i/n%n, i+n*n
			ap[i] = 6*p[c] - near(x, c-1) - near(n-1-x, c+1) - near(y, c-n) - near(n-1-y, c+n) - p[c-n*n] - p[c+n*n]
		}
	}),
	"advance": devmgr.GoFunc(func(w devmgr.Part, cells int32, u, r, old []float64, p, ap, rr, pap in) {
		alpha := rr[0] / max(pap[0], leastNormal)
		for i := w.Lo[0]; i < min(w.Hi[0], int(cells)); i++ {
			u[i] += alpha * p[i]
			r[i] -= alpha * ap[i]
			if i == 0 {
				old[0] = rr[0]
			}
		}
	}),
	"turn": devmgr.GoFunc(func(w devmgr.Part, cells int32, p []float64, r, rr, old in) {
		beta := rr[0] / max(old[0], leastNormal)
		for i := w.Lo[0]; i < min(w.Hi[0], int(cells)); i++ {
			p[i] = r[i] + beta*p[i]
		}
	}),
}}
