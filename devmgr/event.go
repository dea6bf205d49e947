package devmgr

import (
	"context"

	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

// Event stands for the work submitted to a queue up to some moment. It is a comparable value: it needs no release,
// may be waited for any number of times, and outlives its queue. The zero Event is complete.
type Event struct {
	queue *Queue
	mark  progress.Mark
}

// now is the event for the work submitted so far. It calls no driver.
func (q *Queue) now() Event { return Event{q, q.sink.latest()} }

// Record gives the event for the work submitted so far. It does not wait.
func (q *Queue) Record() (Event, error) {
	if err := q.orderable(); err != nil {
		return Event{}, q.wrap("Record", err)
	}
	e := q.now()
	if q.capturing() != nil {
		return e, nil
	}
	if err := q.runner.stream.Record(e.mark.Seq); err != nil {
		return Event{}, q.wrap("Record", err)
	}
	return e, nil
}

// Wait holds the queue's later work until e is complete. The caller does not wait. The event may be from any device
// and backend. If its work fails, this queue fails too.
func (q *Queue) Wait(e Event) error {
	if err := q.orderable(); err != nil {
		return q.wrap("Wait", err)
	}
	return q.wrap("Wait", q.wait(e))
}

func (q *Queue) wait(e Event) error {
	switch {
	case e.queue == nil || e.queue == q:
		return nil
	case e.queue.capturing() != q.capturing():
		return errOutsideCapture
	case q.checksRaces():
		return q.followChecked(e.mark)
	}
	return q.sink.follow(e.mark, timeline.CauseEvent)
}

// After holds the queue's later work until the work submitted so far to the others is complete. It is Record on each
// of them, then Wait.
func (q *Queue) After(others ...*Queue) error {
	err := q.orderable()
	for i := 0; i < len(others) && err == nil; i++ {
		err = others[i].orderable()
	}
	for i := 0; i < len(others) && err == nil; i++ {
		err = q.wait(others[i].now())
	}
	return q.wrap("After", err)
}

// Sync blocks until the event is complete, its queue fails or ctx ends.
func (e Event) Sync(ctx context.Context) error {
	if e.queue == nil {
		return nil
	}
	return e.queue.wrap("Event.Sync", e.sync(ctx))
}

func (e Event) sync(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if e.queue.capturing() != nil {
		return errNotCapturable
	}
	err := e.queue.runner.stream.AwaitVisibly(ctx, e.mark.Seq, "Sync")
	if err == nil {
		e.queue.device.manager.races.Completed(e.mark)
	}
	return err
}

// Done reports whether the event is complete, without waiting.
func (e Event) Done() (bool, error) {
	if e.queue == nil {
		return true, nil
	}
	if e.queue.capturing() != nil {
		return false, e.queue.wrap("Event.Done", errNotCapturable)
	}
	done, err := e.queue.runner.stream.Done(e.mark.Seq)
	if done {
		e.queue.device.manager.races.Completed(e.mark)
	}
	return done, e.queue.wrap("Event.Done", err)
}
