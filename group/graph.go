package group

import (
	"slices"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/devmgr"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Graph is a step over a group that was captured once, to be replayed at little cost. It is one CUDA graph where that
// is possible, and otherwise a list of commands. Until it is closed it keeps the memory of its buffers, even of those
// that are freed.
type Graph struct {
	queues []*devmgr.Queue
	graph  *engine.Graph
}

// Capture calls f with a stand-in for the group, and returns what was submitted to it and to its queues as a graph.
// Nothing runs. The stand-ins take allocations, launches, fills and copies by any route, waits for each other, the
// calls of package ops, and those of this package that take no Go slice or context, except Do, Capture and Replay.
// Values are captured as they are now, and buffers' contents as they are at each replay. The caller closes the graph.
//
// It is an error for f to send a command to a real queue or group, since the graph would lack it. Other goroutines may
// use those meanwhile.
func (g *Group) Capture(f func(*Group) error) (*Graph, error) {
	const call = "group.Capture"
	if err := g.check(); err != nil {
		return nil, g.conclude(call, err)
	}
	if f == nil {
		return nil, wrap(call, errNilFunction)
	}
	graph, err := engine.CaptureGroup(g.cores, func(standIns []*engine.Queue) error {
		inner := &Group{cores: standIns, card: g.card, world: g.world}
		inner.sides = make([]atomic.Pointer[devmgr.Queue], len(standIns))
		for i, standIn := range standIns {
			inner.queues = append(inner.queues, engine.With(g.queues[i], standIn))
		}
		return f(inner)
	})
	if err != nil {
		if !g.cores[0].IsStandIn() {
			g.note(call, "(refused)") // see concludeCollective
		}
		return nil, wrap(call, named(g.queues[0], "Capture", err))
	}
	return &Graph{queues: g.queues, graph: graph}, nil
}

// Replay runs a graph that was captured from the same queues, while the caller goes on. It starts once the earlier work
// of every queue is complete, and the later work of every queue waits for the whole of it. It is ErrFreed if one of
// the graph's buffers has been freed, unless it was allocated on the capture's stand-ins.
func (g *Group) Replay(graph *Graph) error {
	const call = "group.Replay"
	defer g.region(call).End()
	err := g.check()
	if err == nil && (graph == nil || !slices.Equal(graph.queues, g.queues)) {
		err = errclass.Invalidf("the graph is nil or was captured from other queues")
	}
	if err == nil {
		err = g.cores[0].CheckRealCommand()
	}
	if err == nil {
		err = named(g.queues[0], "Replay", engine.ReplayGroup(g.cores, graph.graph))
	}
	return g.concludeCollective(call, err)
}

// Close waits for the graph's replays, and releases it and its hold on its buffers. Later calls return nil.
func (g *Graph) Close() error {
	if g == nil || g.graph == nil {
		return nil
	}
	return named(g.queues[0], "Graph.Close", g.graph.Close())
}
