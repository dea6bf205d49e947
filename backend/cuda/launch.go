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

// request is the rest of a launch. It is passed by address, since cgo copies a value several times.
typedef struct {
	command c;
	uintptr_t function;
	size_t count;
	unsigned groups[3], group[3], shared;
	int opt_in; // if not 0, the kernel's limit on dynamic shared memory is first raised to this
	int cooperative, translated;
	struct {
		uint64_t x;
		uint32_t y, z, uneven, dims;
	} items; // the last parameter of a translated kernel
} request;

static result launch(const request *l, argument *arguments, uint8_t *values) {
	void *parameters[l->count + 1];
	for (size_t i = 0; i < l->count; i++)
		parameters[i] = arguments[i].at < 0 ? (void *)&arguments[i].word : values + arguments[i].at;
	parameters[l->count] = (void *)&l->items;
	void **given = l->count || l->translated ? parameters : NULL;
	const CUfunction f = (CUfunction)l->function;
	BEGIN(l->c);
	if (l->opt_in) (void)TRY(cuFuncSetAttribute, f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, l->opt_in);
	if (l->c.nodes)
		r = add_launch(r, l->c.nodes, f, l->groups, l->group, l->shared, given, l->cooperative);
	else if (l->cooperative)
		(void)TRY(cuLaunchCooperativeKernel, f, l->groups[0], l->groups[1], l->groups[2], l->group[0], l->group[1],
		          l->group[2], l->shared, stream, given);
	else
		(void)TRY(cuLaunchKernel, f, l->groups[0], l->groups[1], l->groups[2], l->group[0], l->group[1], l->group[2],
		          l->shared, stream, given, NULL);
	END(l->c);
	return r;
}
*/
import "C"

import (
	"fmt"
	"math"

	"github.com/gpuyard/gpuyard/backend"
)

type argument = C.argument

func (q *queue) Launch(l *backend.Launch) error {
	var request C.request
	request.c = q.next()
	k, ok := l.Kernel.(*kernel)
	if !ok {
		return refused("launching", "the kernel is not a CUDA kernel")
	}
	// The driver reads one pointer for each parameter, however many it is given.
	if k.info.Params != nil && len(l.Args) != len(k.info.Params) {
		return refused("launching",
			fmt.Sprintf("the kernel takes %d arguments, not %d", len(k.info.Params), len(l.Args)))
	}

	// There is always one more, so that the first has an address.
	if len(q.arguments) <= len(l.Args) {
		q.arguments = make([]argument, len(l.Args)+1)
	}
	shared, arguments := l.Shared+k.reserved, q.arguments[:len(l.Args)]
	for i := range arguments {
		switch arg := &l.Args[i]; arg.Kind {
		case backend.ArgBuffer:
			arguments[i] = argument{word: C.uint64_t(arg.Ref.Address()), at: -1}
		case backend.ArgLocal:
			offset := roundUp(shared, backend.LocalAlignment)
			arguments[i], shared = argument{word: C.uint64_t(offset), at: -1}, offset+arg.Size
		default:
			arguments[i].at = C.int64_t(arg.At)
		}
	}
	request.function, request.count, request.shared = k.function, C.size_t(len(arguments)), saturate(shared)
	if k.translated {
		items := &request.items
		items.x, items.y, items.z = C.uint64_t(l.Items(0)), C.uint32_t(l.Items(1)), C.uint32_t(l.Items(2))
		items.uneven, items.dims = C.uint32_t(l.Surplus[0]|l.Surplus[1]|l.Surplus[2]), C.uint32_t(l.Dims)
		request.translated = 1
	}
	if l.Cooperative {
		request.cooperative = 1
	}
	for i := range 3 {
		request.groups[i], request.group[i] = saturate(int64(l.Groups[i])), saturate(int64(l.Group[i]))
	}
	if shared > k.sharedLimit.Load() {
		request.opt_in = k.mostShared
	}
	if r := C.launch(&request, &q.arguments[0], firstByte(l.Values)); r.code != 0 {
		return checkCommand(r)
	}
	if request.opt_in != 0 {
		k.sharedLimit.Store(int64(request.opt_in))
	}
	return nil
}

// saturate keeps a number that is out of range too large, for the driver to refuse, where a conversion would wrap it.
func saturate(n int64) C.uint { return C.uint(min(uint64(n), math.MaxUint32)) }
