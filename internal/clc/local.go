package clc

import (
	"fmt"

	"github.com/gpuyard/gpuyard/backend"
)

// localVariable is one that a kernel declares in local memory. Where it goes is settled once all kernels are known.
type localVariable struct {
	at token
	expr
	align int64
}

// staticShared is the most shared memory that a CUDA kernel can declare, less room to align the dynamic kind,
// which alone can be larger.
const staticShared = 48<<10 - maxAlignment

// localLayout has the offsets of the variables that are in dynamic shared memory, by their names in C++.
type localLayout struct {
	offsets map[string]int64
	align   int64
}

// placeLocals moves the variables of kernels that have too many to dynamic shared memory. It sets each kernel's
// Shared, and refuses those that need more than the limit, unless that is 0.
func placeLocals(entries []*entry, limit int64) localLayout {
	l := localLayout{map[string]int64{}, backend.LocalAlignment}
	moved, called := map[*function]bool{}, map[*function]bool{}
	for _, e := range entries {
		large := e.Refusal == nil && e.localBytes() > staticShared
		for i, f := range e.reached {
			moved[f], called[f] = moved[f] || large, called[f] || i > 0 && e.Refusal == nil
		}
	}
	// Kernels that others call have places of their own, and the callers' variables come after them.
	end := int64(0)
	for _, e := range entries {
		if f := e.reached[0]; moved[f] && called[f] {
			end = l.place(f.locals, end)
		}
	}
	for _, e := range entries {
		if f := e.reached[0]; moved[f] && !called[f] {
			l.place(f.locals, l.end(e))
		}
		if e.Refusal == nil {
			e.Shared = l.end(e)
			e.checkLocals(limit)
		}
	}
	return l
}

// localBytes is the most that the kernel's variables take, in whatever order they are placed.
func (e *entry) localBytes() (bytes int64) {
	for _, f := range e.reached {
		for _, v := range f.locals {
			bytes += v.typ.size() + v.align - 1
		}
	}
	return bytes
}

func (l *localLayout) place(variables []localVariable, from int64) (end int64) {
	for _, v := range variables {
		l.offsets[v.text], l.align = roundUp(from, v.align), max(l.align, v.align)
		from = l.offsets[v.text] + v.typ.size()
	}
	return from
}

// end is that of the last variable that the kernel reaches and that has been placed.
func (l *localLayout) end(e *entry) (end int64) {
	for _, f := range e.reached {
		for _, v := range f.locals {
			if offset, placed := l.offsets[v.text]; placed {
				end = max(end, offset+v.typ.size())
			}
		}
	}
	return end
}

// checkLocals refuses the kernel, at its largest variable, if they do not all fit.
func (e *entry) checkLocals(limit int64) {
	if limit == 0 || e.Shared <= limit {
		return
	}
	largest := localVariable{expr: expr{typ: voidType}}
	for _, f := range e.reached {
		for _, v := range f.locals {
			if v.typ.size() > largest.typ.size() {
				largest = v
			}
		}
	}
	e.refuse(newError(largest.at, "with %v the kernel's local variables take %d bytes, and a group has %d on this "+
		"device; make it smaller, or make it a local pointer parameter and size it with LocalMemory at each launch",
		largest.at, e.Shared, limit))
}

func (l *localLayout) definition(v localVariable) string {
	if offset, placed := l.offsets[v.text]; placed {
		return fmt.Sprintf("#define %s (*(%s)(clc_shared + %d))", v.text, pointerTo(v.typ).spelt(), offset)
	}
	return alignedTo(v.align, v.typ) + "__shared__ " + v.typ.declare(v.text) + ";"
}
