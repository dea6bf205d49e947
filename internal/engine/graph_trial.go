package engine

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// trialReplays is how many replays are timed, half of them in each way.
const trialReplays = 6

// graphTrial chooses how a graph runs on the parts of one card, where the driver has no graphs. On one queue it needs
// no waits between queues, and on the parts' own its kernels run side by side. Which is quicker depends on the kernels,
// so the first replays are timed in each way by turns. The first queue's replaying guards a trial.
type graphTrial struct {
	timers     []backend.Timer // a start and an end for each timed replay; nil once the way is chosen
	timed      int
	onOneQueue bool
}

// start is followed by end, even if it fails.
func (t *graphTrial) start(d *Device) error {
	for range 2 * trialReplays {
		timer, err := d.Driver.NewTimer()
		if err != nil {
			return err
		}
		t.timers = append(t.timers, timer)
	}
	return d.Driver.SyncClock() // a timer cannot be read without it
}

func (t *graphTrial) end(d *Device) error {
	timers := t.timers
	t.timers = nil
	return d.Driver.ReleaseTimers(timers...)
}

// replay calls run with the way to take.
func (t *graphTrial) replay(first *runner, run func(onOneQueue bool) error) error {
	if t.timers != nil && t.timed == trialReplays {
		if err := t.choose(first.device); err != nil {
			return err
		}
	}
	if t.timers == nil || t.timed == trialReplays {
		return run(t.onOneQueue)
	}
	if err := first.placeTimer(t.timers[2*t.timed]); err != nil {
		return err
	}
	if err := run(t.timed%2 == 1); err != nil {
		return err
	}
	if err := first.placeTimer(t.timers[2*t.timed+1]); err != nil {
		return first.fail(err) // even a refusal, since the replay has been made
	}
	t.timed++
	return nil
}

// choose does nothing until the timed replays are complete.
func (t *graphTrial) choose(d *Device) error {
	quickest := [2]time.Duration{math.MaxInt64, math.MaxInt64}
	for i := trialReplays - 1; i >= 0; i-- {
		_, start, started, startErr := d.Driver.ReadTimer(t.timers[2*i])
		end, _, ended, endErr := d.Driver.ReadTimer(t.timers[2*i+1])
		if err := cmp.Or(startErr, endErr); err != nil {
			return errors.Join(err, t.end(d))
		} else if !started || !ended {
			return nil
		}
		quickest[i%2] = min(quickest[i%2], end-start)
	}
	t.onOneQueue = quickest[1] < quickest[0]
	return t.end(d)
}

// placeTimer has a timer take the time at which the work so far is complete.
func (r *runner) placeTimer(t backend.Timer) error {
	if _, err := r.stream.Begin(); err != nil {
		return err
	}
	r.stream.Native().Time(t)
	return r.stream.EndMarked(nil)
}
