package devmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// Graph is a sequence of commands that was captured once, to be replayed at little cost: a CUDA graph, or a command
// list on the other backends. Until it is closed it keeps the memory of its buffers, even of those that are freed.
type Graph struct {
	device  *Device
	calls   calls // replays that are being submitted
	closing sync.Once

	// These do not change from the end of the capture until the graph is closed, so replays share them with no lock.
	commands []*command
	steps    []step         // the commands, and the waits between them
	runners  []*runner      // that the branches stood in for
	holds    []bufpool.Hold // one for each buffer
	handles  []bufpool.Handle
	accesses []race.Access
	// At most one of these is set. With neither, the commands are replayed one by one on one queue.
	native *driver.Graph
	spread *spread

	// mu guards replays. It is taken under a submit lock, and no lock is taken under it.
	mu      sync.Mutex
	replays []progress.Mark // the last on each queue
}

// Replay runs a graph of the queue's device, while the caller goes on.
func (q *Queue) Replay(g *Graph) error {
	if err := q.running(); err != nil {
		return q.wrap("Replay", err)
	}
	if g == nil || g.device != q.device {
		return q.wrap("Replay", invalid("the graph is nil or was captured on another device"))
	}
	if err := g.calls.enter(); err != nil {
		return q.wrap("Replay", fmt.Errorf("the graph is %w", err))
	}
	defer g.calls.leave()
	switch {
	case len(g.commands) == 0:
		return nil
	case q.checksRaces():
		return q.wrap("Replay", q.checked(g.accesses, func() error { return g.replay(q.runner) }))
	}
	return q.wrap("Replay", g.replay(q.runner))
}

func (g *Graph) replay(r *runner) error {
	if g.spread != nil {
		return g.spread.replay()
	}
	commands := len(g.commands)
	if g.native != nil {
		commands = 1
	}
	at, err := r.beginHeld(g.holds, commands)
	if err != nil {
		return err
	}
	g.noteReplay(at)
	s := r.stream
	for _, c := range g.commands[max(0, len(g.commands)-stream.RecentKernels):] {
		if c.op == opLaunch {
			s.NoteKernel(&c.kernel.name)
		}
	}
	span := s.Timeline().Begin(timeline.Span{Kind: timeline.KindReplay, Name: "replay"})
	if g.native != nil {
		err = s.Native().Replay(g.native)
	}
	for i := 0; g.native == nil && i < len(g.commands) && err == nil; i++ {
		if i != 0 && i == len(g.commands)-1 {
			span.Extend()
		}
		if err = g.commands[i].issue(s.Native()); err != nil && i != 0 {
			err = s.Fail(err) // even a refusal leaves the replay half done
		}
	}
	span.End(err)
	return s.EndBatch(err)
}

func (g *Graph) noteReplay(m progress.Mark) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.replays = slices.DeleteFunc(g.replays, func(old progress.Mark) bool {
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
	g.closing.Do(func() {
		d := g.device
		g.calls.refuseAndWait()
		if err = stream.WaitUntilStopped(context.Background(), g.replays...); g.native != nil {
			err = errors.Join(err, g.native.Close())
		}
		for _, m := range g.replays {
			d.manager.races.Completed(m)
		}
		for i, hold := range g.holds {
			hold.Release()
			d.manager.races.ForgetIfFreed(g.handles[i])
		}
		g.commands, g.steps, g.runners, g.spread = nil, nil, nil, nil
		g.holds, g.handles, g.accesses, g.replays = nil, nil, nil, nil
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.graphs, g)
	})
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
