package devmgr

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/bufpool"
)

// SetName names the buffer until it is freed or renamed, for leak reports, out-of-memory errors, [Device.Sites] and
// devctl heap. Buffers may share a name, and "" removes it. It is an error on a view. A name needs no setting, and
// costs other buffers nothing.
func (b Buffer[T]) SetName(name string) error { return b.wrap("SetName", b.setName(name)) }

func (w rawBuffer) setName(name string) error {
	switch {
	case w.view != 0:
		return invalid("a view cannot be named; name the buffer that it was made from")
	case w.handle.IsZero():
		return nil
	}
	if _, err := w.handle.Place(); err != nil {
		return err
	}
	w.device().manager.names.set(w, name)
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
	rawBuffer
	name string
}

func (n *bufferNames) set(b rawBuffer, name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name == "" {
		delete(n.all, b.handle)
		return
	}
	if n.all == nil {
		n.all = map[bufpool.Handle]namedBuffer{}
	}
	if n.all[b.handle] = (namedBuffer{b, name}); len(n.all) >= n.sweepAt {
		n.sweepLocked()
	}
}

func (n *bufferNames) sweepLocked() {
	const slack = 64
	maps.DeleteFunc(n.all, func(h bufpool.Handle, _ namedBuffer) bool {
		_, err := h.Place()
		return errors.Is(err, ErrFreed)
	})
	n.sweepAt = 2*len(n.all) + slack
}

// on lists the named buffers of a device that are live.
func (n *bufferNames) on(d *Device) []namedBuffer {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sweepLocked()
	return slices.DeleteFunc(slices.Collect(maps.Values(n.all)), func(b namedBuffer) bool { return b.device() != d })
}
