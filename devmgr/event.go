package devmgr

import (
	"context"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/progress"
)

// Event stands for the work submitted to a queue up to some moment. It is a comparable value: it needs no release,
// may be waited for any number of times, and outlives its queue. The zero Event is complete.
type Event struct {
	queue *Queue
	mark  progress.Mark
}

// Record gives the event for the work submitted so far. It does not wait.
func (q *Queue) Record() (Event, error) {
	if err := q.core().CheckOrdering(); err != nil {
		return Event{}, q.wrap("Record", err)
	}
	mark, err := q.core().Record()
	if err != nil {
		return Event{}, q.wrap("Record", err)
	}
	return Event{q, mark}, nil
}

// Wait holds the queue's later work until e is complete. The caller does not wait. The event may be from any device
// and backend. If its work fails, this queue fails too.
func (q *Queue) Wait(e Event) error {
	err := q.core().CheckOrdering()
	if err == nil && e.queue != nil {
		err = q.core().Wait(e.queue.core(), e.mark)
	}
	return q.wrap("Wait", err)
}

// After holds the queue's later work until the work submitted so far to the others is complete. It is Record on each
// of them, then Wait.
func (q *Queue) After(others ...*Queue) error {
	err := q.core().CheckOrdering()
	for i := 0; i < len(others) && err == nil; i++ {
		err = others[i].core().CheckOrdering()
	}
	for i := 0; i < len(others) && err == nil; i++ {
		err = q.core().After(others[i].core())
	}
	return q.wrap("After", err)
}

// Sync blocks until the event is complete, its queue fails or ctx ends.
func (e Event) Sync(ctx context.Context) error {
	if e.queue == nil {
		return nil
	}
	return e.queue.wrap("Event.Sync", e.queue.core().Await(ctx, e.mark))
}

// Done reports whether the event is complete, without waiting.
func (e Event) Done() (bool, error) {
	if e.queue == nil {
		return true, nil
	}
	if e.queue.core().IsStandIn() {
		return false, e.queue.wrap("Event.Done", engine.ErrNotCapturable)
	}
	done, err := e.queue.core().Stream().Done(e.mark.Seq)
	return done, e.queue.wrap("Event.Done", err)
}
