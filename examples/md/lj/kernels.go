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
	"locate": devmgr.GoFunc(locate), "address": devmgr.GoFunc(address), "list": devmgr.GoFunc(list),
	"advance": devmgr.GoFunc(advance),
}}

const (
	cutoff      = 2.5
	timeStep    = 0.005
	energyUnits = 1 << 24
	siteCopies  = 3
)

type atom struct{ X, V [3]float32 }

type site struct {
	X    [3]float32
	Cell uint32
}

type slab struct {
	Side                 float32
	Cells, Parts, Lo, Hi int32
}

func (s slab) wrapped(cell int32) int32 { return (cell + s.Cells) % s.Cells }
func (s slab) owner(plane int32) int32  { return s.wrapped(plane) * s.Parts / s.Cells }
func (s slab) plane(cell uint32) int32  { return int32(cell) / (s.Cells * s.Cells) }

// listed counts the cells that a part has lists for: its own, and a plane on either side.
func (s slab) listed() int { return int((s.Hi - s.Lo + 2) * s.Cells * s.Cells) }

func locate(p devmgr.Part, s slab, atoms []atom, cells []uint32, owners []int32) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		x, cell := &atoms[i].X, int32(0)
		for k := 2; k >= 0; k-- {
			x[k] -= s.Side * float32(math.Floor(float64(x[k]/s.Side)))
			cell = cell*s.Cells + min(max(int32(x[k]/s.Side*float32(s.Cells)), 0), s.Cells-1)
		}
		cells[i] = uint32(cell)
		owners[i] = s.owner(s.plane(cells[i]))
	}
}

func copySite(copies []site, i int, a atom, cell uint32) {
	for k := range siteCopies {
		copies[siteCopies*i+k] = site{a.X, cell}
	}
}

func address(p devmgr.Part, s slab, atoms devmgr.Const[atom], cells devmgr.Const[uint32], copies []site,
	readers []int32,
) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		plane := s.plane(cells[i])
		own, below, above := s.owner(plane), s.owner(plane-1), s.owner(plane+1)
		if above == own || above == below {
			above = -1
		}
		if below == own {
			below = -1
		}
		copy(readers[siteCopies*i:], []int32{own, below, above})
		copySite(copies, i, atoms[i], cells[i])
	}
}

func list(p devmgr.Part, s slab, lists [][2]int32, sites devmgr.Const[site], n int32) {
	area := s.Cells * s.Cells
	for i := int32(p.Lo[0]); i < int32(p.Hi[0]); i++ {
		cell := uint32(s.wrapped(s.Lo-1+i/area)*area + i%area)
		for end := range uint32(2) {
			lists[i][end] = int32(sort.Search(int(n), func(j int) bool { return sites[j].Cell >= cell+end }))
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

func advance(p devmgr.Part, s slab, atoms []atom, cells devmgr.Const[uint32], copies []site, sites devmgr.Const[site],
	lists devmgr.Const[[2]int32], energies []int64,
) {
	for i := p.Lo[0]; i < p.Hi[0]; i++ {
		a := &atoms[i]
		x, y, z := int32(cells[i])%s.Cells, int32(cells[i])/s.Cells%s.Cells, s.plane(cells[i])
		var force [3]float32
		var energy float32
		for near := range int32(27) {
			row := (z-s.Lo+near/9)*s.Cells + s.wrapped(y+near/3%3-1)
			list := lists[row*s.Cells+s.wrapped(x+near%3-1)]
			for _, b := range sites[list[0]:list[1]] {
				d := [3]float32{s.nearest(a.X[0] - b.X[0]), s.nearest(a.X[1] - b.X[1]), s.nearest(a.X[2] - b.X[2])}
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
			a.X[k] += timeStep * a.V[k]
		}
		energies[i] = int64(energy * energyUnits)
		copySite(copies, i, *a, cells[i])
	}
}
