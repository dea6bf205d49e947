package devmgr

import (
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/native"
)

// NativeBuffer is memory from a device's pool for code that submits its own work at any time, on queues that it has
// given to [Device.AdoptQueue]. The pool cannot see that work, so Free assumes that all the work submitted to those
// queues so far uses the memory. Most Go programs need only [Alloc].
//
// If such a queue's stream is being captured into a CUDA graph when the buffer is allocated, named to UseOn or freed,
// the memory is not reused until that graph, and all that was instantiated from it, has been destroyed.
//
// Its copies all name the same memory, and are safe across goroutines. The zero NativeBuffer is empty.
type NativeBuffer struct{ core engine.NativeBuffer }

// AllocNative takes bytes of device memory, which any later work on q may use. They are not zeroed. It asks CUDA
// whether q is being captured. Otherwise it calls the driver only to grow the pool, to make q wait for memory that
// another queue or thread still uses, and on OpenCL for a cl_mem, which may be larger than was asked for. The caller
// frees the buffer.
func AllocNative(q *Queue, bytes int) (NativeBuffer, error) { return q.allocNative(bytes, false) }

// AllocNativePinned is AllocNative for page-locked host memory, which the host may use at once too. It waits if all
// that can be had is still in use.
func AllocNativePinned(q *Queue, bytes int) (NativeBuffer, error) { return q.allocNative(bytes, true) }

func (q *Queue) allocNative(bytes int, pinned bool) (b NativeBuffer, err error) {
	switch err = q.core().CheckReal(); {
	case err != nil:
	case bytes <= 0:
		err = checkCount(bytes, nil)
	default:
		q.manager().Timeline.NoteUnseenWork()
		err = q.core().AllocNative(&b.core, int64(bytes), pinned, q.caller())
	}
	return b, q.wrap(allocOp(pinned), err)
}

func (q *Queue) caller() native.User { return native.Caller(q.core().Stream()) }

// Handle is the memory's address, or for device memory on OpenCL a cl_mem. It is valid until Free, and 0 if the buffer
// is empty.
func (b NativeBuffer) Handle() uintptr { return b.core.Handle() }

// Buffer is a view of the memory for gpuyard's own commands, such as Fill and Copy; [Cast] gives it a type. Launch
// takes a NativeBuffer as it is.
func (b NativeBuffer) Buffer() Buffer[byte] { return bufferOf[byte](b.core.View()) }

// UseOn lets later work on another queue use the memory, by making that queue wait for the memory's earlier owners.
// Free then allows for that queue's work too. The queue may be another device's, if that can reach the memory. It is
// not ordered with the buffer's other users.
func (b NativeBuffer) UseOn(q *Queue) error {
	err := q.core().CheckReal()
	if err == nil && b.Handle() != 0 {
		err = b.core.UseOn(q.caller(), false)
	}
	return q.wrap("UseOn", err)
}

// Free gives the memory back to its pool, without waiting. It is safe while work that uses it is in flight on the queue
// that it was allocated on, on those that UseOn was given, and on the others that are named, which may be closed. Each
// queue but the first costs an event.
func (b NativeBuffer) Free(others ...*Queue) error {
	if b.Handle() == 0 {
		return nil
	}
	var room [4]native.User
	users := append(room[:0], native.Caller(b.core.Maker().Stream))
	for _, q := range others {
		switch {
		case q.core() == nil:
			return wrap("Free", engine.ErrNilQueue)
		case q.core().IsStandIn():
			return q.wrap("Free", engine.ErrNotCapturable)
		case q.core().Stream() != users[0].Stream:
			users = append(users, q.caller())
		}
	}
	return b.core.Device().Owner.(deviceOwner).wrap("Free", b.core.Free(users...))
}
