//go:build cgo && unix

package opencl

/*
#include "api.h"
#include "turns.h"

// The kernel takes turns under the given name if turns, its context, is not 0. If the launch fails, the result's handle
// is how many of the changes were made.
static result launch(cl_command_queue queue, int timed, cl_kernel kernel, const grid *g, const change *changes,
                     size_t count, const unsigned char *values, cl_context turns, uint64_t name) {
	for (size_t i = 0; i < count; i++) {
		const change *c = &changes[i];
		const void *value = c->kind == VALUE ? (const void *)(values + c->word) : c->kind == BUFFER ? &c->word : NULL;
		cl_int status = cl.clSetKernelArg(kernel, c->index, c->size, value);
		if (status) return (result){status, i};
	}
	result r = {0};
	if (turns)
		r = launch_in_turn(turns, queue, timed, kernel, name, g);
	else
		r.status = cl.clEnqueueNDRangeKernel(queue, kernel, g->dims, g->surplus, g->items, g->group, 0, NULL,
		                                     timed ? &r.handle : NULL);
	return r.status ? (result){r.status, count} : r;
}
*/
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

func (q *queue) Launch(l *backend.Launch) error {
	t, err := q.begin()
	if err != nil {
		return err
	}
	return q.launch(t, l)
}

func (q *queue) launch(t *timer, l *backend.Launch) error {
	k, ok := l.Kernel.(*kernel)
	if !ok || k.program.context != q.context {
		return refusal("launch", "the kernel is another device's")
	}
	// An argument left over from an earlier launch could name a buffer that is gone.
	if want := len(k.info.Params); len(l.Args) != want {
		return failure(backend.ErrRefused, "launch "+k.name, "it takes %d arguments, not %d", want, len(l.Args))
	}
	first, kinds := k.callableFor(l)
	c, err := first.take(k.program)
	if err != nil {
		return err
	}
	defer c.finish()
	if err := c.bind(q, l, kinds); err != nil {
		clear(c.last)
		return err
	}
	c.grid.dims = C.cl_uint(l.Dims)
	for dim := range l.Group {
		c.grid.items[dim], c.grid.group[dim] = C.size_t(l.Groups[dim]*l.Group[dim]), C.size_t(l.Group[dim])
		c.grid.surplus[dim] = C.size_t(l.Surplus[dim])
	}
	var turns C.cl_context
	if q.context.device.takesTurns {
		turns = q.context.handle
	}
	r := C.launch(q.current, t.wanted(), c.handle, &c.grid, unsafe.SliceData(c.changes),
		C.size_t(len(c.changes)), bytesOf(c.values), turns, c.turn)
	if r.status == C.CL_SUCCESS {
		return t.note("", r)
	}
	clear(c.last)
	if made := int(r.handle); made < len(c.changes) {
		return check(fmt.Sprintf("clSetKernelArg(%s, %d)", k.name, c.changes[made].index), r.status)
	}
	return check("clEnqueueNDRangeKernel("+k.name+")", r.status)
}
