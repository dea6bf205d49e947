//go:build cgo && unix

package opencl

// A gate is a user event that a queue waits for. OpenCL leaves it undefined to release any object but an event while a
// command waits for a user event, so releases are put off until none of the context's gates is shut.

/*
#include "api.h"

static result create_gate(cl_context context) { CREATE(clCreateUserEvent, context); }

// Any status but this one can abort PoCL.
static cl_int open_gate(cl_event gate) {
	cl_int status = cl.clSetUserEventStatus(gate, CL_COMPLETE);
	cl.clReleaseEvent(gate);
	return status;
}
*/
import "C"

import (
	"slices"
	"sync"
)

// shutGates counts the gates of all a context's queues, and keeps the releases that wait for them.
type shutGates struct {
	// mu guards the fields. It is also held during a release, so that no gate is shut in the middle of one.
	mu       sync.Mutex
	count    int
	releases []func() error // oldest first
}

// release calls f, which releases objects of the driver: now if no gate is shut, or else when the last one opens. F
// must not call release itself.
func (c *context) release(f func() error) error {
	g := &c.gates
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.count == 0 {
		return f()
	}
	g.releases = append(g.releases, f)
	return nil
}

func (c *context) createGate() (C.cl_event, error) {
	c.gates.mu.Lock()
	defer c.gates.mu.Unlock()
	gate := C.create_gate(c.handle)
	if gate.status == C.CL_SUCCESS {
		c.gates.count++
	}
	return gate.handle, check("clCreateUserEvent", gate.status)
}

func (c *context) openGate(gate C.cl_event) error {
	// The driver may run the commands behind the gate during this call, so no lock is held.
	status := C.open_gate(gate)
	g := &c.gates
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.count--; g.count == 0 {
		for _, release := range g.releases {
			_ = release() // it fails only on a lost context, which the next command reports
		}
		g.releases = nil
	}
	return check("clSetUserEventStatus", status)
}

func (q *queue) Gate() error {
	gate, err := q.context.createGate()
	if err != nil {
		q.nextTimer = 0
		return err
	}
	if err := q.hold(gate); err != nil {
		_ = q.context.openGate(gate) // the first error is the cause
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gates = append(q.gates, gate)
	return nil
}

func (q *queue) OpenGate() error {
	q.mu.Lock()
	if len(q.gates) == 0 {
		q.mu.Unlock()
		return refusal("open a gate", "no gate is shut")
	}
	gate := q.gates[0]
	q.gates = slices.Delete(q.gates, 0, 1)
	q.mu.Unlock()
	return q.context.openGate(gate)
}
