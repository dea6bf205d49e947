// A Lennard-Jones liquid in a periodic cube, in reduced units. kernels.go has the same kernels in Go.

typedef struct {
    float x[3];
    float v[3]; // half a step behind x
} Atom;

// A Site is as much of an atom as its neighbours need.
typedef struct {
    float x[3];
    uint cell;
} Site;

// A part owns the planes of cells from lo up to hi.
typedef struct {
    float side;
    int cells, parts, lo, hi;
} Slab;

#define CUTOFF 2.5f
#define STEP 0.005f
#define ENERGY_UNITS 16777216.0f
#define COPIES 3

int wrapped(int cell, Slab s) { return (cell + s.cells) % s.cells; }
int owner(int plane, Slab s) { return wrapped(plane, s) * s.parts / s.cells; }

// locate puts each atom back in the cube, and finds its cell and the part that owns that.
kernel void locate(Slab s, global Atom *atoms, global uint *cells, global int *owners) {
    const int i = get_global_id(0);
    uint cell = 0;
    for (int k = 2; k >= 0; k--) {
        const float x = atoms[i].x[k] - s.side * floor(atoms[i].x[k] / s.side);
        atoms[i].x[k] = x;
        cell = cell * s.cells + clamp((int)(x / s.side * s.cells), 0, s.cells - 1);
    }
    cells[i] = cell;
    owners[i] = owner(cell / (s.cells * s.cells), s);
}

void copy_site(global Site *copies, Atom a, uint cell) {
    const Site site = {{a.x[0], a.x[1], a.x[2]}, cell};
    for (int k = 0; k < COPIES; k++) copies[COPIES * get_global_id(0) + k] = site;
}

// address copies each atom's site for the owners of its plane, the one below and the one above. No part gets it twice.
kernel void address(Slab s, global const Atom *atoms, global const uint *cells, global Site *copies,
                    global int *readers) {
    const long i = get_global_id(0);
    const int plane = cells[i] / (s.cells * s.cells);
    const int own = owner(plane, s), below = owner(plane - 1, s), above = owner(plane + 1, s);
    readers[COPIES * i] = own;
    readers[COPIES * i + 1] = below == own ? -1 : below;
    readers[COPIES * i + 2] = above == own || above == below ? -1 : above;
    copy_site(copies, atoms[i], cells[i]);
}

int first_in(uint cell, global const Site *sites, int n) {
    int lo = 0, hi = n;
    while (lo < hi) {
        const int middle = lo + (hi - lo) / 2;
        if (sites[middle].cell < cell) lo = middle + 1;
        else hi = middle;
    }
    return lo;
}

// list finds the sites of each cell, from the plane below the part to the one above it.
kernel void list(Slab s, global int2 *lists, global const Site *sites, int n) {
    const int i = get_global_id(0), area = s.cells * s.cells;
    const uint cell = wrapped(s.lo - 1 + i / area, s) * area + i % area;
    lists[i] = (int2)(first_in(cell, sites, n), first_in(cell + 1, sites, n));
}

float potential(float r2) { return 4 / (r2 * r2 * r2) * (1 / (r2 * r2 * r2) - 1); }

// advance moves each atom on by a step. It notes the atom's energy as an integer, whose sum is exact in any order.
kernel void advance(Slab s, global Atom *atoms, global const uint *cells, global Site *copies, global const Site *sites,
                    global const int2 *lists, global long *energies) {
    const int i = get_global_id(0);
    const int x = cells[i] % s.cells, y = cells[i] / s.cells % s.cells, z = cells[i] / (s.cells * s.cells);
    const float per_side = 1 / s.side;
    Atom a = atoms[i];
    float force[3] = {0, 0, 0}, energy = 0;
    for (int near = 0; near < 27; near++) {
        const int row = (z - s.lo + near / 9) * s.cells + wrapped(y + near / 3 % 3 - 1, s);
        const int2 list = lists[row * s.cells + wrapped(x + near % 3 - 1, s)];
        for (int j = list.x; j < list.y; j++) {
            float d[3], r2 = 0;
            for (int k = 0; k < 3; k++) {
                d[k] = a.x[k] - sites[j].x[k];
                d[k] -= s.side * rint(d[k] * per_side);
                r2 += d[k] * d[k];
            }
            if (r2 >= CUTOFF * CUTOFF || r2 == 0) continue;
            const float inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
            for (int k = 0; k < 3; k++) force[k] += 48 * inverse6 * (inverse6 - 0.5f) * inverse2 * d[k];
            energy += (4 * inverse6 * (inverse6 - 1) - potential(CUTOFF * CUTOFF)) / 2;
        }
    }
    for (int k = 0; k < 3; k++) {
        const float now = a.v[k] + STEP / 2 * force[k];
        energy += now * now / 2;
        a.v[k] += STEP * force[k];
        a.x[k] += STEP * a.v[k];
    }
    atoms[i] = a;
    energies[i] = (long)(energy * ENERGY_UNITS);
    copy_site(copies, a, cells[i]);
}
