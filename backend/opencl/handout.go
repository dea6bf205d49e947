//go:build cgo && unix

package opencl

// NVIDIA's driver crashes or loses data if a sub-buffer is destroyed before a newer one that overlaps it. Our own
// commands name slabs there, but a foreign library needs a sub-buffer, and a pool hands the same bytes out under ever
// new bounds. So those sub-buffers follow two rules:
//
//   - One is released only when all newer ones that overlap it have been destroyed.
//   - None is made over one that is released and not yet destroyed, as it is while a gate holds its commands back.
//
// The rules are not enough for one that is released while its commands are running on the card: the driver reports it
// destroyed, and may still crash at a later release.

/*
#include "api.h"

void gpuyardHandoutDestroyed(cl_mem, uintptr_t);
*/
import "C"

import (
	"runtime/cgo"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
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
func gpuyardHandoutDestroyed(_ C.cl_mem, data C.uintptr_t) {
	h := cgo.Handle(data)
	close(h.Value().(chan struct{}))
	h.Delete()
}

func (o *handout) isDestroyed() bool {
	select {
	case <-o.destroyed:
		return true
	default:
		return false
	}
}

// isWanted reports whether it has a holder, or a library has retained it. The driver's own references do not count.
func (o *handout) isWanted() bool {
	return o.holders > 0 || value[uint32](askBuffer(o.handle), C.CL_MEM_REFERENCE_COUNT) > 1
}

func (o *handout) release() {
	o.released = true
	_ = releaseBuffer(o.handle) // it fails only on a lost context, which the next command reports
}

func (e extent) end() int64 { return e.base + e.size }

func (e extent) overlaps(o *handout) bool { return e.base < o.end() && o.base < e.end() }

// handouts is all of a context's. Its lock is not held while waiting for the driver to destroy one.
type handouts struct {
	mu       sync.Mutex
	byMemory map[*backend.Memory][]*handout // oldest first
}

// aroundLocked gives, oldest first, those that overlap e and all that must go before those can.
func (h *handouts) aroundLocked(e extent) (around []*handout) {
	for _, o := range h.byMemory[e.memory] {
		if e.overlaps(o) {
			base := min(e.base, o.base)
			around, e.base, e.size = append(around, o), base, max(e.end(), o.end())-base
		}
	}
	return around
}

// clearLocked releases all of these that can go now. It gives one that the driver has yet to destroy, if there is any.
func clearLocked(around []*handout) (dying *handout) {
	for i, o := range slices.Backward(around) {
		if !o.released && !slices.ContainsFunc(around[i+1:], o.overlaps) && !o.isWanted() {
			o.release()
		}
		if o.released {
			dying = o
		}
	}
	return dying
}

// lockFor takes the lock, makes way for a handout of e, and gives those that remain around it. One of e itself may
// remain, but not beside leftovers, which would otherwise pile up beneath it for as long as it is held.
func (h *handouts) lockFor(e extent) (around []*handout) {
	isLeftover := func(o *handout) bool { return o.released || o.holders == 0 && o.extent != e }
	for {
		h.mu.Lock()
		if around = h.aroundLocked(e); !slices.ContainsFunc(around, isLeftover) {
			return around
		}
		dying := clearLocked(around)
		if dying == nil {
			return around
		}
		h.mu.Unlock()
		<-dying.destroyed
		h.forgetDestroyed(e.memory)
	}
}

func (h *handouts) forgetDestroyed(m *backend.Memory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if all, ok := h.byMemory[m]; ok {
		h.byMemory[m] = slices.DeleteFunc(all, func(o *handout) bool { return o.released && o.isDestroyed() })
	}
}

func (h *handouts) dropAll(m *backend.Memory) {
	h.lockFor(whole(m))
	defer h.mu.Unlock()
	for _, retained := range slices.Backward(h.byMemory[m]) {
		retained.release()
	}
	delete(h.byMemory, m)
}

// handOut is Expose for part of a slab. It may wait until earlier commands on those bytes have reached the device.
func (c *context) handOut(e extent) (handle uintptr, release func(), err error) {
	h := &c.handouts
	around := h.lockFor(e)
	defer h.mu.Unlock()
	var o *handout
	if at := slices.IndexFunc(around, func(o *handout) bool { return o.extent == e }); at >= 0 {
		o = around[at]
	} else if o, err = c.addHandoutLocked(e); err != nil {
		return 0, nil, err
	}
	o.holders++
	return uintptr(o.handle), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		o.holders--
	}, nil
}

func (c *context) addHandoutLocked(e extent) (o *handout, err error) {
	o = &handout{extent: e, destroyed: make(chan struct{})}
	if o.handle, err = c.createWindow(e); err != nil {
		return nil, err
	}
	if err := onDestruction(o.handle, C.gpuyardHandoutDestroyed, cgo.NewHandle(o.destroyed)); err != nil {
		o.release()
		return nil, err
	}
	if c.handouts.byMemory == nil {
		c.handouts.byMemory = map[*backend.Memory][]*handout{}
	}
	c.handouts.byMemory[e.memory] = append(c.handouts.byMemory[e.memory], o)
	return o, nil
}
