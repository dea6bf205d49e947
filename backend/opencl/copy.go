//go:build cgo && unix

package opencl

/*
#include "api.h"

// side is one end of a copy: a place in a buffer, or in pinned memory at the address host if buffer is 0.
typedef struct {
	cl_mem buffer;
	uintptr_t host;
	size_t offset, row, plane;
} side;

static result copy_row(cl_command_queue queue, int timed, side dst, side src, size_t size) {
	if (!src.buffer)
		ENQUEUE(timed, clEnqueueWriteBuffer, queue, dst.buffer, 0, dst.offset, size, (char *)src.host + src.offset);
	if (!dst.buffer)
		ENQUEUE(timed, clEnqueueReadBuffer, queue, src.buffer, 0, src.offset, size, (char *)dst.host + dst.offset);
	ENQUEUE(timed, clEnqueueCopyBuffer, queue, src.buffer, dst.buffer, src.offset, dst.offset, size);
}

#define ORIGIN(s) {s.offset % s.row, s.offset % s.plane / s.row, s.offset / s.plane}

static result copy_box(cl_command_queue queue, int timed, side dst, side src,
                       size_t width, size_t rows, size_t planes) {
	size_t to[] = ORIGIN(dst), from[] = ORIGIN(src), corner[] = {0, 0, 0}, region[] = {width, rows, planes};
	if (!src.buffer)
		ENQUEUE(timed, clEnqueueWriteBufferRect, queue, dst.buffer, 0, to, corner, region,
		        dst.row, dst.plane, src.row, src.plane, (char *)src.host + src.offset);
	if (!dst.buffer)
		ENQUEUE(timed, clEnqueueReadBufferRect, queue, src.buffer, 0, from, corner, region,
		        src.row, src.plane, dst.row, dst.plane, (char *)dst.host + dst.offset);
	ENQUEUE(timed, clEnqueueCopyBufferRect, queue, src.buffer, dst.buffer, from, to, region,
	        src.row, src.plane, dst.row, dst.plane);
}

static result fill(cl_command_queue queue, int timed, side dst, size_t size, unsigned char *pattern, size_t length) {
	ENQUEUE(timed, clEnqueueFillBuffer, queue, dst.buffer, pattern, length, dst.offset, size);
}

// These two block, since the bytes may be Go's. A blocking write could return before its command is complete.
static result write_bytes(cl_command_queue queue, int timed, side dst, unsigned char *bytes, size_t size) {
	result r = copy_row(queue, timed, dst, (side){.host = (uintptr_t)bytes}, size);
	if (r.status) return r;
	if ((r.status = cl.clFinish(queue)) && timed) cl.clReleaseEvent(r.handle);
	return r;
}

static result read_bytes(cl_command_queue queue, int timed, side src, unsigned char *bytes, size_t size) {
	ENQUEUE(timed, clEnqueueReadBuffer, queue, src.buffer, 1, src.offset, size, bytes);
}
*/
import "C"

import (
	"math"

	"github.com/gpuyard/gpuyard/backend"
)

// end is a place as the driver knows it. It holds the place's window until release.
type end struct {
	side C.side
	*window
}

func (c *context) endAt(r backend.Ref, pitch backend.Pitch) (end, error) {
	side := C.side{row: C.size_t(pitch.Row), plane: C.size_t(pitch.Plane)}
	if r.Memory.Pinned {
		side.host = C.uintptr_t(uintptr(hostPointer(r)))
		return end{side: side}, nil
	}
	e := extentOf(r)
	if c.device.namesSlabs {
		e = whole(r.Memory)
	}
	handle, w, err := c.acquire(e)
	side.buffer, side.offset = handle, C.size_t(r.Base+r.Offset-e.base)
	return end{side, w}, err
}

// beginAt is begin for a command on one place.
func (q *queue) beginAt(r backend.Ref, pitch backend.Pitch) (*timer, end, error) {
	t, err := q.begin()
	if err != nil {
		return nil, end{}, err
	}
	place, err := q.context.endAt(r, pitch)
	return t, place, err
}

