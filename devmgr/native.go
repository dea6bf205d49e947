package devmgr

import (
	"context"
	"errors"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// NativeBuffer is memory from a device's pool for code that submits its own work at any time, on queues that it has
// given to [Device.AdoptQueue]. The pool cannot see that work, so Free takes all that those queues have been given by
// then to use the memory. Its copies all name the same memory, and are safe across goroutines. The zero NativeBuffer
// is empty.
type NativeBuffer struct {
	raw    engine.View
	native uintptr
	hide   func() // ends the driver's name for it; nil if there is none
}

// AllocNative takes bytes of device memory, which any later work on q may use. They are not zeroed. It calls the driver
// only to grow the pool, to make q wait for memory that another queue still uses, and on OpenCL for a cl_mem, which
// may be larger than was asked for. The caller frees the buffer.
func AllocNative(q *Queue, bytes int) (NativeBuffer, error) { return q.allocNative(bytes, false) }

// AllocNativePinned is AllocNative for page-locked host memory, which the host may use at once too. It waits if all
// that can be had is still in use.
func AllocNativePinned(q *Queue, bytes int) (NativeBuffer, error) { return q.allocNative(bytes, true) }

func (q *Queue) allocNative(bytes int, pinned bool) (b NativeBuffer, err error) {
	if q.core() != nil && q.core().IsStandIn() {
		return b, q.wrap(allocOp(pinned), engine.ErrNotCapturable)
	}
	made, err := alloc[byte](q, bytes, pinned)
	if b.raw = made.view(); err != nil || bytes == 0 {
		return b, err
	}
	var place bufpool.Place
	if pinned {
		place, err = b.raw.AwaitUses(context.Background(), allocOp(pinned))
	} else {
		place, err = b.admit(q.core().Stream())
	}
	switch {
	case err != nil:
	case pinned || q.device.core().Plan.Info.OpaqueMemory:
		if b.native, b.hide, err = b.raw.NativeHandle(place); b.hide != nil {
			b.hide = sync.OnceFunc(b.hide)
		}
	default:
		b.native = b.raw.Ref(place).Address()
	}
	if err != nil {
		return NativeBuffer{}, q.wrap(allocOp(pinned), errors.Join(err, free(b.raw)))
	}
	return b, nil
}

// admit has a stream's later work wait for the earlier owners of the memory.
func (b *NativeBuffer) admit(s *stream.Stream) (bufpool.Place, error) {
	var room [4]progress.Mark
	place, waits, err := b.stamp(s.Outside(), room[:0])
	if err == nil && len(waits) != 0 {
		err = s.FollowEarlierUsers(waits)
	}
	return place, err
}

func (b *NativeBuffer) stamp(m progress.Mark, waits []progress.Mark) (bufpool.Place, []progress.Mark, error) {
	buffer, err := b.raw.Handle().Lock()
	if err != nil {
		return bufpool.Place{}, waits, err
	}
	defer buffer.Unlock()
	place, waits := buffer.Stamp(m, waits)
	return place, waits, nil
}

// Handle is the memory's address, or for device memory on OpenCL a cl_mem. It is valid until Free, and 0 if the buffer
// is empty.
func (b NativeBuffer) Handle() uintptr { return b.native }

// checkUser takes a closed queue, whose work is complete.
func (b *NativeBuffer) checkUser(q *Queue) error {
	switch {
	case q == nil || q.device == nil:
		return engine.ErrNilQueue
	case q.core().IsStandIn():
		return engine.ErrNotCapturable
	case q.device != deviceOf(b.raw):
		return errclass.Invalidf("the queue is on %s", q.device)
	}
	return nil
}

// UseOn lets later work on another queue of the device use the memory, by making that queue wait for the memory's
// earlier owners. It does not order the queue with the buffer's other users. Name the queue to Free as well.
func (b NativeBuffer) UseOn(q *Queue) error {
	err := q.core().CheckReal()
	if err == nil && b.native != 0 {
		if err = b.checkUser(q); err == nil {
			_, err = b.admit(q.core().Stream())
		}
	}
	return q.wrap("UseOn", err)
}

// Free gives the memory back to its pool, without waiting. It is safe while work that uses it is in flight on the queue
// that it was allocated on, and on the others that are named. Only those others cost a driver call.
func (b NativeBuffer) Free(others ...*Queue) error {
	if b.native == 0 {
		return nil
	}
	var room [4]progress.Mark
	maker := b.raw.Maker()
	_, _, err := b.stamp(maker.Outside(), room[:0])
	for _, q := range others {
		if err == nil && (q.core() == nil || q.core().Stream() != maker) {
			err = b.leave(q)
		}
	}
	if err != nil {
		return deviceOf(b.raw).wrap("Free", err)
	}
	if b.hide != nil {
		maker.Native().NoteWork()
		b.hide() // first, or it could be in the way of the memory's next owner
	}
	return free(b.raw)
}

// leave notes another queue's use. It records an event at once, since the memory's next owner is likely to be on the
// first queue again, and should not have to wait for work that comes after this.
func (b *NativeBuffer) leave(q *Queue) error {
	if err := b.checkUser(q); err != nil {
		return err
	}
	var room [4]progress.Mark
	s := q.core().Stream()
	s.Native().NoteWork()
	mark := s.Outside()
	_, _, err := b.stamp(mark, room[:0])
	_ = s.Record(mark.Seq) // a failure sticks to the queue, and its memory is freed all the same
	return err
}
