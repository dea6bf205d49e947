//go:build cgo && linux

package cuda

/*
#cgo noescape launch
#cgo nocallback launch
#include "call.h"

// argument is a value at an offset in the launch's values, or else (at < 0) a word. The hosts that CUDA runs on are
// little-endian, so a word also serves a 32-bit parameter.
typedef struct {
	uint64_t word;
	int64_t at;
} argument;

typedef struct {
	unsigned groups[3], group[3], shared;
	int opt_in; // if not 0, the kernel's limit on dynamic shared memory is first raised to this
	int cooperative;
} shape;

static result launch(command c, uintptr_t function, shape s, argument *arguments, size_t count, uint8_t *values) {
	void *parameters[count + 1];
	for (size_t i = 0; i < count; i++)
		parameters[i] = arguments[i].at < 0 ? (void *)&arguments[i].word : values + arguments[i].at;
	BEGIN(c);
	if (s.opt_in)
		(void)TRY(cuFuncSetAttribute, (CUfunction)function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, s.opt_in);
	if (s.cooperative)
		(void)TRY(cuLaunchCooperativeKernel, (CUfunction)function, s.groups[0], s.groups[1], s.groups[2], s.group[0],
		          s.group[1], s.group[2], s.shared, stream, count ? parameters : NULL);
	else
		(void)TRY(cuLaunchKernel, (CUfunction)function, s.groups[0], s.groups[1], s.groups[2], s.group[0], s.group[1],
		          s.group[2], s.shared, stream, count ? parameters : NULL, NULL);
	END(c);
	return r;
}
*/
import "C"

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

type argument = C.argument

func (q *queue) Launch(l *backend.Launch) error {
	command := q.next()
	k, ok := l.Kernel.(*kernel)
	if !ok {
		return refused("launching", "the kernel is not a CUDA kernel")
	}
	// The driver reads one pointer for each parameter, however many it is given.
	if k.info.Params != nil && len(l.Args) != len(k.info.Params) {
		return refused("launching",
			fmt.Sprintf("the kernel takes %d arguments, not %d", len(k.info.Params), len(l.Args)))
	}

	shared := l.Shared + k.reserved
	q.arguments = q.arguments[:0]
	for i := range l.Args {
		next := argument{at: -1}
		switch arg := &l.Args[i]; arg.Kind {
		case backend.ArgBuffer:
			next.word = C.uint64_t(arg.Ref.Address())
		case backend.ArgLocal:
			offset := roundUp(shared, backend.LocalAlignment)
			next.word, shared = C.uint64_t(offset), offset+arg.Size
		default:
			next.at = C.int64_t(arg.At)
		}
		q.arguments = append(q.arguments, next)
	}
	if k.takesDims {
		q.arguments = append(q.arguments, argument{word: C.uint64_t(l.Dims), at: -1})
	}

	shape := C.shape{shared: saturate(shared)}
	if l.Cooperative {
		shape.cooperative = 1
	}
	for i := range 3 {
		shape.groups[i], shape.group[i] = saturate(int64(l.Groups[i])), saturate(int64(l.Group[i]))
	}
	if shared > k.sharedLimit.Load() {
		shape.opt_in = k.mostShared
	}
	r := C.launch(command, k.function, shape, unsafe.SliceData(q.arguments), C.size_t(len(q.arguments)),
		firstByte(l.Values))
	if r.code == 0 && shape.opt_in != 0 {
		k.sharedLimit.Store(int64(shape.opt_in))
	}
	return checkCommand(r)
}

// saturate keeps a number that is out of range too large, for the driver to refuse, where a conversion would wrap it.
func saturate(n int64) C.uint { return C.uint(min(uint64(n), math.MaxUint32)) }
