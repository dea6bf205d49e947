package stream

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

// maxThreads bounds each kind of wait that takes an OS thread, over the whole process. Go aborts at 10,000 threads.
// A wait beyond the bound polls between Go's own sleeps, which take none and may last a millisecond.
const maxThreads = 64

var blockedThreads, nappingThreads threadBudget

type threadBudget struct{ taken atomic.Int32 }

func (b *threadBudget) take() bool {
	if b.taken.Add(1) <= maxThreads {
		return true
	}
	b.put()
	return false
}

func (b *threadBudget) isSpent() bool { return b.taken.Load() >= maxThreads }

func (b *threadBudget) put() { b.taken.Add(-1) }

// waiters is the goroutines that wait for one stream.
type waiters struct {
	watched atomic.Bool // a goroutine is blocked in the driver on their behalf

	// mu guards the fields below, and every change to a waiter's first.
	mu    sync.Mutex
	line  []*waiter // by their submissions, earliest first
	spare []*waiter
}

type waiter struct {
	seq   uint64
	first atomic.Bool
	timer *time.Timer   // nil until it is first parked behind a gate
	wake  chan struct{} // signalled when it becomes first, its gate opens or the stream fails; it may also be stale
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// join puts the caller in line for a submission, until it calls leave.
func (ws *waiters) join(seq uint64) (w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if n := len(ws.spare); n != 0 {
		w, ws.spare = ws.spare[n-1], ws.spare[:n-1]
	} else {
		w = &waiter{wake: make(chan struct{}, 1)}
	}
	w.seq = seq
	i := sort.Search(len(ws.line), func(i int) bool { return ws.line[i].seq > seq })
	if w.first.Store(i == 0); i == 0 && len(ws.line) != 0 {
		ws.line[0].first.Store(false)
	}
	ws.line = slices.Insert(ws.line, i, w)
	return w
}

func (ws *waiters) leave(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	i := slices.Index(ws.line, w)
	ws.line, ws.spare = slices.Delete(ws.line, i, i+1), append(ws.spare, w)
	if i == 0 && len(ws.line) != 0 {
		ws.line[0].first.Store(true)
		ws.line[0].signal()
	}
}

func (ws *waiters) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.line {
		w.signal()
	}
}
