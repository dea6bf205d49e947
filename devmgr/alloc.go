package devmgr

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"

	"github.com/gpuyard/gpuyard/internal/geometry"
)

// Alloc takes n elements of device memory from the pool of q's device. They are not zeroed. T must hold no pointers.
// The caller frees the buffer.
//
// Alloc prefers memory that q can use at once. It calls the driver only to grow the pool, and waits only when memory
// is so short that freed buffers must first leave their queues.
func Alloc[T any](q *Queue, n int) (Buffer[T], error) {
	w, err := q.alloc(reflect.TypeFor[T](), sizeOf[T](), n, false)
	return Buffer[T]{rawBuffer: w}, err
}

// AllocPinned is Alloc for page-locked host memory, which devices copy at full speed while the caller goes on.
// [Buffer.Host] gives its elements.
func AllocPinned[T any](q *Queue, n int) (Buffer[T], error) {
	w, err := q.alloc(reflect.TypeFor[T](), sizeOf[T](), n, true)
	return Buffer[T]{rawBuffer: w}, err
}

func (q *Queue) alloc(element reflect.Type, elementSize int64, n int, pinned bool) (rawBuffer, error) {
	err := q.usable()
	if err == nil {
		err = checkElement(element)
	}
	if err != nil {
		return rawBuffer{}, q.wrap(allocOp(pinned), err)
	}
	overflow, size := bits.Mul64(uint64(n), uint64(elementSize))
	if overflow != 0 || size-1 >= geometry.MaxBytes {
		return rawBuffer{}, q.wrap(allocOp(pinned), checkCount(n, element))
	}
	w := rawBuffer{size: int64(size)}
	if q.device.ledger == nil {
		w.handle, err = q.runner.front(pinned).Alloc(w.size)
	} else {
		w, err = q.allocWatched(w.size, pinned)
	}
	if err != nil {
		return rawBuffer{}, q.wrap(allocOp(pinned), q.device.explain(err, int64(size), pinned))
	}
	return w, nil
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
		return invalid(fmt.Sprintf("the length %d is negative", n))
	case n > 0:
		return fmt.Errorf("%w: %w", ErrOutOfMemory,
			invalid(fmt.Sprintf("%d elements of %s are more than any memory holds", n, element)))
	}
	return nil
}

// Scope collects buffers to free together, such as the scratch buffers of one step. The zero Scope is ready, and can
// be used again after Free with no Go allocation. It is not safe across goroutines.
type Scope struct{ buffers []rawBuffer }

// AllocIn is Alloc for a buffer that s owns.
func AllocIn[T any](s *Scope, q *Queue, n int) (Buffer[T], error) {
	w, err := s.alloc(q, reflect.TypeFor[T](), n, false)
	return Buffer[T]{rawBuffer: w}, err
}

// AllocPinnedIn is AllocPinned for a buffer that s owns.
func AllocPinnedIn[T any](s *Scope, q *Queue, n int) (Buffer[T], error) {
	w, err := s.alloc(q, reflect.TypeFor[T](), n, true)
	return Buffer[T]{rawBuffer: w}, err
}

func (s *Scope) alloc(q *Queue, element reflect.Type, n int, pinned bool) (rawBuffer, error) {
	if s == nil {
		return rawBuffer{}, q.wrap(allocOp(pinned), invalid("the scope is nil"))
	}
	w, err := q.alloc(element, int64(element.Size()), n, pinned)
	if err == nil {
		s.buffers = append(s.buffers, w)
	}
	return w, err
}

// Free frees every buffer of the scope, the newest first, and returns all their errors.
func (s *Scope) Free() (err error) {
	if s == nil {
		return nil
	}
	for i := len(s.buffers) - 1; i >= 0; i-- {
		if failure := s.buffers[i].free(); failure != nil {
			err = errors.Join(err, failure)
		}
	}
	s.buffers = s.buffers[:0]
	return err
}
