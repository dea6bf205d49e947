//go:build cgo && linux

package main

// #include <stdlib.h>
// #include "callers.h"
import "C"

import (
	"debug/dwarf"
	"debug/elf"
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

// object is what a loaded file says of its code. Either part is missing if the file was stripped or has gone.
type object struct {
	symbols []elf.Symbol
	lines   *dwarf.Data
}

func newCallers(wanted bool) *callers {
	C.keep_callers(C.bool(wanted))
	return &callers{objects: map[string]*object{}}
}

func (*callers) Take(stack []uintptr) {
	C.copy_callers((*C.uintptr_t)(unsafe.Pointer(&stack[0])), C.size_t(len(stack)))
}

// allocators matches the mangled names in gpuyard.hpp, and in the containers that call it on the program's behalf.
var allocators = regexp.MustCompile(`^_Z(NK?)?(7gpuyard|6thrust|St|9__gnu_cxx)`)

func (c *callers) Frames(stack []uintptr) []runtime.Frame {
	c.mu.Lock()
	defer c.mu.Unlock()
	var frames []runtime.Frame
	for _, address := range stack {
		if f := c.frameAt(address - 1); len(frames) != 0 || !allocators.MatchString(f.Function) { // within the call
			f.Function = demangle(f.Function)
			frames = append(frames, f)
		}
	}
	return frames
}

// frameAt gives the file and line of the source if the program was built with -g, and otherwise the loaded file and
// the address in it.
func (c *callers) frameAt(address uintptr) runtime.Frame {
	var inFile C.uintptr_t
	name := C.object_at(C.uintptr_t(address), &inFile)
	if name == nil {
		return runtime.Frame{Function: "?", File: fmt.Sprintf("%#x", address)}
	}
	path, at := C.GoString(name), uint64(inFile)
	if path == "" {
		path, _ = os.Executable() // without it the frame has only its address
	}
	if c.objects[path] == nil {
		c.objects[path] = readObject(path)
	}
	o := c.objects[path]
	f := runtime.Frame{Function: "?", File: fmt.Sprintf("%s+%#x", path, at)}
	if i := slices.IndexFunc(o.symbols, func(s elf.Symbol) bool {
		return elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Value <= at && at < s.Value+s.Size
	}); i >= 0 {
		f.Function = o.symbols[i].Name
	}
	if line, found := o.lineAt(at); found {
		f.File, f.Line = line.File.Name, line.Line
	}
	return f
}

func readObject(path string) *object {
	var o object
	file, err := elf.Open(path)
	if err != nil {
		return &o
	}
	defer file.Close() //nolint:errcheck // it was only read
	if o.symbols, err = file.Symbols(); err != nil {
		o.symbols, _ = file.DynamicSymbols()
	}
	o.lines, _ = file.DWARF()
	return &o
}

func (o *object) lineAt(address uint64) (line dwarf.LineEntry, found bool) {
	if o.lines == nil {
		return line, false
	}
	unit, err := o.lines.Reader().SeekPC(address)
	if err != nil {
		return line, false
	}
	lines, _ := o.lines.LineReader(unit)
	// The reader's own search misses code that the optimiser has put in an earlier section, as it does main.
	for next := line; lines != nil && lines.Next(&next) == nil; line = next {
		if line.File != nil && !line.EndSequence && line.Address <= address && address < next.Address {
			return line, true
		}
	}
	return line, false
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
