//go:build cgo && linux

package cuda_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

// reaches reports whether the rig's device may write to a place.
func (r *rig) reaches(place backend.Ref) bool {
	err := r.q.Fill(place, 4, []byte{1})
	r.ok(r.q.Finish())
	return err == nil
}

func TestOpenPeersHaveEachOthersPagesWhicheverOpensFirst(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 3}) {
		return
	}
	first := open(t, load(t), 0)
	early := first.mapped(2 * page)
	for range 2 {
		t.Run("a peer comes and goes", func(t *testing.T) {
			second := open(t, load(t), 1)
			assert.True(t, second.reaches(at(early, page)))
			assert.True(t, second.reaches(first.mapped(page)))
			assert.True(t, first.reaches(second.mapped(page)))
		})
		early = first.mapped(2 * page)
	}
	assert.Zero(t, cudadouble.Calls("cuCtxEnablePeerAccess"), "the program's own call would then fail")
	assert.Zero(t, cudadouble.Device(2))
}

func TestPagesStillGrowWhereAPeerCannotHaveThem(t *testing.T) {
	for name, peers := range map[string]cudadouble.Peers{
		"no peers": cudadouble.PeersNone, "no pages for peers": cudadouble.PeersNoPages,
	} {
		t.Run(name, func(t *testing.T) {
			if cudadouble.Run(t, cudadouble.Options{Devices: 2, Peers: peers}) {
				owner, user := open(t, load(t), 0), open(t, load(t), 1)
				assert.False(t, user.reaches(owner.mapped(page)))
				shared, err := owner.Share(1)
				assert.False(t, shared)
				assert.Equal(t, peers == cudadouble.PeersNoPages, err != nil, err)
				assert.True(t, owner.reaches(owner.mapped(page)))
			}
		})
	}
}

func TestUnshareTakesAccessAway(t *testing.T) {
	if !cudadouble.Run(t, cudadouble.Options{Devices: 3}) {
		return
	}
	owner, user := open(t, load(t), 0), open(t, load(t), 1)
	holed := owner.mapped(4 * page)
	owner.ok(owner.Unmap(holed.Memory, page, page))
	owner.later(func() error { return owner.Map(holed.Memory, page, page) })
	places, own := []backend.Ref{owner.memory(owner.Alloc, 4), holed, at(holed, 3*page)}, user.memory(user.Alloc, 4)
	for range 2 {
		shared, err := owner.Share(1)
		require.NoError(t, err)
		require.True(t, shared)
		for _, place := range places {
			assert.NoError(t, user.q.Copy(own, place, backend.Linear(4)))
		}
		require.NoError(t, errors.Join(user.q.Finish(), owner.Unshare(1), owner.Unshare(1)))
		for _, place := range places {
			assert.ErrorIs(t, user.q.Copy(own, place, backend.Linear(4)), backend.ErrRefused)
		}
	}
	_, err := owner.Share(2)
	assert.ErrorContains(t, err, "device 2 is not open")
	assert.Zero(t, cudadouble.Device(2))
}

// One card cannot show that the calls work between two, but it does check their parameters.
func TestThePeerCallsCopyRunsAndBoxes(t *testing.T) {
	onBoth(t, cudadouble.Options{}, func(t *testing.T, r *rig) {
		src, dst := r.mapped(r.info.PageSize), r.memory(r.Alloc, 16)
		r.ok(r.q.Write(src, []byte("0123456789abcdef")))
		r.ok(cuda.CopyAsPeers(r.q, dst, src, backend.Linear(16)))
		r.ok(cuda.CopyAsPeers(r.q, dst, at(src, 1), backend.Box{
			Width: 2, Rows: 2, Planes: 2, Dst: backend.Pitch{Row: 2, Plane: 4}, Src: backend.Pitch{Row: 4, Plane: 8},
		}))
		assert.Equal(t, "12569ade89abcdef", string(r.read(dst, 16)))
	})
}
