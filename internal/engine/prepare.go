package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/timeline"
)

// prepare chooses how a graph whose capture has ended is replayed. From the quickest, the ways are:
//
//   - as one graph of the driver, on the first queue;
//   - command by command on the first queue, if there is one branch, or if a [graphTrial] finds that quicker;
//   - step by step, each branch on its own queue. Calls of other libraries need this, and then it is done in a batch.
func (g *Graph) prepare() error {
	if len(g.commands) == 0 && !g.hasForeign {
		g.steps = nil
		return nil
	}
	// Operands are entered last to first. So no bytes count as replaced before all that the graph reads has been checked.
	slices.SortStableFunc(g.uses, func(a, b Operand) int { return cmp.Compare(a.Access&order.Read, b.Access&order.Read) })
	first := g.device.Driver
	elsewhere := slices.ContainsFunc(g.runners, func(r *runner) bool { return !r.device.Driver.SharesMemory(first) })
	otherDriver := slices.ContainsFunc(g.runners, func(r *runner) bool { return !r.device.Driver.SharesEvents(first) })
	onHost := slices.ContainsFunc(g.commands, func(c *Command) bool { return c.op.onHost() })
	if g.device.Plan.Info.Graphs && !otherDriver && !onHost && !g.hasForeign {
		var err error
		g.native, err = first.NewGraph(g.nodes())
		if _, refused := errors.AsType[*backend.Error](err); refused && elsewhere {
			g.device.Manager.Warn(fmt.Sprintf("the driver made no graph over several cards, so the step is replayed "+
				"as a list of commands: %v", err))
		} else if err != nil {
			return err
		}
	}
	if g.native != nil || !elsewhere && !onHost && !g.hasForeign {
		g.merged = g.usingAll(opReplay)
		g.findSharers()
		if g.trial.onOneQueue = g.native != nil || len(g.runners) == 1; g.trial.onOneQueue {
			g.steps = nil
			return nil
		}
		if err := g.trial.start(g.device); err != nil {
			return err
		}
	}
	g.steps[firstStep].command = g.usingAll(opBefore)
	g.dropLastWaits()
	g.joinBranches()
	g.addStep(step{command: g.usingAll(opAfter)})
	return nil
}

// findSharers relies on a group's own queues coming first among the runners.
func (g *Graph) findSharers() {
	devices := []*Device{g.device}
	for _, s := range g.steps {
		if d := g.runners[s.branch].device; s.command != nil && !slices.Contains(devices, d) {
			first := slices.IndexFunc(g.runners, func(r *runner) bool { return r.device == d })
			devices, g.sharers = append(devices, d), append(g.sharers, g.runners[first].stream)
		}
	}
}

// usingAll makes a command whose operands are those of all the graph's.
func (g *Graph) usingAll(op operation) *Command {
	return &Command{op: op, Name: &operationNames[opReplay], Operands: g.uses, graph: g}
}

// dropLastWaits takes out the waits with which the other branches end, as after a captured barrier. Their queues wait
// for the whole replay anyway.
func (g *Graph) dropLastWaits() {
	continues, awaited := make([]bool, len(g.runners)), make([]bool, len(g.steps))
	for i := len(g.steps) - 1; i > firstStep; i-- {
		s := &g.steps[i]
		if s.awaited = awaited[i]; s.isWait() && s.branch != 0 && !continues[s.branch] && !s.awaited {
			*s = step{awaits: firstStep} // a branch that waits for itself does nothing
			continue
		}
		if continues[s.branch] = true; s.isWait() {
			awaited[s.awaits] = true
		}
	}
}

// joinBranches has the first branch wait for the last step of each other, unless some branch does so already.
func (g *Graph) joinBranches() {
	last := make([]int, len(g.runners))
	for i, s := range g.steps {
		last[s.branch] = i
	}
	for _, i := range last[1:] {
		if i != firstStep && !g.steps[i].awaited {
			g.addStep(step{awaits: i, cause: timeline.CauseEvent})
		}
	}
}

// nodes turns the steps into the nodes of the driver's graph, where a wait is an edge.
func (g *Graph) nodes() (nodes []backend.Node) {
	latest := make([][]int, len(g.runners)) // for each branch, the nodes that its next one follows
	after := make([][]int, len(g.steps))    // for each step, the nodes that a wait for it follows
	for i, s := range g.steps {
		if s.command != nil {
			nodes = append(nodes, g.runners[s.branch].device.Driver.Node(s.command.forGraph(), latest[s.branch]))
			latest[s.branch] = []int{len(nodes) - 1}
		} else {
			both := slices.Concat(latest[s.branch], after[s.awaits])
			slices.Sort(both)
			latest[s.branch] = slices.Compact(both)
		}
		after[i] = latest[s.branch]
	}
	return nodes
}
