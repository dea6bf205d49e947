package devmgr

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/timeline"
)

var errNotCapturable = invalid("a capture takes only allocations, launches, fills of device memory, and copies that " +
	"do not pass through the CPU")

// capture is the sink of a stand-in queue. It builds a graph of the commands that it is given.
type capture struct {
	// mu guards the fields below, and the graph until the capture ends. It is taken before the pool's locks.
	mu    sync.Mutex
	graph *Graph
	ended bool
	held  map[bufpool.Handle]bool
}

// Capture calls record with a stand-in for q, and returns what was submitted to it as a graph. Nothing runs. The
// stand-in takes Alloc, Launch, Fill, Copy and CopyBox, and no commands after record returns; values are captured as
// they are now, and buffers' contents as they are at each replay. The caller closes the graph.
func (q *Queue) Capture(record func(q *Queue) error) (*Graph, error) {
	g, err := q.capture(record)
	return g, q.wrap("Capture", err)
}

func (q *Queue) capture(record func(q *Queue) error) (kept *Graph, err error) {
	if err := q.running(); err != nil {
		return nil, err
	}
	if record == nil {
		return nil, invalid("the function is nil")
	}
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	d := q.device
	g := &Graph{device: d}
	c := &capture{graph: g, held: map[bufpool.Handle]bool{}}
	defer func() {
		if c.end(); kept == nil {
			_ = g.close() // the error or the panic that led here matters more
		}
	}()
	standIn := *q
	standIn.sink = c
	if err := record(&standIn); err != nil {
		return nil, err
	}
	if c.end(); d.plan.Info.Graphs && len(g.commands) != 0 {
		// The driver captures on a queue of ours, so that the user's stays free for other goroutines.
		if err := d.service.lend(g.buildNative); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.graphs[g] = struct{}{}
	return g, nil
}

func (c *capture) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
}

func (c *capture) submit(given *command) error {
	defer given.recycle()
	if given.op.onHost() {
		return errNotCapturable
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return fmt.Errorf("the capture has ended: %w", ErrClosed)
	}
	kept := given.clone()
	for i, o := range kept.operands {
		place, err := c.hold(o.handle)
		if err != nil {
			return err
		}
		kept.locate(i, &place)
	}
	c.graph.commands = append(c.graph.commands, kept)
	return nil
}

// hold refuses a buffer that is freed, and has the graph hold one that is new to it.
func (c *capture) hold(h bufpool.Handle) (bufpool.Place, error) {
	if c.held[h] {
		return h.Place()
	}
	hold, place, err := h.Hold()
	if err == nil {
		c.held[h] = true
		c.graph.holds, c.graph.handles = append(c.graph.holds, hold), append(c.graph.handles, h)
	}
	return place, err
}

func (c *capture) addAccesses(accesses []race.Access) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.graph.accesses = append(c.graph.accesses, accesses...)
	}
}

// A graph is one queue's commands, so it has no steps that another could name or wait for.
func (c *capture) latest() bufpool.Mark                      { return bufpool.Mark{} }
func (c *capture) follow(bufpool.Mark, timeline.Cause) error { return errNotCapturable }

// buildNative has the driver make a graph of the commands.
func (g *Graph) buildNative(r *runner) error {
	if _, err := r.stream.Begin(); err != nil {
		return err
	}
	native := r.stream.Native()
	err := native.BeginCapture()
	if err != nil {
		return r.stream.End(err)
	}
	for i := 0; i < len(g.commands) && err == nil; i++ {
		err = g.commands[i].issue(native)
	}
	var endErr error
	g.native, endErr = native.EndCapture()
	return r.stream.End(errors.Join(err, endErr))
}
