//go:build cgo && linux

package cuda

/*
#cgo nocallback copy_box
#cgo nocallback fill
#cgo noescape write_bytes
#cgo nocallback write_bytes
#cgo noescape read_bytes
#cgo nocallback read_bytes
#include "call.h"

typedef struct {
	CUdeviceptr address;
	size_t row, plane;
	uintptr_t context; // set on both sides of a copy between devices, and else on neither
} side;

#define BOX(type) \
	.srcMemoryType = type, .srcDevice = src.address, .srcPitch = src.row, .srcHeight = src.plane / src.row, \
	.dstMemoryType = type, .dstDevice = dst.address, .dstPitch = dst.row, .dstHeight = dst.plane / dst.row, \
	.WidthInBytes = width, .Height = rows, .Depth = planes

// Unified addressing tells pinned memory from the device's. It is not trusted with two devices, since on some systems
// the plain calls fail between their mapped pages.
static result copy_box(command c, side dst, side src, size_t width, size_t rows, size_t planes, size_t max_pitch) {
	BEGIN(c);
	// The driver does not capture the calls that name two contexts. Only it knows if the stream has joined a capture.
	CUstreamCaptureStatus capturing = 0;
	if (dst.context) (void)TRY(cuStreamIsCapturing, stream, &capturing);
	const CUcontext to_context = capturing ? NULL : (CUcontext)dst.context, from_context = (CUcontext)src.context;
	if (rows * planes == 1 || dst.row > max_pitch || src.row > max_pitch) {
		for (size_t z = 0; z < planes; z++)
			for (size_t y = 0; y < rows; y++) {
				const CUdeviceptr to = dst.address + z * dst.plane + y * dst.row;
				const CUdeviceptr from = src.address + z * src.plane + y * src.row;
				(void)(to_context ? TRY(cuMemcpyPeerAsync, to, to_context, from, from_context, width, stream)
				                  : TRY(cuMemcpyAsync, to, from, width, stream));
			}
	} else if (to_context) {
		const CUDA_MEMCPY3D_PEER box = {BOX(CU_MEMORYTYPE_DEVICE),
		                                .srcContext = from_context, .dstContext = to_context};
		(void)TRY(cuMemcpy3DPeerAsync, &box, stream);
	} else {
		const CUDA_MEMCPY3D box = {BOX(CU_MEMORYTYPE_UNIFIED)};
		(void)TRY(cuMemcpy3DAsync_v2, &box, stream);
	}
	END(c);
	return r;
}

typedef union {
	uint8_t bytes[16];
	uint16_t halves[8];
	uint32_t words[4];
} pattern;

enum { SEED_REPEATS = 1 << 15 };

// The driver sets at most 32 bits at a time. A longer pattern is set word by word, with a stride, which is slow; so
// only its first repeats are, and copies then double them. A kernel would need compiling and loading, which may wait
// for the whole device.
static result fill(command c, CUdeviceptr dst, size_t size, pattern p, size_t length) {
	BEGIN(c);
	if (length == 1) {
		(void)TRY(cuMemsetD8Async, dst, p.bytes[0], size, stream);
	} else if (length == 2) {
		(void)TRY(cuMemsetD16Async, dst, p.halves[0], size / 2, stream);
	} else if (length == 4) {
		(void)TRY(cuMemsetD32Async, dst, p.words[0], size / 4, stream);
	} else {
		const size_t repeats = size / length < SEED_REPEATS ? size / length : SEED_REPEATS;
		for (size_t word = 0; word < length / 4; word++)
			(void)TRY(cuMemsetD2D32Async, dst + 4 * word, length, p.words[word], 1, repeats, stream);
		for (size_t done = repeats * length; done < size; done *= 2)
			(void)TRY(cuMemcpyAsync, dst + done, dst, size - done < done ? size - done : done, stream);
	}
	END(c);
	return r;
}

// Both transfers wait, since the driver does not promise to have finished with host memory otherwise. The calls
// without a stream would run on the default one.
static result write_bytes(command c, CUdeviceptr dst, const uint8_t *src, size_t size) {
	BEGIN(c);
	const int queued = TRY(cuMemcpyHtoDAsync_v2, dst, src, size, stream);
	END(c);
	if (queued) ALWAYS(cuStreamSynchronize, stream);
	return r;
}

static result read_bytes(command c, uint8_t *dst, CUdeviceptr src, size_t size) {
	BEGIN(c);
	const int queued = TRY(cuMemcpyDtoHAsync_v2, dst, src, size, stream);
	END(c);
	if (queued) ALWAYS(cuStreamSynchronize, stream);
	return r;
}
*/
import "C"

import (
	"bytes"
	"cmp"
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

const maxPattern = C.sizeof_pattern

func (q *queue) Copy(dst, src backend.Ref, box backend.Box) error {
	if size := box.Width * box.Rows * box.Planes; box.Span(box.Dst) == size && box.Span(box.Src) == size {
		box = backend.Linear(size)
	}
	to, from := side(dst, box.Dst), side(src, box.Src)
	if q.context.device.hasPeers.Load() && !dst.Memory.Pinned && !src.Memory.Pinned {
		if err := q.context.nameOwners(&to, &from); err != nil {
			q.Time(0)
			return err
		}
	}
	return q.copy(to, from, box)
}

func (q *queue) copy(to, from C.side, box backend.Box) error {
	return checkCommand(C.copy_box(q.next(), to, from,
		C.size_t(box.Width), C.size_t(box.Rows), C.size_t(box.Planes), C.size_t(q.context.device.maxPitch)))
}

// nameOwners sets the contexts of two places in device memory, unless both are this device's.
func (c *context) nameOwners(to, from *C.side) error {
	toOwner, toErr := c.owner(to.address)
	fromOwner, fromErr := c.owner(from.address)
	if toOwner != c.handle || fromOwner != c.handle {
		to.context, from.context = toOwner, fromOwner
	}
	return cmp.Or(toErr, fromErr)
}

func side(r backend.Ref, p backend.Pitch) C.side {
	return C.side{address: C.CUdeviceptr(r.Address()), row: C.size_t(p.Row), plane: C.size_t(p.Plane)}
}

func (q *queue) Fill(dst backend.Ref, size int64, pattern []byte) error {
	command, n := q.next(), len(pattern)
	if n == 0 || n > maxPattern || n&(n-1) != 0 {
		return refused("filling", fmt.Sprintf("a pattern of %d bytes is not a power of two up to %d", n, maxPattern))
	}
	// Many long patterns, zero above all, repeat a word that the driver can set by itself.
	for n > 4 && bytes.Equal(pattern[:n/2], pattern[n/2:n]) {
		n /= 2
	}
	var p C.pattern
	copy(p[:], pattern)
	return checkCommand(C.fill(command, C.CUdeviceptr(dst.Address()), C.size_t(size), p, C.size_t(n)))
}

func (q *queue) Write(dst backend.Ref, src []byte) error {
	return checkCommand(C.write_bytes(q.next(), C.CUdeviceptr(dst.Address()), firstByte(src), C.size_t(len(src))))
}

func (q *queue) Read(dst []byte, src backend.Ref) error {
	return checkCommand(C.read_bytes(q.next(), firstByte(dst), C.CUdeviceptr(src.Address()), C.size_t(len(dst))))
}

// firstByte is typed, so that cgo does not search the object round the bytes for Go pointers.
func firstByte(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }
