//go:build cgo && linux

package main

// #include <stdlib.h>
// #include "callers.h"
import "C"

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// callers is the stacks of the C program, which Go's runtime cannot see. It is an engine.Callers.
type callers struct {
	mu      sync.Mutex
	objects map[string]*object
}

func newCallers(wanted bool) *callers {
	C.keep_callers(C.bool(wanted))
	return &callers{objects: map[string]*object{}}
}

func (*callers) Take(stack []uintptr) {
	C.copy_callers((*C.uintptr_t)(unsafe.Pointer(&stack[0])), C.size_t(len(stack)))
}

// These match the functions of gpuyard.hpp, and of the containers that call it on the program's behalf. An inlined
// function of a type that is local to its file has no mangled name, and is known by its header.
var (
	allocatorNames   = regexp.MustCompile(`^_Z(NK?)?(7gpuyard|6thrust|St|9__gnu_cxx)`)
	allocatorHeaders = regexp.MustCompile(`/gpuyard\.hpp$|/include/(c\+\+|(cccl/)?thrust)/`)
)

func (c *callers) Frames(stack []uintptr) []runtime.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	var frames []runtime.Frame
	for _, address := range stack {
		frames = append(frames, c.framesAt(address-1)...) // within the call
	}
	first := slices.IndexFunc(frames, func(f runtime.Frame) bool {
		return !allocatorNames.MatchString(f.Function) && !allocatorHeaders.MatchString(f.File)
	})
	frames = frames[max(first, 0):]
	for i := range frames {
		frames[i].Function = demangle(frames[i].Function)
	}
	return frames
}

// framesAt gives files and lines of the source if the program was built with -g, and otherwise the loaded file and
// the address in it.
func (c *callers) framesAt(address uintptr) []runtime.Frame {
	var inFile C.uintptr_t
	name := C.object_at(C.uintptr_t(address), &inFile)
	if name == nil {
		return []runtime.Frame{{Function: "?", File: fmt.Sprintf("%#x", address)}}
	}
	path, at := C.GoString(name), uint64(inFile)
	if path == "" {
		path, _ = os.Executable() // without it the frame has only its address
	}
	if c.objects[path] == nil {
		c.objects[path] = readObject(path)
	}
	if frames := c.objects[path].sourceAt(at); frames != nil {
		return frames
	}
	return []runtime.Frame{{Function: c.objects[path].functionAt(at), File: fmt.Sprintf("%s+%#x", path, at)}}
}

func demangle(name string) string {
	if !strings.HasPrefix(name, "_Z") {
		return name
	}
	mangled := C.CString(name)
	defer C.free(unsafe.Pointer(mangled))
	plain := C.demangle(mangled)
	if plain == nil {
		return name
	}
	defer C.free(unsafe.Pointer(plain))
	return C.GoString(plain)
}
