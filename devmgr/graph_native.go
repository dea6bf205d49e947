package devmgr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
)

// prepare chooses how a graph whose capture has ended is replayed. From the quickest, the ways are:
//
//   - as one graph of the driver, on the first queue;
//   - command by command on the first queue, if all the branches share a context. They are then one card, which gains
//     less from running them side by side than it loses to the waits between them;
//   - step by step, each branch on its own queue.
func (g *Graph) prepare() error {
	first := g.device.driver
	elsewhere := slices.ContainsFunc(g.runners, func(r *runner) bool { return !r.device.driver.SharesMemory(first) })
	foreign := slices.ContainsFunc(g.runners, func(r *runner) bool { return !r.device.driver.SharesEvents(first) })
	onHost := slices.ContainsFunc(g.commands, func(c *command) bool { return c.op.onHost() })
	if len(g.commands) == 0 {
		return nil
	}
	if g.device.plan.Info.Graphs && !foreign && !onHost {
		err := g.buildNative()
		if verdict := (*backend.Error)(nil); !elsewhere || !errors.As(err, &verdict) {
			return err
		}
		g.device.manager.warn(fmt.Sprintf("the driver made no graph over several cards, so the step is replayed as a "+
			"list of commands: %v", err))
	}
	if elsewhere || onHost {
		g.spread = newSpread(g)
	}
	return nil
}

// buildNative has the driver make a graph of the steps.
func (g *Graph) buildNative() (err error) {
	var nodes []backend.Node
	latest := make([][]int, len(g.runners)) // for each branch, the nodes that its next one follows
	after := make([][]int, len(g.steps))
	for i, s := range g.steps {
		if c := s.command; c != nil {
			command := backend.Command{Dst: c.refs[0], Src: c.refs[1], Box: c.box}
			switch c.op {
			case opLaunch:
				command = backend.Command{Launch: &c.launch}
			case opFill:
				command = backend.Command{Dst: c.refs[0], Box: backend.Linear(c.operands[0].size), Pattern: c.pattern}
			}
			nodes = append(nodes, g.runners[s.branch].device.driver.Node(command, latest[s.branch]))
			latest[s.branch] = []int{len(nodes) - 1}
		} else if s.awaits != replayStart {
			latest[s.branch] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(latest[s.branch], after[s.awaits]))))
		}
		after[i] = latest[s.branch]
	}
	g.native, err = g.device.driver.NewGraph(nodes)
	return err
}
