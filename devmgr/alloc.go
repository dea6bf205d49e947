package devmgr

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

// Alloc takes n elements of device memory from the pool of q's device. They are not zeroed. T must hold no pointers.
// The caller frees the buffer.
//
// Alloc prefers memory that q can use at once. It calls the driver only to grow the pool, and waits only when memory
// is so short that freed buffers must first leave their queues.
func Alloc[T any](q *Queue, n int) (Buffer[T], error) { return alloc[T](q, n, false) }

// AllocPinned is Alloc for page-locked host memory, which devices copy at full speed while the caller goes on.
// [Buffer.Host] gives its elements.
func AllocPinned[T any](q *Queue, n int) (Buffer[T], error) { return alloc[T](q, n, true) }

// alloc takes the usual request straight to the pool, since a pair is so quick that each call on the way shows.
func alloc[T any](q *Queue, n int, pinned bool) (Buffer[T], error) {
	element := reflect.TypeFor[T]()
	overflow, size := bits.Mul64(uint64(n), uint64(sizeOf[T]()))
	core := q.core()
	if core.Check() != nil || core.IsStandIn() || q.device.ledger != nil || overflow != 0 ||
		size-1 >= geometry.MaxBytes || element.Kind() > reflect.Complex128 && checkElement(element) != nil {
		v, err := q.allocUnusual(element, n, pinned)
		return bufferOf[T](v), err
	}
	handle, err := core.Front(pinned).Alloc(int64(size))
	if err != nil {
		return Buffer[T]{}, q.allocError(err, int64(size), pinned)
	}
	return bufferOf[T](engine.Whole(handle, int64(size))), nil
}

// anyWatched is whether any buffer of the process has been entered in a ledger. Until one has, Free need not look for
// its buffer's device.
var anyWatched atomic.Bool

// allocUnusual is for a request that is refused, empty, captured, or entered in the device's ledger.
func (q *Queue) allocUnusual(element reflect.Type, n int, pinned bool) (engine.View, error) {
	err := q.core().Check()
	if err == nil {
		err = checkElement(element)
	}
	if err != nil {
		return engine.View{}, q.wrap(allocOp(pinned), err)
	}
	if n == 0 && pinned {
		return engine.EmptyPinned(), nil
	}
	overflow, size := bits.Mul64(uint64(n), uint64(element.Size()))
	if overflow != 0 || size-1 >= geometry.MaxBytes {
		return engine.View{}, q.wrap(allocOp(pinned), checkCount(n, element))
	}
	v, err := deviceOwner{q.device}.Alloc(q.core(), int64(size), pinned, (*bufpool.Front).Alloc)
	if err != nil {
		return engine.View{}, q.wrap(allocOp(pinned), err)
	}
	q.core().NoteAllocation(v)
	return v, nil
}

func (o deviceOwner) Alloc(
	q *engine.Queue, size int64, pinned bool, alloc func(*bufpool.Front, int64) (bufpool.Handle, error),
) (engine.View, error) {
	handle, err := alloc(q.Front(pinned), size)
	v := engine.Whole(handle, size)
	if err == nil && o.ledger != nil {
		anyWatched.Store(true)
		err = o.watch(v)
	}
	if err != nil {
		return engine.View{}, o.explain(err, size, pinned)
	}
	return v, nil
}

func (deviceOwner) Free(v engine.View) error { return errors.Unwrap(free(v)) } // the caller names the call

func (q *Queue) allocError(err error, size int64, pinned bool) error {
	return q.wrap(allocOp(pinned), q.device.explain(err, size, pinned))
}

func allocOp(pinned bool) string {
	if pinned {
		return "AllocPinned"
	}
	return "Alloc"
}

// checkCount is for a count that is negative, zero or beyond any memory.
func checkCount(n int, element reflect.Type) error {
	switch {
	case n < 0:
		return errclass.Invalidf("the length %d is negative", n)
	case n > 0:
		return fmt.Errorf("%w: %w", ErrOutOfMemory,
			errclass.Invalidf("%d elements of %s are more than any memory holds", n, element))
	}
	return nil
}

// Scope collects buffers to free together, such as the scratch buffers of one step. The zero Scope is ready, and can
// be used again after Free with no Go allocation. It is not safe across goroutines.
type Scope struct{ buffers []engine.View }

// AllocIn is Alloc for a buffer that s owns.
func AllocIn[T any](s *Scope, q *Queue, n int) (Buffer[T], error) { return allocIn[T](s, q, n, false) }

// AllocPinnedIn is AllocPinned for a buffer that s owns.
func AllocPinnedIn[T any](s *Scope, q *Queue, n int) (Buffer[T], error) {
	return allocIn[T](s, q, n, true)
}

func allocIn[T any](s *Scope, q *Queue, n int, pinned bool) (Buffer[T], error) {
	if s == nil {
		return Buffer[T]{}, q.wrap(allocOp(pinned), invalid("the scope is nil"))
	}
	b, err := alloc[T](q, n, pinned)
	if err == nil {
		s.buffers = append(s.buffers, b.view())
		if n != 0 {
			b.view().Handle().SetOwned()
		}
	}
	return b, err
}

// Free frees every buffer of the scope, the newest first, and returns all their errors.
func (s *Scope) Free() (err error) {
	if s == nil {
		return nil
	}
	for i := len(s.buffers) - 1; i >= 0; i-- {
		if failure := free(s.buffers[i]); failure != nil {
			err = errors.Join(err, failure)
		}
	}
	s.buffers = s.buffers[:0]
	return err
}
