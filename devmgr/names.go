package devmgr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
)

// SetName names the buffer until it is freed or renamed, for leak reports, out-of-memory errors, [Device.Sites] and
// devctl heap. Buffers may share a name, and "" removes it. It is an error on a view. A name needs no setting, and
// costs other buffers nothing.
func (b Buffer[T]) SetName(name string) error {
	v, d := b.view(), b.Device()
	switch {
	case !v.IsWhole() && v != engine.EmptyPinned():
		return d.wrap("SetName", invalid("a view cannot be named; name the buffer that it was made from"))
	case d == nil:
		return nil
	}
	if err := v.Handle().Check(); err != nil {
		return d.wrap("SetName", err)
	}
	d.manager.names.set(v, name)
	return nil
}

// bufferNames lies beside the pools, so that Alloc and Free need not know of it. A freed buffer's name stays until the
// names are next read, or have doubled.
type bufferNames struct {
	// mu guards the fields below. A pool's locks may be taken under it.
	mu      sync.Mutex
	all     map[bufpool.Handle]namedBuffer
	sweepAt int
}

type namedBuffer struct {
	engine.View
	name string
}

func (n *bufferNames) set(b engine.View, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name == "" {
		delete(n.all, b.Handle())
		return
	}
	if n.all == nil {
		n.all = map[bufpool.Handle]namedBuffer{}
	}
	if n.all[b.Handle()] = (namedBuffer{b, name}); len(n.all) >= n.sweepAt {
		n.sweepLocked()
	}
}

// of gives "" for a buffer with no name.
func (n *bufferNames) of(v engine.View) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.all[v.Handle()].name
}

func (n *bufferNames) sweepLocked() {
	const slack = 64
	maps.DeleteFunc(n.all, func(h bufpool.Handle, _ namedBuffer) bool {
		return errors.Is(h.Check(), ErrFreed)
	})
	n.sweepAt = 2*len(n.all) + slack
}

// on lists the named buffers of a device that are live.
func (n *bufferNames) on(d *Device) []namedBuffer {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweepLocked()
	return slices.DeleteFunc(slices.Collect(maps.Values(n.all)), func(b namedBuffer) bool { return deviceOf(b.View) != d })
}

// describe says which bytes of which buffer a view is, as well as is known.
func (n *bufferNames) describe(v engine.View) string {
	name := n.of(v)
	if name == "" {
		name = "a buffer with no name"
	}
	if v.IsWhole() {
		return fmt.Sprintf("%s (%s)", name, bufpool.FormatBytes(v.Size()))
	}
	return fmt.Sprintf("%s (bytes %d to %d)", name, v.Offset(), v.Offset()+v.Size())
}
