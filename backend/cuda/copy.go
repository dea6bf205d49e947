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
// the plain calls fail between their mapped pages. A graph has no other way.
static result copy_part(result r, command c, side dst, side src, size_t width, size_t rows, size_t planes) {
	const CUstream stream = (CUstream)c.stream;
	const CUcontext here = (CUcontext)c.context, to = (CUcontext)dst.context, from = (CUcontext)src.context;
	const int run = rows * planes == 1;
	if (c.nodes) {
		if (run) dst.row = dst.plane = src.row = src.plane = width;
		(void)PLACE_NODE(c.nodes, Memcpy, &(CUDA_MEMCPY3D){BOX(CU_MEMORYTYPE_UNIFIED)}, here);
	} else if (run && to) {
		(void)TRY(cuMemcpyPeerAsync, dst.address, to, src.address, from, width, stream);
	} else if (run) {
		(void)TRY(cuMemcpyAsync, dst.address, src.address, width, stream);
	} else if (to) {
		const CUDA_MEMCPY3D_PEER box = {BOX(CU_MEMORYTYPE_DEVICE), .srcContext = from, .dstContext = to};
		(void)TRY(cuMemcpy3DPeerAsync, &box, stream);
	} else {
		(void)TRY(cuMemcpy3DAsync_v2, &(CUDA_MEMCPY3D){BOX(CU_MEMORYTYPE_UNIFIED)}, stream);
	}
	return r;
}

static side row_of(side s, size_t y, size_t z) { return s.address += z * s.plane + y * s.row, s; }

static result copy_box(command c, side dst, side src, size_t width, size_t rows, size_t planes, size_t max_pitch) {
	BEGIN(c);
	if (dst.row <= max_pitch && src.row <= max_pitch)
		r = copy_part(r, c, dst, src, width, rows, planes);
	else
		for (size_t z = 0; z < planes; z++)
			for (size_t y = 0; y < rows; y++) r = copy_part(r, c, row_of(dst, y, z), row_of(src, y, z), width, 1, 1);
	END(c);
	return r;
}

// set sets width elements in each row. Only elements of 4 bytes come with a pitch.
static result set(result r, command c, CUDA_MEMSET_NODE_PARAMS p) {
	const CUstream stream = (CUstream)c.stream;
	if (c.nodes) (void)PLACE_NODE(c.nodes, Memset, &p, (CUcontext)c.context);
	else if (p.pitch) (void)TRY(cuMemsetD2D32Async, p.dst, p.pitch, p.value, p.width, p.height, stream);
	else if (p.elementSize == 4) (void)TRY(cuMemsetD32Async, p.dst, p.value, p.width, stream);
	else if (p.elementSize == 2) (void)TRY(cuMemsetD16Async, p.dst, p.value, p.width, stream);
	else (void)TRY(cuMemsetD8Async, p.dst, p.value, p.width, stream);
	return r;
}

// The hosts that CUDA runs on are little-endian, so the first word also holds a shorter pattern.
typedef union {
	uint8_t bytes[16];
	uint32_t words[4];
} pattern;

enum { SEED_REPEATS = 1 << 15 };

// The driver sets at most 32 bits at a time. A longer pattern is set word by word, with a stride, which is slow; so
// only its first repeats are, and copies then double them. A kernel would need compiling and loading, which may wait
// for the whole device.
static result fill(command c, CUdeviceptr dst, size_t size, pattern p, size_t length) {
	BEGIN(c);
	if (length <= 4) {
		r = set(r, c, (CUDA_MEMSET_NODE_PARAMS){dst, 0, p.words[0], length, size / length, 1});
	} else {
		const size_t repeats = size / length < SEED_REPEATS ? size / length : SEED_REPEATS;
		for (size_t word = 0; word < length / 4; word++)
			r = set(r, c, (CUDA_MEMSET_NODE_PARAMS){dst + 4 * word, length, p.words[word], 4, 1, repeats});
		for (size_t done = repeats * length; done < size; done *= 2)
			r = copy_part(r, c, (side){dst + done}, (side){dst}, size - done < done ? size - done : done, 1, 1);
	}
	END(c);
	return r;
}

// Both transfers wait, since the driver does not promise to have finished with host memory otherwise. The calls
// without a stream would run on the default one.
static result write_bytes(command c, CUdeviceptr dst, const uint8_t *src, size_t size) {
	RELAX;
	BEGIN(c);
	const int queued = TRY(cuMemcpyHtoDAsync_v2, dst, src, size, stream);
	END(c);
	if (queued) ALWAYS(cuStreamSynchronize, stream);
	return r;
}

static result read_bytes(command c, uint8_t *dst, CUdeviceptr src, size_t size) {
	RELAX;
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
	if q.nodes == 0 && q.context.device.hasPeers.Load() && !dst.Memory.Pinned && !src.Memory.Pinned {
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
