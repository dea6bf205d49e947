//go:build cgo && linux

package opencl

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

func TestNothingIsReleasedUntilEveryGateIsOpen(t *testing.T) {
	double, r := interpose(t), open(t, slabDevice(t))
	src := backend.Source{Text: "kernel void first(global uint *out, constant uint *table) { *out = *table; }"}
	first, data := r.kernelOf(src, "first"), r.holding(counting(4))
	program, err := r.Build(src)
	r.ok(err)
	_, err = program.Kernel("first")
	r.ok(err)
	memory, err := r.Alloc(4096)
	r.ok(err)
	pinned, err := r.AllocPinned(4096)
	r.ok(err)
	_, endImport, err := r.Import(data.Memory.Handle, 4)
	r.ok(err)
	idle, err := r.NewQueue(0)
	r.ok(err)
	other, err := r.NewQueue(0)
	r.ok(err)
	r.later(other.Close)
	released := func() int {
		return double.calls("clReleaseMemObject", "clReleaseCommandQueue", "clReleaseKernel", "clReleaseProgram")
	}
	before := released()

	r.ok(r.queue.Gate())
	r.ok(other.Gate())
	for length := 1; length <= 2; length++ { // the second needs a larger copy of the table
		r.ok(r.queue.Launch(line(first, 1, 1, view(data, length-1, 1), view(data, 4-length, length))))
	}
	endImport()
	r.ok(r.Free(memory))
	r.ok(r.Free(pinned))
	r.ok(idle.Close())
	r.ok(program.Close())
	_, err = r.Build(backend.Source{Text: "no program"})
	assert.Error(t, err)
	r.ok(r.queue.OpenGate())
	assert.Equal(t, before, released(), "the other queue's gate is still shut")

	r.ok(other.OpenGate())
	r.ok(other.Finish())
	assert.Greater(t, released(), before)
	assert.Equal(t, []uint32{3, 2, 2, 3}, r.words(data))
}

func TestAllocOnAFullDeviceWaitsForMemoryThatWasFreedBehindAGate(t *testing.T) {
	const size = 4096
	r := open(t, chosen(t))
	memory, err := r.Alloc(size)
	r.ok(err)
	others := r.info.Memory - r.device.used.Load()
	r.device.used.Add(others)
	defer r.device.used.Add(-others)

	r.ok(r.queue.Gate())
	r.ok(r.Free(memory))
	time.AfterFunc(20*time.Millisecond, func() { assert.NoError(t, r.queue.OpenGate()) })
	memory, err = r.Alloc(size)
	r.ok(err)
	r.ok(r.queue.Fill(backendtest.Whole(memory), size, []byte{1}))
	r.ok(r.queue.Finish())
	r.ok(r.Free(memory))
}
