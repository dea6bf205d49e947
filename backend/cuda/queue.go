//go:build cgo && linux

package cuda

/*
#include "call.h"

static result create_stream(uintptr_t context, int priority) {
	ENTER(context);
	(void)TRY(cuStreamCreateWithPriority, (CUstream *)&r.value, CU_STREAM_NON_BLOCKING, priority);
	return r;
}

static result finish_stream(uintptr_t context, uintptr_t stream) {
	ENTER(context);
	(void)TRY(cuStreamSynchronize, (CUstream)stream);
	return r;
}

static result destroy_stream(uintptr_t context, uintptr_t stream) {
	ENTER(context);
	(void)TRY(cuStreamDestroy_v2, (CUstream)stream);
	return r;
}
*/
import "C"

import (
	"math"

	"github.com/gpuyard/gpuyard/backend"
)

const highestPriority = math.MaxInt16 // beyond any device's range, to which the driver clamps it

type queue struct {
	context   *context
	stream    C.uintptr_t
	nodes     C.uintptr_t   // a node_chain, in place of the stream, while the queue builds a graph
	perThread bool          // stream is the legacy one, in place of each thread's default stream
	timer     backend.Timer // for the next command
	endOnly   C.int
	arguments []argument              // Launch's scratch
	foreign   []backend.ForeignLaunch // Intercept's
	gate      gate
}

func (c *context) NewQueue(priority int) (backend.Queue, error) {
	counter, err := c.gates.take(c)
	if err != nil {
		return nil, err
	}
	stream, err := createStream(c.handle, priority)
	if err != nil {
		c.gates.put(counter)
		return nil, err
	}
	return &queue{context: c, stream: stream, gate: gate{opened: counter}}, nil
}

func createStream(context C.uintptr_t, priority int) (C.uintptr_t, error) {
	// CUDA runs lower numbers sooner.
	r := C.create_stream(context, C.int(-min(max(priority, -highestPriority), highestPriority)))
	return r.value, check(r)
}

func destroyStream(context, stream C.uintptr_t) error {
	return check(C.destroy_stream(context, stream))
}

func (q *queue) Time(t backend.Timer) { q.timer, q.endOnly = t, 0 }

func (q *queue) TimeEnd(t backend.Timer) { q.timer, q.endOnly = t, 1 }

// next says where the next command goes, and uses up the timer.
func (q *queue) next() C.command {
	c := C.command{
		context: q.context.handle, stream: q.stream, nodes: q.nodes, timer: C.uintptr_t(q.timer), end_only: q.endOnly,
	}
	q.timer = 0
	return c
}

func (q *queue) Finish() error {
	return check(C.finish_stream(q.context.handle, q.stream))
}

func (q *queue) Close() error {
	if q.stream == 0 {
		return nil
	}
	err := destroyStream(q.context.handle, q.stream)
	q.context.gates.put(q.gate.opened)
	q.stream = 0
	return err
}
