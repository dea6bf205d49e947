//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
)

// arguments mirrors what the driver keeps on a kernel, so that a launch sets only what differs.
type arguments struct {
	last []setting

	// The launch in progress.
	changes []C.change
	values  []byte
	held    []*window
	grid    C.grid
}

// setting is an argument as last set; its kind is 0 if that is unknown.
type setting struct {
	kind backend.ArgKind
	// A buffer is known by these and not by its cl_mem, which a later buffer may be given too.
	window *window
	memory *backend.Memory
	size   int64
	value  []byte
}

// placeOf gives the extent whose cl_mem stands for a buffer argument, and where in it the argument starts. A view gets
// a window of its own, so that queues may work on different views of one buffer at once.
func (d *device) placeOf(arg *backend.Arg, hasEntry bool) (e extent, offset int64) {
	r := &arg.Ref
	at := r.Base + r.Offset
	switch {
	case d.namesSlabs && hasEntry:
		return whole(r.Memory), at
	case !d.aliasesViews:
		offset = at % d.info.Alignment
	}
	if r.Offset == 0 && offset == 0 {
		return extentOf(*r), 0
	}
	return extent{r.Memory, at - offset, offset + arg.Size}, offset
}

// copiesConstant reports whether an entry's constant argument has no cl_mem that starts at it.
func (d *device) copiesConstant(arg *backend.Arg) bool {
	_, offset := d.placeOf(arg, true)
	return d.namesSlabs || offset != 0
}

func isNull(arg *backend.Arg) bool { return arg.Ref.Memory == nil || arg.Ref.Size == 0 }

// callableFor prefers the kernel as its author wrote it, and gives its entry only if a buffer needs an offset or
// the range has a surplus.
func (k *kernel) callableFor(l *backend.Launch) (c *callable, kinds string) {
	if k.plain == nil || l.Surplus != [3]int{} && k.entry != nil {
		return k.entry, k.kinds
	}
	for i := 0; k.entry != nil && i < len(l.Args); i++ {
		if arg := &l.Args[i]; arg.Kind == backend.ArgBuffer && !isNull(arg) {
			if _, offset := k.program.context.device.placeOf(arg, true); offset != 0 {
				return k.entry, k.kinds
			}
		}
	}
	return k.plain, ""
}

// bind lists the changes that a launch needs, and takes them to be made. Kinds is empty unless it is of an entry.
func (a *arguments) bind(q *queue, l *backend.Launch, kinds string) error {
	if a.last == nil {
		a.last = make([]setting, len(l.Args)+1)
	}
	a.values = append(a.values[:0], l.Values...)
	if kinds != "" {
		uneven := l.Surplus[0] | l.Surplus[1] | l.Surplus[2]
		for _, word := range [rangeWords]int{l.Items(0), l.Items(1), l.Items(2), uneven} {
			a.values = binary.NativeEndian.AppendUint64(a.values, uint64(word))
		}
	}
	constants := 0
	for index := range l.Args {
		arg, kind, offset := &l.Args[index], byte(0), int64(0)
		if kinds != "" {
			kind = kinds[index]
		}
		var err error
		switch {
		case kind == globalParam && arg.Kind != backend.ArgBuffer:
			err = refusal("launch", fmt.Sprintf("argument %d must be a buffer", index+1))
		case arg.Kind == backend.ArgValue:
			a.setValue(index, arg.At, int(arg.Size))
		case arg.Kind == backend.ArgLocal:
			a.set(index, a.last[index].size == arg.Size, arg.Kind, C.LOCAL, C.size_t(arg.Size), 0)
			a.last[index].size = arg.Size
		case isNull(arg): // OpenCL has no empty buffer
			a.setBuffer(index, 0, nil, nil)
		case arg.Ref.Memory.Pinned:
			err = refusal("launch", "OpenCL kernels cannot address pinned memory")
		case kind == constantParam && q.context.device.copiesConstant(arg):
			var handle C.cl_mem
			handle, err = q.copyConstant(constants, arg)
			constants++
			a.setBuffer(index, handle, nil, nil)
		default:
			offset, err = a.bindBuffer(q.context, index, arg, kind == globalParam)
		}
		if err != nil {
			return err
		}
		if kind == globalParam {
			a.values = binary.NativeEndian.AppendUint64(a.values, uint64(offset))
		}
	}
	if kinds != "" {
		a.setValue(len(l.Args), len(l.Values), len(a.values)-len(l.Values))
	}
	return nil
}

func (a *arguments) bindBuffer(c *context, index int, arg *backend.Arg, hasEntry bool) (offset int64, err error) {
	e, offset := c.device.placeOf(arg, hasEntry)
	if offset != 0 && !hasEntry {
		return 0, failure(backend.ErrRefused, "launch", "argument %d must start at a multiple of %d bytes, since the "+
			"driver could not build the entry that adds offsets to this kernel", index+1, c.device.info.Alignment)
	}
	handle, w, err := c.acquire(e)
	if err != nil {
		return 0, err
	}
	if w != nil {
		a.held = append(a.held, w)
	}
	a.setBuffer(index, handle, w, e.memory)
	return offset, nil
}

func (a *arguments) set(index int, same bool, kind backend.ArgKind, how C.cl_uint, size C.size_t, word C.uintptr_t) {
	if last := &a.last[index]; !same || last.kind != kind {
		last.kind = kind
		a.changes = append(a.changes, C.change{index: C.cl_uint(index), kind: how, size: size, word: word})
	}
}

func (a *arguments) setValue(index, at, size int) {
	last, value := &a.last[index], a.values[at:][:size]
	if last.kind != backend.ArgValue || !bytes.Equal(value, last.value) {
		a.set(index, false, backend.ArgValue, C.VALUE, C.size_t(size), C.uintptr_t(at))
		last.value = append(last.value[:0], value...)
	}
}

// setBuffer always sets a handle that belongs to no Memory.
func (a *arguments) setBuffer(index int, handle C.cl_mem, w *window, m *backend.Memory) {
	last := &a.last[index]
	a.set(index, m != nil && m == last.memory && w == last.window, backend.ArgBuffer, C.BUFFER, C.sizeof_cl_mem, handle)
	last.window, last.memory = w, m
}

// finish ends a launch, and lets the next take the callable.
func (c *callable) finish() {
	for _, w := range c.held {
		w.release()
	}
	c.changes, c.held = c.changes[:0], c.held[:0]
	c.busy.Store(false)
}
