//go:build cgo && unix

package opencl

/*
#include <stdlib.h>
#include "api.h"

static result program_from_source(cl_context context, const char *text, size_t length) {
	CREATE(clCreateProgramWithSource, context, 1, &text, &length);
}

static cl_int build_program(cl_program program, cl_device_id device, const char *options) {
	return cl.clBuildProgram(program, 1, &device, options, NULL, NULL);
}

static cl_int release_program(cl_program program) { return cl.clReleaseProgram(program); }
*/
import "C"

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

type program struct {
	context *context
	handle  C.cl_program
	params  map[string][]backend.ParamInfo // by kernel, if they were read from another build or came with a binary
	options []string                       // that a load of its binary must repeat

	mu      sync.Mutex
	kernels map[string]*kernel
}

func (c *context) Build(src backend.Source) (backend.Program, error) {
	if c.device.namesSlabs && slices.Contains(src.Options, "-cl-opt-disable") {
		// An entry works only once its kernel is inlined into it.
		return nil, failure(backend.ErrRefused, "build", "this driver cannot build kernels for pooled memory with "+
			"-cl-opt-disable; leave the option out")
	}
	var in invocation
	defer in.close()
	if err := in.prepare(src); err != nil {
		return nil, err
	}
	defer dl.GuardSignals()()
	p, err := c.compileWithEntries(&in)
	if err != nil {
		return nil, err
	}
	p.options = assemblerOptions(src.Options)
	return p, nil
}

func (c *context) compile(in *invocation, source, options string) (*program, error) {
	text := C.CString(source)
	defer C.free(unsafe.Pointer(text))
	r := C.program_from_source(c.handle, text, C.size_t(len(source)))
	if err := check("clCreateProgramWithSource", r.status); err != nil {
		return nil, err
	}
	p, status, log := c.build(r.handle, options)
	switch status {
	case C.CL_SUCCESS:
		return p, nil
	case C.CL_BUILD_PROGRAM_FAILURE, C.CL_INVALID_BINARY: // NVIDIA's assembler refuses a source with the second
		if hint := poclCacheHint(); c.device.platform.name == poclPlatform && hint != "" {
			log += "\n" + hint
		}
		return nil, &backend.BuildError{Log: cmp.Or(in.explain(log), "the driver gave no reason")}
	case C.CL_INVALID_BUILD_OPTIONS:
		return nil, &backend.BuildError{Log: in.explain("the compiler refused the options " + options + "\n" + log)}
	default:
		return nil, buildFailure(status, in.explain(log))
	}
}

// build takes over the handle. If it fails, it gives the compiler's messages.
func (c *context) build(handle C.cl_program, options string) (p *program, status C.cl_int, log string) {
	text := C.CString(options)
	defer C.free(unsafe.Pointer(text))
	if status = C.build_program(handle, c.device.id, text); status != C.CL_SUCCESS {
		log = askBuild(handle, c.device.id).text(C.CL_PROGRAM_BUILD_LOG)
		_ = c.releaseProgram(handle) // the build's failure is the cause
		return nil, status, log
	}
	return &program{context: c, handle: handle, kernels: map[string]*kernel{}}, status, ""
}

func buildFailure(status C.cl_int, log string) error {
	err := statusError("clBuildProgram", int(status), classOf(status))
	err.Hint = log
	return err
}

func (p *program) kernelNames() ([]string, error) {
	about := askProgram(p.handle)
	return strings.FieldsFunc(about.text(C.CL_PROGRAM_KERNEL_NAMES), func(r rune) bool { return r == ';' }), about.err
}

func (p *program) Kernel(name string) (backend.Kernel, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if k, ok := p.kernels[name]; ok {
		return k, nil
	}
	k, err := p.createKernel(name)
	if err != nil {
		return nil, err
	}
	p.kernels[name] = k
	return k, nil
}

func (p *program) Close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.kernels {
		err = cmp.Or(err, k.release())
	}
	clear(p.kernels)
	return cmp.Or(err, p.context.releaseProgram(p.handle))
}

func (c *context) releaseProgram(handle C.cl_program) error {
	return c.release(func() error { return check("clReleaseProgram", C.release_program(handle)) })
}
