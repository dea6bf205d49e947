package devmgr

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Timer measures, on the device's clock, the time between two points in a queue. Neither point makes anything wait.
// It can be used again and again, and lasts until its queue is closed.
type Timer struct {
	queue  *Queue
	points [2]backend.Timer // the start and the stop

	// mu guards the fields below, and is held while the points are read. It is taken under the submit lock, and is
	// never held during a wait.
	mu     sync.Mutex
	placed int   // how many of the points are in the queue
	last   Event // of the last
}

// NewTimer makes a timer. It calls the driver, so it is for set-up rather than for each step.
func (q *Queue) NewTimer() (*Timer, error) {
	t, err := q.newTimer()
	return t, q.wrap("NewTimer", err)
}

func (q *Queue) newTimer() (_ *Timer, err error) {
	if err := q.running(); err != nil {
		return nil, err
	}
	if err := q.enter(); err != nil {
		return nil, err
	}
	defer q.leave()
	t := &Timer{queue: q}
	for i := range t.points {
		if t.points[i], err = q.device.driver.NewTimer(); err != nil {
			return nil, errors.Join(err, q.device.driver.ReleaseTimers(t.points[:i]...))
		}
	}
	q.life.mu.Lock()
	defer q.life.mu.Unlock()
	q.life.timers = append(q.life.timers, t)
	return t, nil
}

// owner is nil for a timer that NewTimer did not make.
func (t *Timer) owner() *Queue {
	if t == nil {
		return nil
	}
	return t.queue
}

// enter admits a call on the timer. The caller leaves its queue.
func (t *Timer) enter() error {
	if err := t.owner().usable(); err != nil {
		return err
	}
	return t.queue.enter()
}

// Start puts the starting point after the work submitted so far, and forgets any earlier measurement.
func (t *Timer) Start() error { return t.owner().wrap("Timer.Start", t.place(0)) }

// Stop puts the stopping point after the work submitted so far.
func (t *Timer) Stop() error { return t.owner().wrap("Timer.Stop", t.place(1)) }

func (t *Timer) place(point int) error {
	if err := t.enter(); err != nil {
		return err
	}
	q, s := t.queue, t.queue.runner.stream
	defer q.leave()
	if point == 0 {
		if err := q.device.driver.SyncClock(); err != nil {
			return err
		}
	}
	at, err := s.Begin()
	if err != nil {
		return err
	}
	t.mu.Lock()
	inOrder := t.placed >= point
	if inOrder {
		t.placed, t.last = point+1, Event{q, at}
	}
	t.mu.Unlock()
	if !inOrder {
		return errors.Join(invalid("the timer has not been started"), s.End(nil))
	}
	// The point times the checkpoint that ends the submission.
	s.Native().Time(t.points[point])
	return s.EndMarked(nil)
}

// Elapsed blocks until the queue has passed the stopping point, or ctx ends, and gives the time since the start.
func (t *Timer) Elapsed(ctx context.Context) (time.Duration, error) {
	elapsed, err := t.elapsed(ctx)
	return elapsed, t.owner().wrap("Timer.Elapsed", err)
}

func (t *Timer) elapsed(ctx context.Context) (time.Duration, error) {
	if err := t.enter(); err != nil {
		return 0, err
	}
	defer t.queue.leave()
	for passed := (Event{}); ; {
		stop, elapsed, known, err := t.read(passed)
		switch {
		case known || err != nil:
			return elapsed, err
		case stop != passed:
			err = stop.sync(ctx)
		default:
			// A driver may publish the times a moment after the work is complete.
			stream.Nap()
			err = ctx.Err()
		}
		if passed = stop; err != nil {
			return 0, err
		}
	}
}

// read gives the event of the stopping point. If that is passed, it also asks the driver for the time.
func (t *Timer) read(passed Event) (stop Event, elapsed time.Duration, known bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.placed != len(t.points) {
		return stop, 0, false, invalid("the timer has not been started and stopped")
	}
	if t.last != passed {
		return t.last, 0, false, nil
	}
	_, start, started, startErr := t.queue.device.driver.ReadTimer(t.points[0])
	end, _, stopped, stopErr := t.queue.device.driver.ReadTimer(t.points[1])
	return t.last, max(0, end-start), started && stopped, cmp.Or(startErr, stopErr)
}
