package backendtest

import (
	"bytes"
	"runtime"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
)

var memoryPromises = []promise{
	{name: "AllocationsOfAnySizeKeepTheirOwnBytes", check: allocationsKeepTheirBytes},
	{name: "PinnedMemoryIsTheHostsToUse", check: func(r *rig) {
		for _, size := range []int64{1, 100, 1<<20 + 1} {
			ref := r.pinned(size)
			assert.True(r, ref.Memory.Pinned)
			assert.Equal(r, size, ref.Memory.Size)
			require.NotZero(r, ref.Memory.Pointer)
			copy(ref.Bytes(size), noise(1, size))
			runtime.GC()
			r.same(noise(1, size), ref.Bytes(size))
		}
	}},
	{name: "ExhaustionIsReportedByAllocAndPasses", check: func(r *rig) {
		_, err := r.ctx.Alloc(2 * r.info.Memory)
		require.ErrorIs(r, err, backend.ErrOutOfMemory)
		q := r.queue()
		r.expect(q, r.holding(q, noise(1, 64)), noise(1, 64))
	}},
	{name: "AvailableIsAnEstimateOrUnknown", check: func(r *rig) {
		free, err := r.ctx.Available()
		r.ok(err)
		assert.GreaterOrEqual(r, free, int64(-1))
		assert.LessOrEqual(r, free, r.info.Memory)
	}},
	{name: "WindowsDoNotSpillIntoTheirNeighbours", check: windowsDoNotSpill},
	{name: "OverlappingWindowsUsedInTurnSeeTheSameBytes", check: overlappingWindowsAgree},
	{name: "ExposeNamesThePlace", check: exposeNamesThePlace},
}

func allocationsKeepTheirBytes(r *rig) {
	q := r.queue()
	var refs []backend.Ref
	for i, size := range []int64{1, 100, 129, 4096, 1<<20 + 1} {
		ref := r.holding(q, noise(byte(i), size))
		assert.Equal(r, size, ref.Memory.Size)
		assert.False(r, ref.Memory.Pinned)
		assert.NotZero(r, ref.Memory.Handle)
		refs = append(refs, ref)
	}
	for i, ref := range refs {
		r.expect(q, ref, noise(byte(i), ref.Size))
	}
}

func windowsDoNotSpill(r *rig) {
	q, stride := r.queue(), roundUp(256, r.info.Alignment)
	sizes := []int64{1, 100, 129, 256}
	want := make([]byte, stride*int64(len(sizes)+1))
	slab := r.holding(q, want)
	for i, size := range sizes {
		base := stride * int64(i+1)
		part := window(slab, base, size)
		r.ok(q.Fill(part, size, []byte{1}))
		copy(want[base:], bytes.Repeat([]byte{1}, int(size)))
		if size >= 4 {
			r.ok(q.Launch(Add(r.kernel("add"), part, part, 0x02020202)))
			copy(want[base:], bytes.Repeat([]byte{3}, int(size/4*4)))
		}
	}
	r.expect(q, slab, want)
}

// A pool hands the same bytes out again under another window, on another queue.
func overlappingWindowsAgree(r *rig) {
	unit := roundUp(4096, r.info.Alignment)
	queues, e := []backend.Queue{r.queue(), r.queue()}, r.event()
	want := make([]byte, 4*unit)
	slab := r.holding(queues[0], want)
	for turn, span := range [][2]int64{{0, 2}, {1, 3}, {0, 4}, {1, 1}, {0, 2}, {2, 2}, {1, 3}} {
		q, part := queues[turn%2], window(slab, span[0]*unit, span[1]*unit)
		r.ok(q.Launch(Add(r.kernel("add"), part, part, 0x01010101)))
		r.ok(q.Record(e))
		r.ok(queues[1-turn%2].Wait(e))
		for i := range part.Size {
			want[part.Base+i]++
		}
	}
	r.expect(queues[0], slab, want)
}

func exposeNamesThePlace(r *rig) {
	q, unit := r.queue(), r.info.Alignment
	slab := r.holding(q, noise(1, 3*unit))
	if r.info.WholeHandles {
		_, _, err := r.ctx.Expose(window(slab, 0, unit))
		assert.ErrorIs(r, err, backend.ErrRefused)
		return
	}
	var handles []uintptr
	for _, part := range []backend.Ref{window(slab, unit, unit), window(slab, 2*unit, unit)} {
		handle, release, err := r.ctx.Expose(part)
		r.ok(err)
		r.later(func() error { release(); return nil })
		if r.info.Backend != backend.OpenCL {
			assert.Equal(r, part.Address(), handle)
		}
		assert.NotContains(r, append(handles, 0, slab.Memory.Handle), handle)
		handles = append(handles, handle)
		r.expect(q, part, noise(1, 3*unit)[part.Base:][:unit])
	}
}
