package devmgr

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/timeline"
)

var (
	errNotCapturable = invalid("a capture takes only allocations, launches, fills and copies; that of a group also " +
		"takes waits between its queues, and fills and copies that pass through the CPU")
	errOutsideCapture = invalid("a stand-in and a queue outside its capture cannot wait for each other")
	errCaptureEnded   = fmt.Errorf("the capture has ended: %w", ErrClosed)
)

// capture builds a graph of the steps that its stand-in queues are given.
type capture struct {
	// ofGroup allows several branches, and work for the CPU. The graph of one queue must run on any other.
	ofGroup bool
	// races finds races between the branches. It is nil unless the configuration asks for debugging.
	races *race.Checker

	// mu guards the fields below and those of the branches, and the graph until the capture ends. It is taken before
	// the pool's locks.
	mu       sync.Mutex
	graph    *Graph
	branches []*branch
	held     map[bufpool.Handle]bool
	ended    bool
	failure  error // of a call that left only some of its steps
}

// branch is the sink that stands in for one runner. It has a clock of its own, so that marks can name its steps.
type branch struct {
	capture *capture
	index   int
	runner  *runner
	clock   *progress.Clock
	steps   []int // their places in the graph
}

// Capture calls record with a stand-in for q, and returns what was submitted to it as a graph. Nothing runs. The
// stand-in takes Alloc, Launch, Fill, Copy and CopyBox, and no commands after record returns; values are captured as
// they are now, and buffers' contents as they are at each replay. The caller closes the graph.
//
// A command that record sends to a real queue runs at once, and is no part of the graph. The debug setting warns of it.
func (q *Queue) Capture(record func(q *Queue) error) (*Graph, error) {
	if record == nil {
		return nil, q.wrap("Capture", cmp.Or(q.running(), invalid("the function is nil")))
	}
	g, err := captureQueues([]*Queue{q}, false, func(standIns []*Queue) error { return record(standIns[0]) })
	return g, q.wrap("Capture", err)
}

// captureQueues calls record with a stand-in for each of the queues, which are of one manager.
func captureQueues(queues []*Queue, ofGroup bool, record func([]*Queue) error) (kept *Graph, err error) {
	for _, q := range queues {
		if err := q.running(); err != nil {
			return nil, err
		}
		if err := q.enter(); err != nil {
			return nil, err
		}
		defer q.leave()
	}
	d := queues[0].device
	g := &Graph{device: d}
	c := &capture{ofGroup: ofGroup, graph: g, held: map[bufpool.Handle]bool{}}
	if queues[0].checksRaces() {
		c.races = race.New()
	}
	defer func() {
		if _ = c.end(); kept == nil {
			_ = g.close() // the error or the panic that led here matters more
		}
	}()
	standIns := make([]*Queue, len(queues))
	for i, q := range queues {
		standIns[i] = c.standIn(q)
	}
	if err := cmp.Or(callInCapture(ofGroup, func() error { return record(standIns) }), c.end()); err != nil {
		return nil, err
	}
	if err := g.prepare(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.graphs[g] = struct{}{}
	return g, nil
}

// end refuses further steps, and returns what spoilt the capture, if anything did.
func (c *capture) end() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	return c.failure
}

func (c *capture) standIn(q *Queue) *Queue {
	standIn := *q
	standIn.sink = c.branchFor(q.runner)
	return &standIn
}

func (c *capture) branchFor(r *runner) *branch {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.branches {
		if b.runner == r {
			return b
		}
	}
	b := &branch{capture: c, index: len(c.branches), runner: r}
	b.clock = progress.NewClock(b)
	if !c.ended {
		c.branches, c.graph.runners = append(c.branches, b), append(c.graph.runners, r)
	}
	return b
}

// A branch never runs, and no pool sees its clock.
func (b *branch) Poll()        {}
func (b *branch) Await(uint64) {}

func (b *branch) beside(r *runner) sink { return b.capture.branchFor(r) }

func (b *branch) latest() progress.Mark {
	b.capture.mu.Lock()
	defer b.capture.mu.Unlock()
	return progress.Mark{Clock: b.clock, Seq: uint64(len(b.steps))}
}

func (b *branch) submit(given *command) error {
	defer given.recycle()
	c := b.capture
	if given.op.onHost() && !c.ofGroup {
		return errNotCapturable
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return errCaptureEnded
	}
	kept := given.clone()
	for i, o := range kept.operands {
		place, err := c.holdLocked(o.handle)
		if err != nil {
			return err
		}
		kept.locate(i, &place)
	}
	s := step{command: kept}
	if kept.op.onHost() {
		s.hostWork = kept.hostWork()
	}
	b.addLocked(s)
	c.graph.commands = append(c.graph.commands, kept)
	return nil
}

// follow takes a mark of a branch of the same capture.
func (b *branch) follow(m progress.Mark, cause timeline.Cause) error {
	c, other := b.capture, m.Clock.Queue().(*branch)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return errCaptureEnded
	}
	if other == b {
		return nil
	}
	s := step{awaits: replayStart, cause: cause}
	if m.Seq != 0 {
		s.awaits = other.steps[m.Seq-1]
		c.graph.steps[s.awaits].awaited = true
	}
	b.addLocked(s)
	return nil
}

func (b *branch) addLocked(s step) {
	g := b.capture.graph
	s.branch = b.index
	b.steps, g.steps = append(b.steps, len(g.steps)), append(g.steps, s)
}

// fail spoils the capture, and leaves the real queue alone.
func (b *branch) fail(cause error) error {
	c := b.capture
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = cmp.Or(c.failure, cause)
	return cause
}

// holdLocked refuses a buffer that is freed, and has the graph hold one that is new to it.
func (c *capture) holdLocked(h bufpool.Handle) (bufpool.Place, error) {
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
