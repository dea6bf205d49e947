package stream

import (
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

const (
	// checkpointEvery bounds the unrelated launches that a wait for one of them can include.
	checkpointEvery = 64
	// A stream polls before it makes more than ringStart events, and moves its newest rather than exceed ringLimit.
	ringStart = 16
	ringLimit = 1024
)

// checkpoint is an event that stands for a stream's submissions up to seq. It is requested, then pending, then spare.
type checkpoint struct {
	stream *Stream
	// Once recorded is true, and for as long as the checkpoint has a user, event, seq, commands and behind do not
	// change. Before that, seq is the least that the checkpoint must stand for, and the ring's lock guards it.
	recorded atomic.Bool
	event    backend.Event
	seq      uint64
	commands uint64 // that the driver had been given, this event included
	behind   gate
	overdue  atomic.Bool // somebody has given up waiting for it to be recorded

	// The ring's lock guards these.
	users  int  // it is not recorded again while it has any
	passed bool // it has left pending
}

// ring is a stream's checkpoints.
type ring struct {
	hasRequest    atomic.Bool // requested is not nil
	recordRequest func()      // the stream's method, bound once so that starting it makes no garbage

	// mu guards the fields below. The only driver calls made under it are polls, which do not block.
	mu        sync.Mutex
	requested *checkpoint   // the one that the next holder of the submit lock records, or nil
	pending   []*checkpoint // those not known to be complete, oldest first; only the newest can be unrecorded
	spare     []*checkpoint
	unused    []checkpoint // room for more
	users     int
	summoned  bool // a goroutine will take the submit lock, to record the request
	closed    bool
}

// recorder says who may record a checkpoint that does not exist yet.
type recorder uint8

const (
	// anyCaller is for a caller that will wait for the stream whatever happens, so the driver may as well block it.
	anyCaller recorder = iota
	// callerIfSafe has the caller record it only while the driver's backlog is far from full.
	callerIfSafe
	// neverCaller is for a caller with a deadline. Streams may share a hardware queue, so any command could block.
	neverCaller
)

// checkpointFor gives the earliest checkpoint that stands for a submission, which the caller releases. It may not be
// recorded yet. It is nil if the submission is complete, or there is an error. It never waits for the submit lock.
func (s *Stream) checkpointFor(seq uint64, who recorder) (*checkpoint, error) {
	if s.clock.Done() >= seq {
		return nil, s.FailureAt(seq)
	}
	if s.isInsideSubmission() {
		return nil, errInsideSubmission
	}
	c, requested, err := s.findOrRequest(seq)
	if err != nil {
		return nil, s.Fail(err)
	} else if c == nil {
		return nil, s.FailureAt(seq)
	}
	if !requested {
		return c, nil
	}
	if (who == anyCaller || who == callerIfSafe && s.hasRoom()) && s.tryLock() {
		err = s.checkpointLocked()
		s.submit.Unlock()
	} else {
		s.summonRecorder()
	}
	if err != nil && s.FailureAt(seq) != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (s *Stream) findOrRequest(seq uint64) (c *checkpoint, requested bool, err error) {
	r := &s.ring
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.clock.Done() >= seq {
		return nil, false, nil
	}
	if i := sort.Search(len(r.pending), func(i int) bool { return r.pending[i].seq >= seq }); i < len(r.pending) {
		c = r.pending[i]
	} else if s.failure.Load() != nil {
		return nil, false, nil
	} else {
		if r.requested == nil {
			if r.requested, err = s.takeCheckpoint(seq); err != nil {
				return nil, false, err
			}
			r.hasRequest.Store(true)
		}
		c, requested = r.requested, true
		c.seq = max(c.seq, seq)
	}
	r.hold(c)
	return c, requested, nil
}

// summonRecorder has a goroutine record the request, in case no submission comes first. A stream has at most one such
// goroutine.
func (s *Stream) summonRecorder() {
	r := &s.ring
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.summoned && r.requested != nil {
		r.summoned = true
		go r.recordRequest()
	}
}

func (s *Stream) recordRequest() {
	for r := &s.ring; ; {
		s.lock()
		stopped := s.stopped.Load()
		s.submit.Unlock()
		r.mu.Lock()
		r.summoned = r.requested != nil && s.failure.Load() == nil && !stopped
		again := r.summoned
		r.mu.Unlock()
		if !again {
			return
		}
	}
}

// checkpointLocked sees that a checkpoint stands for every submission that has ended. The caller holds the submit lock.
func (s *Stream) checkpointLocked() error {
	if err := s.Failure(); err != nil {
		return err
	}
	if err := s.SubmitHeld(); err != nil {
		return err
	}
	s.unmarked = 0
	c, err := s.nextCheckpoint()
	if c != nil {
		defer c.release()
		if c.event == 0 {
			c.event, err = s.device.Driver.NewEvent()
		}
		if err == nil {
			err = s.native.Record(c.event)
		}
		c.commands, c.behind = s.native.Commands(), s.behind
		c.recorded.Store(err == nil)
	}
	if err != nil {
		return s.Fail(err)
	}
	return nil
}

// nextCheckpoint adds a checkpoint to pending for the caller to record and release, or returns nil if none is needed.
func (s *Stream) nextCheckpoint() (c *checkpoint, err error) {
	r, seq := &s.ring, s.submitted.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	switch n := len(r.pending); {
	// A request for the submission in progress is left until that has ended.
	case r.requested != nil && r.requested.seq <= seq:
		c, r.requested = r.requested, nil
		r.hasRequest.Store(false)
	case s.clock.Done() >= seq || n != 0 && r.pending[n-1].seq == seq:
		return nil, nil
	default:
		if c, err = s.takeCheckpoint(seq); err != nil {
			return nil, err
		}
	}
	c.seq, r.pending = seq, append(r.pending, c)
	r.hold(c)
	return c, nil
}

// takeCheckpoint finds a checkpoint to record for a submission. A submission in progress may rely on the newest one,
// so that is not moved for its sake. The caller holds the ring's lock.
func (s *Stream) takeCheckpoint(seq uint64) (c *checkpoint, err error) {
	r := &s.ring
	r.pass(s.clock.Done())
	if n := len(r.pending); len(r.spare) == 0 && n >= ringStart {
		if _, err := s.pollLocked(r.pending[n/4]); err != nil {
			return nil, err
		}
	}
	if n := len(r.spare); n != 0 {
		c, r.spare = r.spare[n-1], r.spare[:n-1]
	} else if n := len(r.pending); n >= ringLimit && r.pending[n-1].users == 0 && seq <= s.submitted.Load() {
		c, r.pending = r.pending[n-1], r.pending[:n-1]
	} else {
		// A ring grows whenever the caller gets further ahead than before, which may be long after warm-up.
		if len(r.unused) == 0 {
			more := max(len(r.pending), 2*ringStart)
			r.unused = make([]checkpoint, more)
			r.pending, r.spare = slices.Grow(r.pending, more), slices.Grow(r.spare, len(r.pending)+more)
		}
		c, r.unused = &r.unused[0], r.unused[1:]
		c.stream = s
	}
	c.passed = false
	c.recorded.Store(false)
	if c.overdue.Load() {
		c.overdue.Store(false)
	}
	return c, nil
}

// pollLocked asks the driver about a checkpoint. The caller holds the ring's lock, and fails the stream on an error.
func (s *Stream) pollLocked(c *checkpoint) (bool, error) {
	done, err := c.ask()
	if done {
		s.ring.pass(c.seq)
	}
	return done, err
}

// ask asks the driver whether the checkpoint is complete, and advances the clock if it is.
func (c *checkpoint) ask() (bool, error) {
	if !c.recorded.Load() {
		return false, nil
	}
	done, err := c.stream.device.Driver.Poll(c.event)
	if errors.Is(err, backend.ErrRefused) { // another library's capture forbids the question for now
		return false, nil
	}
	if done = done && err == nil; done {
		c.stream.advance(c.seq, c.commands)
	}
	return done, err
}

// pass makes the checkpoints up to seq spare, or leaves that to their last users.
func (r *ring) pass(seq uint64) {
	n := 0
	for ; n < len(r.pending) && r.pending[n].seq <= seq; n++ {
		c := r.pending[n]
		if c.passed = true; c.users == 0 {
			r.spare = append(r.spare, c)
		}
	}
	r.pending = slices.Delete(r.pending, 0, n)
}

func (r *ring) hold(c *checkpoint) {
	c.users++
	r.users++
}

// release ends one use of the checkpoint. The last user of a closed stream's checkpoints releases their events.
func (c *checkpoint) release() {
	s := c.stream
	r := &s.ring
	r.mu.Lock()
	if c.users--; c.users == 0 && c.passed {
		r.spare = append(r.spare, c)
	}
	r.users--
	last := r.closed && r.users == 0
	r.mu.Unlock()
	if last {
		s.device.noteLateError(s.releaseEvents())
		s.device.lingering.Done()
	}
}

// closeRing releases the events of a stream whose clock has stopped. It does not wait for those who still hold one,
// since they may be held up by other streams' work.
func (s *Stream) closeRing() error {
	r := &s.ring
	r.mu.Lock()
	r.closed = true
	held := r.users != 0
	if held {
		s.device.lingering.Add(1)
	}
	r.mu.Unlock()
	if held {
		return nil
	}
	return s.releaseEvents()
}

func (s *Stream) releaseEvents() (err error) {
	r := &s.ring
	r.mu.Lock()
	all := append(r.spare, r.pending...)
	if r.requested != nil {
		all = append(all, r.requested)
	}
	r.requested, r.spare, r.pending = nil, nil, nil
	r.hasRequest.Store(false)
	r.mu.Unlock()
	for _, c := range all {
		if c.event != 0 {
			err = errors.Join(err, s.device.Driver.ReleaseEvent(c.event))
		}
	}
	return err
}
