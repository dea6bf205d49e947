package cudadouble_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
	"github.com/gpuyard/gpuyard/backend/cuda"
	"github.com/gpuyard/gpuyard/internal/testkit/cudadouble"
)

// The CUDA backend's tests show that the double takes right calls. These show that it catches wrong ones.

type device struct {
	backend.Context
	q    backend.Queue
	data backend.Ref
}

func open(t *testing.T, ordinal int) device {
	driver, err := cuda.Load()
	require.NoError(t, err)
	ctx, err := driver.Open(ordinal)
	require.NoError(t, err)
	q, err := ctx.NewQueue(0)
	require.NoError(t, err)
	m, err := ctx.Alloc(1)
	require.NoError(t, err)
	require.NoError(t, q.Write(backendtest.Whole(m), []byte{byte(ordinal)}))
	return device{ctx, q, backendtest.Whole(m)}
}

func TestAHandleOfAnotherContextOrADeadOneIsRejected(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Devices: 2}) {
		first, second := open(t, 0), open(t, 1)
		e, err := first.NewEvent()
		require.NoError(t, err)
		assert.ErrorContains(t, second.q.Record(e), "INVALID_CONTEXT")
		assert.ErrorContains(t, second.Free(first.data.Memory), "INVALID_CONTEXT")
		require.NoError(t, first.ReleaseEvent(e))
		assert.ErrorContains(t, first.q.Record(e), "INVALID_HANDLE")
	}
}

func TestWorkWhoseMemoryHasGoneFaults(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		d := open(t, 0)
		// A free would wait for the work behind the gate. Unmapping does not.
		const page = 2 << 20
		m, err := d.Reserve(page)
		require.NoError(t, err)
		require.NoError(t, errors.Join(d.Map(m, 0, page), d.q.Gate(), d.q.Fill(backendtest.Whole(m), 1, []byte{1}),
			d.Unmap(m, 0, page), d.q.OpenGate()))
		assert.ErrorContains(t, d.q.Finish(), "ILLEGAL_ADDRESS")
	}
}

func TestDroppingPeersReportSuccessAndMoveNothing(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{Devices: 2, Peers: cudadouble.PeersDrop}) {
		first, second, got := open(t, 0), open(t, 1), []byte{9}
		shared, err := first.Share(1)
		require.True(t, shared)
		require.NoError(t, errors.Join(err,
			second.q.Copy(second.data, first.data, backend.Linear(1)), second.q.Read(got, second.data)))
		assert.Equal(t, []byte{1}, got)
	}
}

func TestLeaksOutliveTheirContext(t *testing.T) {
	if cudadouble.Run(t, cudadouble.Options{}) {
		require.NoError(t, open(t, 0).Close())
		state := cudadouble.Device(0)
		assert.Equal(t, cudadouble.State{Calls: state.Calls, Live: 2, Used: 1}, state)
	}
}

func TestProbesNeverLoadARealDriver(t *testing.T) {
	assert.Panics(t, func() { cudadouble.Device(0) })
}
