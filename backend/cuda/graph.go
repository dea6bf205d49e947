//go:build cgo && linux

package cuda

/*
#cgo nocallback replay
#include "call.h"

// Relaxed mode lets the capture end on another thread, and leaves other threads free to allocate meanwhile.
static result begin_capture(uintptr_t context, uintptr_t stream) {
	ENTER(context);
	(void)TRY(cuStreamBeginCapture_v2, (CUstream)stream, CU_STREAM_CAPTURE_MODE_RELAXED);
	return r;
}

// The first replay uploads the graph. An upload on this stream would race with a replay on another, or with the graph's
// destruction, and on a busy card kernels then fault.
static result end_capture(uintptr_t context, uintptr_t stream, int keep) {
	ENTER(context);
	CUgraph graph = NULL;
	CUgraphExec ready = NULL;
	if (TRY(cuStreamEndCapture, (CUstream)stream, &graph) && keep)
		(void)TRY(cuGraphInstantiateWithFlags, &ready, graph, 0);
	if (graph) ALWAYS(cuGraphDestroy, graph);
	r.value = (uintptr_t)ready;
	return r;
}

static result replay(command c, uintptr_t graph) {
	BEGIN(c);
	(void)TRY(cuGraphLaunch, (CUgraphExec)graph, stream);
	END(c);
	return r;
}

static result destroy_graph(uintptr_t context, uintptr_t graph) {
	ENTER(context);
	(void)TRY(cuGraphExecDestroy, (CUgraphExec)graph);
	return r;
}
*/
import "C"

import (
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

type graph struct {
	context *context

	mu     sync.Mutex // the driver does not lock graphs
	handle C.uintptr_t
}

func (q *queue) BeginCapture() error {
	if q.capturing {
		return refused("beginning a capture", "the queue is capturing already")
	}
	r := C.begin_capture(q.context.handle, q.stream)
	q.capturing = r.code == 0
	return checkCommand(r)
}

func (q *queue) EndCapture() (backend.Graph, error) {
	if !q.capturing {
		return nil, refused("ending a capture", "the queue is not capturing")
	}
	q.capturing = false
	r := C.end_capture(q.context.handle, q.stream, 1)
	if err := checkCommand(r); err != nil {
		return nil, err
	}
	return &graph{context: q.context, handle: r.value}, nil
}

// abandonCapture is for draining and closing, which the driver refuses during a capture.
func (q *queue) abandonCapture() {
	if q.capturing {
		q.capturing = false
		C.end_capture(q.context.handle, q.stream, 0) // it ends even if it fails, and nobody wants its graph
	}
}

func (q *queue) Replay(captured backend.Graph) error {
	command := q.next()
	g, ok := captured.(*graph)
	if !ok {
		return refused("replaying", "the graph is not a CUDA graph")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return checkCommand(C.replay(command, g.handle))
}

func (g *graph) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handle == 0 {
		return nil
	}
	r := C.destroy_graph(g.context.handle, g.handle)
	g.handle = 0
	return check(r)
}
