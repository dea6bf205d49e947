package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// begin starts a command's submission, and locates its operands. Unless it returns an error, the caller ends the
// submission. Every use of a buffer by a queue passes through here.
//
// Each operand is stamped with the submission's number, and entered in its buffer's history. That may show work on
// other queues which must come first: a conflicting use of the buffer, or any use of its memory by an earlier buffer.
// Then the submission ends empty, the stream is made to wait for that work, and the command tries again.
func (r *runner) begin(c *Command) error {
	var inheritedRoom [4]progress.Mark
	var conflictsRoom [4]order.Wait
	loans := &r.device.Manager.loans
	for {
		at, err := r.stream.BeginMany(c.driverCommands())
		if err != nil {
			return err
		}
		inherited, conflicts := inheritedRoom[:0], conflictsRoom[:0]
		// A copy's destination goes last, so that it does not count as replaced if the source is refused.
		for i := len(c.Operands) - 1; i >= 0; i-- {
			var buffer bufpool.Locked
			if buffer, err = c.Operands[i].lock(); err != nil {
				break
			}
			var place bufpool.Place
			place, inherited = buffer.Stamp(at, inherited)
			conflicts = c.enter(i, buffer.History(), at, r.device.Plan.Info.IsolatesFailures, conflicts)
			if c.locate(i, &place); loans.copies.Load() != 0 {
				inherited, err = loans.divert(c, i, at, inherited)
			}
			if buffer.Unlock(); err != nil {
				break
			}
		}
		if err == nil && c.ctx != nil && c.ctx.Done() != nil {
			// In this order, a caller that has seen the context end finds the command either withdrawn, or both counted
			// and in its buffers' histories.
			r.stream.Announce()
			err = c.ctx.Err()
		}
		if err == nil && len(inherited)+len(conflicts) == 0 {
			return nil
		}
		if endErr := r.stream.End(nil); endErr != nil {
			return endErr
		}
		if errors.Is(err, errCopying) {
			loans.awaitCopies(c)
			continue
		}
		if err == nil {
			err = r.followConflicts(c, conflicts)
		}
		if err == nil {
			err = r.stream.FollowEarlierUsers(inherited)
		}
		if err != nil {
			return err
		}
	}
}

// driverCommands is about how many places the command takes in the driver's backlog.
func (c *Command) driverCommands() int {
	if c.op == opReplay && c.graph.native == nil {
		return len(c.graph.commands)
	}
	return 1
}

// enter enters an operand in a history, unless it first needs the waits that this appends.
func (c *Command) enter(i int, h *order.History, at progress.Mark, maySkipWaits bool, conflicts []order.Wait) []order.Wait {
	use := c.Operands[i].use(c.Name)
	use.Operand, use.MaySkipWaits = i, maySkipWaits
	switch {
	case use.Access == 0:
	case c.op == opAfter: // the work is with the driver already
		h.Note(at, &use)
	case len(conflicts) != 0:
		conflicts = h.Conflicts(at.Clock, &use, conflicts)
	default:
		conflicts = h.Admit(at, &use, conflicts)
	}
	return conflicts
}

// errUnwritten refuses a command because of another queue's failure. The command's own queue stays usable.
var errUnwritten = errors.New("may never have written; fill or replace them first")

// followConflicts makes the stream wait for the latest of the conflicting commands of each other queue.
func (r *runner) followConflicts(c *Command, conflicts []order.Wait) error {
	for _, w := range conflicts {
		if err := stream.Of(w.Clock).FailureAt(w.Seq); w.ForResult && err != nil {
			return fmt.Errorf("it would read bytes of %s that %s %w: %w",
				c.Operands[w.Operand].describe(), *w.Command, errUnwritten, err)
		}
	}
	for _, w := range latestOfEachQueue(conflicts) {
		o := &c.Operands[w.Operand]
		wait := stream.Wait{For: w.Mark, OnlyToStop: !w.ForResult && !o.staging, Cause: causeOfWait(o)}
		if !o.staging && r.stream.Timeline().On() {
			wait.Name = fmt.Sprintf("%s waits for %s, to use %s", *c.Name, *w.Command, o.describe())
		}
		if err := r.stream.Follow(wait); err != nil {
			return err
		}
	}
	return nil
}

func causeOfWait(o *Operand) timeline.Cause {
	if o.staging {
		return timeline.CauseStaging
	}
	return timeline.CauseOrder
}

// latestOfEachQueue merges waits in place.
func latestOfEachQueue(waits []order.Wait) []order.Wait {
	merged := waits[:0]
	for _, w := range waits {
		i := slices.IndexFunc(merged, func(kept order.Wait) bool { return kept.Clock == w.Clock })
		if i < 0 {
			merged = append(merged, w)
			continue
		}
		forResult := w.ForResult || merged[i].ForResult
		if w.Seq > merged[i].Seq {
			merged[i] = w
		}
		merged[i].ForResult = forResult
	}
	return merged
}

func (o *Operand) describe() string { return o.Device().Owner.Describe(o.View) }
