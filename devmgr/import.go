package devmgr

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"reflect"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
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
	return Buffer[T]{rawBuffer: w}, d.wrap("Import", err)
}

func (d *Device) importMemory(element reflect.Type, native uintptr, n int, release func()) (rawBuffer, error) {
	if d == nil || d.manager == nil {
		return rawBuffer{}, invalid("the device is nil")
	}
	if err := d.manager.calls.enter(); err != nil {
		return rawBuffer{}, err
	}
	defer d.manager.calls.leave()
	overflow, size := bits.Mul64(uint64(n), uint64(element.Size()))
	switch err := checkElement(element); {
	case err != nil:
		return rawBuffer{}, err
	case overflow != 0 || size >= geometry.MaxBytes:
		return rawBuffer{}, errclass.Invalidf("no memory holds %d elements of %s", n, element)
	case n == 0:
		release()
		return rawBuffer{}, nil
	case !d.plan.Info.OpaqueMemory && native%uintptr(element.Align()) != 0:
		return rawBuffer{}, errclass.Invalidf("the address %#x is not aligned for %s", native, element)
	}
	start, letGo, err := d.driver.Import(native, int64(size))
	if err != nil {
		return rawBuffer{}, err
	}
	// The buffer is a view of memory that starts aligned, so all that depends on a view's alignment holds for it too.
	e := &importEntry{whole: rawBuffer{view: start.Offset + 1, size: int64(size)}}
	r := &region{source: &source{device: d}, memory: start.Memory}
	return d.imports.add(e, r, func() { letGo(); release() }), nil
}

// imports is a device's buffers from Import and Variable. Their handles come from a pool that has no memory of its own.
type imports struct {
	pool  *bufpool.Pool
	front *bufpool.Front

	// mu guards the map and its entries. It is taken under the pool's lock.
	mu      sync.Mutex
	entries map[bufpool.Handle]*importEntry
}

type importEntry struct {
	whole    rawBuffer
	variable bool          // a program's, which lasts until Close
	released chan struct{} // nil until the buffer is freed and has no hold
}

func newImports(d *stream.Device) (*imports, error) {
	pool, err := bufpool.New(nil, bufpool.Options{})
	if err != nil {
		return nil, err
	}
	return &imports{pool: pool, front: pool.NewFront(d.Nobody()), entries: map[bufpool.Handle]*importEntry{}}, nil
}

// add gives the entry's buffer its handle.
func (i *imports) add(e *importEntry, r *region, release func()) rawBuffer {
	w := e.whole
	w.handle = i.front.Import(r, r.memory.Size, func(uses []progress.Mark) {
		i.mu.Lock()
		defer i.mu.Unlock()
		e.released = make(chan struct{})
		go func() {
			defer close(e.released)
			_ = stream.WaitUntilStopped(context.Background(), uses...) // only a context's end is an error
			release()
			i.mu.Lock()
			defer i.mu.Unlock()
			delete(i.entries, e.whole.handle)
		}()
	})
	i.mu.Lock()
	defer i.mu.Unlock()
	e.whole, i.entries[w.handle] = w, e
	return w
}

// freeView refuses any view but that which Import gave.
func (d *Device) freeView(w rawBuffer) error {
	if w.handle.Pool() != d.imports.pool {
		return errFreeingView
	}
	d.imports.mu.Lock()
	e := d.imports.entries[w.handle]
	d.imports.mu.Unlock()
	switch {
	case d.manager.calls.refused.Load() && e == nil:
		return ErrClosed
	case e != nil && e.variable:
		return invalid("a variable is not freed; it lasts as long as its program")
	case e != nil && e.whole != w:
		return errFreeingView
	}
	defer d.manager.races.ForgetIfFreed(w.handle)
	return w.handle.Free()
}

// closeImports is for a device whose queues and graphs are closed. It waits for every release but those that an
// export holds up.
func (d *Device) closeImports() error {
	i := d.imports
	if i == nil {
		return nil
	}
	i.mu.Lock()
	entries := slices.Collect(maps.Values(i.entries))
	i.mu.Unlock()
	var leak LeakError
	for _, e := range entries {
		if e.whole.handle.Free() == nil && !e.variable {
			leak.Buffers, leak.Bytes = leak.Buffers+1, leak.Bytes+e.whole.size
		}
		i.mu.Lock()
		released := e.released
		i.mu.Unlock()
		if released != nil {
			<-released
		}
	}
	if leak.Buffers != 0 {
		return d.wrap("Close", fmt.Errorf("of the buffers from Import, %w", &leak))
	}
	return nil
}
