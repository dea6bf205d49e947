//go:build cgo && linux

package cuda_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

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
