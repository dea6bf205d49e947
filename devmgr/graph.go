package devmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/timeline"
)

var errNotCapturable = invalid("a capture takes only allocations, launches, fills of device memory, and copies that " +
	"do not pass through the CPU")

// Graph is a sequence of commands that was captured once, to be replayed at little cost: a CUDA graph, or a command
// list on the other backends. Until it is closed it keeps the memory of its buffers, even of those that are freed.
type Graph struct {
	device *Device

	mu       sync.Mutex
	state    graphState
	commands []*command
	uses     []use // one for each buffer
	index    map[bufpool.Handle]heldPlace
	accesses []access
	native   backend.Graph
	replays  []bufpool.Mark // the last on each queue
}

type graphState uint8

const (
	graphCapturing graphState = iota
	graphReady
	graphClosed
)

type heldPlace struct {
	hold  bufpool.Hold
	place bufpool.Place
}

// Capture calls record with a stand-in for q, and returns what was submitted to it as a graph. Nothing runs. The
// stand-in takes Alloc, Launch, Fill, Copy and CopyBox, and no commands after record returns; values are captured as
// they are now, and buffers' contents as they are at each replay. The caller closes the graph.
func (q *Queue) Capture(record func(q *Queue) error) (*Graph, error) {
	if err := q.running(); err != nil {
		return nil, q.wrap("Capture", err)
	}
	if record == nil {
		return nil, q.wrap("Capture", invalid("the function is nil"))
	}
	if err := q.enter(); err != nil {
		return nil, q.wrap("Capture", err)
	}
	defer q.leave()
	d := q.device
	g := &Graph{device: d, index: map[bufpool.Handle]heldPlace{}}
	kept := false
	defer func() {
		if !kept {
			_ = g.close() // the error that led here matters more
		}
	}()
	standIn := &Queue{device: d, name: q.name, clock: q.clock, memory: q.memory, pinned: q.pinned, capture: g}
	if err := record(standIn); err != nil {
		return nil, q.wrap("Capture", err)
	}
	if err := g.seal(); err != nil {
		return nil, q.wrap("Capture", err)
	}
	kept = true
	d.mu.Lock()
	defer d.mu.Unlock()
	d.graphs[g] = struct{}{}
	return g, nil
}

func (g *Graph) add(c *command) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state != graphCapturing {
		return fmt.Errorf("the capture has ended: %w", ErrClosed)
	}
	c = c.clone()
	for i := range c.uses {
		u := &c.uses[i]
		if _, err := u.handle.Place(); err != nil {
			return err
		}
		held, known := g.index[u.handle]
		if !known {
			var err error
			if held.hold, held.place, err = u.handle.Hold(); err != nil {
				return err
			}
			g.index[u.handle] = held
			g.uses = append(g.uses, use{window: u.window, hold: held.hold, held: true})
		}
		u.ref = u.window.ref(held.place)
	}
	g.commands = append(g.commands, c)
	return nil
}

// seal ends the capture. The driver captures on a queue of ours, so that the user's stays free for other goroutines.
func (g *Graph) seal() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state = graphReady; !g.device.plan.Info.Graphs || len(g.commands) == 0 {
		return nil
	}
	return g.device.withService(func(q *Queue) error {
		if err := q.lock(); err != nil {
			return err
		}
		err := q.native.BeginCapture()
		if err != nil {
			return q.finish(err, false)
		}
		for i := 0; i < len(g.commands) && err == nil; i++ {
			err = g.commands[i].issue(q.native)
		}
		native, endErr := q.native.EndCapture()
		g.native = native
		return q.finish(errors.Join(err, endErr), false)
	})
}

// Replay runs a graph of the queue's device, while the caller goes on.
func (q *Queue) Replay(g *Graph) error {
	if err := q.running(); err != nil {
		return q.wrap("Replay", err)
	}
	if g == nil || g.device != q.device {
		return q.wrap("Replay", invalid("the graph is nil or was captured on another device"))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch debug := q.device.manager.debug; {
	case g.state != graphReady:
		return q.wrap("Replay", fmt.Errorf("the graph is %w", ErrClosed))
	case len(g.commands) == 0:
		return nil
	case debug != nil:
		return q.wrap("Replay", debug.check(q, slices.Clone(g.accesses), func() error { return q.replay(g) }))
	}
	return q.wrap("Replay", q.replay(g))
}

func (q *Queue) replay(g *Graph) (err error) {
	if err := q.begin(g.uses); err != nil {
		return err
	}
	g.noteReplay(bufpool.Mark{Clock: q.clock, Seq: q.submitted.Load() + 1})
	for _, c := range g.commands[max(0, len(g.commands)-len(q.recent.kernels)):] {
		if c.op == opLaunch {
			q.recent.add(c.kernel)
		}
	}
	span := q.beginSpan(timeline.Span{Kind: timeline.KindReplay, Name: "replay"})
	if g.native != nil {
		err = q.native.Replay(g.native)
	} else {
		for i := 0; i < len(g.commands) && err == nil; i++ {
			if i != 0 && i == len(g.commands)-1 {
				q.extendSpan(&span)
			}
			if err = g.commands[i].issue(q.native); err != nil && i != 0 {
				err = q.fail(err) // even a refusal leaves the replay half done
			}
		}
	}
	q.endSpan(span, err)
	return q.finish(err, true)
}

func (g *Graph) noteReplay(m bufpool.Mark) {
	g.replays = slices.DeleteFunc(g.replays, func(old bufpool.Mark) bool {
		return old.Clock == m.Clock || old.Clock.Stopped()
	})
	g.replays = append(g.replays, m)
}

// Close waits for the graph's replays, and releases it and its hold on its buffers. Later calls return nil.
func (g *Graph) Close() error {
	if g == nil || g.device == nil {
		return nil
	}
	return g.device.wrap("Graph.Close", g.close())
}

func (g *Graph) close() (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == graphClosed {
		return nil
	}
	g.state = graphClosed
	if err = outlastAll(context.Background(), g.replays); g.native != nil {
		err = errors.Join(err, g.native.Close())
	}
	for _, m := range g.replays {
		g.device.manager.debug.completed(Event{queueOf(m.Clock), m.Seq})
	}
	for _, u := range g.uses {
		u.hold.Release()
		g.device.manager.debug.forgetIfFreed(u.handle)
	}
	g.commands, g.uses, g.index, g.accesses = nil, nil, nil, nil
	d := g.device
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.graphs, g)
	return err
}

func (d *Device) closeGraphs() (err error) {
	d.mu.Lock()
	graphs := slices.Collect(maps.Keys(d.graphs))
	d.mu.Unlock()
	for _, g := range graphs {
		err = errors.Join(err, g.Close())
	}
	return err
}
