package geometry

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

func TestExtentsOverlapExactlyWhenTheyShareAByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(pitch backend.Pitch) (Extent, map[int64]bool) {
		e := Extent{
			start: random.Int64N(200), width: 1 + random.Int64N(pitch.Row),
			rows: 1 + random.Int64N(pitch.Plane/pitch.Row), planes: 1 + random.Int64N(6), pitch: pitch,
		}
		bytes := map[int64]bool{}
		for i := range e.width * e.rows * e.planes {
			bytes[e.start+i%e.width+i/e.width%e.rows*pitch.Row+i/e.width/e.rows*pitch.Plane] = true
		}
		return e, bytes
	}
	pitches := []backend.Pitch{{Row: 8, Plane: 32}, {Row: 5, Plane: 25}, {Row: 16, Plane: 16}}
	for range 20000 {
		a, inA := draw(pitches[random.IntN(len(pitches))])
		b, inB := draw(pitches[random.IntN(len(pitches))])
		shared := false
		for at := range inA {
			shared = shared || inB[at]
		}
		require.Equal(t, shared, a.Overlaps(b), "%+v and %+v", a, b)
	}
}
