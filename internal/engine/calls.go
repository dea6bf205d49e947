package engine

import (
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Calls counts calls in progress, so that closing can refuse new ones and wait for the rest.
type Calls struct {
	refused atomic.Bool
	mu      sync.Mutex // makes checking refused and counting the call one step
	running sync.WaitGroup
}

// Enter admits a call, which then calls Leave.
func (c *Calls) Enter() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refused.Load() {
		return errclass.ErrClosed
	}
	c.running.Add(1)
	return nil
}

// Leave ends a call that was admitted.
func (c *Calls) Leave() { c.running.Done() }

// Refused reports whether closing has begun.
func (c *Calls) Refused() bool { return c.refused.Load() }

// RefuseAndWait returns once no call is in progress, and none can begin.
func (c *Calls) RefuseAndWait() {
	c.mu.Lock()
	c.refused.Store(true)
	c.mu.Unlock()
	c.running.Wait()
}
