package stream

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// failure is why a stream stopped working.
type failure struct {
	err     error
	drained chan struct{} // closed once none of the stream's commands is running
}

// Failure is what has stuck to the stream, or nil.
func (s *Stream) Failure() error {
	if f := s.failure.Load(); f != nil {
		return f.err
	}
	return nil
}

// FailureAt is the stream's failure, if it may have struck at or before a submission.
func (s *Stream) FailureAt(seq uint64) error {
	if f := s.failure.Load(); f != nil && seq > s.clock.Succeeded() {
		return f.err
	}
	return nil
}

// Fail makes cause stick to the stream, unless something has already, and returns what stuck. It does not block, and
// may be called during a submission.
func (s *Stream) Fail(cause error) error {
	if err := s.Failure(); err != nil {
		return err
	}
	f := &failure{err: s.describeFailure(cause), drained: make(chan struct{})}
	s.failing.Lock()
	stuck := !s.released && s.failure.Load() == nil
	if stuck {
		s.clock.Fail()
		s.failure.Store(f)
	}
	s.failing.Unlock()
	if !stuck {
		if err := s.Failure(); err != nil {
			return err
		}
		return f.err
	}
	s.waiters.wakeAll()
	// Earlier commands may still be running, and their memory must not be reused until they stop.
	go func() {
		_ = s.finish() // it can only repeat the failure
		s.gates.opener.Wait()
		s.clock.Advance(math.MaxUint64 - 1)
		close(f.drained)
	}()
	return f.err
}

// DrainAgain is for work that reached a failed stream outside any submission, perhaps after the stream was drained. It
// blocks until that work has stopped too.
func (s *Stream) DrainAgain() {
	if f := s.failure.Load(); f != nil {
		<-f.drained
		_ = s.finish() // it can only repeat the failure
	}
}

func (s *Stream) describeFailure(cause error) error {
	if errors.Is(cause, errclass.ErrQueueFailed) {
		return fmt.Errorf("queue %q on %s waited for work that failed: %w", s.Name(), s.device.Name, cause)
	}
	// A fault on a GPU surfaces on whichever stream asks first, so the other streams' kernels are suspects too.
	var suspects []string
	for _, other := range s.device.Streams() {
		if names := other.recent.String(); names != "" && len(suspects) < 4 && other != s {
			suspects = append(suspects, fmt.Sprintf("%s on %q", names, other.Name()))
		}
	}
	if names := s.recent.String(); names != "" {
		suspects = slices.Insert(suspects, 0, names+" on this queue")
	}
	err := fmt.Errorf("%w (%q on %s): %w", errclass.ErrQueueFailed, s.Name(), s.device.Name, cause)
	if len(suspects) == 0 {
		return err
	}
	return fmt.Errorf("%w; recent kernels, newest first: %s", err, strings.Join(suspects, "; "))
}

// RecentKernels is how many kernels a failure names for each stream.
const RecentKernels = 4

// recentKernels is the last few kernels launched on a stream. Only the holder of the submit lock adds to it.
type recentKernels struct {
	newest atomic.Uint32
	names  [RecentKernels]atomic.Pointer[string]
}

// NoteKernel names a kernel of the submission in progress, for a failure to report. The name must not change.
func (s *Stream) NoteKernel(name *string) {
	r := &s.recent
	newest := r.newest.Load()
	if r.names[newest%RecentKernels].Load() != name {
		r.names[(newest+1)%RecentKernels].Store(name)
		r.newest.Store(newest + 1)
	}
}

func (r *recentKernels) String() string {
	var names []string
	for age := range uint32(RecentKernels) {
		if name := r.names[(r.newest.Load()-age)%RecentKernels].Load(); name != nil && !slices.Contains(names, *name) {
			names = append(names, *name)
		}
	}
	return strings.Join(names, ", ")
}
