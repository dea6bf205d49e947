package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/driver"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// Queue is a user's queue, or the stand-in for one that a capture lends. Its methods that submit work rely on the
// caller to have made one of the checks below, and to have checked the views.
type Queue struct {
	*realQueue
	sink    sink     // the runner, or on a stand-in a branch of the capture
	capture *capture // nil on a real queue
}

// realQueue is what a queue shares with its stand-ins.
type realQueue struct {
	device *Device
	runner *runner
	calls  Calls // those that make several submissions, or use the queue outside one
	lanes  lanes

	// These serve the graphs of the groups whose first queue this is. Replaying is held for the whole of a replay, and
	// so is taken before any submit lock.
	replaying   sync.Mutex
	graphChunks graphChunks
}

// NewQueue makes a queue that owns one of the driver's. If the name is empty, the queue gets a number. The priority is
// for the queues that help it. The caller closes it.
func (d *Device) NewQueue(native *driver.Queue, name string, priority int) *Queue {
	r := d.newRunner(native, name)
	return &Queue{realQueue: &realQueue{device: d, runner: r, lanes: lanes{owner: r, priority: priority}}, sink: r}
}

// Device is the device that the queue runs on.
func (q *Queue) Device() *Device { return q.device }

// Stream is that of the real queue.
func (q *Queue) Stream() *stream.Stream { return q.runner.stream }

// Front is the queue's way into one of its device's pools.
func (q *Queue) Front(pinned bool) *bufpool.Front { return q.runner.front(pinned) }

// IsStandIn reports whether what is submitted to q is captured.
func (q *Queue) IsStandIn() bool { return q.capture != nil }

// ErrNilQueue is a queue that is nil, or that no device made.
var ErrNilQueue = errclass.Invalidf("the queue is nil")

// Check refuses a queue that is nil, closed or failed.
func (q *Queue) Check() error {
	switch {
	case q == nil:
		return ErrNilQueue
	case q.calls.Refused() || q.device.Manager.Calls.Refused():
		return errclass.ErrClosed
	}
	return q.runner.stream.Failure()
}

// CheckReal is Check that also refuses a stand-in.
func (q *Queue) CheckReal() error {
	if q != nil && q.capture != nil {
		return ErrNotCapturable
	}
	return q.Check()
}

// CheckCommand is Check for a call that submits work. It also refuses a real queue inside a capture's function, since
// the graph would lack that work.
func (q *Queue) CheckCommand() error {
	if err := q.Check(); err != nil || q.capture != nil {
		return err
	}
	return q.device.Manager.captures.checkOutside(q)
}

// CheckRealCommand is CheckCommand for work that a graph cannot hold.
func (q *Queue) CheckRealCommand() error {
	if q != nil && q.capture != nil {
		return ErrNotCapturable
	}
	return q.CheckCommand()
}

// CheckOrdering is Check for a call that orders queues, which only the graph of a group can hold.
func (q *Queue) CheckOrdering() error {
	if q != nil && q.capture != nil && q.capture.ofGroup {
		return q.Check()
	}
	return q.CheckReal()
}

// Enter admits a call that closing the queue or its manager must wait for. The caller then calls Leave.
func (q *Queue) Enter() error {
	if err := q.device.Manager.Calls.Enter(); err != nil {
		return err
	}
	if err := q.calls.Enter(); err != nil {
		q.device.Manager.Calls.Leave()
		return err
	}
	return nil
}

// Leave ends a call that was admitted.
func (q *Queue) Leave() {
	q.calls.Leave()
	q.device.Manager.Calls.Leave()
}

// Submit takes a launch.
func (q *Queue) Submit(c *Command) error { return q.sink.submit(c) }

// Fail makes cause stick to the queue, or on a stand-in to its capture.
func (q *Queue) Fail(cause error) { _ = q.sink.fail(cause) }

// Close waits for a real queue's work and releases it. It returns the queue's failure, if it had one. It is called
// once.
func (q *Queue) Close() error {
	q.calls.RefuseAndWait()
	return errors.Join(q.runner.close(), q.lanes.close())
}

// Latest names the work submitted so far. It calls no driver.
func (q *Queue) Latest() progress.Mark { return q.sink.latest() }

// Record is Latest for a mark that others will wait for. Their waits then take in none of the queue's later work.
func (q *Queue) Record() (progress.Mark, error) {
	m := q.sink.latest()
	if q.capture != nil {
		return m, nil
	}
	return m, q.runner.stream.Record(m.Seq)
}

// Wait holds the queue's later work until m, which is a mark of the other queue, is complete.
func (q *Queue) Wait(other *Queue, m progress.Mark) error {
	if other.capture != q.capture {
		return errOutsideCapture
	}
	if err := q.CheckCommand(); err != nil {
		return err
	}
	return q.sink.follow(m, timeline.CauseEvent)
}

// After is Wait for the work submitted so far to the other queue.
func (q *Queue) After(other *Queue) error { return q.Wait(other, other.Latest()) }

// Await blocks until m, which is a mark of this real queue, is complete, or the queue fails or ctx ends.
func (q *Queue) Await(ctx context.Context, m progress.Mark) error {
	switch {
	case ctx == nil:
		return ErrNilContext
	case q.capture != nil:
		return ErrNotCapturable
	}
	return q.runner.stream.AwaitVisibly(ctx, m.Seq, "Sync")
}

// Barrier holds the later work of every queue until the work submitted so far to all of them is complete. It goes
// through the first queue, so the number of waits grows with the queues and not with their square. Between, unless it
// is nil, submits work to that queue which follows all the earlier work, and which all the later work follows.
func Barrier(queues []*Queue, between func() error) (err error) {
	first, others := queues[0], queues[1:]
	for i := 0; i < len(others) && err == nil; i++ {
		err = first.After(others[i])
	}
	if between != nil && err == nil {
		err = between()
	}
	for i := 0; i < len(others) && err == nil; i++ {
		err = others[i].After(first)
	}
	return err
}
