//go:build cgo && linux

package opencl

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

// exhaust allocates until it cannot, checks that every buffer then works, and gives their number.
func (r *rig) exhaust(size int64) int {
	var all []*backend.Memory
	add := r.kernel("add")
	for {
		m, err := r.Alloc(size)
		if err != nil {
			require.ErrorIs(r, err, backend.ErrOutOfMemory)
			r.Log(err)
			break
		}
		all = append(all, m)
	}
	for _, m := range all {
		end := windowOf(backendtest.Whole(m), size-r.info.Alignment, 4)
		r.ok(r.queue.Fill(end, 4, []byte{1}))
		r.ok(r.queue.Launch(backendtest.Add(add, end, end, 0x01010101)))
		assert.Equal(r, []byte{2, 2, 2, 2}, r.read(end, 4))
	}
	for _, m := range all {
		r.ok(r.Free(m))
	}
	return len(all)
}

func TestAllocStopsAtTheMemoryOfADriverThatOvercommits(t *testing.T) {
	ordinal := poclOrdinal(t)
	if inOwnProcess(t, "POCL_MEMORY_LIMIT=1") {
		r := open(t, ordinal)
		assert.Equal(t, 4, r.exhaust(256<<20))
		assert.Equal(t, 4, r.exhaust(256<<20), "freed memory counts no longer")
	}
}

func TestAFullGPUFailsInAlloc(t *testing.T) {
	info := gpu(t)
	if !gpuRequired() {
		t.Skip("it fills the card, so it runs only with GPUYARD_TEST_GPU=1")
	}
	assert.Positive(t, open(t, chosen(t)).exhaust(info.Memory/16/info.Alignment*info.Alignment))
}

func TestSizesAndOffsetsPassFourGibibytes(t *testing.T) {
	const size = 5 << 30
	if gpu(t).MaxAllocation < size {
		t.Skip("the GPU is too small")
	}
	r := open(t, chosen(t))
	slab := r.zeroes(size)
	far := slab
	far.Offset = size - 8
	r.ok(r.queue.Fill(slab, size, []byte{1}))
	r.ok(r.queue.Fill(far, 4, []byte{2}))
	r.ok(r.queue.Copy(slab, far, backend.Linear(8)))
	assert.Equal(t, []byte{2, 2, 2, 2, 1, 1, 1, 1, 1}, r.read(slab, 9))
	last := windowOf(slab, size-4096, 4096)
	assert.Equal(t, []byte{2, 2, 2, 2, 1, 1, 1, 1}, r.read(last, 4096)[4088:])

	// So do the origins of boxes, on the device and to and from the host.
	pinned, err := r.AllocPinned(4096)
	r.ok(err)
	r.afterWork(func() error { return r.Free(pinned) })
	host, before := backendtest.Whole(pinned), windowOf(slab, size-8192, 4096)
	pitch := backend.Pitch{Row: 4, Plane: 8}
	box := backend.Box{Width: 2, Rows: 2, Planes: 1, Dst: pitch, Src: pitch}
	copy(host.Bytes(8), []byte{3, 4, 0, 0, 5, 6, 0, 0})
	r.ok(r.queue.Copy(before, host, box))
	r.ok(r.queue.Copy(last, before, box))
	r.ok(r.queue.Launch(backendtest.Add(r.kernel("add"), last, last, 0x01010101)))
	r.ok(r.queue.Copy(host, last, box))
	assert.Equal(t, []byte{4, 5, 2, 2, 6, 7, 2, 2}, r.read(last, 8))
	assert.Equal(t, []byte{4, 5, 0, 0, 6, 7, 0, 0}, host.Bytes(8))
}

func TestABufferThatCannotBeBackedFailsInAlloc(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	for _, status := range []int64{-4, -5} {
		double.fail("clEnqueueMigrateMemObjects", status)
		_, err := r.Alloc(4096)
		assert.ErrorIs(t, err, backend.ErrOutOfMemory)
	}
	assert.Equal(t, double.calls("clCreateBuffer"), double.calls("clReleaseMemObject"))
	assert.Zero(t, r.device.used.Load())
}

