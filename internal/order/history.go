// Package order keeps the rule by which queues order themselves: commands that touch the same bytes, one of them
// writing, run in the order in which they were submitted. Each buffer has a [History], which tells a new command what
// it must wait for. The package makes no wait itself, and knows a queue only by its clock.
package order

import (
	"slices"

	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// Access says what a command does with some bytes. The zero Access takes no part in the ordering.
type Access uint8

// A kernel may do both with a buffer. A copy or a fill only writes its destination.
const (
	Read Access = 1 << iota
	Write
)

// Use is one command's use of part of a buffer.
type Use struct {
	Start, End int64            // the bytes, of which there is at least one
	Box        *geometry.Extent // which of those bytes, if not all
	Access     Access
	// MaySkipWaits says that the command's queue, if it fails, stops without waiting for the work that it follows.
	MaySkipWaits bool
	// These are only passed on to a Wait.
	Command *string // its name, which never changes
	Operand int     // which of its buffers this is
}

// Wait is an earlier command that a use must wait for.
type Wait struct {
	progress.Mark
	// ForResult means that the use reads what the earlier command writes, and so must not succeed unless that does.
	ForResult bool
	Command   *string // of the earlier use
	Operand   int     // of the later
}

// History is the uses of one buffer that may still be running, and the writes that may have failed. Its size is bounded
// for each queue. The zero History is empty. It is not safe across goroutines.
type History struct {
	// Entries beyond the length keep their storage, so that a warm buffer makes no Go allocation.
	queues []queueUses
}

// queueUses is one queue's part of a history.
type queueUses struct {
	clock         *progress.Clock
	reads, writes accesses
}

// Admit appends to waits what a submission must wait for before it makes a use. If that is nothing, it notes the use.
func (h *History) Admit(at progress.Mark, u *Use, waits []Wait) []Wait {
	if len(h.queues) == 1 && h.queues[0].clock == at.Clock {
		// Most buffers stay on one queue, which never waits for itself.
		h.queues[0].note(at.Seq, u)
		return waits
	}
	before := len(waits)
	if waits = h.Conflicts(at.Clock, u, waits); len(waits) != before {
		return waits
	}
	if u.Access&Write != 0 && u.Box == nil {
		h.forgetOthers(at.Clock, u)
	}
	h.Note(at, u)
	return waits
}

// Conflicts appends to waits the latest commands of each other queue that a use must follow, unless the queue with this
// clock follows them already. A nil clock stands for the host.
func (h *History) Conflicts(user *progress.Clock, u *Use, waits []Wait) []Wait {
	for i := range h.queues {
		q := &h.queues[i]
		if q.clock == user || u.Access == 0 {
			continue
		}
		waits = q.writes.appendWait(waits, q.clock, user, u, u.Access&Read != 0)
		if u.Access&Write != 0 {
			waits = q.reads.appendWait(waits, q.clock, user, u, false)
		}
	}
	return waits
}

// Note records a use, whatever it conflicts with.
func (h *History) Note(at progress.Mark, u *Use) {
	i := slices.IndexFunc(h.queues, func(q queueUses) bool { return q.clock == at.Clock })
	if i < 0 {
		h.dropIdleQueues()
		i = len(h.queues)
		h.queues = slices.Grow(h.queues, 1)[:i+1]
		h.queues[i].clock = at.Clock
	}
	h.queues[i].note(at.Seq, u)
}

func (q *queueUses) note(seq uint64, u *Use) {
	if u.Access&Write != 0 {
		q.writes.note(q.clock, seq, u)
	} else {
		q.reads.note(q.clock, seq, u)
	}
}

// mostKeptQueues bounds the queues whose replaced uses a writer still waits for, or a chain over many queues would make
// waits in the square of their number.
const mostKeptQueues = 8

// forgetOthers drops what other queues did with the bytes that a write is about to replace. The write follows all that,
// so whoever follows the write does too. This is also how bytes whose last write failed become readable again.
func (h *History) forgetOthers(writer *progress.Clock, u *Use) {
	for i := range h.queues {
		q := &h.queues[i]
		if q.clock == writer {
			continue
		}
		var running submission
		if u.MaySkipWaits && len(h.queues) <= mostKeptQueues {
			running = later(q.reads.lastToTouch(u), q.writes.lastToTouch(u))
		}
		q.reads.forget(u.Start, u.End)
		q.writes.forget(u.Start, u.End)
		if running.seq > q.clock.Done() { // the next writer must still wait for it, as it would for a read
			q.reads.noteRun(q.clock, run{u.Start, u.End, running})
			q.reads.latest = max(q.reads.latest, running.seq)
		}
	}
	h.dropIdleQueues()
}

// dropIdleQueues drops the queues that nobody need wait for any more.
func (h *History) dropIdleQueues() {
	for i := len(h.queues) - 1; i >= 0; i-- {
		if q := &h.queues[i]; q.reads.settled(q.clock.Done()) && q.writes.settled(q.clock.Succeeded()) {
			last := len(h.queues) - 1
			q.reset()
			h.queues[i], h.queues[last] = h.queues[last], h.queues[i]
			h.queues = h.queues[:last]
		}
	}
}

// Reset empties the history for another buffer.
func (h *History) Reset() {
	for i := range h.queues {
		h.queues[i].reset()
	}
	h.queues = h.queues[:0]
}

func (q *queueUses) reset() {
	q.clock = nil
	q.reads.reset()
	q.writes.reset()
}
