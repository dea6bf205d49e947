package record

import (
	"slices"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// timerBatch is how many timers a harvest collects before it hands them back.
const timerBatch = 64

// track is one queue's spans whose times the device has yet to give, and its timers between uses.
type track struct {
	recorder *Recorder
	queue    *Queue

	// mu guards the fields below, which pass between the queue and the harvest. No lock is taken under it.
	mu      sync.Mutex
	closed  bool
	arrived []Pending
	spare   []backend.Timer

	// The queue's submit lock guards these, which tell of its last timed command.
	lastSeq       uint64
	lastSubmitted time.Duration

	// These belong to whoever harvests.
	lastEnd time.Duration
	waiting []Pending
	used    []backend.Timer
}

// addTrack returns nil once the recorder is stopping.
func (r *Recorder) addTrack(q *Queue) *track {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	t := &track{recorder: r, queue: q}
	r.tracks = append(r.tracks, t)
	return t
}

func (t *track) takeTimer() (timer backend.Timer, err error) {
	t.mu.Lock()
	if n := len(t.spare); n != 0 {
		timer, t.spare = t.spare[n-1], t.spare[:n-1]
	}
	t.mu.Unlock()
	if timer == 0 {
		return t.queue.Driver.NewTimer()
	}
	return timer, nil
}

// harvest writes the spans that have finished, and reports whether any has not.
func (t *track) harvest() bool {
	r, q := t.recorder, t.queue
	r.writer.Queue(q.Device, q.ID, q.Name)
	t.mu.Lock()
	t.waiting, t.arrived = append(t.waiting, t.arrived...), t.arrived[:0]
	t.mu.Unlock()

	last := q.Stream.Latest()
	over := q.Stream.Failure() != nil && last.Clock.Done() >= last.Seq
	n := 0
	for ; n < len(t.waiting); n++ {
		p := t.waiting[n]
		done, err := p.read(t.lastEnd)
		if err == nil && !done && !over {
			break
		}
		if err != nil || !done {
			if last.Clock.Queue().Poll(); q.Stream.Failure() == nil {
				r.noteError(err) // a failed queue reports for itself
			}
			p.Abandon()
			continue
		}
		p.write()
		t.lastEnd = p.span.End
		if t.used = append(t.used, p.first); p.last != 0 {
			t.used = append(t.used, p.last)
		}
		r.inFlight.Add(-1)
		// Handing timers back in batches keeps a long harvest from starving the queue of them.
		if len(t.used) >= timerBatch {
			t.returnTimers()
		}
	}
	t.returnTimers()
	t.waiting = slices.Delete(t.waiting, 0, n)
	return len(t.waiting) != 0
}

func (p *Pending) write() {
	r, span := p.track.recorder, p.span
	r.write(span)
	for _, s := range p.sharers {
		r.writer.Queue(s.queue.Device, s.queue.ID, s.queue.Name)
		span.Device, span.Queue, span.Seq = s.queue.Device, s.queue.ID, s.seq
		r.write(span)
	}
}

func (t *track) returnTimers() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spare, t.used = append(t.spare, t.used...), t.used[:0]
}

func (p *Pending) read(previousEnd time.Duration) (done bool, err error) {
	driver, s := p.track.queue.Driver, &p.span
	s.Start, s.End, done, err = driver.ReadTimer(p.first)
	if p.follows && s.Start == s.End {
		s.Start = min(s.End, max(previousEnd, s.Submitted))
	}
	if done && err == nil && p.last != 0 {
		_, s.End, done, err = driver.ReadTimer(p.last)
	}
	// Tying the clocks afresh may shift times by a few microseconds, which must not make a queue's spans overlap.
	s.Start = max(s.Start, previousEnd)
	s.End = max(s.Start, s.End)
	return done, err
}

// close drops what is left and releases the timers. It is safe to repeat.
func (t *track) close() {
	t.mu.Lock()
	left, spare := append(t.waiting, t.arrived...), t.spare
	t.closed, t.waiting, t.arrived, t.spare = true, nil, nil, nil
	t.mu.Unlock()
	for _, p := range left {
		p.Abandon()
	}
	t.recorder.noteError(t.queue.Driver.ReleaseTimers(spare...))
}
