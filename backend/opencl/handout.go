//go:build cgo && unix

package opencl

// NVIDIA's driver takes a sub-buffer, at its first use, to be part of any other that its origin lies in. If that other
// is destroyed first, the driver crashes or loses data. Our own commands name slabs there, but a foreign library needs a
// sub-buffer, and a pool hands the same bytes out under ever new bounds. So those sub-buffers follow two rules:
//
//   - One is released only when all whose origins lie in it have been destroyed.
//   - None is made over one that is released and not yet destroyed, as it is while a gate holds its commands back.

/*
#include "api.h"

void gpuyardHandoutDestroyed(cl_mem, void *);
*/
import "C"

import (
	"cmp"
	"math"
	"runtime/cgo"
	"slices"
	"sync"
	"unsafe"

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
func gpuyardHandoutDestroyed(_ C.cl_mem, data unsafe.Pointer) {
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

// compare puts a handout before any that may be taken to be part of it.
func (o *handout) compare(e extent) int {
	return cmp.Or(cmp.Compare(o.base, e.base), cmp.Compare(e.size, o.size))
}

func (e extent) end() int64 { return e.base + e.size }

// handouts is all of a context's. Its lock is not held while waiting for the driver to destroy one.
type handouts struct {
	mu       sync.Mutex
	byMemory map[*backend.Memory][]*handout // in the order of compare
}

// aroundLocked gives, in order, those that overlap e and all that may be part of those.
func (h *handouts) aroundLocked(e extent) []*handout {
	all, first, reach := h.byMemory[e.memory], 0, e.end()
	for first < len(all) && all[first].end() <= e.base {
		first++
	}
	last := first
	for ; last < len(all) && all[last].base < reach; last++ {
		reach = max(reach, all[last].end())
	}
	return all[first:last]
}

// clearLocked releases all around e that can go now. It gives one that the driver has yet to destroy, if there is any.
func (h *handouts) clearLocked(e extent) (dying *handout) {
	lowestLeft := int64(math.MaxInt64)
	for _, o := range slices.Backward(h.aroundLocked(e)) {
		if !o.released && o.end() <= lowestLeft && !o.isWanted() {
			o.release()
		}
		if o.released {
			dying = o
		}
		lowestLeft = o.base
	}
	return dying
}

// lockFor takes the lock, and gives the handout of e or else makes way for one. Leftovers go even if e has one, since
// they would otherwise pile up beneath it for as long as it is held.
func (h *handouts) lockFor(e extent) *handout {
	for {
		h.mu.Lock()
		around := h.aroundLocked(e)
		at, found := slices.BinarySearchFunc(around, e, (*handout).compare)
		inTheWay := func(o *handout) bool { return o.released || o.holders == 0 && o.extent != e }
		var dying *handout
		if !found || slices.ContainsFunc(around, inTheWay) {
			dying = h.clearLocked(e)
		}
		switch {
		case dying == nil && found:
			return around[at]
		case dying == nil:
			return nil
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
	o := h.lockFor(e)
	defer h.mu.Unlock()
	if o == nil {
		o = &handout{extent: e, destroyed: make(chan struct{})}
		if o.handle, err = c.createWindow(e); err != nil {
			return 0, nil, err
		}
		if err := onDestruction(o.handle, C.gpuyardHandoutDestroyed, cgo.NewHandle(o.destroyed)); err != nil {
			o.release()
			return 0, nil, err
		}
		if h.byMemory == nil {
			h.byMemory = map[*backend.Memory][]*handout{}
		}
		at, _ := slices.BinarySearchFunc(h.byMemory[e.memory], e, (*handout).compare)
		h.byMemory[e.memory] = slices.Insert(h.byMemory[e.memory], at, o)
	}
	o.holders++
	return uintptr(o.handle), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		o.holders--
	}, nil
}
