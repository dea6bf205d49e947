package devmgr

import (
	"sync"
	"sync/atomic"
)

// calls counts calls in progress, so that closing can refuse new ones and wait for the rest.
type calls struct {
	refused atomic.Bool
	mu      sync.Mutex // makes checking refused and counting the call one step
	running sync.WaitGroup
}

func (c *calls) enter() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refused.Load() {
		return ErrClosed
	}
	c.running.Add(1)
	return nil
}

func (c *calls) leave() { c.running.Done() }

func (c *calls) refuseAndWait() {
	c.mu.Lock()
	c.refused.Store(true)
	c.mu.Unlock()
	c.running.Wait()
}
