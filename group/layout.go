package group

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Layout is the shape of an Array. It is divided among the parts of a group by whole planes, and each part has ghost
// planes on both sides, for copies of the planes that lie there. A plane is one value of the divided axis: for a field
// of nx by ny by nz, Planes is nz and PlaneLen is nx*ny.
type Layout struct {
	// Planes may be 0. PlaneLen is the elements in a plane, at least 1. Ghosts is the ghost planes on each side.
	Planes, PlaneLen, Ghosts int
	// Periodic makes the first plane follow the last. Otherwise Exchange leaves the ghosts beyond the ends alone, so
	// they can hold boundary values.
	Periodic bool
	// Shares says how many planes each part gets.
	Shares Shares
}

// Shares divides planes among the parts of a whole group, which [Group.Parts] counts. The zero Shares divides them
// evenly, as [devmgr.Divide] does. It is a comparable value.
type Shares struct {
	rule    shareRule
	numbers string // eight bytes for each, since a slice would not compare
}

type shareRule uint8

const (
	evenly shareRule = iota
	byWeight
	byCuts
)

// Weights gives each part planes in proportion to its weight, such as its device's speed. A weight may be 0.
func Weights(weights ...float64) Shares { return Shares{byWeight, pack(weights)} }

// Cuts divides the planes at these places: Cuts(40, 70) gives three parts, which start at planes 0, 40 and 70. Equal
// cuts leave a part with no planes.
func Cuts(planes ...int) Shares {
	numbers := make([]float64, len(planes))
	for i, plane := range planes {
		numbers[i] = float64(plane) // no memory holds so many planes that this would round
	}
	return Shares{byCuts, pack(numbers)}
}

func pack(numbers []float64) string {
	var packed []byte
	for _, x := range numbers {
		packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(x))
	}
	return string(packed)
}

func (s Shares) unpack() (numbers []float64) {
	for word := range slices.Chunk([]byte(s.numbers), 8) {
		numbers = append(numbers, math.Float64frombits(binary.LittleEndian.Uint64(word)))
	}
	return numbers
}

// String gives the first few numbers, and a checksum if there are more.
func (s Shares) String() string {
	const shown = 8
	name, numbers := [...]string{evenly: "even", byWeight: "weights", byCuts: "cuts"}[s.rule], s.unpack()
	switch {
	case s.rule == evenly:
		return name
	case len(numbers) > shown:
		return fmt.Sprintf("%s%v and %d more (%08x)", name, numbers[:shown], len(numbers)-shown,
			crc32.ChecksumIEEE([]byte(s.numbers)))
	}
	return fmt.Sprint(name, numbers)
}

// divide gives the first plane of each of so many parts, and then the number of planes.
func (l Layout) divide(parts int) ([]int, error) {
	if l.Planes < 0 || l.PlaneLen < 1 || l.Ghosts < 0 {
		return nil, errclass.Invalidf("the layout is %+v; PlaneLen must be positive, and nothing negative", l)
	}
	if most := math.MaxInt / 4 / l.PlaneLen; l.Planes > most || l.Ghosts > most {
		return nil, fmt.Errorf("%w: %w", devmgr.ErrOutOfMemory,
			errclass.Invalidf("the layout %+v is more than any memory holds", l))
	}
	switch l.Shares.rule {
	case byWeight:
		return l.divideByWeight(parts)
	case byCuts:
		return l.divideByCuts(parts)
	}
	starts := make([]int, parts+1)
	for part := range parts {
		_, starts[part+1] = devmgr.Divide(l.Planes, part, parts)
	}
	return starts, nil
}

func (l Layout) divideByWeight(parts int) ([]int, error) {
	weights, total := l.Shares.unpack(), 0.0
	if len(weights) != parts {
		return nil, errclass.Invalidf("the layout has %s for %s", counted(len(weights), "weight"),
			counted(parts, "part"))
	}
	for _, w := range weights {
		total += w
	}
	if !(slices.Min(weights) >= 0 && total > 0) || math.IsInf(total, 0) {
		return nil, errclass.Invalidf("the layout has %v; none may be negative or infinite, nor all 0", l.Shares)
	}
	starts, before := make([]int, parts+1), 0.0
	for part, w := range weights {
		before += w
		starts[part+1] = int(math.Round(before / total * float64(l.Planes)))
	}
	return starts, nil
}

func (l Layout) divideByCuts(parts int) ([]int, error) {
	cuts := l.Shares.unpack()
	if len(cuts) != parts-1 {
		return nil, errclass.Invalidf("the layout has %s, and needs %d for %s", counted(len(cuts), "cut"), parts-1,
			counted(parts, "part"))
	}
	if !slices.IsSorted(slices.Concat([]float64{0}, cuts, []float64{float64(l.Planes)})) {
		return nil, errclass.Invalidf("the layout has %v; they must be in order, from 0 to %d", l.Shares, l.Planes)
	}
	starts := []int{0}
	for _, cut := range cuts {
		starts = append(starts, int(cut))
	}
	return append(starts, l.Planes), nil
}
