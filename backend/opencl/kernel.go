//go:build cgo && unix

package opencl

/*
#include <stdlib.h>
#include "api.h"

static result create_kernel(cl_program program, const char *name) { CREATE(clCreateKernel, program, name); }

static cl_int release_kernel(cl_kernel kernel) { return cl.clReleaseKernel(kernel); }
*/
import "C"

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

type kernel struct {
	program *program
	name    string
	info    backend.KernelInfo
	kinds   string // of its parameters; empty if it has no entry
	// Plain is nil where commands name slabs and there is an entry, which then serves every launch.
	plain, entry *callable
}

// callable is one of the driver's objects for a kernel or its entry. The driver keeps the arguments on it, so it serves
// one launch at a time. A launch that the driver holds back must not delay one on another queue, which therefore takes
// the next in a chain that grows at need.
type callable struct {
	handle C.cl_kernel
	symbol string
	turn   C.uint64_t
	busy   atomic.Bool
	next   atomic.Pointer[callable]
	arguments
}

func (p *program) createCallable(symbol string) (*callable, error) {
	call := fmt.Sprintf("clCreateKernel(%q)", symbol)
	if strings.ContainsRune(symbol, 0) {
		return nil, check(call, C.CL_INVALID_KERNEL_NAME)
	}
	text := C.CString(symbol)
	defer C.free(unsafe.Pointer(text))
	r := C.create_kernel(p.handle, text)
	if err := check(call, r.status); err != nil {
		return nil, err
	}
	return &callable{handle: r.handle, symbol: symbol, turn: turnName(symbol)}, nil
}

// take gives the first of the chain that is not busy. The caller calls finish on it.
func (c *callable) take(p *program) (*callable, error) {
	for !c.busy.CompareAndSwap(false, true) {
		if c.next.Load() == nil {
			spare, err := p.createCallable(c.symbol)
			if err != nil {
				return nil, err
			}
			if !c.next.CompareAndSwap(nil, spare) {
				_ = spare.release(p.context) // it fails only on a lost context, which the launch reports
			}
		}
		c = c.next.Load()
	}
	return c, nil
}

// release releases the whole chain, which may be nil.
func (c *callable) release(owner *context) (err error) {
	for ; c != nil; c = c.next.Load() {
		handle := c.handle
		err = cmp.Or(err, owner.release(func() error { return check("clReleaseKernel", C.release_kernel(handle)) }))
	}
	return err
}

func (p *program) createKernel(name string) (k *kernel, err error) {
	symbol, kinds, rule, err := p.findEntry(name)
	k = &kernel{program: p, name: name, kinds: kinds}
	if err == nil && kinds != "" {
		if k.entry, err = p.createCallable(symbol); err == nil {
			k.info, err = p.describe(k.entry)
			k.info.Params = make([]backend.ParamInfo, len(kinds))
		}
	}
	if err == nil && (kinds == "" || !p.context.device.namesSlabs) {
		if k.plain, err = p.createCallable(name); err == nil {
			ofEntry := k.info.MaxGroupItems
			k.info, err = p.describe(k.plain)
			k.info.MaxGroupItems = min(k.info.MaxGroupItems, cmp.Or(ofEntry, k.info.MaxGroupItems))
		}
	}
	if err != nil {
		return nil, cmp.Or(err, k.release())
	}
	copy(k.info.Params, p.params[name])
	if rule == skipsSurplus {
		k.info.Ranges = backend.SkipsSurplus
	}
	return k, nil
}

// describe runs before any argument is set, since the driver counts local ones into the kernel's local memory.
func (p *program) describe(c *callable) (backend.KernelInfo, error) {
	about, group := askKernel(c.handle), askWorkGroup(c.handle, p.context.device.id)
	info := backend.KernelInfo{
		MaxGroupItems: int(value[uintptr](group, C.CL_KERNEL_WORK_GROUP_SIZE)),
		LocalMemory:   int64(value[uint64](group, C.CL_KERNEL_LOCAL_MEM_SIZE)),
		Params:        make([]backend.ParamInfo, value[uint32](about, C.CL_KERNEL_NUM_ARGS)),
	}
	for dim, size := range value[[3]uintptr](group, C.CL_KERNEL_COMPILE_WORK_GROUP_SIZE) {
		info.RequiredGroup[dim] = int(size)
	}
	for index := range info.Params {
		info.Params[index] = describeParam(askArgument(c.handle, index))
	}
	return info, cmp.Or(about.err, group.err)
}

// describeParam tells nothing where the driver does not, as for most programs loaded from a binary.
func describeParam(q *query) backend.ParamInfo {
	param := backend.ParamInfo{Name: q.text(C.CL_KERNEL_ARG_NAME), Type: q.text(C.CL_KERNEL_ARG_TYPE_NAME)}
	space := value[uint32](q, C.CL_KERNEL_ARG_ADDRESS_QUALIFIER)
	qualifiers := value[uint64](q, C.CL_KERNEL_ARG_TYPE_QUALIFIER)
	if q.err != nil {
		return backend.ParamInfo{}
	}
	switch space {
	case C.CL_KERNEL_ARG_ADDRESS_GLOBAL, C.CL_KERNEL_ARG_ADDRESS_CONSTANT:
		param.Kind = backend.ArgBuffer
		param.Const = space == C.CL_KERNEL_ARG_ADDRESS_CONSTANT || qualifiers&C.CL_KERNEL_ARG_TYPE_CONST != 0
	case C.CL_KERNEL_ARG_ADDRESS_LOCAL:
		param.Kind = backend.ArgLocal
	case C.CL_KERNEL_ARG_ADDRESS_PRIVATE:
		param.Kind = backend.ArgValue
	}
	return param
}

func (k *kernel) Info() backend.KernelInfo { return k.info }

func (k *kernel) release() error {
	return cmp.Or(k.plain.release(k.program.context), k.entry.release(k.program.context))
}
