package devmgr

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// Buffer is elements of type T in a device's memory or in pinned host memory, or a view of some of them. It is a
// small comparable value, and its copies all name the same memory. It may be used on any queue of its device.
//
// The zero Buffer is empty: it frees as a no-op and reaches a kernel as NULL.
type Buffer[T any] struct {
	_ [0]*T // keeps buffers of different types from converting to each other
	rawBuffer
}

// AnyBuffer is a Buffer of any element type.
type AnyBuffer interface {
	Len() int
	Free() error
	bytes() rawBuffer
}

// rawBuffer is a Buffer without its type.
type rawBuffer struct {
	handle bufpool.Handle
	// view is 0 for a whole buffer, 1 more than the byte offset for a view, and a fault if it is negative.
	view int64
	size int64
}

const (
	faultBounds = -iota - 1
	faultCastSize
	faultCastType
)

func (w rawBuffer) bytes() rawBuffer { return w }

func (w rawBuffer) offset() int64 { return max(w.view-1, 0) }

func (w rawBuffer) part(offset, size int64) rawBuffer {
	return rawBuffer{w.handle, w.offset() + offset + 1, size}
}

func (w rawBuffer) fault() error {
	switch w.view {
	case faultBounds:
		return invalid("the view was made by Slice with bounds outside its buffer")
	case faultCastSize:
		return invalid("the view was made by Cast to a type that does not divide its size, or is not aligned there")
	case faultCastType:
		return invalid("the view was made by Cast to a type that holds pointers or has no size")
	}
	return nil
}

// maker is the stream that allocated the buffer, which must have memory.
func (w rawBuffer) maker() *stream.Stream { return stream.Of(w.handle.Clock()) }

func (w rawBuffer) device() *Device { return w.maker().Device().Owner.(*Device) }

func (w rawBuffer) isPinned() bool { return w.handle.Pool() == w.device().pinned }

func (w rawBuffer) wrap(op string, err error) error {
	if err == nil || w.handle.IsZero() {
		return wrap(op, err)
	}
	return w.device().wrap(op, err)
}

// check refuses a buffer that m's queues cannot use at all.
func (w rawBuffer) check(m *Manager) error {
	if w.view < 0 {
		return w.fault()
	}
	if !w.handle.IsZero() && w.device().manager != m {
		return invalid("the buffer belongs to another manager")
	}
	return nil
}

// checkLive is check for calls that do not start by submitting the buffer.
func (w rawBuffer) checkLive(m *Manager) error {
	err := w.check(m)
	if err == nil && !w.handle.IsZero() {
		_, err = w.handle.Place()
	}
	return err
}

// ref is where the view lies, within its whole buffer.
func (w rawBuffer) ref(p bufpool.Place) (ref backend.Ref) {
	w.setRef(&ref, &p)
	return ref
}

func (w rawBuffer) setRef(ref *backend.Ref, p *bufpool.Place) {
	r := p.Region.(*region)
	ref.Memory, ref.Base, ref.Size, ref.Offset = r.memory, p.Offset, p.Size, r.guard+w.offset()
}

// Len is the number of elements. It is 0 for a view with bad bounds.
func (b Buffer[T]) Len() int {
	if b.size == 0 {
		return 0
	}
	return int(b.size / sizeOf[T]())
}

// Device is the device whose pool the buffer is from, or nil for the zero Buffer.
func (b Buffer[T]) Device() *Device {
	if b.handle.IsZero() {
		return nil
	}
	return b.device()
}

// Slice is a view of the elements from lo up to hi. It lasts as long as b. Bad bounds surface as an error when the
// view is used.
func (b Buffer[T]) Slice(lo, hi int) Buffer[T] {
	switch size := sizeOf[T](); {
	case b.view < 0:
		return b
	case lo < 0 || hi < lo || hi > b.Len():
		return Buffer[T]{rawBuffer: rawBuffer{handle: b.handle, view: faultBounds}}
	case b.handle.IsZero():
		return b
	default:
		return Buffer[T]{rawBuffer: b.part(int64(lo)*size, int64(hi-lo)*size)}
	}
}

// Cast is a view of b's bytes as elements of another type. A type that does not fit them surfaces as an error when
// the view is used.
func Cast[U, T any](b Buffer[T]) Buffer[U] {
	w, t := b.rawBuffer, reflect.TypeFor[U]()
	switch {
	case w.view < 0:
	case checkElement(t) != nil:
		w = rawBuffer{handle: w.handle, view: faultCastType}
	case w.size%sizeOf[U]() != 0 || w.offset()%int64(t.Align()) != 0:
		w = rawBuffer{handle: w.handle, view: faultCastSize}
	case !w.handle.IsZero():
		w = w.part(0, w.size)
	}
	return Buffer[U]{rawBuffer: w}
}

// Host gives the elements of a pinned buffer, once all the work submitted so far on any part of it is complete. The
// slice is valid until Free. After submitting more work on the buffer, call Host again before touching the slice.
func (b Buffer[T]) Host(ctx context.Context) ([]T, error) {
	memory, err := b.host(ctx)
	if err != nil || len(memory) == 0 {
		return nil, b.wrap("Host", err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), b.Len()), nil
}

func (w rawBuffer) host(ctx context.Context) ([]byte, error) {
	if w.view < 0 || w.handle.IsZero() {
		return nil, w.fault()
	}
	if !w.isPinned() {
		return nil, invalid("the buffer is in device memory; use AllocPinned, or Download")
	}
	memory, err := w.hostBytes(ctx, "Host")
	if err == nil {
		w.device().manager.races.BufferIdle(w.handle)
	}
	return memory, err
}

// hostBytes waits for all the work on a pinned buffer, and gives the view's bytes. A timeline shows the wait under the
// name of the call, unless that is empty.
func (w rawBuffer) hostBytes(ctx context.Context, call string) ([]byte, error) {
	place, err := w.awaitUses(ctx, call)
	if err != nil || w.size == 0 {
		return nil, err
	}
	return w.ref(place).Bytes(w.size), nil
}

// awaitUses waits for the work on a buffer and on its memory's earlier buffers. Only the former's failure matters.
func (w rawBuffer) awaitUses(ctx context.Context, call string) (bufpool.Place, error) {
	if ctx == nil {
		return bufpool.Place{}, errNilContext
	}
	var ownRoom, inheritedRoom [4]progress.Mark
	place, own, inherited, err := w.handle.Marks(ownRoom[:0], inheritedRoom[:0])
	for i := 0; i < len(own) && err == nil; i++ {
		err = stream.Of(own[i].Clock).AwaitVisibly(ctx, own[i].Seq, call)
	}
	if err == nil {
		err = stream.WaitUntilStopped(ctx, inherited...)
	}
	return place, err
}

// Free gives the buffer's memory back to its pool. It is safe while queued work still uses the buffer, and it neither
// waits nor calls the driver. It is an error on a view.
func (b Buffer[T]) Free() error { return b.free() }

var errFreeingView = invalid("a view cannot be freed; free the buffer that it was made from")

func (w rawBuffer) free() error {
	if w.handle.IsZero() && w.view == 0 {
		return nil
	} else if w.handle.IsZero() {
		return wrap("Free", errFreeingView)
	}
	var err error
	switch {
	case w.view != 0:
		err = w.device().freeView(w)
	case anyWatched.Load() && w.device().ledger != nil:
		err = w.device().freeWatched(w)
	default:
		err = w.handle.Free()
	}
	if err != nil {
		return w.wrap("Free", err)
	}
	return nil
}
