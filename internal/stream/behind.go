package stream

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Work that lies behind a shut gate cannot be complete, so whoever waits for it need not ask the driver. In a chain of
// gates over hundreds of queues, that leaves only the head of the chain polling, and wakes each link the moment that
// the one before it opens.

// gatesShut numbers the gates of all streams, in the order in which they were shut.
var gatesShut atomic.Uint64

// failureCheck is how often a waiter behind a gate polls all the same, since earlier work may have failed.
const failureCheck = 250 * time.Millisecond

// gate names one gate of some stream. The zero gate is open.
type gate struct {
	of     *gates
	number uint64
}

func (g gate) isShut() bool { return g.of != nil && g.of.opened.Load() < g.number }

// parkedWaiter is woken when a gate has opened.
type parkedWaiter struct {
	*waiter
	number uint64
}

// park blocks until the gate opens, ctx ends, the waiter is signalled, or it is time to look for a failure.
func (g gate) park(ctx context.Context, w *waiter) {
	g.of.mu.Lock()
	g.of.parked = append(g.of.parked, parkedWaiter{w, g.number})
	g.of.mu.Unlock()
	if w.timer == nil {
		w.timer = time.NewTimer(failureCheck)
	}
	if w.timer.Reset(failureCheck); g.isShut() {
		select {
		case <-w.wake:
		case <-w.timer.C:
		case <-ctx.Done():
		}
	}
	w.timer.Stop()
	g.of.mu.Lock()
	defer g.of.mu.Unlock()
	g.of.parked = slices.DeleteFunc(g.of.parked, func(p parkedWaiter) bool { return p.waiter == w })
}

// noteOpenedLocked wakes those who wait behind a gate that has just opened.
func (g *gates) noteOpenedLocked(number uint64) {
	g.opened.Store(number)
	for _, p := range g.parked {
		if p.number <= number {
			p.signal()
		}
	}
}
