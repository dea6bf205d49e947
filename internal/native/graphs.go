package native

import (
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
)

// Graphs keeps buffers' memory from reuse for as long as other libraries' graphs may use it. It is safe across
// goroutines, and its zero value is ready.
type Graphs struct {
	// mu guards the fields below. The pool's locks are taken under it.
	mu     sync.Mutex
	holds  map[<-chan struct{}][]bufpool.Hold // by the channel that tells of the graph's end
	closed bool
}

// Keep holds a buffer's memory until gone is closed, or Close is called.
func (g *Graphs) Keep(h bufpool.Handle, gone <-chan struct{}) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return bufpool.ErrClosed
	}
	hold, _, err := h.Hold()
	if err != nil {
		return err
	}
	if g.holds == nil {
		g.holds = map[<-chan struct{}][]bufpool.Hold{}
	}
	if g.holds[gone] == nil {
		go func() {
			<-gone
			g.mu.Lock()
			defer g.mu.Unlock()
			g.releaseLocked(gone)
		}()
	}
	g.holds[gone] = append(g.holds[gone], hold)
	return nil
}

func (g *Graphs) releaseLocked(gone <-chan struct{}) {
	for _, hold := range g.holds[gone] {
		hold.Release()
	}
	delete(g.holds, gone)
}

// Close ends every hold, since the pools are about to release all their memory.
func (g *Graphs) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for gone := range g.holds {
		g.releaseLocked(gone)
	}
}
