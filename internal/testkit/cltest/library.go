//go:build cgo && linux

package cltest

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

static void *function(const char *name) { return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name); }

static int fill(uintptr_t queue, uintptr_t buffer, uint32_t value, size_t size) {
	int (*f)(uintptr_t, uintptr_t, const void *, size_t, size_t, size_t, uint32_t, void *, void *) =
		function("clEnqueueFillBuffer");
	return f(queue, buffer, &value, sizeof value, 0, size, 0, NULL, NULL);
}

static int copy(uintptr_t queue, uintptr_t dst, uintptr_t src, size_t size) {
	int (*f)(uintptr_t, uintptr_t, uintptr_t, size_t, size_t, size_t, uint32_t, void *, void *) =
		function("clEnqueueCopyBuffer");
	return f(queue, src, dst, 0, 0, size, 0, NULL, NULL);
}

static int read_words(uintptr_t queue, uint32_t *dst, uintptr_t src, size_t size) {
	int (*f)(uintptr_t, uintptr_t, uint32_t, size_t, size_t, void *, uint32_t, void *, void *) =
		function("clEnqueueReadBuffer");
	return f(queue, src, 1, 0, size, dst, 0, NULL, NULL);
}

static int parent_of(uintptr_t buffer, uintptr_t *parent) {
	int (*f)(uintptr_t, uint32_t, size_t, void *, void *) = function("clGetMemObjectInfo");
	return f(buffer, 0x1107, sizeof *parent, parent, NULL); // CL_MEM_ASSOCIATED_MEMOBJECT
}
*/
import "C"

import "fmt"

// HasLibrary reports whether the functions below work in this build. They stand for a foreign library: they call OpenCL
// with the handles that they are given, and know nothing of gpuyard.
const HasLibrary = true

func check(call string, status C.int) error {
	if status != 0 {
		return fmt.Errorf("cltest: %s gave %d", call, status)
	}
	return nil
}

// Fill enqueues setting the first n words of a cl_mem.
func Fill(queue, buffer uintptr, n int, value uint32) error {
	return check("clEnqueueFillBuffer",
		C.fill(C.uintptr_t(queue), C.uintptr_t(buffer), C.uint32_t(value), C.size_t(4*n)))
}

// Copy enqueues copying the first n words of one cl_mem to another.
func Copy(queue, dst, src uintptr, n int) error {
	return check("clEnqueueCopyBuffer", C.copy(C.uintptr_t(queue), C.uintptr_t(dst), C.uintptr_t(src), C.size_t(4*n)))
}

// Read blocks until it has the first words of a cl_mem. There is at least one.
func Read(queue uintptr, dst []uint32, src uintptr) error {
	return check("clEnqueueReadBuffer",
		C.read_words(C.uintptr_t(queue), (*C.uint32_t)(&dst[0]), C.uintptr_t(src), C.size_t(4*len(dst))))
}

// IsSubBuffer reports whether a cl_mem is part of another.
func IsSubBuffer(buffer uintptr) (bool, error) {
	var parent C.uintptr_t
	err := check("clGetMemObjectInfo", C.parent_of(C.uintptr_t(buffer), &parent))
	return parent != 0, err
}
