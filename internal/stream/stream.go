package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/record"
)

// Stream numbers the submissions to one of the driver's queues. It is safe across goroutines.
type Stream struct {
	device *Device
	native *driver.Queue
	clock  *progress.Clock

	// submit is the submit lock. It orders submissions, and its holder alone calls the driver's queue, but for Do and
	// OpenGate. The driver may keep the holder for as long as queued work runs. It is taken only by lock and tryLock.
	submit sync.Mutex
	// Only the holder of submit changes these.
	submitted  atomic.Uint64
	lastMany   atomic.Uint64 // the last submission that gave the driver any number of commands
	announced  atomic.Uint64 // the last submission that Announce was called in
	unmarked   int           // submissions since the last checkpoint
	behind     gate          // the latest gate that the next submission is known to lie behind
	submitHeld func() error  // nil unless a batch holds commands back
	lentThread atomic.Int64  // see LendThread
	stopped    atomic.Bool
	// These change under no lock.
	reserved  atomic.Uint64 // the highest number that Outside has given
	markUntil atomic.Uint64 // the commands before this submission each get a checkpoint
	wanted    atomic.Uint64 // see TakeWanted

	backlog uint64        // the device's backlogLimit
	cleared atomic.Uint64 // the driver's commands that are known to be complete

	failure   atomic.Pointer[failure]
	recent    recentKernels
	timeline  record.Queue
	ring      ring
	waiters   waiters
	gates     gates
	noted     notedWaits
	idleWaits idleWaits
	threads   threads

	// failing is held while the first failure is noted, and guards released.
	failing  sync.Mutex
	released bool // the driver's queue is being released, so a failure must not touch it
}

// New makes a stream that owns native. If the name is empty, the stream gets a number. The caller closes it.
func (d *Device) New(native *driver.Queue, name string) *Stream {
	s := &Stream{device: d, native: native, backlog: d.backlogLimit()}
	s.clock = progress.NewClock((*polled)(s))
	s.markNext(marksAtFirst)
	s.ring.recordRequest, s.gates.open = s.recordRequest, s.openGates
	d.mu.Lock()
	defer d.mu.Unlock()
	if name == "" {
		name = fmt.Sprintf("queue %d", d.made)
	}
	s.timeline = record.Queue{
		Switch: d.Timeline, Device: d.Index, ID: d.made, Name: name, Driver: d.Driver, Native: native, Stream: s,
	}
	if d.separate {
		s.clock.JoinCircle(s.clock)
	}
	d.made++
	d.streams = append(d.streams, s)
	return s
}

// polled is a Stream as the pools see it.
type polled Stream

func (p *polled) Poll() { (*Stream)(p).Refresh() }

func (p *polled) Await(seq uint64) error {
	return (*Stream)(p).waitUntilStopped(context.Background(), seq, "wait for freed memory")
}

// Of is the stream that a clock belongs to.
func Of(c *progress.Clock) *Stream { return (*Stream)(c.Queue().(*polled)) }

// Device is the device that made the stream.
func (s *Stream) Device() *Device { return s.device }

// ID tells the stream from the device's others, past and present.
func (s *Stream) ID() int { return s.timeline.ID }

// Name is for people, and need not be unique.
func (s *Stream) Name() string { return s.timeline.Name }

// String names the stream and its device.
func (s *Stream) String() string { return fmt.Sprintf("queue %q of %s", s.Name(), s.device.Name) }

// Clock tells how far the stream is known to have run.
func (s *Stream) Clock() *progress.Clock { return s.clock }

// Latest names the last submission that has ended. It takes no lock.
func (s *Stream) Latest() progress.Mark {
	return progress.Mark{Clock: s.clock, Seq: s.submitted.Load()}
}

// Announce has the submission in progress count as submitted from now on. It is for one whose caller may return before
// it ends, and go on to order other work after this stream's. The caller holds the submit lock.
func (s *Stream) Announce() { s.announced.Store(s.submitted.Load() + 1) }

// Announced is the last submission that was announced, whether or not it has ended. It takes no lock.
func (s *Stream) Announced() uint64 { return s.announced.Load() }

// Idle reports whether every submission that has ended is known to be complete. It calls no driver.
func (s *Stream) Idle() bool { return s.clock.Done() >= s.last() }

// Native is the driver's queue. Outside a submission, it takes only Do and the questions about captures.
func (s *Stream) Native() *driver.Queue { return s.native }

// Timeline is where the stream's spans begin.
func (s *Stream) Timeline() *record.Queue { return &s.timeline }

// lock takes the submit lock, and first records the checkpoint that others have requested, if any.
func (s *Stream) lock() {
	s.submit.Lock()
	s.skipToReserved()
	if s.ring.hasRequest.Load() {
		_ = s.checkpointLocked() // a failure sticks to the stream
	}
}

