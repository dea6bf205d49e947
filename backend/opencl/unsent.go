//go:build cgo && unix

package opencl

// NVIDIA's driver keeps a command on the host while it waits for a user event, or for another command that is kept. A
// thread of the driver's sends it later. A marker tells when a queue has sent all before it, long before that has run.

/*
#include "api.h"
*/
import "C"

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// unsent dates a queue's latest commands that may not have been sent. A date is the serial that the next handout would
// have had, and 0 stands for no such command.
type unsent struct {
	behindMarker atomic.Int64

	// The lock of handouts guards these.
	beforeMarker int64
	marker       event
}

// NoteWork tells that the queue has been given commands that may name buffers, by anybody. It calls no driver.
func (q *queue) NoteWork() {
	noted, date := &q.unsent.behindMarker, q.context.handouts.made.Load()+1
	for old := noted.Load(); old < date && !noted.CompareAndSwap(old, date); {
		old = noted.Load()
	}
}

// enqueue makes the driver call of a command that names buffers.
func (q *queue) enqueue(call func() C.result) C.result {
	changing := &q.context.handouts.changing
	changing.RLock()
	defer changing.RUnlock()
	q.NoteWork()
	return call()
}

// latestUnsentLocked gives a date. It has one marker under way at most, so that asking does not fill a queue.
func (q *queue) latestUnsentLocked() int64 {
	u := &q.unsent
	if u.beforeMarker == 0 || u.marker.isSent() {
		if u.beforeMarker = u.behindMarker.Swap(0); u.beforeMarker != 0 && u.marker.record(q.currentQueue()) != nil {
			u.beforeMarker = 0
			q.NoteWork() // the queue's next command reports the failure
		}
	}
	return max(u.beforeMarker, u.behindMarker.Load())
}

// awaitSentLocked waits at most so long for all queues to send their commands, and dates the latest that is left.
func (h *handouts) awaitSentLocked(patience time.Duration) (latest int64) {
	for start := backend.Now(); ; runtime.Gosched() {
		latest = 0
		for _, q := range h.queues {
			latest = max(latest, q.latestUnsentLocked())
		}
		if latest == 0 || backend.Now()-start > patience {
			return latest
		}
	}
}

func (h *handouts) addQueue(q *queue) *queue {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queues = append(h.queues, q)
	return q
}

// removeQueue is for a queue that is idle.
func (h *handouts) removeQueue(q *queue) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.queues = slices.DeleteFunc(h.queues, func(other *queue) bool { return other == q })
	return releaseEvent(q.unsent.marker.handle)
}
