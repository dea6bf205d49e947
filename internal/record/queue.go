package record

import (
	"cmp"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

// backToBack is how soon after one command the next must be submitted to be taken to start when that one ends. That
// halves the cost of timing it, and hides no idle gap longer than this and one submission.
const backToBack = 5 * time.Microsecond

// Queue is one queue's way into whichever recording is under way. Its exported fields never change.
type Queue struct {
	Switch     *Switch
	Device, ID int
	Name       string
	Driver     *driver.Context
	Native     *driver.Queue
	Stream     interface {
		Latest() progress.Mark
		Failure() error
	}

	track *track // the submit lock guards it
}

// Pending is a span whose times the device has yet to give. It runs from the start of the first command that it times
// to the end of the last. The zero Pending is not being recorded, and its methods do nothing.
type Pending struct {
	track       *track
	span        timeline.Span
	first, last backend.Timer // last is 0 if there is one command
	follows     bool          // it starts when the span before it ends
	sharers     []sharer
}

// sharer is a submission of another queue that only waits for a span, which does that queue's share of the work too.
type sharer struct {
	queue *Queue
	seq   uint64
}

// Share has the span shown on another queue too, in place of that queue's next submission.
func (p *Pending) Share(other *Queue) {
	if p.track != nil {
		p.sharers = append(p.sharers, sharer{other, other.Stream.Latest().Seq + 1})
	}
}

// On reports whether a recording is under way, so that a caller need not describe a command in vain.
func (q *Queue) On() bool { return q.Switch.Current() != nil }

// Begin has the queue's next driver command timed. The span is of the submission in progress, unless it has a Seq and
// a time at which it was Submitted. The caller holds the submit lock, and ends the span with End, Commit or Abandon.
func (q *Queue) Begin(s timeline.Span) Pending {
	r := q.Switch.Current()
	if r == nil {
		return Pending{}
	}
	if q.track == nil || q.track.recorder != r {
		if q.track = r.addTrack(q); q.track == nil {
			return Pending{}
		}
	}
	if !r.admit() {
		return Pending{}
	}
	now := backend.Now()
	s.Device, s.Queue = q.Device, q.ID
	s.Seq, s.Submitted = cmp.Or(s.Seq, q.Stream.Latest().Seq+1), cmp.Or(s.Submitted, now)
	p := Pending{track: q.track, span: s}
	p.follows = now-q.track.lastSubmitted < backToBack && q.track.lastSeq == s.Seq-1 && s.Kind != timeline.KindWait
	p.first = p.timeNext(p.follows)
	return p
}

// Recorded reports whether the span is being recorded.
func (p *Pending) Recorded() bool { return p.track != nil }

// Extend has the span end with the queue's next driver command. The caller holds the submit lock.
func (p *Pending) Extend() {
	if p.track != nil {
		p.last = p.timeNext(true)
	}
}

// timeNext abandons the span if there is no timer to be had.
func (p *Pending) timeNext(endOnly bool) backend.Timer {
	t := p.track
	timer, err := t.takeTimer()
	switch {
	case err != nil:
		t.recorder.noteError(err)
		p.Abandon()
		return 0
	case endOnly:
		t.queue.Native.TimeEnd(timer)
	default:
		t.queue.Native.Time(timer)
	}
	return timer
}

// End follows the command that the driver answered with err. The caller still holds the submit lock.
func (p *Pending) End(err error) {
	switch t := p.track; {
	case t == nil:
	case err == nil:
		p.Commit()
		t.lastSeq, t.lastSubmitted = p.span.Seq, backend.Now()
	default:
		t.queue.Native.Time(0)
		p.Abandon()
	}
}

// Commit hands the harvest a span whose commands are all with the driver. It needs no lock.
func (p *Pending) Commit() {
	t := p.track
	if t == nil {
		return
	}
	t.mu.Lock()
	closed := t.closed
	if !closed {
		t.arrived = append(t.arrived, *p)
	}
	t.mu.Unlock()
	if closed {
		p.Abandon()
	}
}

// Abandon counts the span as dropped. It needs no lock.
func (p *Pending) Abandon() {
	if t := p.track; t != nil {
		t.recorder.drop(t.queue.Driver.ReleaseTimers(p.first, p.last))
		*p = Pending{}
	}
}

// Point names a submission of the queue as a timeline does.
func (q *Queue) Point(seq uint64) timeline.Point {
	return timeline.Point{Device: q.Device, Queue: q.ID, Seq: seq}
}

// HostWait is a time for which a goroutine is blocked on a queue. It need not be ended.
type HostWait struct {
	recorder *Recorder // nil if it is not being recorded
	queue    *Queue
	start    time.Duration
}

// BeginHostWait needs no lock.
func (q *Queue) BeginHostWait() HostWait {
	if r := q.Switch.Current(); r != nil {
		return HostWait{r, q, backend.Now()}
	}
	return HostWait{}
}

// End records that a call of the user's has waited for the submission seq.
func (w HostWait) End(call string, cause timeline.Cause, seq uint64) {
	if w.recorder != nil {
		w.recorder.AddHostSpan(timeline.Span{
			Device: w.queue.Device, Queue: w.queue.ID, Kind: timeline.KindHostWait, Name: call, Cause: cause,
			Start: w.start, End: backend.Now(), Awaited: w.queue.Point(seq),
		})
	}
}
