package lj

import (
	_ "embed"
	"math"
	"sort"

	"github.com/gpuyard/gpuyard/devmgr"
)

//go:embed lj.cl
var text string

// source has the kernels of lj.cl, which explains them, and their twins for host devices.
var source = devmgr.Source{Name: "lj.cl", OpenCL: text, Go: map[string]devmgr.GoKernel{
	"locate": devmgr.GoFunc(locate), "key": devmgr.GoFunc(key), "edge": devmgr.GoFunc(edge),
	"list": devmgr.GoFunc(list), "kick": devmgr.GoFunc(kick), "drift": devmgr.GoFunc(drift),
}}

const (
	cutoff      = 2.5
	timeStep    = 0.005
	energyUnits = 1 << 24
)

type atom struct {
	X    [3]float32
	ID   uint32
	V    [3]float32
	Cell uint32
}

type readAtoms = devmgr.Const[atom]

type slab struct {
	Side                 float32
	Cells, Parts, Lo, Hi int32
}

func (s slab) wrapped(cell int32) int32 { return (cell + s.Cells) % s.Cells }
func (s slab) owner(plane int32) int32  { return s.wrapped(plane) * s.Parts / s.Cells }
func (s slab) plane(a atom) int32       { return int32(a.Cell) / (s.Cells * s.Cells) }

// holding picks the atoms among which a plane's are.
func (s slab) holding(plane int32, own, below, above []atom) []atom {
	switch {
	case plane < s.Lo:
		return below
	case plane >= s.Hi:
		return above
	}
	return own
}

func locate(p devmgr.Part, s slab, atoms []atom, to []int32) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		a := &atoms[i]
		a.Cell = 0
		for k := 2; k >= 0; k-- {
			a.X[k] -= s.Side * float32(math.Floor(float64(a.X[k]/s.Side)))
			a.Cell = a.Cell*uint32(s.Cells) + uint32(min(max(int32(a.X[k]/s.Side*float32(s.Cells)), 0), s.Cells-1))
		}
		to[i] = s.owner(s.plane(*a))
	}
}

func key(p devmgr.Part, _ slab, atoms readAtoms, keys []uint64) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		keys[i] = uint64(atoms[i].Cell)<<32 | uint64(atoms[i].ID)
	}
}

func edge(p devmgr.Part, s slab, atoms readAtoms, to []int32, up int32) {
	last, beyond := s.Lo, s.Lo-1
	if up != 0 {
		last, beyond = s.Hi-1, s.Hi
	}
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		if to[i] = -1; s.plane(atoms[i]) == last {
			to[i] = s.owner(beyond)
		}
	}
}

func list(p devmgr.Part, s slab, lists [][2]int32, own readAtoms, _ int32, below readAtoms, _ int32,
	above readAtoms, _ int32,
) {
	area := s.Cells * s.Cells
	for i := int32(p.Lo[0]); i < int32(p.Hi[0]); i++ {
		z := s.Lo - 1 + i/area
		atoms, cell := s.holding(z, own, below, above), uint32(s.wrapped(z)*area+i%area)
		for end := range uint32(2) {
			lists[i][end] = int32(sort.Search(len(atoms), func(j int) bool { return atoms[j].Cell >= cell+end }))
		}
	}
}

func potential(r2 float32) float32 { return 4 / (r2 * r2 * r2) * (1/(r2*r2*r2) - 1) }

// nearest gives the distance to the nearest image.
func (s slab) nearest(d float32) float32 {
	switch {
	case d > s.Side/2:
		return d - s.Side
	case d < -s.Side/2:
		return d + s.Side
	}
	return d
}

func kick(p devmgr.Part, s slab, atoms []atom, below, above readAtoms, lists devmgr.Const[[2]int32], energies []int64) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		a := &atoms[i]
		x, y := int32(a.Cell)%s.Cells, int32(a.Cell)/s.Cells%s.Cells
		var force [3]float32
		var energy float32
		for near := range int32(27) {
			plane := s.plane(*a) + near/9 - 1
			row := (plane-s.Lo+1)*s.Cells + s.wrapped(y+near/3%3-1)
			list, others := lists[row*s.Cells+s.wrapped(x+near%3-1)], s.holding(plane, atoms, below, above)
			for j := list[0]; j < list[1]; j++ {
				b := &others[j].X
				d := [3]float32{s.nearest(a.X[0] - b[0]), s.nearest(a.X[1] - b[1]), s.nearest(a.X[2] - b[2])}
				r2 := d[0]*d[0] + d[1]*d[1] + d[2]*d[2]
				if r2 >= cutoff*cutoff || r2 == 0 {
					continue
				}
				inverse6 := 1 / (r2 * r2 * r2)
				for k := range force {
					force[k] += 48 * inverse6 * (inverse6 - 0.5) / r2 * d[k]
				}
				energy += (potential(r2) - potential(cutoff*cutoff)) / 2
			}
		}
		for k := range force {
			now := a.V[k] + timeStep/2*force[k]
			energy += now * now / 2
			a.V[k] += timeStep * force[k]
		}
		energies[i] = int64(energy * energyUnits)
	}
}

func drift(p devmgr.Part, _ slab, atoms []atom) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		for k, v := range atoms[i].V {
			atoms[i].X[k] += timeStep * v
		}
	}
}
