package group_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/group"
	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestBuffersAreResizedAllOrNotAtAll(t *testing.T) {
	cfg := four(t, testrig.Host)
	cfg.Pool.Max = config.Bytes(16 << 20)
	r := newRig(t, cfg)
	var each group.Buffers[int32]
	resize := func(lengths ...int) error { return each.Resize(r.g, func(i int) int { return lengths[i] }) }
	r.ok(resize(2, 2, 0, 2), r.g.Each(func(i int, q *devmgr.Queue) error { return devmgr.Fill(q, each[i], 7) }))

	assert.ErrorIs(t, resize(1, 9, 9, 1<<30), devmgr.ErrOutOfMemory)
	assert.ErrorIs(t, resize(1, 9, 9, -1), devmgr.ErrInvalid)
	assert.ErrorIs(t, each.Resize(r.g, nil), devmgr.ErrInvalid)
	assert.ErrorIs(t, each.Resize(r.first(2).g, each.Len), devmgr.ErrInvalid)
	withView := slices.Concat(each[:3], group.Buffers[int32]{each[3].Slice(0, 2)})
	assert.ErrorContains(t, withView.Resize(r.g, func(int) int { return 1 }), "a view")
	copy(each, withView[:3])
	for i, want := range [][]int32{{7, 7}, {7, 7}, {}, {7, 7}} {
		assert.Equal(t, want, read(r, i, each[i]))
	}

	r.ok(resize(1, 1000, 3, 0))
	assert.Equal(t, []int{1, 1000, 3, 0, 0}, []int{each.Len(0), each.Len(1), each.Len(2), each.Len(3), each.Len(4)})
	assert.Equal(t, []int32{7, 7}, read(r, 1, each[1])[:2])

	r.ok(resize(9, 1_500_000, 3, 0)) // which leaves no room for a copy
	graph, err := r.qs[1].Capture(func(q *devmgr.Queue) error { return devmgr.Fill(q, each[1], 0) })
	assert.ErrorIs(t, resize(1, 1_499_000, 9, 0), devmgr.ErrOutOfMemory)
	assert.Equal(t, []int{9, 1_500_000, 3}, []int{each.Len(0), each.Len(1), each.Len(2)})
	r.ok(err, graph.Close(), each.Free())
}
