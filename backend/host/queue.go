package host

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

// maxBacklog is how far a caller may run ahead of a queue before it is held back, as a GPU's driver would hold it.
const maxBacklog = 4096

// queue is a list of commands and the goroutine that runs them.
type queue struct {
	driver    *driver
	nextTimer backend.Timer // the caller's alone
	crew      crew          // the goroutine's alone
	gone      chan struct{}

	mu          sync.Mutex
	work        sync.Cond // the goroutine waits here, for a command or a gate
	progress    sync.Cond // everyone else waits here, for finished to reach wakeAt
	wakeAt      uint64
	head, tail  *command
	spare       []*command
	submitted   uint64
	finished    uint64 // counts skipped commands too
	lastWait    uint64 // the last command that waits for an event
	gatesMade   uint64
	gatesOpened uint64
	err         error  // the first failure; later commands are skipped
	succeeded   uint64 // the commands before it
	closed      bool
}

// NewQueue ignores the priority, since goroutines have none.
func (c *context) NewQueue(int) (backend.Queue, error) {
	q := &queue{driver: c.driver, gone: make(chan struct{}), wakeAt: math.MaxUint64}
	q.work.L, q.progress.L = &q.mu, &q.mu
	go q.serve()
	return q, nil
}

// draft gives a blank command for submit.
func (q *queue) draft(op operation) *command {
	q.mu.Lock()
	defer q.mu.Unlock()
	last := len(q.spare) - 1
	if last < 0 {
		return &command{op: op}
	}
	c := q.spare[last]
	q.spare[last], q.spare = nil, q.spare[:last]
	c.op = op
	return c
}

// refuse uses up the timer of a command that will not run.
func (q *queue) refuse(err error) error {
	q.nextTimer = 0
	return err
}

func (q *queue) submit(c *command) error {
	if c.refusal != nil {
		return q.refuse(c.refusal)
	}
	if q.nextTimer != 0 {
		c.timer, q.nextTimer = q.driver.timers.get(q.nextTimer), 0
		if c.timer == nil {
			return unknown("time", "timer")
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.submitted-q.finished >= maxBacklog && !q.mayNeedCallerLocked() {
		q.awaitLocked(q.submitted - maxBacklog/2)
	}
	if q.err != nil {
		return q.err
	}
	if q.closed {
		return unknown("submit", "queue")
	}
	if c.timer != nil {
		c.timerUse = c.timer.arm()
	}
	if c.op == opGate {
		q.driver.shutGates.Add(1)
		q.gatesMade++
		c.gate = q.gatesMade
	}
	if q.head == nil {
		q.head = c
		q.work.Signal()
	} else {
		q.tail.next = c
	}
	q.tail = c
	if q.submitted++; c.op == opWait {
		q.lastWait = q.submitted
	}
	return nil
}

// mayNeedCallerLocked reports whether the backlog may be behind a gate that only the caller will open: one of the
// queue's own, or through a wait, any that is shut by now.
func (q *queue) mayNeedCallerLocked() bool {
	d := q.driver
	return !d.gatesOpenElsewhere && (q.gatesOpened < q.gatesMade || q.finished < q.lastWait && d.shutGates.Load() != 0)
}

func (q *queue) awaitLocked(count uint64) {
	for q.finished < count {
		q.wakeAt = min(q.wakeAt, count)
		q.progress.Wait()
	}
}

// outcomeLocked is the failure among the first count commands, which have finished.
func (q *queue) outcomeLocked(count uint64) error {
	if count > q.succeeded {
		return q.err
	}
	return nil
}

func (q *queue) serve() {
	defer close(q.gone)
	debug.SetPanicOnFault(true)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.head != nil || !q.closed {
		if q.head == nil {
			q.work.Wait()
			continue
		}
		c, err := q.head, q.err
		q.mu.Unlock()
		err = q.execute(c, err)
		q.mu.Lock()
		q.retireLocked(c, err)
	}
}

// execute runs the command unless an earlier one failed, and gives the state of the queue after it.
func (q *queue) execute(c *command, err error) error {
	if c.timer != nil {
		start := backend.Now()
		defer func() { c.timer.stop(c.timerUse, start, err) }()
	}
	if err == nil {
		err = c.run(q)
	}
	return err
}

func (q *queue) retireLocked(c *command, err error) {
	q.head, q.err = c.next, err
	q.finished++
	if err == nil {
		q.succeeded++
	}
	if len(q.spare) < maxBacklog {
		c.reset()
		q.spare = append(q.spare, c)
	}
	if q.finished >= q.wakeAt {
		q.wakeAt = math.MaxUint64
		q.progress.Broadcast()
	}
}

// Do passes zero handles, since there is no driver to have any.
func (q *queue) Do(f func(backend.Native) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return f(backend.Native{})
}

func (q *queue) Finish() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awaitLocked(q.submitted)
	return q.err
}

func (q *queue) Close() error {
	q.mu.Lock()
	if q.head != nil {
		q.mu.Unlock()
		return refusal("close", "the queue is not idle")
	}
	// A failed queue skips its gates, so some may never have been opened.
	q.driver.shutGates.Add(-int64(q.gatesMade - q.gatesOpened))
	q.gatesOpened, q.closed, q.spare = q.gatesMade, true, nil
	q.work.Signal()
	q.mu.Unlock()
	<-q.gone
	return nil
}
