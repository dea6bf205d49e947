package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

// ErrNotCapturable is a call that a stand-in does not take.
var ErrNotCapturable = errclass.Invalidf("a capture takes only allocations, launches, fills, copies and Enqueue; " +
	"that of a group also takes waits between its queues, and fills and copies that pass through the CPU")

var (
	errOutsideCapture = errclass.Invalidf("a stand-in and a queue outside its capture cannot wait for each other")
	errCaptureEnded   = fmt.Errorf("the capture has ended: %w", errclass.ErrClosed)
)

// capture builds a graph of the steps that its stand-in queues are given.
type capture struct {
	// ofGroup allows several branches, and work for the CPU. The graph of one queue must run on any other.
	ofGroup bool

	// mu guards the fields below and those of the branches, and the graph until the capture ends. It is taken before
	// the pool's locks.
	mu       sync.Mutex
	graph    *Graph
	branches []*branch
	buffers  map[bufpool.Handle]*capturedBuffer
	made     map[bufpool.Handle]bool // the buffers that were allocated on a stand-in
	uses     map[capturedUse]bool    // those that the graph has already
	ended    bool
	failure  error // of a call that left only some of its steps, or that went to a real queue
}

// capturedBuffer is a buffer that the graph holds.
type capturedBuffer struct {
	hold    bufpool.Hold
	place   bufpool.Place
	history order.History // of the captured commands alone, by their branches' clocks
}

type capturedUse struct {
	view   View
	access order.Access
	box    geometry.Extent
}

// branch is the sink that stands in for one runner. It has a clock of its own, so that marks can name its steps.
type branch struct {
	capture *capture
	index   int
	clock   *progress.Clock
	steps   []int // their places in the graph
}

// Capture calls record with a stand-in for q, and returns what was submitted to it as a graph for any queue of the
// device. The caller closes the graph.
func (q *Queue) Capture(record func(standIn *Queue) error) (*Graph, error) {
	return captureQueues([]*Queue{q}, false, func(standIns []*Queue) error { return record(standIns[0]) })
}

// CaptureGroup is Capture for queues of one manager, whose stand-ins may also wait for each other. The graph is for
// [ReplayGroup].
func CaptureGroup(queues []*Queue, record func(standIns []*Queue) error) (*Graph, error) {
	return captureQueues(queues, true, record)
}

func captureQueues(queues []*Queue, ofGroup bool, record func([]*Queue) error) (kept *Graph, err error) {
	for _, q := range queues {
		if err := q.CheckReal(); err != nil {
			return nil, err
		}
		if err := q.Enter(); err != nil {
			return nil, err
		}
		defer q.Leave()
	}
	g := newGraph(queues[0])
	c := &capture{
		ofGroup: ofGroup, graph: g, buffers: map[bufpool.Handle]*capturedBuffer{}, made: map[bufpool.Handle]bool{},
		uses: map[capturedUse]bool{},
	}
	defer func() {
		if _ = c.end(); kept == nil {
			_ = g.Close() // the error or the panic that led here matters more
		}
	}()
	standIns := make([]*Queue, len(queues))
	for i, q := range queues {
		standIns[i] = c.standIn(q)
	}
	err = g.device.Manager.captures.runInside(c, func() error { return record(standIns) })
	if err := cmp.Or(err, c.end()); err != nil {
		return nil, err
	}
	if err := g.prepare(); err != nil {
		return nil, err
	}
	return g, nil
}

// end refuses further steps, and returns what spoilt the capture, if anything did.
func (c *capture) end() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	return c.failure
}

// spoil has the capture end in an error, which it returns.
func (c *capture) spoil(cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = cmp.Or(c.failure, cause)
	return cause
}

// NoteAllocation tells a stand-in's capture of a buffer that was allocated on it. The graph may be replayed after such
// a buffer has been freed. On a real queue it does nothing.
func (q *Queue) NoteAllocation(v View) {
	if c := q.capture; c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.made[v.handle] = true
	}
}

func (c *capture) standIn(q *Queue) *Queue {
	return &Queue{realQueue: q.realQueue, sink: c.branchFor(q.runner), capture: c}
}

func (c *capture) branchFor(r *runner) *branch {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := 0; i < len(c.branches) && !c.ended; i++ {
		if c.graph.runners[i] == r {
			return c.branches[i]
		}
	}
	b := &branch{capture: c, index: len(c.branches)}
	b.clock = progress.NewClock(b)
	if !c.ended {
		c.branches, c.graph.runners = append(c.branches, b), append(c.graph.runners, r)
	}
	return b
}

// A branch never runs, and no pool sees its clock.
func (b *branch) Poll()              {}
func (b *branch) Await(uint64) error { return nil }

func (b *branch) beside(r *runner) sink { return b.capture.branchFor(r) }

