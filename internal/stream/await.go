package stream

import (
	"context"
	"errors"
	"time"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/timeline"
)

const (
	// How long a wait polls without a pause, by the wait setting.
	autoSpin  = 10 * time.Millisecond
	sleepSpin = 30 * time.Microsecond
	// How long a wait for a GPU polls before it first lets other threads run, which costs as much as a poll.
	tightSpin = 50 * time.Microsecond
	// After that it naps for one part in napShare of the time so far, so it overshoots by about that share.
	napShare = 128
	minNap   = 20 * time.Microsecond
	maxNap   = time.Millisecond
	// longWait is when a wait that polls also has a goroutine block in the driver, since Intel's notices a hung
	// GPU only there.
	longWait = time.Second
)

// Await blocks until a submission is complete, the stream has failed or ctx ends.
func (s *Stream) Await(ctx context.Context, seq uint64) error {
	who := anyCaller
	if ctx.Done() != nil {
		who = neverCaller
	}
	c, err := s.checkpointFor(seq, who)
	if c == nil {
		return err
	}
	defer c.release()
	return c.await(ctx, seq)
}

// AwaitVisibly is Await for a wait that a timeline shows, under the name of the user's call, unless that is empty.
func (s *Stream) AwaitVisibly(ctx context.Context, seq uint64, call string) error {
	if call == "" || s.clock.Done() >= seq {
		return s.Await(ctx, seq)
	}
	wait := s.timeline.BeginHostWait()
	err := s.Await(ctx, seq)
	wait.End(call, timeline.CauseNone, seq)
	return err
}

// WaitUntilStopped blocks until the submissions are no longer running, whether or not they succeeded. It is an error
// only if ctx ends, or if the caller is inside a submission of a stream that it would wait for. Call is as for
// AwaitVisibly.
func WaitUntilStopped(ctx context.Context, call string, marks ...progress.Mark) error {
	for _, m := range marks {
		if err := Of(m.Clock).waitUntilStopped(ctx, m.Seq, call); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) waitUntilStopped(ctx context.Context, seq uint64, call string) error {
	err := s.AwaitVisibly(ctx, seq, call)
	if !errors.Is(err, errclass.ErrQueueFailed) {
		return err
	}
	if f := s.failure.Load(); f != nil {
		select {
		case <-f.drained:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// await is Await for a caller that holds a checkpoint for the submission. Only the waiter with the earliest submission
// asks the driver, since each question holds up the driver's other callers. The rest watch the clock for as long as a
// wait spins, since waking each in turn would take longer than a short copy does. Then they park, and take no thread.
func (c *checkpoint) await(ctx context.Context, seq uint64) error {
	s := c.stream
	w := s.waiters.join(seq)
	defer s.waiters.leave(w)
	for start := backend.Now(); ; {
		// A wait whose context has ended still succeeds if the work is complete.
		ended := ctx.Err()
		if ended == nil && !w.first.Load() && s.clock.Done() < seq && s.FailureAt(seq) == nil {
			if backend.Now()-start < s.device.spin() {
				yield()
				continue
			}
			select {
			case <-w.wake:
			case <-ctx.Done():
			}
			continue
		}
		if ended == nil && c.isBehindGate() && s.clock.Done() < seq && s.FailureAt(seq) == nil {
			if s.device.Wait != config.WaitSpin && backend.Now()-start >= s.device.spin() {
				if c.behind.park(ctx, w); !c.isBehindGate() {
					start = backend.Now() // the work may be over in a moment, so the wait spins afresh
				}
			}
		} else if ctx.Done() == nil && s.device.prefersBlocking() {
			c.block()
		}
		if done, err := c.poll(seq); done || err != nil {
			return err
		}
		if ended != nil {
			return ended
		}
		waited := backend.Now() - start
		if waited > longWait && !s.device.Driver.Info().AwaitSpins && !c.isBehindGate() {
			c.watch()
		}
		s.device.pause(waited)
	}
}

func (c *checkpoint) isBehindGate() bool { return c.recorded.Load() && c.behind.isShut() }

// prefersBlocking reports whether a wait that cannot be cancelled should be left to the driver. On a GPU the driver
// may spin, so there it is only if the configuration asks for that.
func (d *Device) prefersBlocking() bool { return !d.Driver.Info().GPU || d.Wait == config.WaitSpin }

// block waits in the driver for a checkpoint that the caller holds. It returns at once if the checkpoint is not
// recorded, the stream has failed or no thread can be spared.
func (c *checkpoint) block() {
	s := c.stream
	if !c.recorded.Load() || s.clock.Done() >= c.seq || s.Failure() != nil || !blockedThreads.take() {
		return
	}
	defer blockedThreads.put()
	if err := s.device.Driver.Await(c.event); err == nil {
		s.advance(c.seq, c.commands)
	} else if !errors.Is(err, backend.ErrRefused) {
		_ = s.Fail(err) // the waiters find it
	}
}

// watch has a goroutine block on a checkpoint that the caller holds, unless the stream has such a goroutine already.
func (c *checkpoint) watch() {
	s := c.stream
	if blockedThreads.isSpent() || !s.waiters.watched.CompareAndSwap(false, true) {
		return
	}
	s.ring.mu.Lock()
	s.ring.hold(c)
	s.ring.mu.Unlock()
	go func() {
		defer c.release()
		defer s.waiters.watched.Store(false)
		c.block()
	}()
}

// spin is how long a wait polls without a pause.
func (d *Device) spin() time.Duration {
	if d.Wait != config.WaitSleep && d.Driver.Info().GPU {
		return autoSpin
	}
	return sleepSpin
}

// pause comes between two polls of a wait that has lasted so long.
func (d *Device) pause(waited time.Duration) {
	length := min(max(waited/napShare, minNap), maxNap)
	switch {
	case waited < tightSpin && d.spin() == autoSpin:
	case waited < d.spin() || d.Wait == config.WaitSpin:
		yield()
	case nappingThreads.take():
		nap(length)
		nappingThreads.put()
	default:
		time.Sleep(length)
	}
}

// Pause is pause for a caller that polls something else on the device's behalf.
func (d *Device) Pause(waited time.Duration) { d.pause(waited) }

// Nap sleeps for the shortest time that a wait ever does, for a caller that polls something else.
func Nap() { nap(minNap) }

// DoneSoon reports whether a submission succeeds within about a millisecond, and blocks for no longer.
func (s *Stream) DoneSoon(seq uint64) bool {
	for start := backend.Now(); ; {
		done, err := s.Done(seq)
		waited := backend.Now() - start
		if done || err != nil || waited > maxNap {
			return done
		}
		s.device.pause(waited)
	}
}
