package devmgr

import (
	"errors"
	"fmt"
	"math/bits"
	"reflect"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

// A buffer that fills a slab and shrinks to less than one part in leavingShare is copied if there is room, since the
// pool can release only a slab that is empty.
const leavingShare = 4

// Resize gives a buffer of n elements that starts with b's elements, in the queue's order, and frees b. Any further
// elements are not zeroed. If it fails it gives b back, so b, err = Resize(q, b, n) loses nothing. Views of b end with
// it, and its name carries over. Another goroutine that uses b during the call may get ErrFreed.
//
// The buffer b is device or pinned memory of q's device, and is neither a view nor owned by a [Scope]. It may be empty.
// The zero Buffer grows into device memory, and a pinned buffer stays pinned.
//
// A buffer shrinks in place, and grows in place where it can. Otherwise a large one on a pool that grows by pages takes
// its memory to other addresses, so there need never be room for two. The rest are copied, as is a buffer that a graph
// or an export holds, and one that shrinks to a small part of its slab. Resize waits only as Alloc does. It cannot be
// captured.
func Resize[T any](q *Queue, b Buffer[T], n int) (Buffer[T], error) {
	v, err := q.resize(b.view(), reflect.TypeFor[T](), n)
	if err != nil {
		return b, q.wrap("Resize", err)
	}
	return bufferOf[T](v), nil
}

func (q *Queue) resize(old engine.View, element reflect.Type, n int) (resized engine.View, err error) {
	if err := q.checkResize(old, element); err != nil {
		return engine.View{}, err
	}
	overflow, bytes := bits.Mul64(uint64(n), uint64(element.Size()))
	if n < 0 || overflow != 0 || bytes > geometry.MaxBytes {
		return engine.View{}, checkCount(n, element)
	}
	if err := q.core().Enter(); err != nil {
		return engine.View{}, err
	}
	defer q.core().Leave()
	d, size, pinned := q.device, int64(bytes), old == engine.EmptyPinned() || old.Size() != 0 && old.IsPinned()
	if name := d.manager.names.of(old); name != "" {
		defer func() {
			if err != nil {
				d.manager.names.set(old, name) // a sweep may have taken it for freed meanwhile
			} else if resized.Size() != 0 {
				d.manager.names.set(resized, name)
			}
		}()
	}
	if old.Size() != 0 {
		if err := d.checkGuardsOf(old); err != nil {
			return engine.View{}, err
		}
	}
	if size < old.Size()/leavingShare && old.Handle().FillsSlab() {
		v, err := q.resizeByCopy(old, element, n, pinned)
		if !errors.Is(err, ErrOutOfMemory) && !errors.Is(err, ErrSealed) {
			return v, err
		}
	}
	if old.Size() != 0 && size != 0 {
		v, err := q.core().Resize(old, size)
		if err != nil {
			return v, d.explain(err, size, pinned)
		}
		if v.Size() != 0 {
			d.watchResized(q, old, v)
			return v, nil
		}
	}
	resized, err = q.resizeByCopy(old, element, n, pinned)
	if errors.Is(err, ErrOutOfMemory) && old.Size() != 0 && old.Handle().Held() {
		err = fmt.Errorf("a graph, an export or a transfer holds the buffer, so it must be copied; "+
			"end that first: %w", err)
	}
	return resized, err
}

func (q *Queue) checkResize(old engine.View, element reflect.Type) error {
	err := q.core().CheckRealCommand()
	if err == nil {
		err = checkElement(element)
	}
	if err == nil {
		err = old.Check(q.manager())
	}
	switch owner := deviceOf(old); {
	case err != nil || old == engine.EmptyPinned():
		return err
	case !old.IsWhole():
		return errclass.Invalidf("it is a view or imported memory; resize the buffer that Alloc gave")
	case owner != nil && old.Handle().IsOwned():
		return errclass.Invalidf("a Scope owns the buffer; a buffer that is to be resized comes from Alloc")
	case owner != nil && owner != q.device:
		return errclass.Invalidf("the buffer is on %s; resize it on a queue of that device", owner)
	}
	return nil
}

func (q *Queue) resizeByCopy(old engine.View, element reflect.Type, n int, pinned bool) (engine.View, error) {
	v, err := q.allocUnusual(element, n, pinned)
	if err != nil {
		return v, errors.Unwrap(err) // the caller names the call
	}
	kept := min(old.Size(), v.Size())
	if kept != 0 {
		err = errors.Unwrap(Copy(q, bufferOf[byte](v.Part(0, kept)), bufferOf[byte](old.Part(0, kept))))
	}
	if err == nil {
		// Only another goroutine's Free can have come first. Any other failure has freed the buffer all the same, so
		// the new one holds the only copy, and its next use reports what is wrong with the device.
		if failure := free(old); errors.Is(failure, ErrFreed) {
			err = ErrFreed
		}
	}
	if err != nil {
		return engine.View{}, errors.Join(err, free(v))
	}
	return v, nil
}