// unite gives overlapping windows one that covers both: a copy between overlapping sub-buffers is undefined.
func unite(a, b backend.Ref) (backend.Ref, backend.Ref) {
	if a.Memory != b.Memory || a.Base >= b.Base+b.Size || b.Base >= a.Base+a.Size {
		return a, b
	}
	base := min(a.Base, b.Base)
	size := max(a.Base+a.Size, b.Base+b.Size) - base
	return backend.Ref{Memory: a.Memory, Base: base, Size: size, Offset: a.Base + a.Offset - base},
		backend.Ref{Memory: b.Memory, Base: base, Size: size, Offset: b.Base + b.Offset - base}
}

func (q *queue) Copy(dst, src backend.Ref, box backend.Box) error {
	dst, src = unite(dst, src)
	t, to, err := q.beginAt(dst, box.Dst)
	if err != nil {
		return err
	}
	defer to.release()
	from, err := q.context.endAt(src, box.Src)
	if err != nil {
		return err
	}
	defer from.release()
	if box.IsLinear() {
		return q.copyRows(t, to.side, from.side, box)
	}
	onDevice := !dst.Memory.Pinned && !src.Memory.Pinned
	if !onDevice || !q.context.device.crashesOnBoxes {
		r := C.copy_box(q.current, t.wanted(), to.side, from.side,
			C.size_t(box.Width), C.size_t(box.Rows), C.size_t(box.Planes))
		// OpenCL takes no box within one buffer unless the pitches agree, and drivers differ on other shapes.
		if r.status != C.CL_INVALID_VALUE && r.status != C.CL_MEM_COPY_OVERLAP {
			return t.note("a rectangular copy", r)
		}
	}
	if onDevice {
		return q.copyByKernel(t, dst, src, box)
	}
	return q.copyRows(t, to.side, from.side, box)
}

func (q *queue) copyRows(t *timer, dst, src C.side, box backend.Box) error {
	call := "clEnqueueCopyBuffer"
	if src.buffer == 0 {
		call = "clEnqueueWriteBuffer"
	} else if dst.buffer == 0 {
		call = "clEnqueueReadBuffer"
	}
	for plane := range C.size_t(box.Planes) {
		for row := range C.size_t(box.Rows) {
			to, from := dst, src
			to.offset += plane*dst.plane + row*dst.row
			from.offset += plane*src.plane + row*src.row
			err := t.note(call, C.copy_row(q.current, t.wanted(), to, from, C.size_t(box.Width)))
			if err != nil && plane+row > 0 {
				return partial(err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *queue) copyToBuffer(dst C.cl_mem, src backend.Ref, size int64) error {
	from, err := q.context.endAt(src, backend.Pitch{})
	if err != nil {
		return err
	}
	defer from.release()
	return q.copyRows(nil, C.side{buffer: dst}, from.side, backend.Linear(size))
}

func (q *queue) Fill(dst backend.Ref, size int64, pattern []byte) error {
	t, to, err := q.beginAt(dst, backend.Pitch{})
	if err != nil {
		return err
	}
	defer to.release()
	// NVIDIA's driver hangs, or writes elsewhere, when a fill ends beyond what 31 bits can count.
	if q.context.device.namesSlabs && int64(to.side.offset)+size > math.MaxInt32 {
		return q.fillByKernel(t, dst, size, pattern)
	}
	return t.note("clEnqueueFillBuffer",
		C.fill(q.current, t.wanted(), to.side, C.size_t(size), bytesOf(pattern), C.size_t(len(pattern))))
}

func (q *queue) Write(dst backend.Ref, src []byte) error {
	t, to, err := q.beginAt(dst, backend.Pitch{})
	if err != nil {
		return err
	}
	defer to.release()
	return t.note("clEnqueueWriteBuffer",
		C.write_bytes(q.current, t.wanted(), to.side, bytesOf(src), C.size_t(len(src))))
}

func (q *queue) Read(dst []byte, src backend.Ref) error {
	t, from, err := q.beginAt(src, backend.Pitch{})
	if err != nil {
		return err
	}
	defer from.release()
	return t.note("clEnqueueReadBuffer",
		C.read_bytes(q.current, t.wanted(), from.side, bytesOf(dst), C.size_t(len(dst))))
}
