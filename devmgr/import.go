package devmgr

import (
	"math/bits"
	"reflect"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

// Import makes a Buffer of n elements at a device address, or at the start of a cl_mem, that the caller owns. Memory of
// another context is ErrInvalid. The buffer is not part of the pool, its statistics or its log. Order the owner's own
// work on the memory with the buffer's uses, as through a queue from [Device.AdoptQueue].
//
// Release, unless it is nil, runs once on a goroutine of its own, when the buffer has been freed and no queue, graph or
// export uses it. The manager's Close waits for it, and first frees a buffer that has leaked. Release does not run if
// Import fails, and must not close the manager. If n is 0 there is nothing to hold, and it runs before Import returns.
func Import[T any](d *Device, native uintptr, n int, release func()) (Buffer[T], error) {
	if release == nil {
		release = func() {}
	}
	w, err := d.importMemory(reflect.TypeFor[T](), native, n, release)
	return bufferOf[T](w), d.wrap("Import", err)
}

func (d *Device) importMemory(element reflect.Type, native uintptr, n int, release func()) (engine.View, error) {
	if d == nil || d.manager == nil {
		return engine.View{}, invalid("the device is nil")
	}
	if err := d.manager.core().Calls.Enter(); err != nil {
		return engine.View{}, err
	}
	defer d.manager.core().Calls.Leave()
	overflow, size := bits.Mul64(uint64(n), uint64(element.Size()))
	switch err := checkElement(element); {
	case err != nil:
		return engine.View{}, err
	case overflow != 0 || size >= geometry.MaxBytes:
		return engine.View{}, errclass.Invalidf("no memory holds %d elements of %s", n, element)
	case n == 0:
		release()
		return engine.View{}, nil
	case !d.core().Plan.Info.OpaqueMemory && native%uintptr(element.Align()) != 0:
		return engine.View{}, errclass.Invalidf("the address %#x is not aligned for %s", native, element)
	}
	return d.core().Import(native, int64(size), release)
}
