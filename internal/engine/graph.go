package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// Graph is commands that were captured once, to be replayed at little cost. Until it is closed it holds its buffers.
type Graph struct {
	device  *Device
	calls   Calls // replays that are being submitted
	closing sync.Once
	inTurn  sync.Mutex // held for the whole of a replay on one queue, if it has several steps
	chunks  *graphChunks

	// These do not change from the end of the capture until the graph is closed, so replays share them with no lock.
	commands []*Command // located, and with no operands
	steps    []step     // what a replay submits
	runners  []*runner  // that the branches stood in for
	uses     []Operand  // of all the commands, each once
	holds    []bufpool.Hold
	given    []bufpool.Handle // the buffers that the capture did not make, and that must be live at a replay
	// merged runs all the commands as one command of the first queue. It is nil if they cannot run so.
	merged *Command
	// sharers has a stream of each other device whose commands are among those. A timeline shows the graph there too.
	sharers    []*stream.Stream
	hasForeign bool          // some step is another library's call
	native     *driver.Graph // nil if the driver is given the commands one by one

	trial graphTrial

	// mu guards replays. No lock is taken under it.
	mu      sync.Mutex
	replays []progress.Mark // the last on each queue
}

// step is a command or another library's call on one branch of a graph, or else its wait for a step of another.
type step struct {
	branch  int
	command *Command
	foreign *foreignStep
	awaits  int // the place of an earlier step
	cause   timeline.Cause

	// If another step waits for this one, mark is its submission in the replay that is under way. Only the graph of a
	// group has such steps, and its first queue's replaying guards mark.
	awaited bool
	mark    progress.Mark
}

func (s *step) isWait() bool { return s.command == nil && s.foreign == nil }

// foreignStep is a call of Enqueue that was captured. Its operands are held.
type foreignStep struct {
	name  *string
	f     ForeignFunc
	given []Operand
}

// firstStep is the place of the step that every other follows. It orders the graph after its buffers' earlier uses.
const firstStep = 0

// newGraph makes the graph of a capture that starts on a queue. The caller closes it.
func newGraph(first *Queue) *Graph {
	g := &Graph{device: first.device, chunks: &first.graphChunks, steps: make([]step, firstStep+1)}
	g.chunks.count(1)
	g.device.graphs.Store(g, nil)
	return g
}

// addStep gives the step's place.
func (g *Graph) addStep(s step) int {
	if s.isWait() {
		g.steps[s.awaits].awaited = true
	}
	g.steps = append(g.steps, s)
	return len(g.steps) - 1
}

func (g *Graph) noteReplay(m progress.Mark) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.replays, func(old progress.Mark) bool { return old.Clock == m.Clock }); i >= 0 {
		g.replays[i].Seq = max(g.replays[i].Seq, m.Seq)
		return
	}
	g.replays = append(slices.DeleteFunc(g.replays, func(old progress.Mark) bool { return old.Clock.Stopped() }), m)
}

// Close waits for the graph's replays, and releases it and its hold on its buffers. Later calls return nil.
func (g *Graph) Close() (err error) {
	g.closing.Do(func() {
		g.calls.RefuseAndWait()
		if err = stream.WaitUntilStopped(context.Background(), "Graph.Close", g.replays...); g.native != nil {
			err = errors.Join(err, g.native.Close())
		}
		err = errors.Join(err, g.trial.end(g.device))
		for _, hold := range g.holds {
			hold.Release()
		}
		g.chunks.count(-1)
		g.commands, g.steps, g.runners, g.uses, g.holds, g.given, g.replays = nil, nil, nil, nil, nil, nil, nil
		g.merged, g.sharers = nil, nil
		g.device.graphs.Delete(g)
	})
	return err
}

// CloseGraphs closes the device's graphs that are still open, and counts them.
func (d *Device) CloseGraphs() (open int, err error) {
	for g := range d.graphs.Range {
		open, err = open+1, errors.Join(err, g.(*Graph).Close())
	}
	return open, err
}
