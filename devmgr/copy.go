package devmgr

import (
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// Copy copies src to dst in q's order, while the caller goes on. They have the same length and do not overlap. Each
// may be device or pinned memory, of any device and backend of the manager; q is on the device of one of them.
// [Device.Route] tells how the bytes travel between two devices.
func Copy[T any](q *Queue, dst, src Buffer[T]) error {
	err := q.checkCopy(dst.view(), src.view())
	if err == nil {
		err = checkLengths(dst.Len(), src.Len())
	}
	if err == nil {
		err = q.core().Copy(dst.view(), src.view(), backend.Linear(dst.view().Size()))
	}
	return q.wrap("Copy", err)
}

// CopyBox is Copy for a box within 2D or 3D arrays, such as a face. It starts at the first element of each buffer, so
// slice them to move its corner. The buffers may be of any length that holds the box.
func CopyBox[T any](q *Queue, dst, src Buffer[T], s Shape) error {
	err := q.checkCopy(dst.view(), src.view())
	var box backend.Box
	if err == nil {
		box, err = s.resolve(sizeOf[T](), dst.view(), src.view())
	}
	if err == nil {
		err = q.core().Copy(dst.view(), src.view(), box)
	}
	return q.wrap("CopyBox", err)
}

func checkLengths(dst, src int) error {
	if dst != src {
		return errclass.Invalidf("the destination has %d elements and the source %d; slice one to fit", dst, src)
	}
	return nil
}

func (q *Queue) checkCopy(dst, src engine.View) error {
	if err := q.core().CheckCommand(); err != nil {
		return err
	}
	if err := dst.CheckWritable(q.manager()); err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	if err := src.Check(q.manager()); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	return nil
}

// Fill sets every element of dst to v, in q's order, while the caller goes on. If dst is device memory, q is on its
// device.
func Fill[T any](q *Queue, dst Buffer[T], v T) error {
	err := q.core().CheckCommand()
	if err == nil {
		err = dst.view().CheckWritable(q.manager())
	}
	if err == nil {
		err = q.core().Fill(dst.view(), bytesOf(unsafe.Slice(&v, 1)))
	}
	return q.wrap("Fill", err)
}
