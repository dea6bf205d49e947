//go:build cgo && unix

package opencl

/*
#include "api.h"

static result create_queue(cl_context context, cl_device_id device, cl_bitfield flags) {
	CREATE(clCreateCommandQueue, context, device, flags);
}

static result create_ranked_queue(cl_context context, cl_device_id device, cl_bitfield flags, cl_bitfield priority) {
	cl_bitfield properties[] = {CL_QUEUE_PROPERTIES, flags, CL_QUEUE_PRIORITY_KHR, priority, 0};
	CREATE(clCreateCommandQueueWithProperties, context, device, properties);
}

static cl_int finish(cl_command_queue queue) { return cl.clFinish(queue); }

static cl_int release_queue(cl_command_queue queue) { return cl.clReleaseCommandQueue(queue); }
*/
import "C"

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

// untimedRun is how many commands in a row go untimed before a queue stops profiling.
const untimedRun = 1024

type queue struct {
	context          *context
	priority         int
	plain, profiling C.cl_command_queue // the second is made at the first timed command
	needsWitness     bool               // it is adopted, and does not profile
	witness          C.cl_command_queue // then follows it to time its markers, from the first timed command on
	nextTimer        backend.Timer
	untimed          int
	ownLaunch        backend.Launch // kept for its storage
	constants        constantCopies // nil until a launch needs one

	mu      sync.Mutex
	current C.cl_command_queue // one of the two; commands read it unlocked, since only they change it
	lent    int                // calls of Do in progress, during which current stays
	loans   int                // counts the starts and ends of those calls
	gates   []C.cl_event       // shut, oldest first
}

func (c *context) createQueue(priority int, flags C.cl_bitfield) (C.cl_command_queue, error) {
	if priority == 0 || !c.device.priorities {
		r := C.create_queue(c.handle, c.device.id, flags)
		return r.handle, check("clCreateCommandQueue", r.status)
	}
	rank := C.cl_bitfield(C.CL_QUEUE_PRIORITY_HIGH_KHR)
	if priority < 0 {
		rank = C.CL_QUEUE_PRIORITY_LOW_KHR
	}
	r := C.create_ranked_queue(c.handle, c.device.id, flags, rank)
	return r.handle, check(queuesWithProperties, r.status)
}

// finishQueue and releaseQueue pass over a queue that was never made.
func finishQueue(handle C.cl_command_queue) error {
	if handle == 0 {
		return nil
	}
	return check("clFinish", C.finish(handle))
}

func (c *context) releaseQueue(handle C.cl_command_queue) error {
	if handle == 0 {
		return nil
	}
	return c.release(func() error { return check("clReleaseCommandQueue", C.release_queue(handle)) })
}

func (c *context) NewQueue(priority int) (backend.Queue, error) {
	handle, err := c.createQueue(priority, 0)
	if err != nil {
		return nil, err
	}
	return &queue{context: c, priority: priority, plain: handle, current: handle}, nil
}

// begin starts every command. It sets current, and gives the command's timer or nil.
func (q *queue) begin() (*timer, error) {
	if q.nextTimer == 0 {
		if q.current == q.plain {
			return nil, nil
		}
		if q.untimed++; q.untimed < untimedRun {
			return nil, nil
		}
		return nil, q.moveTo(q.plain)
	}
	t := timerOf(q.nextTimer)
	q.nextTimer, q.untimed = 0, 0
	t.restart()
	if q.needsWitness && q.witness == 0 {
		var err error
		q.witness, err = q.context.createQueue(0, C.CL_QUEUE_PROFILING_ENABLE)
		return t, err
	}
	if q.profiling == 0 {
		handle, err := q.context.createQueue(q.priority, C.CL_QUEUE_PROFILING_ENABLE)
		if err != nil {
			return nil, err
		}
		q.profiling = handle
	}
	return t, q.moveTo(q.profiling)
}

// moveTo sends later commands to the other of the driver's queues, behind all that went to this one.
func (q *queue) moveTo(next C.cl_command_queue) error {
	if next == q.current {
		return nil
	}
	q.mu.Lock()
	lent, loans := q.lent, q.loans
	q.mu.Unlock()
	if lent > 0 {
		return nil
	}
	// The driver may block behind a gate, so the lock that OpenGate needs is not held.
	var handOver event
	if err := handOver.record(q.current, q.context.device.markersWaitForAll); err != nil {
		return err
	}
	err := cmp.Or(holdUntil(next, handOver.handle), releaseEvent(handOver.handle))
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil && q.loans == loans { // else foreign work may lie behind the marker
		q.current = next
	}
	return err
}

func (c *context) IsCurrent() bool { return false }

func (q *queue) Capturable() backend.Capturable { return nil }

// Detach is Finish, since an adopted queue is retained and so cannot be gone.
func (q *queue) Detach() error { return q.Finish() }

func (q *queue) Do(f func(backend.Native) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle := q.lend(1)
	defer q.lend(-1)
	c := q.context
	return f(backend.Native{Context: uintptr(c.handle), Device: uintptr(c.device.id), Queue: uintptr(handle)})
}

func (q *queue) lend(change int) C.cl_command_queue {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lent += change
	q.loans++
	return q.current
}

func (q *queue) Finish() error {
	return cmp.Or(finishQueue(q.plain), finishQueue(q.profiling), finishQueue(q.witness))
}

func (q *queue) Close() error {
	var err error
	for len(q.gates) > 0 { // a queue that has failed can be idle with gates shut
		err = cmp.Or(err, q.OpenGate())
	}
	c := q.context
	c.constants.put(q.constants)
	return cmp.Or(err, c.releaseQueue(q.plain), c.releaseQueue(q.profiling), c.releaseQueue(q.witness))
}
