package devmgr

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Timer measures, on the device's clock, the time between two points in a queue. Neither point makes anything wait.
// It can be used again and again, and lasts until its queue is closed or the program drops it.
type Timer struct {
	queue  *Queue
	points *timerPoints

	// mu guards the fields below, and is held while the points are read. It is taken under the submit lock, and is
	// never held during a wait.
	mu     sync.Mutex
	placed int   // how many of the points are in the queue
	last   Event // of the last
}

// timerPoints is the start and the stop.
type timerPoints [2]backend.Timer

// NewTimer makes a timer. It calls the driver, so it is for set-up rather than for each step.
func (q *Queue) NewTimer() (*Timer, error) {
	t, err := q.newTimer()
	return t, q.wrap("NewTimer", err)
}

func (q *Queue) newTimer() (_ *Timer, err error) {
	if err := q.core().CheckReal(); err != nil {
		return nil, err
	}
	if err := q.core().Enter(); err != nil {
		return nil, err
	}
	defer q.core().Leave()
	t := &Timer{queue: q, points: new(timerPoints)}
	for i := range t.points {
		if t.points[i], err = q.device.core().Driver.NewTimer(); err != nil {
			return nil, errors.Join(err, q.device.core().Driver.ReleaseTimers(t.points[:i]...))
		}
	}
	q.life.timers.Store(t.points, nil)
	runtime.AddCleanup(t, func(points *timerPoints) {
		if q.core().Enter() == nil { // or else closing the queue releases them
			defer q.core().Leave()
			_ = q.releaseTimer(points) // nobody is left to tell
		}
	}, t.points)
	return t, nil
}

func (q *Queue) releaseTimer(points *timerPoints) error {
	q.life.timers.Delete(points)
	return q.device.core().Driver.ReleaseTimers(points[:]...)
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
	if err := t.owner().core().Check(); err != nil {
		return err
	}
	return t.queue.core().Enter()
}

// Start puts the starting point after the work submitted so far, and forgets any earlier measurement.
func (t *Timer) Start() error { return t.owner().wrap("Timer.Start", t.place(0)) }

// Stop puts the stopping point after the work submitted so far.
func (t *Timer) Stop() error { return t.owner().wrap("Timer.Stop", t.place(1)) }

func (t *Timer) place(point int) error {
	if err := t.enter(); err != nil {
		return err
	}
	q, s := t.queue, t.queue.core().Stream()
	defer q.core().Leave()
	defer runtime.KeepAlive(t)
	if err := q.core().CheckCommand(); err != nil {
		return err
	}
	if point == 0 {
		if err := q.device.core().Driver.SyncClock(); err != nil {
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
	defer t.queue.core().Leave()
	for passed := (Event{}); ; {
		stop, elapsed, known, err := t.read(passed)
		switch {
		case known || err != nil:
			return elapsed, err
		case stop != passed:
			err = t.queue.core().Await(ctx, stop.mark)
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
	_, start, started, startErr := t.queue.device.core().Driver.ReadTimer(t.points[0])
	end, _, stopped, stopErr := t.queue.device.core().Driver.ReadTimer(t.points[1])
	return t.last, max(0, end-start), started && stopped, cmp.Or(startErr, stopErr)
}
