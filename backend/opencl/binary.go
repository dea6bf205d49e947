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
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

// Our binary is this heading, a line of notes, and then the driver's own binary.
const binaryHeading = "gpuyard program 2\n"

// notes are what a driver need not keep in its binary.
type notes struct {
	Params  map[string][]backend.ParamInfo
	Options []string
}

func (p *program) Binary() ([]byte, error) {
	binary, err := p.driversBinary()
	kept := notes{p.params, p.options}
	if err == nil && kept.Params == nil {
		_, kept.Params, err = p.writeEntries(nil)
	}
	if err != nil || binary == nil {
		return nil, err
	}
	if p.context.device.platform.name == nvidiaPlatform {
		binary = p.preferCubin(binary)
	}
	line, err := json.Marshal(kept)
	return slices.Concat([]byte(binaryHeading), line, []byte("\n"), binary), err
}

func (p *program) driversBinary() (binary []byte, err error) {
	defer dl.GuardSignals()() // PoCL compiles further for this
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
	var kept notes
	if rest, ours := bytes.CutPrefix(binary, []byte(binaryHeading)); ours {
		var line []byte
		if line, binary, _ = bytes.Cut(rest, []byte("\n")); json.Unmarshal(line, &kept) != nil {
			return nil, failure(backend.ErrRefused, "load", "the binary is damaged")
		}
	}
	defer dl.GuardSignals()()
	r := C.program_from_binary(c.handle, c.device.id, bytesOf(binary), C.size_t(len(binary)))
	if err := check("clCreateProgramWithBinary", r.status); err != nil {
		return nil, err
	}
	p, status, log := c.build(r.handle, strings.Join(append([]string{argumentInfo}, kept.Options...), " "))
	if status != C.CL_SUCCESS {
		return nil, buildFailure(status, log)
	}
	p.params, p.options = kept.Params, kept.Options
	return p, nil
}
