package devmgr

import (
	"cmp"

	"github.com/gpuyard/gpuyard/internal/engine"
)

// Graph is a sequence of commands that was captured once, to be replayed at little cost: a CUDA graph, or a command
// list on the other backends. Until it is closed it keeps the memory of its buffers, even of those that are freed.
type Graph struct {
	core   *engine.Graph
	device *Device
}

// Capture calls record with a stand-in for q, and returns what was submitted to it as a graph. Nothing runs. The
// stand-in takes Alloc, Launch, Fill, Copy, CopyBox and Enqueue, and takes nothing once record has returned. Values are
// captured as they are now, and buffers' contents as they are at each replay. The caller closes the graph.
//
// It is an error for record to send a command to a real queue, since the graph would lack it. Other goroutines may use
// the real queues meanwhile.
func (q *Queue) Capture(record func(q *Queue) error) (*Graph, error) {
	if record == nil {
		return nil, q.wrap("Capture", cmp.Or(q.core().CheckReal(), invalid("the function is nil")))
	}
	core, err := q.core().Capture(func(standIn *engine.Queue) error { return record(engine.With(q, standIn)) })
	if err != nil {
		return nil, q.wrap("Capture", err)
	}
	return &Graph{core, q.device}, nil
}

// Replay runs a graph of the queue's device, while the caller goes on. It is ordered with other queues' work as one
// command would be that used all the graph's buffers. It is ErrFreed if one of those has been freed, unless it was
// allocated on the capture's stand-in.
func (q *Queue) Replay(g *Graph) error {
	if err := q.core().CheckRealCommand(); err != nil {
		return q.wrap("Replay", err)
	}
	if g == nil || g.device != q.device {
		return q.wrap("Replay", invalid("the graph is nil or was captured on another device"))
	}
	return q.wrap("Replay", q.core().Replay(g.core))
}

// Close waits for the graph's replays, and releases it and its hold on its buffers. Later calls return nil.
func (g *Graph) Close() error {
	if g == nil || g.core == nil {
		return nil
	}
	return g.device.wrap("Graph.Close", g.core.Close())
}
