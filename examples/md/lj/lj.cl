// A Lennard-Jones liquid in a periodic cube, in reduced units. kernels.go has the same kernels in Go.

typedef struct {
    float x[3];
    uint id;
    float v[3]; // half a step behind x
    uint cell;  // when the cells were last made
} Atom;

// A part has the planes of cells from lo up to hi.
typedef struct {
    float side;
    int cells, parts, lo, hi;
} Slab;

#define CUTOFF 2.5f
#define STEP 0.005f
#define ENERGY_UNITS 16777216.0f

int wrapped(int cell, Slab s) { return (cell + s.cells) % s.cells; }
int owner(int plane, Slab s) { return wrapped(plane, s) * s.parts / s.cells; }

// locate puts each atom back in the cube, and finds its cell and the part that has it.
kernel void locate(Slab s, global Atom *atoms, global int *to) {
    global Atom *a = atoms + get_global_id(0);
    a->cell = 0;
    for (int k = 2; k >= 0; k--) {
        a->x[k] -= s.side * floor(a->x[k] / s.side);
        a->cell = a->cell * s.cells + clamp((int)(a->x[k] / s.side * s.cells), 0, s.cells - 1);
    }
    to[get_global_id(0)] = owner(a->cell / (s.cells * s.cells), s);
}

// key orders a cell's atoms by their ids, so that forces are added in one order however the cube is divided.
kernel void key(Slab s, global const Atom *atoms, global ulong *keys) {
    const int i = get_global_id(0);
    keys[i] = (ulong)atoms[i].cell << 32 | atoms[i].id;
}

// edge sends the atoms of the top plane up, or those of the bottom plane down.
kernel void edge(Slab s, global const Atom *atoms, global int *to, int up) {
    const int i = get_global_id(0), plane = atoms[i].cell / (s.cells * s.cells);
    to[i] = plane != (up ? s.hi - 1 : s.lo) ? -1 : owner(up ? s.hi : s.lo - 1, s);
}

int first_in(uint cell, global const Atom *atoms, int hi) {
    int lo = 0;
    while (lo < hi) {
        const int middle = (lo + hi) / 2;
        if (atoms[middle].cell < cell) lo = middle + 1;
        else hi = middle;
    }
    return lo;
}

// list finds the atoms of each cell, from the plane below the part to the one above it.
kernel void list(Slab s, global int2 *lists, global const Atom *atoms, int n, global const Atom *below, int n_below,
                 global const Atom *above, int n_above) {
    const int i = get_global_id(0), area = s.cells * s.cells, z = s.lo - 1 + i / area;
    const uint cell = wrapped(z, s) * area + i % area;
    if (z < s.lo) atoms = below, n = n_below;
    if (z >= s.hi) atoms = above, n = n_above;
    lists[i] = (int2)(first_in(cell, atoms, n), first_in(cell + 1, atoms, n));
}

float potential(float r2) { return 4 / (r2 * r2 * r2) * (1 / (r2 * r2 * r2) - 1); }

// kick adds the forces to the velocities. It notes each atom's energy as an integer, whose sum is exact in any order.
kernel void kick(Slab s, global Atom *atoms, global const Atom *below, global const Atom *above,
                 global const int2 *lists, global long *energies) {
    const Atom a = atoms[get_global_id(0)];
    const int x = a.cell % s.cells, y = a.cell / s.cells % s.cells, z = a.cell / (s.cells * s.cells);
    const float per_side = 1 / s.side;
    float force[3] = {0, 0, 0}, energy = 0;
    for (int near = 0; near < 27; near++) {
        const int plane = z + near / 9 - 1, row = (plane - s.lo + 1) * s.cells + wrapped(y + near / 3 % 3 - 1, s);
        const int2 list = lists[row * s.cells + wrapped(x + near % 3 - 1, s)];
        global const Atom *others = plane < s.lo ? below : plane >= s.hi ? above : atoms;
        for (int j = list.x; j < list.y; j++) {
            float d[3], r2 = 0;
            for (int k = 0; k < 3; k++) {
                d[k] = a.x[k] - others[j].x[k];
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
        atoms[get_global_id(0)].v[k] = a.v[k] + STEP * force[k];
    }
    energies[get_global_id(0)] = (long)(energy * ENERGY_UNITS);
}

kernel void drift(Slab s, global Atom *atoms) {
    for (int k = 0; k < 3; k++) atoms[get_global_id(0)].x[k] += STEP * atoms[get_global_id(0)].v[k];
}
