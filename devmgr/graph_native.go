package devmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/driver"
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
		// The driver captures on queues of ours, so that the user's stay free for other goroutines.
		err := g.device.service.lend(g.buildNative)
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

// nativeBuild is what the driver needs to capture a graph's branches. The first branch is on the service's queue.
type nativeBuild struct {
	graph  *Graph
	queues []*driver.Queue
	events []nativeEvent
}

type nativeEvent struct {
	context *driver.Context
	event   backend.Event
}

// buildNative has the driver make a graph of the steps. The service's queue stays usable whatever the driver says,
// since nothing has run on it.
func (g *Graph) buildNative(service *runner) error {
	if _, err := service.stream.Begin(); err != nil {
		return err
	}
	b := nativeBuild{graph: g, queues: []*driver.Queue{service.stream.Native()}}
	err := b.capture()
	for _, e := range b.events {
		err = errors.Join(err, e.context.ReleaseEvent(e.event))
	}
	for _, q := range b.queues[1:] {
		err = errors.Join(err, q.Close())
	}
	return errors.Join(err, service.stream.End(nil))
}

func (b *nativeBuild) capture() error {
	for _, r := range b.graph.runners[1:] {
		q, err := r.device.driver.NewQueue(0)
		if err != nil {
			return err
		}
		b.queues = append(b.queues, q)
	}
	if err := b.queues[0].BeginCapture(); err != nil {
		return err
	}
	err := b.issue()
	native, endErr := b.queues[0].EndCapture()
	if err != nil && native != nil {
		return errors.Join(err, native.Close())
	}
	b.graph.native = native
	return cmp.Or(err, endErr) // a capture that was cut short cannot end well
}

// issue has the other queues join the capture, gives each queue its steps, and has the first wait for them all.
func (b *nativeBuild) issue() (err error) {
	for branch := 1; branch < len(b.queues) && err == nil; branch++ {
		err = b.order(0, branch)
	}
	after := make([]backend.Event, len(b.graph.steps))
	for i := 0; i < len(after) && err == nil; i++ {
		s := &b.graph.steps[i]
		if s.command != nil {
			err = s.command.issue(b.queues[s.branch])
		} else if s.awaits != replayStart {
			err = b.queues[s.branch].Wait(after[s.awaits])
		}
		if s.awaited && err == nil {
			after[i], err = b.record(s.branch)
		}
	}
	for branch := 1; branch < len(b.queues) && err == nil; branch++ {
		err = b.order(branch, 0)
	}
	return err
}

func (b *nativeBuild) order(first, second int) error {
	e, err := b.record(first)
	if err != nil {
		return err
	}
	return b.queues[second].Wait(e)
}

func (b *nativeBuild) record(branch int) (backend.Event, error) {
	context := b.graph.runners[branch].device.driver
	e, err := context.NewEvent()
	if err != nil {
		return 0, err
	}
	b.events = append(b.events, nativeEvent{context, e})
	return e, b.queues[branch].Record(e)
}
