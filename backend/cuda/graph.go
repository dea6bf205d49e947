//go:build cgo && linux

package cuda

/*
#cgo nocallback replay
#include "call.h"

static result create_graph(uintptr_t context) {
	ENTER(context);
	(void)TRY(cuGraphCreate, (CUgraph *)&r.value, 0);
	return r;
}

// The first replay uploads the graph. An upload on some stream now would race with a replay on another, or with the
// graph's destruction, and on a busy card kernels then fault.
static result instantiate(uintptr_t context, uintptr_t graph) {
	ENTER(context);
	(void)TRY(cuGraphInstantiateWithFlags, (CUgraphExec *)&r.value, (CUgraph)graph, 0);
	return r;
}

static result replay(command c, uintptr_t graph) {
	BEGIN(c);
	(void)TRY(cuGraphLaunch, (CUgraphExec)graph, stream);
	END(c);
	return r;
}

static result destroy_graph(uintptr_t context, uintptr_t graph, uintptr_t executable) {
	ENTER(context);
	if (stay.entered && executable) ALWAYS(cuGraphExecDestroy, (CUgraphExec)executable);
	if (stay.entered) ALWAYS(cuGraphDestroy, (CUgraph)graph);
	return r;
}
*/
import "C"

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

// graph is built node by node. Capturing a stream would give the same graph, but any thread's wait for the whole device
// would spoil it.
type graph struct {
	context *context

	mu                 sync.Mutex // the driver does not lock graphs
	handle, executable C.uintptr_t
	ends               []C.uintptr_t // the last of the driver's nodes for each of ours
	// builder is a queue that has the chain in place of a stream. The chain is in C's memory, since commands name it by
	// an integer.
	builder queue
	chain   *C.node_chain
}

func (c *context) NewGraph(nodes []backend.Node) (backend.Graph, error) {
	r := C.create_graph(c.handle)
	if err := checkCommand(r); err != nil {
		return nil, err
	}
	g := &graph{context: c, handle: r.value, chain: (*C.node_chain)(C.calloc(1, C.sizeof_node_chain))}
	g.builder.nodes = C.uintptr_t(uintptr(unsafe.Pointer(g.chain)))
	err := g.add(nodes)
	if err == nil {
		r = C.instantiate(c.handle, g.handle)
		g.executable, err = r.value, checkCommand(r)
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *graph) add(nodes []backend.Node) error {
	after := unsafe.Slice((*C.uintptr_t)(C.malloc(C.size_t(len(nodes))*C.sizeof_uintptr_t)), len(nodes))
	defer C.free(unsafe.Pointer(unsafe.SliceData(after)))

	q, chain := &g.builder, g.chain
	g.ends = make([]C.uintptr_t, len(nodes))
	for i, n := range nodes {
		var ok bool
		if q.context, ok = n.Context.(*context); !ok {
			return refused("making a graph", "a command's device is not a CUDA device")
		}
		for k, earlier := range n.After {
			after[k] = g.ends[earlier]
		}
		chain.graph, chain.after, chain.count = g.handle, &after[0], C.size_t(len(n.After))
		if err := q.submit(&n.Command); err != nil {
			return err
		}
		g.ends[i] = chain.last
	}
	return nil
}

func (g *graph) Update(node int, c *backend.Command) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.builder.context, g.chain.executable, g.chain.last = g.context, g.executable, g.ends[node]
	return g.builder.submit(c)
}

func (q *queue) submit(c *backend.Command) error {
	switch {
	case c.Foreign.Handle != 0:
		return q.launchForeign(c.Foreign)
	case c.Launch != nil:
		return q.Launch(c.Launch)
	case len(c.Pattern) != 0:
		return q.Fill(c.Dst, c.Box.Width, c.Pattern)
	default:
		return q.Copy(c.Dst, c.Src, c.Box)
	}
}

func (q *queue) Replay(made backend.Graph) error {
	command := q.next()
	g, ok := made.(*graph)
	if !ok || g.context.device != q.context.device {
		return refused("replaying", "the graph is not of this device")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return checkCommand(C.replay(command, g.executable))
}

func (g *graph) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handle == 0 {
		return nil
	}
	r := C.destroy_graph(g.context.handle, g.handle, g.executable)
	C.free(unsafe.Pointer(g.chain))
	g.handle, g.executable, g.chain = 0, 0, nil
	return check(r)
}
