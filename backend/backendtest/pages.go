package backendtest

import (
	"bytes"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var pagePromises = []promise{
	{name: "ChunksMapSideBySideAndUnmapApart", check: chunksMapSideBySide, lacks: lacksPages},
	{name: "ARangeMayBeLargerThanTheDevice", check: rangeMayBeLarger, lacks: lacksPages},
	{name: "AFailedMapMapsNothing", check: failedMapMapsNothing, lacks: func(s *subject) string {
		if s.info.GPU && s.info.Memory > 4<<30 {
			return "it would fill a card that others may be using"
		}
		return lacksPages(s)
	}},
	{name: "ThePageSizeIsTheDevicesOrNone", check: func(r *rig) {
		assert.Contains(r, []int64{0, r.info.PageSize}, r.ctx.PageSize())
	}},
	{name: "AChunkLastsUntilItsLastMappingGoes", check: chunkOutlastsItsFirstMapping, lacks: lacksAliases},
	{name: "WithoutPagesTheyAreRefused", lacks: has(lacksPages), check: func(r *rig) {
		const size = 2 << 20
		m := r.device(size).Memory
		_, err := r.ctx.Reserve(size)
		for _, err := range []error{err, r.ctx.Map(m, 0, size), r.ctx.Unmap(m, 0, size)} {
			assert.ErrorIs(r, err, backend.ErrRefused)
		}
	}},
	{name: "WithoutAliasesTheyAreRefused", lacks: has(lacksAliases), check: func(r *rig) {
		m := r.device(4 << 20).Memory
		assert.ErrorIs(r, r.ctx.Alias(m, 2<<20, m, 0, 2<<20), backend.ErrRefused)
	}},
}

func (r *rig) reserved(size int64) backend.Ref { return r.memory(r.ctx, r.ctx.Reserve, size) }

func chunksMapSideBySide(r *rig) {
	q, page := r.queue(), r.info.PageSize
	span := r.reserved(8 * page)
	r.ok(r.ctx.Map(span.Memory, page, page))
	r.ok(r.ctx.Map(span.Memory, 2*page, page))
	r.ok(r.ctx.Map(span.Memory, 3*page, 2*page))
	r.later(func() error { return r.ctx.Unmap(span.Memory, page, 4*page) })

	mapped, want := window(span, page, 4*page), noise(1, 4*page)
	r.ok(q.Write(mapped, want))
	seam := window(span, 4*page-r.info.Alignment, 2*r.info.Alignment)
	r.ok(q.Fill(seam, seam.Size, []byte{1}))
	r.ok(q.Launch(Add(r.kernel("add"), seam, seam, 0x01010101)))
	copy(want[seam.Base-page:], bytes.Repeat([]byte{2}, int(seam.Size)))
	r.expect(q, mapped, want)

	r.ok(r.ctx.Unmap(span.Memory, 2*page, page))
	r.ok(r.ctx.Map(span.Memory, 2*page, page))
	r.ok(q.Write(at(mapped, page), noise(2, page)))
	copy(want[page:], noise(2, page))
	r.expect(q, mapped, want)
}

func rangeMayBeLarger(r *rig) {
	q, page := r.queue(), r.info.PageSize
	span := r.reserved(roundUp(4*r.info.Memory, page))
	last := window(span, span.Size-page, page)
	r.ok(r.ctx.Map(span.Memory, last.Base, page))
	r.later(func() error { return r.ctx.Unmap(span.Memory, last.Base, page) })
	r.ok(q.Write(last, noise(1, page)))
	r.expect(q, last, noise(1, page))
}

func failedMapMapsNothing(r *rig) {
	page := r.info.PageSize
	span := r.reserved(roundUp(r.info.Memory, page) + page)
	require.ErrorIs(r, r.ctx.Map(span.Memory, 0, span.Size), backend.ErrOutOfMemory)
	r.ok(r.ctx.Map(span.Memory, 0, page))
	r.ok(r.ctx.Unmap(span.Memory, 0, page))
}

func chunkOutlastsItsFirstMapping(r *rig) {
	q, page := r.queue(), r.info.PageSize
	first, second := r.reserved(8*page).Memory, r.reserved(8*page).Memory
	r.ok(r.ctx.Map(first, page, 3*page))
	assert.ErrorIs(r, r.ctx.Unmap(first, page, page), backend.ErrRefused, "part of a chunk")
	assert.ErrorIs(r, r.ctx.Alias(second, 0, first, page, page), backend.ErrRefused, "part of a chunk")
	r.ok(q.Write(window(Whole(first), 3*page, page), noise(2, page)))
	r.expect(q, window(Whole(first), 3*page, page), noise(2, page))
	r.ok(r.ctx.Alias(first, 4*page, first, page, 3*page))
	r.ok(r.ctx.Alias(second, 0, first, 4*page, 3*page))
	r.later(func() error { return r.ctx.Unmap(second, 0, 3*page) })
	r.ok(r.ctx.Unmap(first, page, 6*page))

	last := window(Whole(second), 2*page, page)
	r.expect(q, last, noise(2, page))
	r.ok(q.Write(last, noise(1, page)))
	r.expect(q, last, noise(1, page))
}
