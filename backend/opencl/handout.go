//go:build cgo && unix

package opencl

// NVIDIA's driver crashes or loses data if a sub-buffer is destroyed before a newer one that overlaps it. It destroys
// one only when the commands that name it are complete, so the order of release is not enough. Our own commands name
// slabs there, but a foreign library needs a sub-buffer. Those are therefore kept in a stack for each byte of a slab:
// one is released only once all that lie on it are destroyed, and none is made on top of one that is being destroyed.

/*
#include "api.h"

void gpuyardHandoutDestroyed(cl_mem, void *);
*/
import "C"

import (
	"runtime/cgo"
	"slices"
	"sync"
	"unsafe"
)

// handout is a sub-buffer for a foreign library. It outlasts its holders, so that a loop gets the same one again.
type handout struct {
	extent
	handle    C.cl_mem
	destroyed chan struct{}

	// The lock of handouts guards these.
	holders  int
	released bool
}

//export gpuyardHandoutDestroyed
func gpuyardHandoutDestroyed(_ C.cl_mem, data unsafe.Pointer) {
	h := cgo.Handle(data)
	close(h.Value().(chan struct{}))
	h.Delete()
}

type handouts struct {
	mu    sync.Mutex
	alive []*handout // oldest first
}

func (e extent) overlaps(other extent) bool {
	return e.memory == other.memory && e.base < other.base+other.size && other.base < e.base+e.size
}

// clearLocked releases, newest first, those from an index on that overlap e and can go. It stops at one that the driver
// has yet to destroy, and gives that.
func (h *handouts) clearLocked(e extent, from int) (dying *handout, held bool) {
	for i := len(h.alive) - 1; i >= from; i-- {
		o := h.alive[i]
		if !o.overlaps(e) {
			continue
		}
		if !o.released {
			stays := o.holders > 0
			if !stays {
				if dying, stays = h.clearLocked(o.extent, i+1); dying != nil {
					return dying, false
				}
			}
			if held = held || stays; stays {
				continue
			}
			o.released = true
			_ = releaseBuffer(o.handle) // it fails only on a lost context, which the next command reports
		}
		select {
		case <-o.destroyed:
			h.alive = slices.Delete(h.alive, i, i+1)
		default:
			return o, false
		}
	}
	return nil, held
}

// lockFor takes the lock, and gives the handout of e or else makes way for one. That waits for work on those in the way.
func (h *handouts) lockFor(e extent) *handout {
	for {
		h.mu.Lock()
		if i := slices.IndexFunc(h.alive, func(o *handout) bool { return o.extent == e && !o.released }); i >= 0 {
			return h.alive[i]
		}
		dying, _ := h.clearLocked(e, 0)
		if dying == nil {
			return nil
		}
		h.mu.Unlock()
		<-dying.destroyed
	}
}

func (h *handouts) dropAll(e extent) {
	h.lockFor(e)
	h.mu.Unlock()
}

func (c *context) handOut(e extent) (uintptr, func(), error) {
	h := &c.handouts
	o := h.lockFor(e)
	defer h.mu.Unlock()
	if o == nil {
		handle, err := c.createWindow(e)
		if err != nil {
			return 0, nil, err
		}
		o = &handout{extent: e, handle: handle, destroyed: make(chan struct{})}
		onDestruction(handle, C.gpuyardHandoutDestroyed, cgo.NewHandle(o.destroyed))
		h.alive = append(h.alive, o)
	}
	o.holders++
	return uintptr(o.handle), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		o.holders--
	}, nil
}