func TestAKernelRefusesPinnedMemory(t *testing.T) {
	r := open(t, chosen(t))
	add, data := r.kernel("add"), r.zeroes(4096)
	pinned, err := r.AllocPinned(4096)
	r.ok(err)
	r.later(func() error { return r.Free(pinned) })
	assert.ErrorIs(t, r.queue.Launch(backendtest.Add(add, data, backendtest.Whole(pinned), 1)), backend.ErrRefused)

	r.ok(r.queue.Launch(backendtest.Add(add, data, data, 0x01010101)))
	assert.Equal(t, []byte{1, 1, 1, 1}, r.read(data, 4), "a refusal leaves no argument taken as set")
}

func TestSubBuffersAreReusedBoundedAndDroppedAtFree(t *testing.T) {
	double, r := interpose(t), open(t, poclOrdinal(t))
	live := func() int { return double.calls("clCreateSubBuffer") - double.calls("clReleaseMemObject") }
	const windows = maxWindows + 100
	slab, err := r.Alloc(windows * r.info.Alignment)
	r.ok(err)
	nth := func(i int64) backend.Ref { return windowOf(backendtest.Whole(slab), i*r.info.Alignment, 1) }
	_, release, err := r.Expose(nth(0))
	r.ok(err)
	r.ok(r.queue.Fill(nth(0), 1, []byte{0}))
	assert.Equal(t, 1, live())

	// The oldest leave the cache while their fills still wait.
	r.ok(r.queue.Gate())
	rescue := time.AfterFunc(5*time.Second, func() { assert.NoError(t, r.queue.OpenGate()) })
	for i := range int64(windows) {
		assert.NoError(t, r.queue.Fill(nth(i), 1, []byte{byte(i)}))
	}
	if rescue.Stop() {
		r.ok(r.queue.OpenGate())
	} else {
		t.Log("the driver blocked behind the shut gate, in a fill")
	}
	assert.Equal(t, maxWindows+1, live(), "the exposed one outlives its place in the cache")
	release()
	for i := range int64(200) {
		require.Equal(t, []byte{byte(i)}, r.read(nth(i), 1))
	}
	r.ok(r.Free(slab))
	assert.Equal(t, -1, live(), "the slab is released too")
}

func TestEvictionRacesSafelyWithLaunches(t *testing.T) {
	const goroutines, each = 4, maxWindows / 3
	r := open(t, chosen(t))
	add, slab := r.kernel("add"), r.zeroes(goroutines*each*r.info.Alignment)
	r.ok(r.queue.Finish())
	var group sync.WaitGroup
	for g := range int64(goroutines) {
		q, err := r.NewQueue(0)
		r.ok(err)
		r.later(q.Close)
		group.Go(func() {
			for i := range int64(2 * each) {
				own := windowOf(slab, (g*each+i%each)*r.info.Alignment, 4)
				assert.NoError(t, q.Launch(backendtest.Add(add, own, own, 0x01010101)))
			}
			assert.NoError(t, q.Finish())
		})
	}
	group.Wait()
	assert.Equal(t, 4*goroutines*each, bytes.Count(r.read(slab, int(slab.Size)), []byte{2}))
}

func TestABoxThatTheDriverRefusesIsCopiedByRows(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	double.fail("clEnqueueWriteBufferRect", -30)
	pinned, err := r.AllocPinned(4)
	r.ok(err)
	r.afterWork(func() error { return r.Free(pinned) })
	from, to := backendtest.Whole(pinned), r.zeroes(8)
	copy(from.Bytes(4), []byte{1, 2, 3, 4})
	r.ok(r.queue.Copy(to, from, backend.Box{
		Width: 1, Rows: 2, Planes: 2, Dst: backend.Pitch{Row: 2, Plane: 4}, Src: backend.Pitch{Row: 1, Plane: 2},
	}))
	assert.Equal(t, []byte{1, 0, 2, 0, 3, 0, 4, 0}, r.read(to, 8))
}
