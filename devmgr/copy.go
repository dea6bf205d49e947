package devmgr

import (
	"context"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/race"
)

// Copy copies src to dst in q's order, while the caller goes on. They have the same length and do not overlap. Each
// may be device or pinned memory, of any device and backend of the manager; q is on the device of one of them.
// [Device.Route] tells how the bytes travel between two devices.
func Copy[T any](q *Queue, dst, src Buffer[T]) error {
	err := q.checkCopy(dst.rawBuffer, src.rawBuffer)
	if err == nil {
		err = checkLengths(dst.Len(), src.Len())
	}
	if err == nil {
		err = q.copy(dst.rawBuffer, src.rawBuffer, backend.Linear(dst.size))
	}
	return q.wrap("Copy", err)
}

// CopyBox is Copy for a box within 2D or 3D arrays, such as a face. It starts at the first element of each buffer, so
// slice them to move its corner. The buffers may be of any length that holds the box.
func CopyBox[T any](q *Queue, dst, src Buffer[T], s Shape) error {
	err := q.checkCopy(dst.rawBuffer, src.rawBuffer)
	var box backend.Box
	if err == nil {
		box, err = s.resolve(sizeOf[T](), dst.rawBuffer, src.rawBuffer)
	}
	if err == nil {
		err = q.copy(dst.rawBuffer, src.rawBuffer, box)
	}
	return q.wrap("CopyBox", err)
}

func checkLengths(dst, src int) error {
	if dst != src {
		return errclass.Invalidf("the destination has %d elements and the source %d; slice one to fit", dst, src)
	}
	return nil
}

func (q *Queue) checkCopy(dst, src rawBuffer) error {
	if err := q.usable(); err != nil {
		return err
	}
	if err := dst.checkLive(q.device.manager); err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	if err := src.checkLive(q.device.manager); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	return nil
}

// copy is a user's copy between two live buffers: it finds the route, makes the plan and runs it.
func (q *Queue) copy(dst, src rawBuffer, box backend.Box) error {
	if geometry.Volume(box) == 0 {
		return nil
	}
	from, to := src.device(), dst.device()
	written, read := geometry.ExtentOf(dst.offset(), box, box.Dst), geometry.ExtentOf(src.offset(), box, box.Src)
	switch {
	case to != q.device && from != q.device:
		return errclass.Invalidf("the buffers are on %s and %s; use a queue of one of those", to, from)
	case dst.handle == src.handle && written.Overlaps(read):
		return invalid("the source and the destination overlap")
	}
	route := RouteLocal
	if from != to && !dst.isPinned() && !src.isPinned() {
		var err error
		if route, err = q.device.manager.routes.between(from, to); err != nil {
			return err
		}
	}
	plan := q.device.planCopy(dst, src, box, route)
	if !q.checksRaces() {
		return q.runCopy(context.Background(), &plan)
	}
	accesses := []race.Access{{Handle: dst.handle, Extent: written, Write: true}, {Handle: src.handle, Extent: read}}
	return q.checked(accesses, func() error { return q.runCopy(context.Background(), &plan) })
}

// runCopy submits a planned copy. If ctx ends first, it submits no further piece.
func (q *Queue) runCopy(ctx context.Context, p *copyPlan) error {
	if p.staged != 0 {
		return q.runStaged(ctx, p)
	}
	c := copyCommand(p.dst, p.src, p.box)
	c.ctx, c.between = ctx, p.between
	return q.sink.submit(c)
}
