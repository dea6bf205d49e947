package devmgr

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Buffer is elements of type T in a device's memory or in pinned host memory, or a view of some of them. It is a
// small comparable value, and its copies all name the same memory. It may be used on any queue of its device.
//
// The zero Buffer is empty: it frees as a no-op and reaches a kernel as NULL.
type Buffer[T any] struct {
	_ [0]*T // keeps buffers of different types from converting to each other
	bufferFace
}

type bufferFace = engine.Face[engine.View]

func bufferOf[T any](v engine.View) Buffer[T] { return Buffer[T]{bufferFace: engine.NewFace(v)} }

func (b Buffer[T]) view() engine.View { return engine.Core(b.bufferFace) }

// AnyBuffer is a Buffer of any element type.
type AnyBuffer interface {
	Len() int
	Free() error
	view() engine.View
}

// deviceOf is nil for a view of no buffer.
func deviceOf(v engine.View) *Device {
	if v.Handle().IsZero() {
		return nil
	}
	return v.Device().Owner.(deviceOwner).Device
}

// Len is the number of elements. It is 0 for a view with bad bounds.
func (b Buffer[T]) Len() int {
	if size := b.view().Size(); size != 0 {
		return int(size / sizeOf[T]())
	}
	return 0
}

// Device is the device whose pool the buffer is from, or nil for the zero Buffer.
func (b Buffer[T]) Device() *Device { return deviceOf(b.view()) }

// Slice is a view of the elements from lo up to hi. It lasts as long as b. Bad bounds surface as an error when the
// view is used.
func (b Buffer[T]) Slice(lo, hi int) Buffer[T] {
	if lo < 0 || hi < lo || hi > b.Len() {
		return bufferOf[T](spoil(b.view(), "Slice with bounds outside its buffer: %d to %d, of %d elements",
			lo, hi, b.Len()))
	}
	size := sizeOf[T]()
	return bufferOf[T](b.view().Part(int64(lo)*size, int64(hi-lo)*size))
}

// Cast is a view of b's bytes as elements of another type. A type that does not fit them surfaces as an error when
// the view is used.
func Cast[U, T any](b Buffer[T]) Buffer[U] {
	switch v, t := b.view(), reflect.TypeFor[U](); {
	case checkElement(t) != nil:
		return bufferOf[U](spoil(v, "Cast to a type that holds pointers or has no size, %s", t))
	case v.Size()%sizeOf[U]() != 0 || v.Offset()%int64(t.Align()) != 0:
		return bufferOf[U](spoil(v, "Cast to a type that does not divide its size, or is not aligned there: %s, for "+
			"%d bytes at offset %d", t, v.Size(), v.Offset()))
	default:
		return bufferOf[U](v.Part(0, v.Size()))
	}
}

// spoil gives a view whose uses are refused with the call that made it, and its line. A view of such a view keeps the
// first mistake.
func spoil(v engine.View, format string, args ...any) engine.View {
	if v.IsSpoilt() {
		return v
	}
	return v.Spoilt(errclass.Invalidf("the view was made by %s, at %s", fmt.Sprintf(format, args...), callSite()))
}

// ReadOnly is a view of b for a kernel or a library that only reads it, where a parameter is not declared const. Such
// uses on different queues run side by side. It is refused as the destination of a copy or a fill.
func (b Buffer[T]) ReadOnly() Buffer[T] { return bufferOf[T](b.view().ReadOnly()) }

// Unordered is a view of b whose uses neither wait for other queues' uses of b nor hold them up, as for a counter that
// kernels on several queues add to atomically. The caller orders whatever must come before or after them, with
// [Queue.After]. Freeing b is still safe at any time.
func (b Buffer[T]) Unordered() Buffer[T] { return bufferOf[T](b.view().Unordered()) }

// Host gives the elements of a pinned buffer, once all the work submitted so far on any part of it is complete. The
// slice is valid until Free. After submitting more work on the buffer, call Host again before touching the slice.
func (b Buffer[T]) Host(ctx context.Context) ([]T, error) {
	v := b.view()
	if v.IsSpoilt() || v.Handle().IsZero() {
		return nil, b.Device().wrap("Host", v.Mistake())
	}
	if !v.IsPinned() {
		return nil, b.Device().wrap("Host", invalid("the buffer is in device memory; use AllocPinned, or Download"))
	}
	memory, err := v.HostBytes(ctx, "Host")
	if err == nil {
		err = v.Device().Manager.CheckDelivered(v.Maker())
	}
	if err != nil || len(memory) == 0 {
		return nil, b.Device().wrap("Host", err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), b.Len()), nil
}

// Free gives the buffer's memory back to its pool. It is safe while queued work still uses the buffer, and it neither
// waits nor calls the driver. It is an error on a view.
func (b Buffer[T]) Free() error { return free(b.view()) }

func free(v engine.View) (err error) {
	switch {
	case v.Handle().IsZero() && (v.IsWhole() || v == engine.EmptyPinned()):
	case v.Handle().IsZero():
		err = engine.ErrFreeingView
	case !v.IsWhole():
		err = v.Device().FreeImport(v)
	case anyWatched.Load() && deviceOf(v).ledger != nil:
		err = deviceOf(v).freeWatched(v)
	default:
		err = v.Handle().Free()
	}
	if err != nil {
		return deviceOf(v).wrap("Free", err)
	}
	return nil
}
