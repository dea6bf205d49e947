package builtin

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/testkit/slow"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestTheMessagesHoldEachTileOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		planeLen := 1 + random.IntN(1<<random.IntN(14))
		d := Division{0}
		for range 1 + random.IntN(12) {
			d = append(d, d.Elements()+random.IntN(5)*planeLen)
		}
		n := d.Elements()
		want, cut := tilesOf(n), map[int]bool{}
		for _, at := range d {
			if at%Tile != 0 && at != n && !cut[at/Tile] {
				want, cut[at/Tile] = want+min(Tile, n-at/Tile*Tile)-1, true
			}
		}
		require.Equal(t, want, d.Len(), "%+v", d)
		require.Len(t, d.CutTiles(), len(cut), "%+v", d)
	}
}

// A CPU's kernels have groups of one item. This runs the form with barriers on it too, in groups smaller than a GPU's.
func TestTheSizeOfAGroupDoesNotChangeTheBits(t *testing.T) {
	slow.Test(t)
	const planeLen = Tile + 700
	division, values := Division{0, planeLen, 2 * planeLen}, make([]float32, 2*planeLen)
	random := rand.New(rand.NewPCG(2, 2))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	clear(values[Tile-300 : Tile]) // which a scan treats apart
	d := testrig.Open(t, testrig.Config(t, testrig.PoCL)).Devices()[0]
	q, err := d.Queue("compute")
	require.NoError(t, err)
	x, xErr := devmgr.Alloc[float32](q, len(values))
	messages, messagesErr := devmgr.Alloc[float32](q, division.Len())
	cutTiles, cutErr := devmgr.Alloc[int32](q, 1)
	require.NoError(t, errors.Join(xErr, messagesErr, cutErr, devmgr.Upload(q, cutTiles, division.CutTiles())))

	var results [2][]float32
	for i, group := range []int{1, 64} {
		k, err := build[float32](d, "test", group, UsesTiles|UsesFinish|UsesScan)
		require.NoError(t, err)
		first, second, cut := x.Slice(0, planeLen), x.Slice(planeLen, x.Len()), division.Message(0).Len()
		results[i] = make([]float32, len(values))
		require.NoError(t, errors.Join(devmgr.Upload(q, x, values),
			k.Tiles(q, Sum, division.Message(0), messages.Slice(0, cut), first, first),
			k.Tiles(q, Sum, division.Message(1), messages.Slice(cut, messages.Len()), second, second),
			k.Scan(q, x, x, messages.Slice(0, 3)),
			k.Finish(q, Sum, len(values), cutTiles, messages, &[Fan]devmgr.Buffer[float32]{x.Slice(0, 1)}),
			devmgr.Download(q, results[i], x)))
	}
	assert.InEpsilon(t, len(values), results[0][0], 0.1, "the sum of the squares")
	assert.True(t, slices.Equal(results[0], results[1]))
	require.NoError(t, errors.Join(x.Free(), messages.Free(), cutTiles.Free()))
}
