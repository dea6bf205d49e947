package bufpool

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// slabOf is the size of the slab that a buffer fills, or 0 if it has only part of one.
func slabOf(t *testing.T, h Handle) int64 {
	place, err := h.Place()
	require.NoError(t, err)
	if place.Size != h.lease.block.segment.size {
		return 0
	}
	return place.Size
}

func TestOnlySizesThatAreKeptWholeFillTheirSlabs(t *testing.T) {
	for _, private := range []bool{false, true} {
		p, _ := newPool(t, Options{Limit: 1024 * mib, Segregate: true})
		q := newQueueDouble(p)
		if private {
			q.goPrivate()
		}
		require.NoError(t, q.alloc(t, 100*kib).Free())
		p.KeepWhole(100 * kib)
		for range 3 {
			first, second := q.alloc(t, 100*kib), q.alloc(t, 100*kib)
			assert.EqualValues(t, 100*kib, slabOf(t, first))
			assert.EqualValues(t, 100*kib, slabOf(t, second))
			q.use(t, first)
			require.NoError(t, first.Free())
			require.NoError(t, second.Free())
		}
		assert.EqualValues(t, 3, p.Stats().Misses, "a loop reuses its slabs")
		assert.Zero(t, slabOf(t, q.alloc(t, 96*kib)))
		assert.Zero(t, slabOf(t, q.alloc(t, 113*kib)))
	}
}

func TestSizesThatVarySettleOnOneSlabForTheirClass(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 1024 * mib})
	q := newQueueDouble(p)
	var slabs []int64
	for _, size := range []int64{97, 98, 112, 99, 113} {
		p.KeepWhole(size * kib)
		h := q.alloc(t, size*kib)
		slabs = append(slabs, slabOf(t, h)/kib)
		require.NoError(t, h.Free())
	}
	assert.Equal(t, []int64{97, 112, 112, 112, 113}, slabs)
}

func TestAWholeBufferTakesIdleSlabsRoomAndSharesOneOnlyAsALastResort(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 8 * mib, Initial: 8 * mib})
	q := newQueueDouble(p)
	pin := q.alloc(t, kib)
	p.KeepWhole(mib)
	shared := q.alloc(t, mib)
	assert.Zero(t, slabOf(t, shared))
	require.NoError(t, shared.Free())
	require.NoError(t, pin.Free())

	p.Seal()
	shared = q.alloc(t, mib)
	assert.Zero(t, slabOf(t, shared))
	q.use(t, shared)
	require.NoError(t, shared.Free())
	p.Unseal()

	for range 8 {
		assert.EqualValues(t, mib, slabOf(t, q.alloc(t, mib)))
	}
	_, err := q.Alloc(mib)
	assert.ErrorIs(t, err, ErrOutOfMemory)
}
