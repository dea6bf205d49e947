package builtin

import (
	_ "embed"
	"errors"
	"math"

	"github.com/gpuyard/gpuyard/devmgr"
)

const (
	digitBits = 8
	digits    = 1 << digitBits
	// A work item of a GPU sorts itemBytes of keys, and as many of values. A CPU's lone item sorts serialTile keys.
	itemBytes  = 64
	serialTile = 8192
	// A larger tile writes longer runs of each digit, so a GPU that has the local memory for it takes a wider group.
	// Its items hold less, or their registers would leave room for only one group on a multiprocessor.
	wideGroup, wideItemBytes, wideLocalMemory = 512, 48, 40 << 10
	// Up to fewTiles, each group of a GPU counts all the keys for itself, which takes less time than two more launches.
	fewTiles = 8
)

var (
	//go:embed offsets.cl
	offsetsText string
	//go:embed sort.cl
	sortText string

	sortProgram = program{
		name: "sort.cl", text: offsetsText + sortText, kernels: []string{"count", "offsets", "scatter"},
		onHost: func(v variant) map[string]devmgr.GoKernel {
			return map[string]devmgr.GoKernel{
				"count": devmgr.GoFunc(v.count), "offsets": devmgr.GoFunc(offsets), "scatter": devmgr.GoFunc(v.scatter),
			}
		},
	}
)

// Pairs is keys and their values, of which there may be none.
type Pairs struct{ Keys, Values Bytes }

// Sorter is a stable radix sort for one type of key and one size of value.
type Sorter struct {
	variant
	kernels []*devmgr.Kernel
}

// NewSorter is for values of 0, 4 or 8 bytes that are aligned to their size. It may block while kernels are built.
func NewSorter[K Number](d *devmgr.Device, call *Call, valueSize int) (Sorter, error) {
	v := variantFor[K](d)
	v.wordSize, v.words = valueSize, min(valueSize, 1)
	switch info, widest := d.Info(), max(v.numberSize, valueSize); {
	case v.group == 1:
		v.tile = serialTile
	case info.MaxGroupItems >= wideGroup && info.LocalMemory >= wideLocalMemory:
		v.group, v.tile = wideGroup, wideGroup*wideItemBytes/widest
	default:
		v.tile = v.group * itemBytes / widest
	}
	kernels, err := sortProgram.on(d, call, v)
	return Sorter{v, kernels}, err
}

// IndexSize is the bytes that an index of one of n elements takes.
func IndexSize(n int) int {
	if uint64(n) > math.MaxUint32 {
		return 8
	}
	return 4
}

// Sort orders pairs, of which there is at least one. With indices set, each key's value is its index, whatever the
// values held. Running out of memory changes nothing.
func (s Sorter) Sort(q *devmgr.Queue, pairs Pairs, indices bool) (err error) {
	var spare Pairs
	if spare.Keys, err = devmgr.Alloc[byte](q, pairs.Keys.Len()); err == nil {
		spare.Values, err = devmgr.Alloc[byte](q, pairs.Values.Len())
	}
	if err == nil {
		err = s.sortDigits(q, pairs, spare, 8*s.numberSize/digitBits, indices)
	}
	return errors.Join(err, spare.Values.Free(), spare.Keys.Free())
}

// sortDigits orders pairs by so many low digits of their keys. Each digit moves them to the other buffers, so an odd
// number leaves them in spare.
func (s Sorter) sortDigits(q *devmgr.Queue, pairs, spare Pairs, count int, indices bool) (err error) {
	var table devmgr.Buffer[int64]
	if tiles := s.tiles(pairs.Keys.Len() / s.numberSize); s.group == 1 || tiles > fewTiles {
		table, err = devmgr.Alloc[int64](q, digits*(tiles+1))
	}
	for digit := 0; digit < count && err == nil; digit++ {
		from := pairs
		if indices && digit == 0 {
			from.Values = Bytes{}
		}
		err = s.pass(q, spare, from, table, digit*digitBits)
		pairs, spare = spare, pairs
	}
	return errors.Join(err, table.Free())
}

// pass orders the pairs by one digit. With no table, it is a single launch.
func (s Sorter) pass(q *devmgr.Queue, to, from Pairs, table devmgr.Buffer[int64], shift int) (err error) {
	n := from.Keys.Len() / s.numberSize
	tiles := s.tiles(n)
	var totals, counts devmgr.Buffer[int64]
	if table.Len() != 0 {
		totals, counts = table.Slice(0, digits), table.Slice(digits, table.Len())
		if err = q.Launch(s.kernels[0], s.groups(tiles), counts, from.Keys, int64(n), int32(shift)); err == nil {
			err = q.Launch(s.kernels[1], s.groups(digits), counts, totals, int64(tiles))
		}
	}
	if err != nil {
		return err
	}
	return q.Launch(s.kernels[2], s.groups(tiles), to.Keys, to.Values, from.Keys, from.Values, counts, totals,
		int64(n), int32(shift))
}

// The rest of this file is the kernels of sort.cl and offsets.cl, for host devices.

func (v variant) digitOf(key uint64, shift int32) uint8 {
	sign, infinity := v.signBit(), math.Float64bits(math.Inf(1))
	if v.numberSize == 4 {
		infinity = uint64(math.Float32bits(float32(math.Inf(1))))
	}
	switch {
	case v.kind == floating && key&^sign > infinity:
		key = math.MaxUint64
	case v.kind == floating && key&sign != 0:
		key = ^key
	case v.kind != unsigned:
		key ^= sign
	}
	return uint8(key >> shift)
}

func (v variant) count(p devmgr.Part, counts []int64, keys devmgr.Const[byte], n int64, shift int32) {
	tiles := v.tiles(int(n))
	for tile := range eachGroup(p) {
		var seen [digits]int64
		for i := tile * v.tile; i < min((tile+1)*v.tile, int(n)); i++ {
			seen[v.digitOf(v.numberAt(keys, i), shift)]++
		}
		for digit, count := range seen {
			counts[digit*tiles+tile] = count
		}
	}
}

func offsets(p devmgr.Part, counts, totals []int64, n int64) {
	for row := range eachGroup(p) {
		var sum int64
		for i := int64(row) * n; i < int64(row+1)*n; i++ {
			counts[i], sum = sum, sum+counts[i]
		}
		totals[row] = sum
	}
}

func (v variant) scatter(p devmgr.Part, newKeys, newValues []byte, keys, values devmgr.Const[byte],
	offsets, totals devmgr.Const[int64], n int64, shift int32,
) {
	tiles, index := v.tiles(int(n)), variant{numberSize: v.wordSize}
	for tile := range eachGroup(p) {
		var next [digits]int
		lesser := 0
		for digit := range next {
			next[digit], lesser = lesser+int(offsets[digit*tiles+tile]), lesser+int(totals[digit])
		}
		for i := tile * v.tile; i < min((tile+1)*v.tile, int(n)); i++ {
			key := v.numberAt(keys, i)
			place := &next[v.digitOf(key, shift)]
			v.setNumber(newKeys, *place, key)
			if values != nil {
				v.move(newValues, *place, values, i)
			} else if v.words != 0 {
				index.setNumber(newValues, *place, uint64(i))
			}
			*place++
		}
	}
}
