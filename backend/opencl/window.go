//go:build cgo && unix

package opencl

/*
#include "api.h"

// A sub-buffer cannot be made from another, which an imported buffer may be. With no flags it has its parent's.
static result create_sub_buffer(cl_mem buffer, size_t origin, size_t size) {
	cl_mem parent = 0;
	size_t start = 0;
	cl_int status = cl.clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
	if (!status && parent) status = cl.clGetMemObjectInfo(buffer, CL_MEM_OFFSET, sizeof start, &start, NULL);
	if (status) return (result){status};
	size_t region[] = {start + origin, size};
	CREATE(clCreateSubBuffer, parent ? parent : buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, region);
}
*/
import "C"

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
)

// maxWindows bounds the windows that a context keeps for reuse.
const maxWindows = 4096

// extent is some bytes of a Memory.
type extent struct {
	memory     *backend.Memory
	base, size int64
}

func extentOf(r backend.Ref) extent { return extent{r.Memory, r.Base, r.Size} }

func whole(m *backend.Memory) extent { return extent{m, 0, m.Size} }

// window is a cl_mem for part of a Memory. A command holds it only while it is being enqueued; from then on the driver
// does.
type window struct {
	extent
	context *context
	handle  C.cl_mem
	holders atomic.Int32 // counts the cache too
}

// release takes the nil window of a whole Memory.
func (w *window) release() {
	if w != nil && w.holders.Add(-1) == 0 {
		_ = w.context.releaseBuffer(w.handle) // it fails only on a lost context, which the next command reports
	}
}

// acquire gives the cl_mem of an extent, and the window to release when it has been handed to the driver.
func (c *context) acquire(e extent) (C.cl_mem, *window, error) {
	if e == whole(e.memory) {
		return C.cl_mem(e.memory.Handle), nil, nil
	}
	w := c.windows.hold(e)
	if w == nil {
		handle, err := c.createWindow(e)
		if err != nil {
			return 0, nil, err
		}
		w = c.windows.add(&window{extent: e, context: c, handle: handle})
	}
	return w.handle, w, nil
}

func (c *context) createWindow(e extent) (C.cl_mem, error) {
	if c.device.namesSlabs {
		return 0, refusal("make a sub-buffer", "this driver can crash on them, so it takes only whole buffers")
	}
	if c.device.aliasesViews {
		// The address is asked for before there is any sub-buffer, whose commands the asking would have to wait for.
		address, err := c.addresses.of(c, e.memory)
		if err != nil {
			return 0, err
		}
		if e.base%c.device.info.Alignment != 0 {
			return c.createAlias(address+uintptr(e.base), e.size)
		}
	}
	r := C.create_sub_buffer(C.cl_mem(e.memory.Handle), C.size_t(e.base), C.size_t(e.size))
	return r.handle, check("clCreateSubBuffer", r.status)
}

// dropParts releases all that the context keeps for parts of a Memory that no work uses any more.
func (c *context) dropParts(m *backend.Memory) {
	c.windows.dropAll(m)
	c.addresses.forget(m)
}

// windowCache keeps the windows used most recently. It calls the driver only outside its lock.
type windowCache struct {
	mu       sync.Mutex
	byExtent map[extent]*list.Element
	recent   list.List // of *window, newest first
}

// hold gives nil if the cache has no such window.
func (c *windowCache) hold(e extent) *window {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holdLocked(e)
}

func (c *windowCache) holdLocked(e extent) *window {
	entry := c.byExtent[e]
	if entry == nil {
		return nil
	}
	c.recent.MoveToFront(entry)
	w := entry.Value.(*window)
	w.holders.Add(1)
	return w
}

// add takes over a new window and gives the one to use, held. That is another if another goroutine was quicker.
func (c *windowCache) add(fresh *window) *window {
	fresh.holders.Store(1)
	var surplus *window
	c.mu.Lock()
	if c.byExtent == nil {
		c.byExtent = map[extent]*list.Element{}
	}
	if c.byExtent[fresh.extent] != nil {
		surplus = fresh
	} else if c.byExtent[fresh.extent] = c.recent.PushFront(fresh); len(c.byExtent) > maxWindows {
		surplus = c.removeLocked(c.recent.Back())
	}
	held := c.holdLocked(fresh.extent)
	c.mu.Unlock()
	surplus.release()
	return held
}

func (c *windowCache) removeLocked(entry *list.Element) *window {
	w := c.recent.Remove(entry).(*window)
	delete(c.byExtent, w.extent)
	return w
}

func (c *windowCache) dropAll(m *backend.Memory) {
	var dropped []*window
	c.mu.Lock()
	for e, entry := range c.byExtent {
		if e.memory == m {
			dropped = append(dropped, c.removeLocked(entry))
		}
	}
	c.mu.Unlock()
	for _, w := range dropped {
		w.release()
	}
}