// fail leaves the real queue alone.
func (b *branch) fail(cause error) error { return b.capture.spoil(cause) }

func (b *branch) latest() progress.Mark {
	b.capture.mu.Lock()
	defer b.capture.mu.Unlock()
	return progress.Mark{Clock: b.clock, Seq: uint64(len(b.steps))}
}

func (b *branch) submit(command *Command) error {
	if command.op.onHost() && !b.capture.ofGroup {
		return ErrNotCapturable
	}
	return b.admit(command, func() step {
		kept := command.clone()
		if kept.op.onHost() && kept.op != opHostCall {
			kept.hostWork = kept.forHost()
		}
		b.capture.graph.commands = append(b.capture.graph.commands, kept)
		return step{command: kept}
	})
}

// submitForeign keeps another library's call, to be made at each replay.
func (b *branch) submitForeign(c *foreignCall) error {
	c.op, c.Operands = opEnqueue, slices.DeleteFunc(append(c.Operands, c.given...), func(o Operand) bool { return o.size == 0 })
	return b.admit(&c.Command, func() step {
		kept := &foreignStep{name: c.Name, f: c.f, given: slices.Clone(c.given)}
		for i, o := range kept.given {
			if o.size == 0 {
				continue
			}
			kept.given[i].hold = b.capture.buffers[o.handle].hold
			if !o.needsLoan() { // the graph's own waits order the call, but a loan's copy cannot be Unordered
				kept.given[i].View = o.Unordered()
			}
		}
		b.capture.graph.hasForeign = true
		return step{foreign: kept}
	})
}

// admit does for a graph what a runner's begin does for a stream: the waits that the command needs become steps too.
func (b *branch) admit(command *Command, keepLocked func() step) error {
	c := b.capture
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return errCaptureEnded
	}
	for i := range command.Operands {
		if o := &command.Operands[i]; o.hold == (bufpool.Hold{}) || c.buffers[o.handle] == nil {
			if err := c.holdLocked(o.handle); err != nil {
				return err
			}
		}
	}
	for i := range command.Operands {
		buffer, use := c.buffers[command.Operands[i].handle], command.Operands[i].use(command.Name)
		for _, w := range buffer.history.Conflicts(b.clock, &use, nil) {
			b.followLocked(w.Mark, causeOfWait(&command.Operands[i]))
		}
	}
	if len(b.steps) == 0 && b.index != 0 {
		b.addLocked(step{awaits: firstStep, cause: timeline.CauseEvent})
	}
	for i := range command.Operands {
		buffer := c.buffers[command.Operands[i].handle]
		command.enter(i, &buffer.history, progress.Mark{Clock: b.clock, Seq: uint64(len(b.steps) + 1)}, false, nil)
		command.locate(i, &buffer.place)
		c.addUseLocked(command.Operands[i], buffer.hold)
	}
	b.addLocked(keepLocked())
	return nil
}

// follow takes a mark of a branch of the same capture.
func (b *branch) follow(m progress.Mark, cause timeline.Cause) error {
	b.capture.mu.Lock()
	defer b.capture.mu.Unlock()
	if b.capture.ended {
		return errCaptureEnded
	}
	b.followLocked(m, cause)
	return nil
}

// followLocked adds no step if the branch follows m already. Every branch follows the graph's start, which is all that
// the mark of a branch with no steps stands for.
func (b *branch) followLocked(m progress.Mark, cause timeline.Cause) {
	if !b.clock.RunsAfter(m) {
		b.addLocked(step{awaits: m.Clock.Queue().(*branch).steps[m.Seq-1], cause: cause})
		b.clock.FollowResult(m, uint64(len(b.steps)))
	}
}

func (b *branch) addLocked(s step) {
	s.branch = b.index
	b.steps = append(b.steps, b.capture.graph.addStep(s))
}

// holdLocked refuses a buffer that is freed, and has the graph hold one that is new to it.
func (c *capture) holdLocked(h bufpool.Handle) error {
	if c.buffers[h] != nil {
		return h.Check()
	}
	hold, place, err := h.Hold()
	if err != nil {
		return err
	}
	c.buffers[h], c.graph.holds = &capturedBuffer{hold: hold, place: place}, append(c.graph.holds, hold)
	if !c.made[h] {
		c.graph.given = append(c.graph.given, h)
	}
	return nil
}

// addUseLocked has each replay make the use that a captured command does.
func (c *capture) addUseLocked(o Operand, hold bufpool.Hold) {
	key := capturedUse{view: o.View, access: o.Access}
	if o.hold = hold; o.box != nil {
		key.box = *o.box
		o.box = &key.box
	}
	if !c.uses[key] {
		c.uses[key], c.graph.uses = true, append(c.graph.uses, o)
	}
}
