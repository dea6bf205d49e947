package devmgr

import (
	"reflect"

	"github.com/gpuyard/gpuyard/internal/engine"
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
	address := native
	if d.core().Plan.Info.OpaqueMemory {
		address = 0 // a cl_mem starts aligned
	}
	size, err := sizeAt(element, address, n)
	if err != nil {
		return engine.View{}, err
	}
	if n == 0 {
		release()
		return engine.View{}, nil
	}
	return d.core().Import(native, size, release)
}
