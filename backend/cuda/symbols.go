//go:build cgo && linux

package cuda

/*
#include "call.h"

struct symbols gpuyard_cuda;

typedef struct {
	const char *name;
	void *slot;
} symbol;

#define ENTRY(name, ...) {#name, &gpuyard_cuda.name},
static symbol *driver_symbols(void) { static symbol list[] = {DRIVER_SYMBOLS(ENTRY){0}}; return list; }
static symbol *newer_symbols(void) { static symbol list[] = {NEWER_SYMBOLS(ENTRY){0}}; return list; }
static symbol *compiler_symbols(void) { static symbol list[] = {COMPILER_SYMBOLS(ENTRY){0}}; return list; }
*/
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/dl"
)

func bindDriver(library *dl.Library) error {
	_ = bind(library, C.newer_symbols()) // their callers check for NULL
	return bind(library, C.driver_symbols())
}

func bindCompiler(library *dl.Library) error { return bind(library, C.compiler_symbols()) }

// bind sets every symbol of the list that the library has, and reports the first that it lacks.
func bind(library *dl.Library, list *C.symbol) (missing error) {
	for s := list; s.name != nil; s = (*C.symbol)(unsafe.Add(unsafe.Pointer(s), C.sizeof_symbol)) {
		address, err := library.Symbol(C.GoString(s.name))
		*(*unsafe.Pointer)(s.slot) = address
		missing = cmp.Or(missing, err)
	}
	return missing
}
