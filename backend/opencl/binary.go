//go:build cgo && unix

package opencl

/*
#include "api.h"

static result program_from_binary(cl_context context, cl_device_id device, const unsigned char *binary, size_t length) {
	CREATE(clCreateProgramWithBinary, context, 1, &device, &length, &binary, NULL);
}

static cl_int get_binary(cl_program program, unsigned char *binary) {
	return cl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
}
*/
import "C"

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/gpuyard/gpuyard/backend"
)

// A driver need not tell the parameters of a program that it loaded from a binary. So ours is this heading, a line of
// what the driver told when it had the source, and then the driver's own binary.
const binaryHeading = "gpuyard program 1\n"

func (p *program) Binary() ([]byte, error) {
	binary, err := p.driversBinary()
	params := p.params
	if err == nil && params == nil {
		_, params, err = p.writeEntries()
	}
	if err != nil || binary == nil {
		return nil, err
	}
	line, err := json.Marshal(params)
	return slices.Concat([]byte(binaryHeading), line, []byte("\n"), binary), err
}

func (p *program) driversBinary() (binary []byte, err error) {
	defer guardSignals()() // PoCL compiles further for this
	err = p.inTurn(func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		about := askProgram(p.handle)
		size := value[uintptr](about, C.CL_PROGRAM_BINARY_SIZES)
		if size == 0 {
			return about.err
		}
		binary = make([]byte, size)
		return check("clGetProgramInfo", C.get_binary(p.handle, bytesOf(binary)))
	})
	if err != nil {
		return nil, err
	}
	return binary, nil
}

func (c *context) Load(binary []byte) (backend.Program, error) {
	var params map[string][]backend.ParamInfo
	if rest, ours := bytes.CutPrefix(binary, []byte(binaryHeading)); ours {
		var line []byte
		if line, binary, _ = bytes.Cut(rest, []byte("\n")); json.Unmarshal(line, &params) != nil {
			return nil, failure(backend.ErrRefused, "load", "the binary is damaged")
		}
	}
	defer guardSignals()()
	r := C.program_from_binary(c.handle, c.device.id, bytesOf(binary), C.size_t(len(binary)))
	if err := check("clCreateProgramWithBinary", r.status); err != nil {
		return nil, err
	}
	p, status, log := c.build(r.handle, argumentInfo)
	if status != C.CL_SUCCESS {
		return nil, buildFailure(status, log)
	}
	p.params = params
	return p, nil
}
