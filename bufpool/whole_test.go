package bufpool

import (
	"errors"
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

func (q *queueDouble) allocWhole(t *testing.T, size int64) Handle {
	h, err := q.AllocWhole(size)
	require.NoError(t, err)
	return h
}

func TestOnlyWholeBuffersFillTheirSlabsAndALoopReusesThem(t *testing.T) {
	for _, private := range []bool{false, true} {
		p, source := newPool(t, Options{Limit: 1024 * mib})
		q := newQueueDouble(p)
		if private {
			q.goPrivate()
		}
		step := func() {
			first, second, plain := q.allocWhole(t, 100*kib), q.allocWhole(t, 100*kib), q.alloc(t, 100*kib)
			assert.Equal(t, []int64{100 * kib, 100 * kib, 0},
				[]int64{slabOf(t, first), slabOf(t, second), slabOf(t, plain)})
			q.use(t, first)
			require.NoError(t, errors.Join(plain.Free(), first.Free(), second.Free()))
		}
		step()
		step()
		assert.EqualValues(t, 3, source.calls+q.polls.Load())
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			h, _ := q.AllocWhole(100 * kib)
			_ = h.Free()
		}))
	}
}

func TestSizesThatVarySettleOnOneSlabForTheirClass(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 1024 * mib})
	q := newQueueDouble(p)
	var slabs []int64
	for _, size := range []int64{97, 98, 112, 99, 113} {
		h := q.allocWhole(t, size*kib)
		slabs = append(slabs, slabOf(t, h)/kib)
		require.NoError(t, h.Free())
	}
	assert.Equal(t, []int64{97, 112, 112, 112, 113}, slabs)
}

func TestAWholeBufferTakesTheRoomOfIdleSlabsAndNeverSharesOne(t *testing.T) {
	p, _ := newPool(t, Options{Limit: 8 * mib, Initial: 8 * mib})
	q := newQueueDouble(p)
	inTheWay := q.alloc(t, kib)
	_, err := q.AllocWhole(mib)
	require.ErrorIs(t, err, ErrOutOfMemory)
	require.NoError(t, inTheWay.Free())

	p.Seal()
	_, err = q.AllocWhole(mib)
	require.ErrorIs(t, err, ErrSealed)
	p.Unseal()

	for range 8 {
		assert.EqualValues(t, mib, slabOf(t, q.allocWhole(t, mib)))
	}
	_, err = q.AllocWhole(mib)
	assert.ErrorIs(t, err, ErrOutOfMemory)
}
