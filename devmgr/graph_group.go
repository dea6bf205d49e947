package devmgr

import (
	"errors"
	"sync"

	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

// step is a command of one branch of a graph, or else its wait for a step of another.
type step struct {
	branch   int
	command  *command
	hostWork func() // of a command that the CPU does
	awaits   int    // the place of an earlier step, or replayStart
	cause    timeline.Cause
	awaited  bool
}

// replayStart is what a wait is for if the other branch has no step yet.
const replayStart = -1

// replayGroup replays a graph on the queues that it was captured from. However it runs, it starts when the earlier
// work of them all is complete, and their later work waits for the whole of it. So to the pools and the race check it
// is one submission to the first queue.
func replayGroup(queues []*Queue, g *Graph) error {
	first := queues[0]
	if err := first.After(queues[1:]...); err != nil {
		return err
	}
	if err := first.Replay(g); err != nil {
		return err
	}
	for _, q := range queues[1:] {
		if err := q.After(first); err != nil {
			return err
		}
	}
	return nil
}

// spread replays each branch of a graph on its own runner.
type spread struct {
	graph *Graph
	// joined is true of a branch if another waits for its last step, as is so of every lane.
	joined []bool

	// mu guards the fields below. It is held for the whole of a replay, and so is taken before any submit lock.
	mu      sync.Mutex
	marks   []progress.Mark // of each step, in this replay
	started []bool          // for each branch
	stamped bool
}

func newSpread(g *Graph) *spread {
	p := &spread{
		graph: g, joined: make([]bool, len(g.runners)),
		marks: make([]progress.Mark, len(g.steps)), started: make([]bool, len(g.runners)),
	}
	for _, s := range g.steps {
		p.joined[s.branch] = s.awaited
	}
	return p
}

func (p *spread) replay() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The first stamp makes the graph wait for the earlier users of its memory. Having been held since, it has no more.
	if !p.stamped {
		if err := p.stamp(); err != nil {
			return err
		}
		p.stamped = true
	}
	err := p.submitSteps()
	if err == nil {
		err = p.stamp()
	}
	for _, r := range p.graph.runners {
		p.graph.noteReplay(r.latest())
	}
	if err == nil || errors.Is(err, ErrClosed) {
		return err
	}
	// Even a refusal leaves the replay half done.
	for _, r := range p.graph.runners[1:] {
		_ = r.fail(err)
	}
	return p.graph.runners[0].fail(err)
}

func (p *spread) stamp() error {
	first := p.graph.runners[0]
	if _, err := first.beginHeld(p.graph.holds, 1); err != nil {
		return err
	}
	return first.stream.End(nil)
}

// submitSteps starts each branch after the first runner's earlier work, and has that runner wait for them all.
func (p *spread) submitSteps() (err error) {
	g := p.graph
	first := g.runners[0]
	start := first.latest()
	clear(p.started)
	for i := 0; i < len(g.steps) && err == nil; i++ {
		s := &g.steps[i]
		r := g.runners[s.branch]
		if s.command == nil && s.awaits != replayStart {
			err = r.follow(p.marks[s.awaits], s.cause)
		} else if !p.started[s.branch] {
			err = r.follow(start, timeline.CauseEvent)
		}
		if p.started[s.branch] = true; s.command != nil && err == nil {
			err = r.resubmit(s)
		}
		if p.marks[i] = r.latest(); s.awaited && err == nil {
			// An event that is recorded only when the wait comes would also stand for the steps in between.
			err = r.stream.Record(p.marks[i].Seq)
		}
	}
	for i := 1; i < len(g.runners) && err == nil; i++ {
		if !p.joined[i] {
			err = first.follow(g.runners[i].latest(), timeline.CauseEvent)
		}
	}
	return err
}

// resubmit submits a graph's command, whose buffers are held and located already.
func (r *runner) resubmit(s *step) error {
	if _, err := r.stream.Begin(); err != nil {
		return err
	}
	if s.hostWork != nil {
		return r.stream.EndOnHost(s.command.describe(), s.hostWork)
	}
	return r.stream.End(r.issue(s.command))
}
