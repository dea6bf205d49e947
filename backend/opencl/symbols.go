//go:build cgo && unix

package opencl

/*
#include "api.h"

struct functions cl;

static const char *function_name(size_t i) {
	static const char *const names[] = {
#define FUNCTION(result, name, ...) #name,
#include "functions.h"
		NULL,
	};
	return names[i];
}

static void **function_slot(size_t i) { return (void **)&cl + i; }
*/
import "C"

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/dl"
)

// queuesWithProperties is the one function that a loader for OpenCL 1.2 lacks.
const queuesWithProperties = "clCreateCommandQueueWithProperties"

// slots gives, by name, where the address of each function is kept.
func slots() map[string]*unsafe.Pointer {
	found := map[string]*unsafe.Pointer{}
	for i := C.size_t(0); C.function_name(i) != nil; i++ {
		found[C.GoString(C.function_name(i))] = C.function_slot(i)
	}
	return found
}

func bind(library *dl.Library) error {
	table := slots()
	for _, name := range slices.Sorted(maps.Keys(table)) {
		address, err := library.Symbol(name)
		if err != nil && name != queuesWithProperties {
			return err
		}
		*table[name] = address
	}
	return nil
}
