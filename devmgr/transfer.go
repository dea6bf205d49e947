package devmgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/timeline"
)

// shortWayLimit is the largest transfer that is left to the driver when the queue is idle. Up to about this size,
// waking other goroutines costs more than they save.
const shortWayLimit = 4 << 20

// Upload copies src to dst, which has the same length, in q's order. The caller may change src as soon as Upload
// returns. It blocks while the bytes are copied out of src, and for a large upload that means waiting for q's earlier
// work; to avoid that, fill a pinned buffer and use Copy.
func Upload[T any](q *Queue, dst Buffer[T], src []T) error {
	t := transfer{ctx: context.Background(), op: opWrite, queue: q, buffer: dst.rawBuffer, host: bytesOf(src)}
	return q.wrap("Upload", t.start(checkLengths(dst.Len(), len(src))))
}

// UploadContext is Upload that returns when ctx ends, and never touches src after that. An upload that is cut short
// leaves q usable, and any part of dst may have been written.
func UploadContext[T any](ctx context.Context, q *Queue, dst Buffer[T], src []T) error {
	t := transfer{ctx: ctx, op: opWrite, queue: q, buffer: dst.rawBuffer, host: bytesOf(src)}
	return q.wrap("UploadContext", t.start(checkLengths(dst.Len(), len(src))))
}

// Download copies src to dst, which has the same length, after q's earlier work. It blocks until dst is filled.
func Download[T any](q *Queue, dst []T, src Buffer[T]) error {
	t := transfer{ctx: context.Background(), op: opRead, queue: q, buffer: src.rawBuffer, host: bytesOf(dst)}
	return q.wrap("Download", t.start(checkLengths(len(dst), src.Len())))
}

// DownloadContext is Download that returns when ctx ends, and never touches dst after that. A download that is cut
// short leaves q usable and its work running, and any part of dst may have been written.
func DownloadContext[T any](ctx context.Context, q *Queue, dst []T, src Buffer[T]) error {
	t := transfer{ctx: ctx, op: opRead, queue: q, buffer: src.rawBuffer, host: bytesOf(dst)}
	return q.wrap("DownloadContext", t.start(checkLengths(len(dst), src.Len())))
}

// transfer is a copy between a buffer and a Go slice.
type transfer struct {
	ctx    context.Context
	op     operation // opWrite or opRead
	queue  *Queue
	buffer rawBuffer
	host   []byte
	// loan is nil unless the caller may return before the transfer is over. Then host is touched only through touch.
	loan *sliceLoan
}

// sliceLoan lets a caller take back its slice from a transfer that is still running.
type sliceLoan struct {
	// mu is held for reading while one piece is copied to or from the slice, and never while waiting for anything.
	mu    sync.RWMutex
	ended bool
	// writer is the lane that is given the pieces of an upload to another device, from before the first.
	writer atomic.Pointer[runner]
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

// start checks a user's transfer and runs it. Mismatch is the error about its lengths, if any.
func (t *transfer) start(mismatch error) error {
	q := t.queue
	if err := q.running(); err != nil {
		return err
	}
	if t.ctx == nil {
		return errNilContext
	}
	if mismatch != nil || len(t.host) == 0 {
		return cmp.Or(t.buffer.checkLive(q.device.manager), mismatch)
	}
	if err := cmp.Or(t.buffer.check(q.device.manager), t.ctx.Err()); err != nil {
		return err
	}
	if !q.checksRaces() {
		return t.runUntilCancelled()
	}
	err := q.checked([]race.Access{t.buffer.access(t.op == opWrite)}, t.runUntilCancelled)
	if err == nil && t.op == opRead {
		q.device.manager.races.Completed(q.sink.latest())
	}
	return err
}

// runUntilCancelled leaves a transfer that can be cancelled to another goroutine, since the pool and the driver may
// block in ways that no context can end. Once the context has ended, that goroutine starts no further command.
func (t *transfer) runUntilCancelled() error {
	if t.ctx.Done() == nil {
		return t.run()
	}
	if err := t.queue.enter(); err != nil {
		return err
	}
	lent, result := *t, make(chan error, 1)
	lent.loan = &sliceLoan{}
	go func() {
		defer lent.queue.leave()
		result <- lent.run()
	}()
	select {
	case err := <-result:
		return err
	case <-t.ctx.Done():
	}
	lent.loan.mu.Lock()
	lent.loan.ended = true
	lent.loan.mu.Unlock()
	if lane := lent.loan.writer.Load(); lane != nil {
		// The queue is made to follow a piece only after the lane has it, and may be held back until long after this.
		t.buffer.handle.Inherit(lane.latest())
	}
	return t.ctx.Err()
}

// run leaves a short transfer on an idle queue to the driver, and sends any other through pinned chunks. A timeline
// shows it as one wait of the host.
func (t *transfer) run() error {
	q := t.queue
	wait, cause, blocked := q.runner.stream.Timeline().BeginHostWait(), timeline.CauseNone, true
	defer func() {
		if blocked {
			wait.End(t.call(), cause, q.runner.latest().Seq)
		}
	}()
	direct := !t.buffer.isPinned() && q.device.reaches(t.buffer)
	short := direct && len(t.host) <= shortWayLimit
	if short && t.loan == nil {
		if done, err := q.runner.transferIfIdle(t.ctx, t.op, operand{rawBuffer: t.buffer}, t.host); done || err != nil {
			return err
		}
	}
	if err := t.buffer.checkLive(q.device.manager); err != nil {
		return err
	}
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	chunked := chunkedTransfer{transfer: *t}
	switch err := chunked.prepare(!direct); {
	case err == nil:
		if t.op == opWrite {
			// One piece is left in its chunk at once. With more, the host is held up by the staging itself.
			cause, blocked = timeline.CauseStaging, t.buffer.size > chunked.first.size
		}
		return chunked.run()
	case direct && errors.Is(err, ErrOutOfMemory):
		if !chunked.claim.crowded {
			q.device.manager.warn(fmt.Sprintf("%s has no pinned memory to spare, so Upload and Download take the "+
				"driver's slower way; raise pinned.max", q.device))
		}
	case errors.Is(err, errTiedUp):
	case short && errors.Is(err, ErrSealed):
		// Warm-up took no chunk if the queue happened to be idle then.
	default:
		return err
	}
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
		return r.transferWhenIdle(t.ctx, t.op, operand{rawBuffer: t.buffer}, t.host)
	}
	// The driver cannot be made to give the slice back, so it gets a copy of each piece.
	spare := make([]byte, min(len(t.host), shortWayLimit))
	for at := 0; at < len(t.host); at += len(spare) {
		host := t.host[at:min(at+len(spare), len(t.host))]
		piece, part := spare[:len(host)], operand{rawBuffer: t.buffer.part(int64(at), int64(len(host)))}
		var err error
		if t.op == opWrite {
			err = t.touch(piece, host)
		}
		if err == nil {
			err = r.transferWhenIdle(t.ctx, t.op, part, piece)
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
