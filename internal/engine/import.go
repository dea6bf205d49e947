package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// imports is a device's buffers whose memory is not the pool's. Their handles come from a pool that has no memory of
// its own.
type imports struct {
	pool  *bufpool.Pool
	front *bufpool.Front

	// mu guards the map and its entries. It is taken under the pool's lock.
	mu      sync.Mutex
	entries map[bufpool.Handle]*importEntry
}

type importEntry struct {
	whole    View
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

// Import makes a buffer of size bytes of another library's memory. Release runs on a goroutine of its own, once the
// buffer has been freed and nothing uses it.
func (d *Device) Import(native uintptr, size int64, release func()) (View, error) {
	start, letGo, err := d.Driver.Import(native, size)
	if err != nil {
		return View{}, err
	}
	return d.addImport(&importEntry{}, start, size, func() { letGo(); release() }), nil
}

// ImportVariables makes one buffer for all the variables of a program, which cannot be freed. A launch does not say
// which variables it uses, so it takes the whole buffer as an operand. The buffer spans every address, since a program
// may find a variable only after it has launched a kernel.
func (d *Device) ImportVariables() View {
	const addresses = 1 << 57
	memory := &backend.Memory{Size: addresses}
	return d.addImport(&importEntry{variable: true}, backend.Ref{Memory: memory}, addresses, func() {})
}

// Variable is the view of one variable, in a buffer from ImportVariables.
func (v View) Variable(address uintptr, size int64) View {
	return v.Part(int64(address), size).with(variable)
}

func (d *Device) addImport(e *importEntry, start backend.Ref, size int64, release func()) View {
	i, r := d.imports, &region{source: &source{device: d}, memory: start.Memory}
	handle := i.front.Import(r, r.memory.Size, func(uses []progress.Mark) {
		i.mu.Lock()
		defer i.mu.Unlock()
		e.released = make(chan struct{})
		go func() {
			defer close(e.released)
			// On a goroutine of its own, and with no deadline, the wait cannot fail.
			_ = stream.WaitUntilStopped(context.Background(), "release of an import", uses...)
			release()
			i.mu.Lock()
			defer i.mu.Unlock()
			delete(i.entries, e.whole.handle)
		}()
	})
	i.mu.Lock()
	defer i.mu.Unlock()
	// The buffer is a view of memory that starts aligned, so all that depends on a view's alignment holds for it too.
	e.whole, i.entries[handle] = Whole(handle, r.memory.Size).Part(start.Offset, size), e
	return e.whole
}

// ErrFreeingView is a Free of a view that is not its whole buffer.
var ErrFreeingView = errclass.Invalidf("a view cannot be freed; free the buffer that it was made from")

// FreeImport refuses any view but one that Import gave.
func (d *Device) FreeImport(v View) error {
	if v.handle.Pool() != d.imports.pool {
		return ErrFreeingView
	}
	d.imports.mu.Lock()
	e := d.imports.entries[v.handle]
	d.imports.mu.Unlock()
	switch {
	case d.Manager.Calls.Refused() && e == nil:
		return errclass.ErrClosed
	case e != nil && e.variable:
		return errclass.Invalidf("a variable is not freed; it lasts as long as its program")
	case e != nil && e.whole != v:
		return ErrFreeingView
	}
	return v.handle.Free()
}

// CloseImports frees the imports of a device whose queues and graphs are closed, and counts those that had leaked. It
// waits for every release but those that an export holds up.
func (d *Device) CloseImports() (buffers, bytes int64) {
	i := d.imports
	if i == nil {
		return 0, 0
	}
	i.mu.Lock()
	entries := slices.Collect(maps.Values(i.entries))
	i.mu.Unlock()
	for _, e := range entries {
		if e.whole.handle.Free() == nil && !e.variable {
			buffers, bytes = buffers+1, bytes+e.whole.size
		}
		i.mu.Lock()
		released := e.released
		i.mu.Unlock()
		if released != nil {
			<-released
		}
	}
	return buffers, bytes
}
