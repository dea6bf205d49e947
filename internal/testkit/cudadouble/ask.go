//go:build cgo && linux

package cudadouble

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

static int loaded(void) { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL; }

static int64_t ask(const char *what, const char *name, int64_t n, int code) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	int64_t (*probe)(const char *, const char *, int64_t, int) = library ? dlsym(library, "cudadouble_probe") : NULL;
	return probe ? probe(what, name, n, code) : INT64_MIN;
}
*/
import "C"

import "unsafe"

const supported = true

func loaded() bool { return C.loaded() != 0 }

func ask(what, name string, n, code int) int64 {
	cWhat, cName := C.CString(what), C.CString(name)
	defer C.free(unsafe.Pointer(cWhat))
	defer C.free(unsafe.Pointer(cName))
	return int64(C.ask(cWhat, cName, C.int64_t(n), C.int(code)))
}
