package devmgr

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// elementFaults holds, for each struct or array type seen, why a device cannot hold it, or nil.
var elementFaults sync.Map

// checkElement refuses a type whose bytes would mean nothing on a device, or hide pointers from the collector.
func checkElement(t reflect.Type) error {
	if t.Kind() <= reflect.Complex128 {
		return nil
	}
	known, ok := elementFaults.Load(t)
	if !ok {
		var fault error
		if hasPointers(t) {
			fault = errclass.Invalidf("the type %s holds pointers; use numbers, and arrays and structs of them", t)
		} else if t.Size() == 0 {
			fault = errclass.Invalidf("the type %s has no size", t)
		}
		known, _ = elementFaults.LoadOrStore(t, fault)
	}
	fault, _ := known.(error)
	return fault
}

func hasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() != 0 && hasPointers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if hasPointers(field.Type) {
				return true
			}
		}
		return false
	}
	return t.Kind() > reflect.Complex128
}

func sizeOf[T any]() int64 {
	var zero *T
	return int64(unsafe.Sizeof(*zero))
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), int64(len(s))*sizeOf[T]())
}
