package devmgr

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/internal/engine"
)

// Queue runs commands on one device in the order that they were submitted, while the caller goes on. Different
// queues run side by side, but for commands that use the same bytes: see Ordering in the package's overview. Goroutines
// may share a queue, but contend less with one each.
type Queue struct {
	_ [0]func() // keeps programs from comparing queues by value, which later fields could break
	queueFace
	device *Device
	life   *queueLife
}

type queueFace = engine.Face[*engine.Queue]

// queueLife is what closing a queue needs.
type queueLife struct {
	closing sync.Once
	timers  sync.Map // has a key for the *timerPoints of each timer that is still in use
}

// core is nil for a queue that no device made, which its checks refuse.
func (q *Queue) core() *engine.Queue {
	if q == nil {
		return nil
	}
	return engine.Core(q.queueFace)
}

func (q *Queue) manager() *engine.Manager { return q.device.manager.core() }

// Device is the device that the queue runs on.
func (q *Queue) Device() *Device { return q.device }

// Name is the name that the queue was given.
func (q *Queue) Name() string {
	if q.core() == nil {
		return ""
	}
	return q.core().Stream().Name()
}

// Sync blocks until the work submitted so far is complete, or ctx ends. Cancelling leaves the work running.
func (q *Queue) Sync(ctx context.Context) error {
	core := q.core()
	if err := core.CheckReal(); err != nil {
		return q.wrap("Sync", err)
	}
	return q.wrap("Sync", core.Await(ctx, core.Latest()))
}

// Close waits for the queue's work and releases it. It returns the queue's failure, if it had one. Buffers allocated
// on the queue stay valid, and so do its events. Later calls return nil.
func (q *Queue) Close() error {
	switch {
	case q.core() == nil:
		return wrap("Close", engine.ErrNilQueue)
	case q.core().IsStandIn():
		return q.wrap("Close", engine.ErrNotCapturable)
	}
	var err error
	q.life.closing.Do(func() {
		err = q.core().Close()
		for points := range q.life.timers.Range {
			err = errors.Join(err, q.releaseTimer(points.(*timerPoints)))
		}
		d := q.device
		d.mu.Lock()
		defer d.mu.Unlock()
		d.queues = slices.DeleteFunc(d.queues, func(other *Queue) bool { return other == q })
	})
	return q.wrap("Close", err)
}