// tryLock takes the submit lock if it is free, for a caller that will record a checkpoint and submit nothing.
func (s *Stream) tryLock() bool {
	locked := s.submit.TryLock()
	if locked {
		s.skipToReserved()
	}
	return locked
}

// Begin starts a submission, and names it. It blocks while the stream is far ahead of the device. Unless it returns an
// error, the caller holds the submit lock until it calls one of the End methods.
func (s *Stream) Begin() (progress.Mark, error) {
	at, err := s.BeginMany(1)
	if err != nil {
		return at, err
	}
	if err := s.SubmitHeld(); err != nil {
		return at, s.End(err)
	}
	return at, nil
}

// BeginMany is Begin for a submission of any number of commands. Its caller calls SubmitHeld before it gives the
// driver any.
func (s *Stream) BeginMany(commands int) (progress.Mark, error) {
	if s.isInsideSubmission() {
		return progress.Mark{}, errInsideSubmission
	}
	if s.lock(); !s.hasRoomFor(uint64(commands)) {
		s.awaitRoom(uint64(commands))
	}
	err := s.Failure()
	if err == nil && s.stopped.Load() {
		err = errclass.ErrClosed
	}
	if err == nil && s.native.Captured() {
		err = ErrCaptured
	}
	if err != nil {
		s.submit.Unlock()
		return progress.Mark{}, err
	}
	return progress.Mark{Clock: s.clock, Seq: s.submitted.Load() + 1}, nil
}

// End ends a submission that the driver answered with err. Any error but a refusal fails the stream. The submission's
// number is spent even if it issued nothing, since buffers may bear it.
func (s *Stream) End(err error) error { return s.end(err, false) }

// A checkpoint that is recorded only when another stream needs it also stands for all that was submitted in between,
// which that stream then waits for in vain. One after every command would slow every launch. So a stream records them
// while it is new, and for a while each time that a wait for one of its buffers has had to take in more than it needed.
const (
	marksAtFirst       = 32
	marksAfterWideWait = 4096
)

func (s *Stream) markNext(submissions uint64) { s.markUntil.Store(s.submitted.Load() + submissions) }

// EndCommand is End for a command that another stream may have to wait for, because of a buffer that both use.
func (s *Stream) EndCommand(err error) error {
	return s.end(err, s.submitted.Load() < s.markUntil.Load())
}

// EndMarked is End for a submission that is likely to be waited for, and so gets a checkpoint at once.
func (s *Stream) EndMarked(err error) error { return s.end(err, true) }

// EndMany is EndMarked for a submission that may have filled the driver's backlog by itself.
func (s *Stream) EndMany(err error) error {
	s.lastMany.Store(s.submitted.Load() + 1)
	return s.end(err, true)
}

// EndComplete is End for a driver call that returned only once the whole stream was complete.
func (s *Stream) EndComplete(err error) error {
	if err == nil {
		s.unmarked = 0
		s.advance(s.submitted.Load()+1, s.native.Commands())
	}
	return s.end(err, false)
}

func (s *Stream) end(err error, mark bool) error {
	s.submitted.Add(1)
	if err == nil {
		if s.unmarked++; mark || s.unmarked >= checkpointEvery {
			err = s.checkpointLocked()
		}
	} else if !errors.Is(err, backend.ErrRefused) {
		err = s.Fail(err)
	}
	s.submit.Unlock()
	return err
}

// Close stops submissions, waits for the stream's work, stops its clock and releases the driver's queue. It returns
// the stream's failure, if it had one. It is called once.
func (s *Stream) Close() error {
	err := s.drain()
	s.clock.Stop()
	s.idleWaits.forget()
	s.gates.opener.Wait()
	err = errors.Join(err, s.closeRing(), s.releaseMarker(), s.native.Close())
	s.device.forget(s)
	return err
}

// drain stops submissions, and returns once none is running. Its own errors stick to the stream, which returns them.
func (s *Stream) drain() error {
	s.lock()
	// Whoever waits for this stream from now on must find a checkpoint, since none can be recorded.
	_ = s.checkpointLocked()
	s.stopped.Store(true)
	s.behind = gate{} // or a chain of closed streams would last as long as its newest
	s.submit.Unlock()
	if s.Await(context.Background(), s.submitted.Load()) == nil && s.Failure() == nil {
		_ = s.finish()
	}
	s.failing.Lock()
	s.released = true
	s.failing.Unlock()
	if f := s.failure.Load(); f != nil {
		<-f.drained
		return f.err
	}
	return nil
}

// finish blocks until the driver's queue is idle. The stream takes no more submissions.
func (s *Stream) finish() error {
	s.lock()
	defer s.submit.Unlock()
	if err := s.native.Finish(); err != nil && !errors.Is(err, backend.ErrRefused) {
		return s.Fail(err)
	}
	return nil
}
