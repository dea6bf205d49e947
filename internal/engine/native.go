package engine

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/native"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// NativeBuffer is pool memory for code that submits its own work, as devmgr's NativeBuffer and the C library give it
// out. The zero NativeBuffer is empty, and has no methods but Handle and View.
type NativeBuffer struct {
	view   View // it comes first, since a launch reads a NativeBuffer as a View
	handle uintptr
	thread uint64 // its maker's
	hide   func() // ends the driver's name for it; nil if there is none
}

// AllocNative makes b a buffer of a positive number of bytes, for a user of this queue's stream. The caller frees it.
// A call from C is quick enough for copies of a buffer to show, so this and its methods take its address.
func (q *Queue) AllocNative(b *NativeBuffer, size int64, pinned bool, maker native.User) error {
	if err := q.CheckReal(); err != nil {
		return err
	}
	v, place, err := q.takeNative(size, pinned, maker)
	b.view, b.thread = v, maker.Thread
	switch {
	case err != nil:
	case pinned || q.device.Plan.Info.OpaqueMemory:
		if b.handle, b.hide, err = v.NativeHandle(place); b.hide != nil {
			b.hide = sync.OnceFunc(b.hide)
		}
	default:
		var ref backend.Ref
		v.setRef(&ref, &place)
		b.handle = ref.Address()
	}
	if err != nil {
		*b = NativeBuffer{}
		return errors.Join(err, q.device.Owner.Free(v))
	}
	return nil
}

// takeNative gives memory that the maker may use at once. The caller frees the view, even after an error.
func (q *Queue) takeNative(size int64, pinned bool, maker native.User) (v View, place bufpool.Place, err error) {
	graph, err := maker.Graph()
	if err != nil {
		return v, place, err
	} else if graph != nil {
		// The graph may be launched on any stream, and so must depend on no earlier owner.
		if v, place, err = q.takeIdle(size, pinned); err == nil {
			err = q.device.nativeUsers.Keep(v.handle, graph)
		}
		return v, place, err
	}
	alloc := (*bufpool.Front).Alloc
	if !pinned && q.device.Plan.Info.WholeHandles {
		alloc = (*bufpool.Front).AllocWhole
	}
	if v, err = q.device.Owner.Alloc(q, size, pinned, alloc); err != nil {
		return v, place, err
	}
	if pinned {
		place, err = native.AdmitHost(v.handle)
	} else {
		place, err = native.Admit(v.handle, maker)
	}
	if err != nil && errors.Is(err, stream.ErrCaptured) {
		if err := q.device.Owner.Free(v); err != nil {
			return View{}, place, err
		}
		return q.takeIdle(size, pinned)
	}
	return v, place, err
}

// takeIdle is for when a capture rules out a wait.
func (q *Queue) takeIdle(size int64, pinned bool) (v View, place bufpool.Place, err error) {
	v, err = q.device.Owner.Alloc(q, size, pinned, func(f *bufpool.Front, size int64) (bufpool.Handle, error) {
		return f.AllocReady(nil, size)
	})
	if errors.Is(err, bufpool.ErrOutOfMemory) {
		err = fmt.Errorf("%w; while a stream is being captured into a graph, only idle memory will do", err)
	} else if err == nil {
		place, err = v.handle.Place()
	}
	return v, place, err
}

// Handle is the memory's address, or for device memory on OpenCL a cl_mem.
func (b *NativeBuffer) Handle() uintptr { return b.handle }

// View is all the memory, and cannot be freed.
func (b *NativeBuffer) View() View { return b.view.Part(0, b.view.size) }

// Device is the device whose pool the memory is from.
func (b *NativeBuffer) Device() *Device { return b.view.Device() }

// Maker is the user that allocated the buffer.
func (b *NativeBuffer) Maker() native.User {
	return native.User{Stream: b.view.Maker(), Thread: b.thread}
}

// checkUser refuses a stream whose work could not reach the memory.
func (b *NativeBuffer) checkUser(u native.User) error {
	owner, user := b.Device(), u.Stream.Device().Owner.(*Device)
	switch {
	case user == owner:
	case user.Manager != owner.Manager:
		return errclass.Invalidf("the queue belongs to another manager")
	case b.view.IsPinned() || user.Driver.SharesMemory(owner.Driver):
	case owner.Plan.Info.OpaqueMemory || user.Plan.Driver != owner.Plan.Driver:
		return errclass.Invalidf("the queue is of another context, on %s, which cannot use this memory", user)
	}
	return nil
}

// UseOn lets a user's later work use the memory, and has Free allow for it. Recycled says that the maker may have freed
// the buffer and taken it again without telling the pool.
func (b *NativeBuffer) UseOn(u native.User, recycled bool) error {
	if err := b.checkUser(u); err != nil {
		return err
	}
	return b.Device().nativeUsers.Add(b.view.handle, b.Maker(), u, recycled)
}

// Free gives the memory back. Work that uses it may be in flight for its maker, for the users that UseOn was given, and
// for those that are named. After an error the buffer is as it was, unless the error tells of an overrun.
func (b *NativeBuffer) Free(named ...native.User) error {
	maker := b.Maker()
	for i := range named {
		if named[i].Stream == maker.Stream {
			continue
		} else if err := b.checkUser(named[i]); err != nil {
			return err
		}
	}
	d := maker.Stream.Device().Owner.(*Device)
	if err := d.nativeUsers.Leave(b.view.handle, maker, named...); err != nil {
		return err
	}
	if b.hide != nil {
		b.hide() // first, or it could be in the way of the memory's next owner
	}
	return d.Owner.Free(b.view)
}
