package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// Replay runs a graph from Capture on a real queue of its device.
func (q *Queue) Replay(g *Graph) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.calls.Leave()
	if g.merged != nil {
		return g.replayMerged(q.runner)
	}
	g.inTurn.Lock() // replays from other goroutines must not come between the steps
	defer g.inTurn.Unlock()
	return g.replay(q.runner)
}

// ReplayGroup runs a graph from CaptureGroup on the same queues. However it runs, it starts when the earlier work of
// them all is complete, and their later work waits for the whole of it. So to the pools and the ordering it is work of
// the first queue.
func ReplayGroup(queues []*Queue, g *Graph) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.calls.Leave()
	first := queues[0]
	first.replaying.Lock()
	defer first.replaying.Unlock()
	return Barrier(queues, func() error {
		return g.trial.replay(first.runner, func(onOneQueue bool) error {
			if !onOneQueue {
				return g.replay(first.runner)
			}
			if err := g.replayMerged(first.runner); err != nil || !first.Stream().Timeline().On() {
				return err
			}
			return g.hideSharersWaits(first.Latest())
		})
	})
}

func (g *Graph) replayMerged(r *runner) error {
	err := r.submit(g.merged)
	g.noteReplay(r.stream.Latest())
	return err
}

// hideSharersWaits has the sharers wait for a replay now, unseen, since a timeline shows them running it.
func (g *Graph) hideSharersWaits(replay progress.Mark) (err error) {
	for i := 0; i < len(g.sharers) && err == nil; i++ {
		err = g.sharers[i].Follow(stream.Wait{For: replay, Cause: timeline.CauseEvent, Unseen: true})
	}
	return err
}

// enter admits a replay, which then leaves g.calls.
func (g *Graph) enter() error {
	if err := g.calls.Enter(); err != nil {
		return fmt.Errorf("the graph is %w", err)
	}
	for _, h := range g.given {
		if err := h.Check(); err != nil {
			g.calls.Leave()
			return fmt.Errorf("the graph uses a buffer that is gone, so capture it again with its new buffers: %w", err)
		}
	}
	return nil
}

// replay submits the steps. Those of the first branch go to first, and the others to the runners that they stood in
// for.
func (g *Graph) replay(first *runner) (err error) {
	if g.hasForeign {
		first.batch.begin()
		defer func() { err = cmp.Or(err, first.batch.end()) }()
	}
	done, inLibrary := 0, false
	defer func() { err = g.endReplay(first, done, inLibrary, err) }()
	for ; done < len(g.steps) && err == nil; done++ {
		s, r := &g.steps[done], first
		if s.branch != 0 {
			r = g.runners[s.branch]
		}
		switch {
		case s.command != nil:
			err = r.submit(s.command)
		case s.foreign != nil:
			inLibrary = true // and it stays so if the library fails or panics
			err = s.foreign.run(r)
			inLibrary = err != nil
		case g.steps[s.awaits].branch != s.branch:
			err = r.follow(g.steps[s.awaits].mark, s.cause)
		}
		if s.awaited && err == nil {
			// An event that is recorded only when the wait comes would also stand for the steps in between.
			s.mark = r.latest()
			err = r.stream.Record(s.mark.Seq)
		}
	}
	return err
}

// endReplay follows a replay that has made some or all of its steps. One that stops halfway fails its queues, unless
// another library's call stopped it. Then, as outside a graph, the earlier work runs and the queues stay usable.
func (g *Graph) endReplay(first *runner, done int, inLibrary bool, err error) error {
	halfDone := err != nil && done > firstStep+1 && !errors.Is(err, errclass.ErrClosed)
	if inLibrary {
		var joined error
		for _, r := range g.runners[1:] {
			joined = cmp.Or(joined, first.follow(r.latest(), timeline.CauseEvent))
		}
		joined = cmp.Or(joined, first.submit(g.steps[len(g.steps)-1].command))
		halfDone, err = joined != nil, cmp.Or(err, joined)
	}
	for _, r := range g.runners[1:] {
		if g.noteReplay(r.stream.Latest()); halfDone {
			_ = r.fail(err)
		}
	}
	if g.noteReplay(first.stream.Latest()); halfDone {
		return first.fail(err)
	}
	return err
}

func (s *foreignStep) run(r *runner) error {
	c := newForeignCall(s.name, s.f, true)
	defer c.recycle()
	c.given = append(c.given, s.given...)
	return c.run(r)
}

// issue hands the driver all the graph's commands, within the stream's submission in progress.
func (g *Graph) issue(s *stream.Stream) (err error) {
	for _, c := range g.commands[max(0, len(g.commands)-stream.RecentKernels):] {
		if c.op == opLaunch {
			s.NoteKernel(c.Name)
		}
	}
	span := s.Timeline().Begin(timeline.Span{Kind: timeline.KindReplay, Name: operationNames[opReplay]})
	for _, other := range g.sharers {
		span.Share(other.Timeline())
	}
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
	return err
}
