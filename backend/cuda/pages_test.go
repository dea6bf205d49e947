//go:build cgo && linux

package cuda_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

func TestAChunkLastsUntilItsLastMappingGoes(t *testing.T) {
	onBoth(t, cudadouble.Options{Devices: 1}, func(t *testing.T, r *rig) {
		page := r.info.PageSize
		first, second := r.memory(r.Reserve, 8*page).Memory, r.memory(r.Reserve, 8*page).Memory
		r.ok(r.Map(first, page, 3*page))
		assert.ErrorIs(t, r.Unmap(first, page, page), backend.ErrRefused, "part of a chunk")
		assert.ErrorIs(t, r.Alias(second, 0, first, page, page), backend.ErrRefused, "part of a chunk")
		r.ok(r.Alias(first, 4*page, first, page, 3*page))
		r.ok(r.Alias(second, 0, first, 4*page, 3*page))
		r.ok(r.Unmap(first, page, 6*page))

		last := at(backendtest.Whole(second), 3*page-4)
		r.ok(r.q.Write(last, word(7)))
		assert.Equal(t, word(7), r.read(last, 4))
		r.ok(r.Unmap(second, 0, 3*page))
	})
}

func TestOpenFindsOutWhetherPagesWork(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{PagesRefused: true}) {
		r := open(t, load(t), 0)
		assert.Positive(t, r.info.PageSize, "the device claims them")
		assert.Zero(t, r.PageSize())
		assert.Zero(t, cudadouble.Device(0).Used)
		_, err := r.Reserve(page)
		assert.ErrorIs(t, err, backend.ErrRefused)
		assert.ErrorContains(t, err, "cuMemSetAccess")
	}
}

func TestACardThatIsFullAtOpenKeepsItsPages(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		other := open(t, load(t), 0)
		other.memory(other.Alloc, other.info.Memory)
		assert.EqualValues(t, page, open(t, load(t), 0).PageSize())
	}
}
