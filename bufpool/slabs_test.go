package bufpool

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// resizer makes changes that copy an array to one of a new size, and then free the old one.
type resizer struct {
	changes []change
	flipped [churnSlots / 2]int
}

func (r *resizer) resize(array int, size float64) {
	old := 2*array + r.flipped[array]
	r.flipped[array] ^= 1
	r.changes = append(r.changes, change{old ^ 1, int64(size)}, change{old, 0})
}

// drifting has four sets of six arrays. In each step, the size of each set changes by up to 3%.
func drifting(seed uint64) []change {
	random, r := rand.New(rand.NewPCG(seed, 3)), resizer{}
	var sizes [4]float64
	for set := range sizes {
		sizes[set] = (16 + 144*random.Float64()) * mib
	}
	for step := range 200 * len(sizes) {
		set := step % len(sizes)
		for array := range 6 {
			r.resize(6*set+array, sizes[set])
		}
		sizes[set] *= 0.97 + 0.062*random.Float64()
	}
	return r.changes
}

func footprintOnSlabs(t *testing.T, changes []change) float64 {
	p, source := newPool(t, Options{Limit: 72 << 30})
	source.releasing = func(*regionDouble, span) { t.Error("a slab is released, for which a driver waits") }
	play(t, p, changes)
	s := p.Stats()
	return float64(s.PeakReserved) / float64(s.PeakLive)
}

func TestSetsOfArraysThatDriftDoNotPileUpSlabs(t *testing.T) {
	for seed := range uint64(8) {
		assert.Less(t, footprintOnSlabs(t, drifting(seed)), 1.75, "seed %d", seed)
	}
}

func TestArraysThatKeepGrowingDoNotPileUpSlabs(t *testing.T) {
	for rate, most := range map[float64]float64{1.02: 2.25, 1.1: 4} {
		var r resizer
		for size := 16.0 * mib; size < 160*mib; size *= rate {
			for array := range 8 {
				r.resize(array, size*math.Pow(1.15, float64(array)))
			}
		}
		assert.Less(t, footprintOnSlabs(t, r.changes), most, "growth by %v", rate)
	}
}

func TestFixedArraysHoldABoundedAmountBeyondTheirSize(t *testing.T) {
	const limit = 72 << 30
	for _, size := range []int64{100 * mib, 1024 * mib, 6000 * mib} {
		p, _ := newPool(t, Options{Limit: limit})
		q := newQueueDouble(p)
		q.alloc(t, size)
		require.Equal(t, size, p.Stats().Reserved, "one array")
		for live := 2 * size; live <= limit; live += size {
			q.alloc(t, size)
			require.LessOrEqual(t, p.Stats().Reserved-live, int64(maxRoomyAhead))
		}
	}
}

func TestArraysThatDriftFitALimitThatIsNotFarAboveThem(t *testing.T) {
	for seed := range uint64(4) {
		ample, _ := newPool(t, Options{Limit: 72 << 30})
		play(t, ample, drifting(seed))
		p, _ := newPool(t, Options{Limit: ample.Stats().PeakLive * 3 / 2})
		play(t, p, drifting(seed))
	}
}
