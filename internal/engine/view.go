package engine

import (
	"context"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/stream"
)

// View is a buffer or some of its bytes, without their type. It is a comparable value of four words, which is the most
// that the compiler keeps in registers. The zero View is empty.
type View struct {
	handle bufpool.Handle
	// at is 0 for a whole buffer, and negative for a view that was made wrongly. Otherwise it is 1 more than the offset
	// in bytes, with the flags below.
	at   int64
	size int64
}

// These lie above any offset.
const (
	variable  = 1 << 60
	readOnly  = 1 << 61
	unordered = 1 << 62
	flags     = variable | readOnly | unordered
)

// Whole is the view that stands for a buffer itself.
func Whole(h bufpool.Handle, size int64) View { return View{handle: h, size: size} }

// Handle names the buffer that the view is of.
func (v View) Handle() bufpool.Handle { return v.handle }

// Size is in bytes.
func (v View) Size() int64 { return v.size }

// Offset is where the view starts in its buffer, in bytes.
func (v View) Offset() int64 { return max(max(v.at, 0)&^flags-1, 0) }

// IsWhole reports whether the view is the buffer itself, and so may be freed.
func (v View) IsWhole() bool { return v.at == 0 }

// Part is a view of size bytes from an offset in v, whose bounds the caller has checked. A part of the zero View, or of
// one that was made wrongly, is that view again.
func (v View) Part(offset, size int64) View {
	if v.at < 0 || v.handle.IsZero() {
		return v
	}
	return View{v.handle, max(v.at, 1) + offset, size}
}

// ReadOnly is a view that commands only read.
func (v View) ReadOnly() View { return v.with(readOnly) }

// Unordered is a view whose uses take no part in the ordering.
func (v View) Unordered() View { return v.with(unordered) }

func (v View) with(flag int64) View {
	if v = v.Part(0, v.size); v.at > 0 {
		v.at |= flag
	}
	return v
}

// Overlaps reports whether two views share a byte.
func (v View) Overlaps(other View) bool {
	return v.handle == other.handle &&
		max(v.Offset(), other.Offset()) < min(v.Offset()+v.size, other.Offset()+other.size)
}

// mistakes keeps why the latest views were made wrongly, since a View has no room for that.
var mistakes struct {
	sync.Mutex
	count  int64
	latest [256]error
}

// Spoilt is a view of v's buffer that is empty, and whose every use is refused with err.
func (v View) Spoilt(err error) View {
	mistakes.Lock()
	defer mistakes.Unlock()
	mistakes.count++
	mistakes.latest[mistakes.count%int64(len(mistakes.latest))] = err
	return View{handle: v.handle, at: -mistakes.count}
}

// IsSpoilt reports whether the view is from Spoilt.
func (v View) IsSpoilt() bool { return v.at < 0 }

// Mistake is what Spoilt was given, or nil for any other view.
func (v View) Mistake() error {
	if !v.IsSpoilt() {
		return nil
	}
	mistakes.Lock()
	defer mistakes.Unlock()
	if kept := int64(len(mistakes.latest)); mistakes.count+v.at < kept {
		return mistakes.latest[-v.at%kept]
	}
	return errclass.Invalidf("the view was made by Slice with bad bounds, or by Cast to a type that does not fit")
}

// Maker is the stream that allocated the buffer. Like Device and IsPinned, it is not for a view of no buffer.
func (v View) Maker() *stream.Stream { return stream.Of(v.handle.Clock()) }

// Device is the device whose pool the buffer is from.
func (v View) Device() *Device { return v.Maker().Device().Owner.(*Device) }

// IsPinned reports whether the buffer is host memory.
func (v View) IsPinned() bool { return v.handle.Pool() == v.Device().Pinned }

// Check refuses a view that was made wrongly, is of another manager than m, or whose buffer is freed.
func (v View) Check(m *Manager) error {
	switch {
	case v.IsSpoilt() || v.handle.IsZero():
		return v.Mistake()
	case v.Device().Manager != m:
		return errclass.Invalidf("the buffer belongs to another manager")
	}
	return v.handle.Check()
}

// CheckWritable is Check for the destination of a copy or a fill.
func (v View) CheckWritable(m *Manager) error {
	if !v.IsSpoilt() && v.at&readOnly != 0 {
		return errclass.Invalidf("the view was made by ReadOnly, and would be written")
	}
	return v.Check(m)
}

// CheckArgument is Check for a view that the device's kernels must be able to address.
func (d *Device) CheckArgument(v View) error {
	if err := v.Check(d.Manager); err != nil || v.size == 0 {
		return err
	}
	switch owner := v.Device(); {
	case v.IsPinned() && (!d.Plan.Info.Unified || !d.Driver.SharesEvents(owner.Driver)):
		return errclass.Invalidf("this device's kernels cannot address that pinned buffer; copy it to device memory")
	case !v.IsPinned() && owner != d:
		return errclass.Invalidf("the buffer is on %s; copy it to this device", owner)
	}
	return nil
}

// Ref is where the view lies, given where its buffer does.
func (v View) Ref(p bufpool.Place) (ref backend.Ref) {
	v.setRef(&ref, &p)
	return ref
}

func (v View) setRef(ref *backend.Ref, p *bufpool.Place) {
	r := p.Region.(*region)
	ref.Memory, ref.Base, ref.Size, ref.Offset = r.memory, p.Offset, p.Size, r.guardBefore(p)+v.Offset()
}

// ErrNilContext is a context that is nil.
var ErrNilContext = errclass.Invalidf("the context is nil")

// HostBytes waits for all the work on a pinned buffer, and gives the view's bytes. A timeline shows the wait under the
// name of the call, unless that is empty.
func (v View) HostBytes(ctx context.Context, call string) ([]byte, error) {
	place, err := v.AwaitUses(ctx, call)
	if err != nil || v.size == 0 {
		return nil, err
	}
	return v.Ref(place).Bytes(v.size), nil
}

// AwaitUses waits for the work on a buffer and on its memory's earlier buffers. Only the former's failure matters.
func (v View) AwaitUses(ctx context.Context, call string) (bufpool.Place, error) {
	if ctx == nil {
		return bufpool.Place{}, ErrNilContext
	}
	var ownRoom, inheritedRoom [4]progress.Mark
	place, own, inherited, err := v.handle.Marks(ownRoom[:0], inheritedRoom[:0])
	for i := 0; i < len(own) && err == nil; i++ {
		err = stream.Of(own[i].Clock).AwaitVisibly(ctx, own[i].Seq, call)
	}
	if err == nil {
		err = stream.WaitUntilStopped(ctx, call, inherited...)
	}
	return place, err
}
