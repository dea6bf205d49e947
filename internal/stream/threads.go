package stream

import (
	"math"
	"sync"
)

// In CUDA code that is built with per-thread default streams, NULL is another stream on each thread. One Stream stands
// for all of those. Its commands go to the legacy stream, which waits for them all and holds them all, so its events
// and its waits are right as they are. But its owner's work is not in order with itself, so memory that passes from
// one thread to another needs a command in between.

// SeveralThreads stands for any threads, and so is never the caller alone.
const SeveralThreads = math.MaxUint64

// threads is whose work may still use the memory that has been freed on such a stream since it was last joined.
type threads struct {
	// mu guards freedBy. It is taken before the submit lock.
	mu      sync.Mutex
	freedBy uint64 // a thread's number, SeveralThreads, or 0 for none
}

// NoteFree comes before memory is freed that a thread's work may still use.
func (s *Stream) NoteFree(thread uint64) {
	t := &s.threads
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.freedBy != 0 && t.freedBy != thread {
		thread = SeveralThreads
	}
	t.freedBy = thread
}

// JoinThreads holds a thread's later work until the work is complete that other threads had when they freed memory. It
// calls the driver only if there were such threads, and then it is ErrCaptured during a capture.
func (s *Stream) JoinThreads(thread uint64) error {
	t := &s.threads
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.freedBy == 0 || t.freedBy == thread {
		return nil
	}
	if _, err := s.Begin(); err != nil {
		return err
	}
	err := s.EndMarked(nil) // the checkpoint's event is the command in between
	if err == nil {
		t.freedBy = 0
	}
	return err
}
