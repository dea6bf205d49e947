//go:build cgo && unix

package opencl

/*
#include "api.h"

static result mark(cl_command_queue queue) {
	result r = {0};
	r.status = cl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &r.handle);
	return r;
}

// Without the flush, whoever polls or waits for the event might do so for ever.
static result record(cl_command_queue queue, cl_event previous, int as_barrier) {
	result r = {0};
	r.status = (as_barrier ? cl.clEnqueueBarrierWithWaitList : cl.clEnqueueMarkerWithWaitList)(queue, 0, NULL, &r.handle);
	if (r.status) return r;
	r.status = cl.clFlush(queue);
	cl_event unwanted = r.status ? r.handle : previous;
	if (unwanted) cl.clReleaseEvent(unwanted);
	return r;
}

static cl_int hold_until(cl_command_queue queue, cl_event event) {
	return cl.clEnqueueBarrierWithWaitList(queue, 1, &event, NULL);
}

// Positive while the command is pending, and negative if it or the query failed.
static cl_int event_status(cl_event event) {
	cl_int state = 0;
	cl_int status = cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
	return status ? status : state;
}

static cl_int await_event(cl_event event) { return cl.clWaitForEvents(1, &event); }

static cl_int release_event(cl_event event) { return cl.clReleaseEvent(event); }
*/
import "C"

import (
	"cmp"
	"runtime/cgo"

	"github.com/gpuyard/gpuyard/backend"
)

const markerCall = "clEnqueueMarkerWithWaitList"

// event holds the marker that it was last recorded as, since OpenCL's own events are used once.
type event struct{ handle C.cl_event }

func eventOf(e backend.Event) *event { return cgo.Handle(e).Value().(*event) }

// record may use a barrier, which on a queue that runs in order means what a marker does, but has no true times.
func (e *event) record(queue C.cl_command_queue, barrier bool) error {
	call, asBarrier := markerCall, C.int(0)
	if barrier {
		call, asBarrier = "clEnqueueBarrierWithWaitList", 1
	}
	r := C.record(queue, e.handle, asBarrier)
	if r.status != C.CL_SUCCESS {
		return check(call+" and clFlush", r.status)
	}
	e.handle = r.handle
	return nil
}

// holdUntil, pollEvent and releaseEvent take 0 for an event that is complete.
func holdUntil(queue C.cl_command_queue, handle C.cl_event) error {
	if handle == 0 {
		return nil
	}
	return check("clEnqueueBarrierWithWaitList", C.hold_until(queue, handle))
}

func pollEvent(handle C.cl_event) (bool, error) {
	if handle == 0 {
		return true, nil
	}
	status := C.event_status(handle)
	if status < 0 {
		return false, statusError("a command on the device", int(status), nil)
	}
	return status == C.CL_COMPLETE, nil
}

func releaseEvent(handle C.cl_event) error {
	if handle == 0 {
		return nil
	}
	return check("clReleaseEvent", C.release_event(handle))
}

func (c *context) NewEvent() (backend.Event, error) {
	return backend.Event(cgo.NewHandle(&event{})), nil
}

func (c *context) Poll(e backend.Event) (bool, error) { return pollEvent(eventOf(e).handle) }

func (c *context) Await(e backend.Event) error {
	handle := eventOf(e).handle
	if handle == 0 {
		return nil
	}
	status := C.await_event(handle)
	if status == C.CL_SUCCESS {
		return nil
	}
	_, cause := pollEvent(handle) // the wait tells only that something failed
	return cmp.Or(cause, check("clWaitForEvents", status))
}

func (c *context) ReleaseEvent(e backend.Event) error {
	defer cgo.Handle(e).Delete()
	return releaseEvent(eventOf(e).handle)
}

// stamp gives a timer the moment at which the queue reaches this point.
func (q *queue) stamp(t *timer) error {
	if t == nil {
		return nil
	}
	if q.witness == 0 {
		return t.note(markerCall, C.mark(q.current))
	}
	// Recording flushes both queues.
	var reached, seen event
	err := reached.record(q.current, q.context.device.markersWaitForAll)
	if err == nil {
		err = cmp.Or(holdUntil(q.witness, reached.handle), releaseEvent(reached.handle))
	}
	if err == nil {
		err = seen.record(q.witness, false)
	}
	if err != nil {
		return err
	}
	return t.note(markerCall, C.result{handle: seen.handle})
}

func (q *queue) Record(e backend.Event) error {
	t, err := q.begin()
	if err == nil {
		err = q.stamp(t)
	}
	if err != nil {
		return err
	}
	return eventOf(e).record(q.current, q.context.device.markersWaitForAll)
}

func (q *queue) Wait(e backend.Event) error { return q.hold(eventOf(e).handle) }

// hold is timed between markers, because a barrier's own times leave out the waiting.
func (q *queue) hold(until C.cl_event) error {
	t, err := q.begin()
	if err == nil {
		err = q.stamp(t)
	}
	if err == nil {
		err = holdUntil(q.current, until)
	}
	if err != nil {
		return err
	}
	return partial(q.stamp(t))
}
