//go:build cgo && unix

package opencl

// Our own commands name slabs on NVIDIA's driver, but a foreign library needs a sub-buffer for anything less. Callers
// are told to need few, through DeviceInfo.FragileWindows, because that driver can crash or lose data:
//
//   - if one is destroyed before a newer one that overlaps it. So they are released newest first.
//   - if one is released with a command on it unsent, since that puts off its destruction. So it stays till then.
//   - if one is made or released while any thread enqueues or sends a command on its parent's bytes. So our own
//     commands are locked out and given time to be sent. A foreign library's cannot be.

/*
#include "api.h"
*/
import "C"

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuyard/gpuyard/backend"
)

// A new handout is made on top of those that cannot go yet. Every layer slows the slab's commands, so beyond freeLayers
// it first waits for them, the longer the more there are. A queue that is held back thus stops nobody for good, and yet
// a pile stops growing once the wait outlasts the hold.
const (
	freeLayers       = 8
	patiencePerLayer = time.Millisecond
)

// leastPatience lets a queue that nothing holds back send its commands. Tests change it.
var leastPatience = 100 * time.Microsecond

// handout is a sub-buffer for a foreign library. It outlasts its holders, so that a loop gets the same one again.
type handout struct {
	extent
	handle  C.cl_mem
	serial  int64 // counts the context's handouts from 1
	layer   int   // one more than that of any beneath it
	holders int   // the lock of handouts guards it
}

// isRetained reports whether a library has retained it. The driver's own references do not count.
func (o *handout) isRetained() bool {
	return value[uint32](askBuffer(o.handle), C.CL_MEM_REFERENCE_COUNT) > 1
}

func (e extent) end() int64 { return e.base + e.size }

func (e extent) overlaps(o *handout) bool { return e.base < o.end() && o.base < e.end() }

// handouts is all of a context's.
type handouts struct {
	// mu guards the fields below, and comes before changing.
	mu       sync.Mutex
	byMemory map[*backend.Memory][]*handout // oldest first
	byExtent map[extent]*handout
	queues   []*queue // all that are open

	// changing is held to make or release handouts, and for reading to enqueue a command that names buffers.
	changing sync.RWMutex
	made     atomic.Int64 // the newest's serial
}

// handOut is Expose for part of a slab.
func (c *context) handOut(e extent) (handle uintptr, release func(), err error) {
	h := &c.handouts
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.byExtent[e]
	if o == nil {
		if o, err = c.addHandoutLocked(e); err != nil {
			return 0, nil, err
		}
	}
	o.holders++
	return uintptr(o.handle), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		o.holders--
	}, nil
}

func (c *context) addHandoutLocked(e extent) (*handout, error) {
	h := &c.handouts
	h.changing.Lock()
	defer h.changing.Unlock()
	unsent := h.awaitSentLocked(leastPatience + time.Duration(max(0, h.layersLocked(e)-freeLayers))*patiencePerLayer)
	for _, o := range slices.Backward(h.aroundLocked(e)) {
		if o.serial >= unsent && h.mayMakeWayLocked(o, e) {
			h.releaseLocked(o)
		}
	}
	handle, err := c.createWindow(e)
	if err != nil {
		return nil, err
	}
	if h.byMemory == nil {
		h.byMemory, h.byExtent = map[*backend.Memory][]*handout{}, map[extent]*handout{}
	}
	o := &handout{extent: e, handle: handle, serial: h.made.Add(1), layer: h.layersLocked(e) + 1}
	h.byMemory[e.memory], h.byExtent[e] = append(h.byMemory[e.memory], o), o
	return o, nil
}

// layersLocked is the height of the pile at e.
func (h *handouts) layersLocked(e extent) (layers int) {
	for _, o := range h.byMemory[e.memory] {
		if e.overlaps(o) {
			layers = max(layers, o.layer)
		}
	}
	return layers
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

// mayMakeWayLocked reports whether only unsent commands could keep a handout from going for e's sake. The holder of an
// older one may be enqueueing on its bytes, unless that one overlaps e and so is of the caller's own buffer.
func (h *handouts) mayMakeWayLocked(o *handout, e extent) bool {
	keeps := func(other *handout) bool {
		return o.overlaps(other) && (other.serial > o.serial || other.holders != 0 && !e.overlaps(other))
	}
	return o.holders == 0 && !slices.ContainsFunc(h.byMemory[o.memory], keeps) && !o.isRetained()
}

func (h *handouts) releaseLocked(o *handout) {
	at := slices.Index(h.byMemory[o.memory], o)
	h.byMemory[o.memory] = slices.Delete(h.byMemory[o.memory], at, at+1)
	delete(h.byExtent, o.extent)
	_ = releaseBuffer(o.handle) // it fails only on a lost context, which the next command reports
}

// dropAll is for memory that nobody uses.
func (h *handouts) dropAll(m *backend.Memory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range slices.Backward(h.byMemory[m]) {
		h.releaseLocked(o)
	}
	delete(h.byMemory, m)
}
