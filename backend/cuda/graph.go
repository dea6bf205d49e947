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
	"cmp"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

type graph struct {
	context *context

	mu     sync.Mutex // the driver does not lock graphs
	handle C.uintptr_t
}

// NewGraph captures the nodes one after another, on a queue of each of their contexts.
func (c *context) NewGraph(nodes []backend.Node) (_ backend.Graph, err error) {
	event, queues := map[backend.Context]backend.Event{}, map[backend.Context]backend.Queue{}
	nodes = append(nodes[:len(nodes):len(nodes)], backend.Node{Context: c})
	for _, n := range nodes {
		if queues[n.Context] != nil {
			continue
		}
		if queues[n.Context], err = n.Context.NewQueue(0); err != nil {
			return nil, err
		}
		defer func() { _ = queues[n.Context].Close() }()
		if event[n.Context], err = n.Context.NewEvent(); err != nil {
			return nil, err
		}
		defer func() { _ = n.Context.ReleaseEvent(event[n.Context]) }()
	}
	last, stream := backend.Context(c), queues[c].(*queue).stream
	if err := checkCommand(C.begin_capture(c.handle, stream)); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		q := queues[n.Context]
		if err == nil && n.Context != last {
			err, last = cmp.Or(queues[last].Record(event[last]), q.Wait(event[last])), n.Context
		}
		switch {
		case err != nil:
		case n.Launch != nil:
			err = q.Launch(n.Launch)
		case len(n.Pattern) != 0:
			err = q.Fill(n.Dst, n.Box.Width, n.Pattern)
		case n.Box.Width != 0:
			err = q.Copy(n.Dst, n.Src, n.Box)
		}
	}
	if err != nil {
		C.end_capture(c.handle, stream, 0)
		return nil, err
	}
	r := C.end_capture(c.handle, stream, 1)
	if err := checkCommand(r); err != nil {
		return nil, err
	}
	return &graph{context: c, handle: r.value}, nil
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
