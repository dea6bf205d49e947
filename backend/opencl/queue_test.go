//go:build cgo && linux

package opencl

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/backend/backendtest"
)

func TestRecordFlushesItsMarker(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	double.replace("noted", "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList", "clFlush")
	for _, timer := range []backend.Timer{0, r.timer()} {
		double.number("markers_not_flushed").Store(1)
		r.queue.Time(timer)
		r.ok(r.queue.Record(r.event()))
		assert.Zero(t, double.number("markers_not_flushed").Load())
	}
	r.ok(r.queue.Finish())
}

func TestAFailedCommandIsAnErrorOfItsEventAndTimer(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	e, timer := r.event(), r.timer()
	r.queue.Time(timer)
	r.ok(r.queue.Record(e))
	r.ok(r.queue.Finish())
	double.replace("failed", "clGetEventInfo")
	double.fail("clWaitForEvents", -14)
	_, err := r.Poll(e)
	assert.ErrorContains(t, err, "CL_OUT_OF_RESOURCES")
	assert.ErrorContains(t, r.Await(e), "CL_OUT_OF_RESOURCES")
	_, _, _, err = r.ReadTimer(timer)
	assert.ErrorContains(t, err, "CL_OUT_OF_RESOURCES")
}

func TestOnlyStatusesThatChangedNothingAreRefusals(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	data := r.zeroes(4)
	for status, refused := range map[int64]bool{-30: true, -54: true, -4: false, -5: false, -36: false, -9999: false} {
		double.fail("clEnqueueFillBuffer", status)
		var failed *backend.Error
		require.ErrorAs(t, r.queue.Fill(data, 4, []byte{1}), &failed)
		assert.EqualValues(t, status, failed.Code)
		if refused {
			assert.ErrorIs(t, failed, backend.ErrRefused)
		} else {
			assert.NotErrorIs(t, failed, backend.ErrRefused)
		}
	}
}

func TestPrioritiesReachADriverThatHasThem(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	double.replace("noted", queuesWithProperties)
	defer func(had bool) { r.device.priorities = had }(r.device.priorities)
	r.device.priorities = true
	const high, low = 1, 4
	for priority, want := range map[int]int64{1: high, 1000: high, -1: low, 0: 0} {
		double.number("asked_priority").Store(0)
		q, err := r.NewQueue(priority)
		r.ok(err)
		r.ok(q.Close())
		assert.Equal(t, want, double.number("asked_priority").Load())
	}
}

func (r *rig) native() (handle uintptr) {
	r.ok(r.queue.Do(func(n backend.Native) error { handle = n.Queue; return nil }))
	return handle
}

func (r *rig) span(t backend.Timer) (start, end time.Duration) {
	r.ok(r.queue.Finish())
	r.ok(finishQueue(r.clock.queue))
	start, end, done, err := r.ReadTimer(t)
	r.ok(err)
	require.True(r, done)
	return start, end
}

func TestAQueueProfilesOnlyWhileItIsTimedAndKeepsItsOrder(t *testing.T) {
	double, r := interpose(t), open(t, chosen(t))
	double.replace("noted", "clEnqueueNDRangeKernel")
	double.number("launches_with_events").Store(0)
	data, timer, plain := r.zeroes(4), r.timer(), r.native()
	l := backendtest.Add(r.kernel("add"), data, data, 1)
	for range 3 {
		r.queue.Time(timer)
		r.ok(r.queue.Launch(l))
		assert.NotEqual(t, plain, r.native())
		for range untimedRun {
			r.ok(r.queue.Launch(l))
		}
		assert.Equal(t, plain, r.native())
	}
	assert.EqualValues(t, 3*(1+untimedRun), binary.NativeEndian.Uint32(r.read(data, 4)))
	if !r.device.takesTurns {
		assert.EqualValues(t, 3, double.number("launches_with_events").Load())
	}
}

func TestTheQueueThatDoLendsStaysUntilItReturns(t *testing.T) {
	r := open(t, chosen(t))
	data, timer := r.zeroes(4), r.timer()
	before := backend.Now()
	r.ok(r.queue.Do(func(n backend.Native) error {
		r.queue.Time(timer)
		r.ok(r.queue.Fill(data, 4, []byte{1}))
		assert.Equal(t, n.Queue, r.native())
		return nil
	}))
	start, end := r.span(timer)
	assert.Equal(t, start, end)
	assert.GreaterOrEqual(t, start, before)
}

func TestTheClockDistrustsAnImpossibleTimeOfQueuing(t *testing.T) {
	p := probe{before: 100, after: 110}
	assert.EqualValues(t, 105-5000, p.offset(5000, 5030, 200))
	for _, queued := range []time.Duration{0, 4000, 6000} {
		assert.EqualValues(t, 110-5030, p.offset(queued, 5030, 200))
	}
}

func TestAClockThatStandsStillIsNoClock(t *testing.T) {
	last := reading{device: time.Hour, host: time.Second}
	assert.True(t, last.runsAfter(reading{}))
	assert.True(t, reading{time.Hour, last.host + time.Millisecond}.runsAfter(last), "it may be coarse")
	assert.False(t, reading{time.Hour, 2 * time.Second}.runsAfter(last))
}

func TestEverythingMadeIsReleased(t *testing.T) {
	double := interpose(t)
	barriers := double.number("barriers_with_events")
	barriers.Store(0)
	t.Run("work", func(t *testing.T) {
		r := open(t, chosen(t))
		data, e, timer := r.zeroes(4), r.event(), r.timer()
		l := backendtest.Add(r.kernel("add"), data, data, 1)
		for range 3 {
			r.ok(r.queue.Launch(l))
			r.queue.Time(timer)
			r.ok(r.queue.Gate())
			r.ok(r.queue.OpenGate())
			r.ok(r.queue.Record(e))
		}
		r.span(timer)
		r.queue.Time(timer)
		r.ok(r.queue.Wait(e))
	})
	for release, makers := range map[string][]string{
		"clReleaseContext":      {"clCreateContext"},
		"clReleaseCommandQueue": {"clCreateCommandQueue"},
		"clReleaseMemObject":    {"clCreateBuffer", "clCreateSubBuffer"},
		"clReleaseProgram":      {"clCreateProgramWithSource"},
		"clReleaseKernel":       {"clCreateKernel"},
	} {
		assert.Equal(t, double.calls(makers...), double.calls(release), release)
	}
	events := double.calls(markerCall, "clCreateUserEvent") + int(barriers.Load()) + probesPerSync
	if load(t).(*driver).devices[chosen(t)].takesTurns {
		events += double.calls("clEnqueueNDRangeKernel")
	}
	// A turn's event is released on the driver's thread.
	assert.Eventually(t, func() bool { return events == double.calls("clReleaseEvent") }, time.Minute, time.Millisecond)
}
