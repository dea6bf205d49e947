package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/timeline"
)

// shortWayLimit is the largest transfer that is left to the driver when the queue is idle. Up to about this size,
// waking other goroutines costs more than they save.
const shortWayLimit = 4 << 20

// Upload copies src to a view of the same size, on a real queue. It returns once src may be changed, or ctx ends, and
// never touches src after that.
func (q *Queue) Upload(ctx context.Context, dst View, src []byte) error {
	t := transfer{ctx: ctx, op: opWrite, queue: q, buffer: Operand{View: dst}, host: src}
	return t.runUntilCancelled()
}

// Download is Upload the other way. It returns once dst is filled, or ctx ends.
func (q *Queue) Download(ctx context.Context, dst []byte, src View) error {
	t := transfer{ctx: ctx, op: opRead, queue: q, buffer: Operand{View: src}, host: dst}
	return t.runUntilCancelled()
}

// transfer is a copy between a buffer and a Go slice.
type transfer struct {
	ctx    context.Context
	op     operation // opWrite or opRead
	queue  *Queue
	buffer Operand
	host   []byte
	// loan is nil unless the caller may return before the transfer is over. Then host is touched only through touch.
	loan *sliceLoan
}

// sliceLoan lets a caller take back its slice from a transfer that is still running.
type sliceLoan struct {
	// mu is held for reading while one piece is copied to or from the slice, and never while waiting for anything.
	mu    sync.RWMutex
	ended bool
}

// touch copies between the slice and other host memory, unless the caller has taken the slice back.
func (t *transfer) touch(dst, src []byte) error {
	if l := t.loan; l != nil {
		l.mu.RLock()
		defer l.mu.RUnlock()
		if l.ended {
			return t.ctx.Err()
		}
	}
	copy(dst, src)
	return nil
}

// runUntilCancelled leaves a transfer that can be cancelled to another goroutine, since the pool and the driver may
// block in ways that no context can end. Once the context has ended, that goroutine starts no further command. One that
// it has started is in the buffer's history, so later uses wait for it.
func (t *transfer) runUntilCancelled() error {
	if len(t.host) == 0 {
		return nil
	} else if t.ctx.Done() == nil {
		return t.run()
	}
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if err := t.queue.Enter(); err != nil {
		return err
	}
	lent, result := *t, make(chan error, 1)
	lent.loan = &sliceLoan{}
	go func() {
		defer lent.queue.Leave()
		result <- lent.run()
	}()
	select {
	case err := <-result:
		return err
	case <-t.ctx.Done():
	}
	lent.loan.mu.Lock()
	defer lent.loan.mu.Unlock()
	lent.loan.ended = true
	return t.ctx.Err()
}

// run leaves a short transfer on an idle queue to the driver, and sends any other through pinned chunks. A timeline
// shows it as one wait of the host.
func (t *transfer) run() (err error) {
	q := t.queue
	wait, cause, blocked := q.Stream().Timeline().BeginHostWait(), timeline.CauseNone, true
	defer func() {
		if blocked {
			wait.End(t.call(), cause, q.Latest().Seq)
		}
	}()
	direct := !t.buffer.IsPinned() && q.device.reaches(t.buffer.View)
	short := direct && len(t.host) <= shortWayLimit
	if short && t.loan == nil {
		if done, err := q.runner.transferIfIdle(t.ctx, t.op, t.buffer, t.host); done || err != nil {
			return err
		}
	}
	if err := q.Enter(); err != nil {
		return err
	}
	defer q.Leave()
	if len(t.host) > leastChunk {
		// There may be several pieces, and a Free must not cut the transfer short.
		if t.buffer, _, err = held(t.buffer.View); err != nil {
			return err
		}
		defer t.buffer.hold.Release()
	}
	c := NewCopier()
	defer c.Close()
	chunked := chunkedTransfer{transfer: *t}
	switch err := chunked.prepare(&c.claim, !direct); {
	case err == nil && direct && t.isWatchable():
		return t.readBack(chunked.first)
	case err == nil:
		if t.op == opWrite {
			// One piece is left in its chunk at once. With more, the host is held up by the staging itself.
			cause, blocked = timeline.CauseStaging, t.buffer.size > chunked.first.size
		}
		return chunked.run()
	case direct && errors.Is(err, bufpool.ErrOutOfMemory):
		if c.claim.full == nil {
			q.device.Manager.Warn(fmt.Sprintf("%s has no pinned memory to spare, so Upload and Download take the "+
				"driver's slower way; raise pinned.max", q.device))
		}
	case errors.Is(err, errChunkInUse):
	case short && errors.Is(err, bufpool.ErrSealed):
		// Warm-up took no chunk if the queue happened to be idle then.
	default:
		return err
	}
	c.claim.end()
	return t.runUnpinned()
}

func (t *transfer) call() string {
	if t.op == opWrite {
		return "Upload"
	}
	return "Download"
}

// runUnpinned has the driver do the transfer once the queue is idle.
func (t *transfer) runUnpinned() error {
	r := t.queue.runner
	if t.loan == nil {
		return r.transferWhenIdle(t.ctx, t.op, t.buffer, t.host)
	}
	// The driver cannot be made to give the slice back, so it gets a copy of each piece.
	spare := make([]byte, min(len(t.host), shortWayLimit))
	for at := 0; at < len(t.host); at += len(spare) {
		host := t.host[at:min(at+len(spare), len(t.host))]
		piece := spare[:len(host)]
		var err error
		if t.op == opWrite {
			err = t.touch(piece, host)
		}
		if err == nil {
			err = r.transferWhenIdle(t.ctx, t.op, t.buffer.part(int64(at), int64(len(host))), piece)
		}
		if err == nil && t.op == opRead {
			err = t.touch(host, piece)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
