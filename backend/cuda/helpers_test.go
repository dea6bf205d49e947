//go:build cgo && linux

package cuda_test

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

const page = 2 << 20

// gpu is the real driver.
func gpu(t testing.TB) backend.Driver {
	t.Helper()
	driver, err := cuda.Load()
	if err != nil && os.Getenv("GPUYARD_TEST_GPU") != "1" {
		t.Skipf("no GPU: %v", err)
	}
	require.NoError(t, err)
	return driver
}

func load(t testing.TB) backend.Driver {
	t.Helper()
	driver, err := cuda.Load()
	require.NoError(t, err)
	return driver
}

// onBoth runs a check on the double and on a real GPU.
func onBoth(t *testing.T, options cudadouble.Options, check func(*testing.T, *rig)) {
	t.Run("double", func(t *testing.T) {
		if cudadouble.Run(t, options) {
			check(t, open(t, load(t), 0))
		}
	})
	t.Run("GPU", func(t *testing.T) { check(t, open(t, gpu(t), 0)) })
}

func requireReleased(t *testing.T, ordinals ...int) {
	t.Helper()
	for _, ordinal := range ordinals {
		state := cudadouble.Device(ordinal)
		require.Equal(t, cudadouble.State{Calls: state.Calls}, state, "device %d", ordinal)
	}
}

// rig is an open device with a queue. What it makes is released when the test ends.
type rig struct {
	backend.Context
	t    testing.TB
	info backend.DeviceInfo
	q    backend.Queue
}

func open(t testing.TB, driver backend.Driver, ordinal int) *rig {
	t.Helper()
	ctx, err := driver.Open(ordinal)
	require.NoError(t, err)
	r := &rig{Context: ctx, t: t, info: driver.Devices()[ordinal]}
	r.later(ctx.Close)
	r.q, err = ctx.NewQueue(0)
	r.ok(err)
	r.later(r.q.Close)
	return r
}

// in is the rig for a subtest.
func (r *rig) in(t testing.TB) *rig { return &rig{Context: r.Context, t: t, info: r.info, q: r.q} }

func (r *rig) ok(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

func (r *rig) later(release func() error) { r.t.Cleanup(func() { r.ok(release()) }) }

func (r *rig) memory(alloc func(int64) (*backend.Memory, error), size int64) backend.Ref {
	r.t.Helper()
	m, err := alloc(size)
	r.ok(err)
	r.later(func() error { return r.Free(m) })
	return backendtest.Whole(m)
}

// mapped is a reserved range with memory behind all of it.
func (r *rig) mapped(size int64) backend.Ref {
	r.t.Helper()
	span := r.memory(r.Reserve, size)
	for at := int64(0); at < size; at += r.info.PageSize {
		r.ok(r.Map(span.Memory, at, r.info.PageSize))
	}
	r.later(func() error { return r.Unmap(span.Memory, 0, size) })
	return span
}

func (r *rig) kernel(name string) backend.Kernel {
	r.t.Helper()
	program, err := r.Build(backendtest.Source(backend.CUDA))
	r.ok(err)
	r.later(program.Close)
	k, err := program.Kernel(name)
	r.ok(err)
	return k
}

func (r *rig) read(from backend.Ref, size int64) []byte {
	r.t.Helper()
	got := make([]byte, size)
	r.ok(r.q.Read(got, from))
	return got
}

func at(r backend.Ref, offset int64) backend.Ref {
	r.Offset = offset
	return r
}

func word(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
