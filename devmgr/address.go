package devmgr

import (
	"math/bits"
	"reflect"

	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
)

// Address is where the buffer starts, for a code that knows its arrays by their addresses. It is 0 for an empty buffer,
// and ErrInvalid for device memory on OpenCL. It neither waits nor calls the driver, and stays the same until Free.
//
// Taking an address orders no work. To let another library use the memory, give the buffer to [Queue.Enqueue].
func (b Buffer[T]) Address() (uintptr, error) {
	address, err := b.view().Address()
	if err != nil {
		return 0, b.Device().wrap("Address", err)
	}
	return address, nil
}

// BufferAt is a view of n elements from an address, which may be inside its buffer. They must lie within a buffer or a
// view on d, on which [Buffer.Address] has been called. Address 0 gives the zero Buffer. BufferAt neither waits nor
// calls the driver.
func BufferAt[T any](d *Device, address uintptr, n int) (Buffer[T], error) {
	v, err := d.viewAt(reflect.TypeFor[T](), address, n)
	return bufferOf[T](v), d.wrap("BufferAt", err)
}

func (d *Device) viewAt(element reflect.Type, address uintptr, n int) (engine.View, error) {
	if d == nil || d.manager == nil {
		return engine.View{}, invalid("the device is nil")
	}
	size, err := sizeAt(element, address, n)
	if err != nil || address == 0 {
		return engine.View{}, err
	}
	return d.core().ViewAt(address, size)
}

// sizeAt is the bytes of n elements, if they can lie at the address.
func sizeAt(element reflect.Type, address uintptr, n int) (int64, error) {
	overflow, size := bits.Mul64(uint64(n), uint64(element.Size()))
	switch err := checkElement(element); {
	case err != nil:
		return 0, err
	case overflow != 0 || size >= geometry.MaxBytes:
		return 0, errclass.Invalidf("no memory holds %d elements of %s", n, element)
	case n != 0 && address%uintptr(element.Align()) != 0:
		return 0, errclass.Invalidf("the address %#x is not aligned for %s", address, element)
	}
	return int64(size), nil
}
