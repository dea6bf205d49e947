package lj

import (
	"math"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/ops"
)

const (
	density     = 0.8442
	temperature = 1.44
	// A cell is wider than the cutoff by skin, so that atoms may move for StepsPerRound before the cells are made again.
	skin = 0.3
	// MinSize gives the three cells a side that neighbours need.
	MinSize = 6
	// MaxSize keeps the number of atoms within 31 bits.
	MaxSize = 800
)

var spacing = math.Cbrt(4 / density)

// Atoms counts the atoms of a face-centred cubic lattice with size unit cells a side.
func Atoms(size int) int { return 4 * size * size * size }

// slabOf gives a part the planes whose owner it is.
func slabOf(size, part, parts int) slab {
	side := float64(size) * spacing
	cells := int(side / (cutoff + skin))
	start := func(part int) int32 { return int32((part*cells + parts - 1) / parts) }
	return slab{Side: float32(side), Cells: int32(cells), Parts: int32(parts), Lo: start(part), Hi: start(part + 1)}
}

// lattice gives a part its share of the atoms. An atom's velocity depends only on its number in the whole.
func lattice(size, part, parts int) []atom {
	lo, hi := devmgr.Divide(Atoms(size), part, parts)
	corners := [4][3]float64{{0, 0, 0}, {0.5, 0.5, 0}, {0.5, 0, 0.5}, {0, 0.5, 0.5}}
	atoms := make([]atom, 0, hi-lo)
	for id := lo; id < hi; id++ {
		var a atom
		random := ops.Philox([4]uint32{uint32(id)}, [2]uint32{})
		for k, unit := range [3]int{id / 4 % size, id / 4 / size % size, id / 4 / size / size} {
			a.X[k] = float32((float64(unit) + corners[id%4][k] + 0.25) * spacing)
			a.V[k] = (ops.Uniform(random[k]) - 0.5) * float32(math.Sqrt(12*temperature))
		}
		atoms = append(atoms, a)
	}
	return atoms
}
