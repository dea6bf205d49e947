package devmgr

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// Queue runs commands on one device in the order that they were submitted, while the caller goes on. Different
// queues run side by side. Goroutines may share a queue, but contend less with one each.
type Queue struct {
	_      [0]func() // keeps programs from comparing queues by value, which later fields could break
	device *Device
	runner *runner
	// sink is the runner, except on the stand-in that Capture lends. That has a branch of the capture here, and is
	// otherwise a copy of its queue.
	sink  sink
	lanes *lanes
	life  *queueLife
}

// queueLife is what closing a queue needs.
type queueLife struct {
	calls   calls // those that make several submissions, or use the queue outside one
	closing sync.Once

	// mu guards timers. No lock is taken under it.
	mu     sync.Mutex
	timers []*Timer
}

func newQueue(r *runner, priority int) *Queue {
	return &Queue{device: r.device, runner: r, sink: r, lanes: &lanes{owner: r, priority: priority}, life: &queueLife{}}
}

// Device is the device that the queue runs on.
func (q *Queue) Device() *Device { return q.device }

// Name is the name that the queue was given.
func (q *Queue) Name() string {
	if q.runner == nil {
		return ""
	}
	return q.runner.stream.Name()
}

var (
	errNilQueue   = invalid("the queue is nil")
	errNilContext = invalid("the context is nil")
)

// usable refuses a new call on a queue that is closed or has failed.
func (q *Queue) usable() error {
	switch {
	case q == nil || q.device == nil:
		return errNilQueue
	case q.life.calls.refused.Load() || q.device.manager.calls.refused.Load():
		return ErrClosed
	}
	return q.runner.stream.Failure()
}

// capturing is the capture that q is the stand-in of, or nil.
func (q *Queue) capturing() *capture {
	if b, ok := q.sink.(*branch); ok {
		return b.capture
	}
	return nil
}

// running is usable for the calls that a graph cannot hold.
func (q *Queue) running() error {
	if q != nil && q.capturing() != nil {
		return errNotCapturable
	}
	return q.usable()
}

// orderable is usable for the calls that order queues, which only the graph of a group can hold.
func (q *Queue) orderable() error {
	if q != nil && q.capturing() != nil && q.capturing().ofGroup {
		return q.usable()
	}
	return q.running()
}

// enter admits a call that closing the queue or its manager must wait for. The caller leaves.
func (q *Queue) enter() error {
	if err := q.device.manager.calls.enter(); err != nil {
		return err
	}
	if err := q.life.calls.enter(); err != nil {
		q.device.manager.calls.leave()
		return err
	}
	return nil
}

func (q *Queue) leave() {
	q.life.calls.leave()
	q.device.manager.calls.leave()
}

// Sync blocks until the work submitted so far is complete, or ctx ends. Cancelling leaves the work running.
func (q *Queue) Sync(ctx context.Context) error {
	if err := q.running(); err != nil {
		return q.wrap("Sync", err)
	}
	return q.wrap("Sync", q.now().sync(ctx))
}

// Close waits for the queue's work and releases it. It returns the queue's failure, if it had one. Buffers allocated
// on the queue stay valid, and so do its events. Later calls return nil.
func (q *Queue) Close() error {
	switch {
	case q == nil || q.device == nil:
		return wrap("Close", errNilQueue)
	case q.capturing() != nil:
		return q.wrap("Close", errNotCapturable)
	}
	var err error
	q.life.closing.Do(func() {
		q.life.calls.refuseAndWait()
		err = errors.Join(q.runner.close(), q.lanes.close())
		d := q.device
		for _, t := range q.life.timers {
			err = errors.Join(err, d.driver.ReleaseTimers(t.points[:]...))
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.queues = slices.DeleteFunc(d.queues, func(other *Queue) bool { return other == q })
	})
	return q.wrap("Close", err)
}
