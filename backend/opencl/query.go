//go:build cgo && unix

package opencl

/*
#include "api.h"

enum { PLATFORM, DEVICE, PROGRAM, BUILD, KERNEL, WORK_GROUP, ARGUMENT, QUEUE, MEMORY };

// part is the device, or the argument's index, for the calls that take one. The result's handle is the answer's size.
static result get_info(int kind, uintptr_t of, uintptr_t part, cl_uint key, size_t room, unsigned char *answer) {
	size_t size = 0;
	cl_int status = CL_INVALID_VALUE;
	switch (kind) {
	case PLATFORM: status = cl.clGetPlatformInfo(of, key, room, answer, &size); break;
	case DEVICE: status = cl.clGetDeviceInfo(of, key, room, answer, &size); break;
	case PROGRAM: status = cl.clGetProgramInfo(of, key, room, answer, &size); break;
	case BUILD: status = cl.clGetProgramBuildInfo(of, part, key, room, answer, &size); break;
	case KERNEL: status = cl.clGetKernelInfo(of, key, room, answer, &size); break;
	case WORK_GROUP: status = cl.clGetKernelWorkGroupInfo(of, part, key, room, answer, &size); break;
	case ARGUMENT: status = cl.clGetKernelArgInfo(of, part, key, room, answer, &size); break;
	case QUEUE: status = cl.clGetCommandQueueInfo(of, key, room, answer, &size); break;
	case MEMORY: status = cl.clGetMemObjectInfo(of, key, room, answer, &size); break;
	}
	return (result){status, size};
}
*/
import "C"

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unsafe"
)

// query asks about one object. An answer that the driver refuses is zero, and the first refusal is kept in err.
type query struct {
	call     string
	kind     C.int
	of, part C.uintptr_t
	err      error
}

func askPlatform(id C.cl_platform_id) *query {
	return &query{call: "clGetPlatformInfo", kind: C.PLATFORM, of: id}
}

func askDevice(id C.cl_device_id) *query {
	return &query{call: "clGetDeviceInfo", kind: C.DEVICE, of: id}
}

func askProgram(p C.cl_program) *query {
	return &query{call: "clGetProgramInfo", kind: C.PROGRAM, of: p}
}

func askBuild(p C.cl_program, id C.cl_device_id) *query {
	return &query{call: "clGetProgramBuildInfo", kind: C.BUILD, of: p, part: id}
}

func askKernel(k C.cl_kernel) *query { return &query{call: "clGetKernelInfo", kind: C.KERNEL, of: k} }

func askWorkGroup(k C.cl_kernel, id C.cl_device_id) *query {
	return &query{call: "clGetKernelWorkGroupInfo", kind: C.WORK_GROUP, of: k, part: id}
}

func askArgument(k C.cl_kernel, index int) *query {
	return &query{call: "clGetKernelArgInfo", kind: C.ARGUMENT, of: k, part: C.uintptr_t(index)}
}

func askQueue(q C.cl_command_queue) *query {
	return &query{call: "clGetCommandQueueInfo", kind: C.QUEUE, of: q}
}

func askBuffer(b C.cl_mem) *query { return &query{call: "clGetMemObjectInfo", kind: C.MEMORY, of: b} }

func (q *query) get(key C.cl_uint, answer []byte) (size int) {
	r := C.get_info(q.kind, q.of, q.part, key, C.size_t(len(answer)), bytesOf(answer))
	if r.status != C.CL_SUCCESS {
		q.err = cmp.Or(q.err, check(fmt.Sprintf("%s(%#x)", q.call, key), r.status))
		return 0
	}
	return int(r.handle)
}

// bytes is an answer whose size the driver tells.
func (q *query) bytes(key C.cl_uint) []byte {
	answer := make([]byte, q.get(key, nil))
	if len(answer) > 0 {
		q.get(key, answer)
	}
	return answer
}

func (q *query) text(key C.cl_uint) string {
	text, _, _ := bytes.Cut(q.bytes(key), []byte{0})
	return strings.TrimSpace(string(text))
}

// value is an answer of a fixed size. T holds no pointers.
func value[T any](q *query, key C.cl_uint) (answer T) {
	q.get(key, unsafe.Slice((*byte)(unsafe.Pointer(&answer)), unsafe.Sizeof(answer)))
	return answer
}

// bytesOf gives a typed pointer. Given a void one, cgo would check the whole Go object that the bytes lie in.
func bytesOf(b []byte) *C.uchar { return (*C.uchar)(unsafe.SliceData(b)) }
