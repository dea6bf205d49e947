package engine

import (
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/gpuyard/gpuyard/internal/errclass"
)

// addressBook finds a device's buffers by their addresses. A buffer enters it when its address is first given out, so
// other buffers cost nothing. A freed buffer stays until another takes its place.
type addressBook struct {
	mu      sync.RWMutex
	entries []addressEntry // in order of address; no two overlap
}

type addressEntry struct {
	start uintptr
	view  View
}

func (e *addressEntry) end() uintptr { return e.start + uintptr(e.view.size) }

// firstPastLocked is the place of the first entry that ends after the address.
func (b *addressBook) firstPastLocked(address uintptr) int {
	return sort.Search(len(b.entries), func(i int) bool { return b.entries[i].end() > address })
}

// find gives the entry that holds an address, or the zero entry.
func (b *addressBook) find(address uintptr) addressEntry {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if i := b.firstPastLocked(address); i < len(b.entries) && b.entries[i].start <= address {
		return b.entries[i]
	}
	return addressEntry{}
}

// enter notes that a view lies at an address. It joins the entries of the same buffer that it overlaps or touches, and
// replaces those of freed buffers.
func (b *addressBook) enter(v View, start uintptr) error {
	e := addressEntry{start, View{handle: v.handle, at: v.at&variable | (v.Offset() + 1), size: v.size}}
	if known := b.find(start); known.view.handle == v.handle && e.end() <= known.end() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := v.handle.Check(); err != nil { // its memory's next owner may have been entered already
		return err
	}
	from := b.firstPastLocked(start - 1)
	if from < len(b.entries) && b.entries[from].end() == start && b.entries[from].view.handle != v.handle {
		from++
	}
	to := from
	for ; to < len(b.entries) && b.entries[to].start <= e.end(); to++ {
		if old := b.entries[to]; old.view.handle == v.handle {
			end := max(e.end(), old.end())
			if old.start < e.start {
				e = old
			}
			e.view.size = int64(end - e.start)
		} else if old.start == e.end() {
			break
		} else if old.view.handle.Check() == nil {
			return errclass.Invalidf("its memory at %#x is also that of another buffer whose Address has been taken, and an "+
				"address can name only one; use a view of that buffer rather than an import", start)
		}
	}
	b.entries = slices.Replace(b.entries, from, to, e)
	return nil
}

// Address is where a view starts, or 0 if it is empty. It does not wait.
func (v View) Address() (uintptr, error) {
	if v.IsSpoilt() || v.handle.IsZero() {
		return 0, v.Mistake()
	}
	place, err := v.handle.Place()
	if err != nil || v.size == 0 {
		return 0, err
	}
	d := v.Device()
	if d.Plan.Info.OpaqueMemory && !v.IsPinned() {
		return 0, errclass.Invalidf("OpenCL's device memory has no addresses; Enqueue gives a buffer's cl_mem")
	}
	address := v.Ref(place).Address()
	if v.IsPinned() {
		address, _, _ = v.NativeHandle(place) // it cannot fail for host memory
	}
	return address, d.addresses.enter(v, address)
}

// ViewAt gives size bytes from an address, which lie in a view whose Address has been taken.
func (d *Device) ViewAt(address uintptr, size int64) (View, error) {
	e := d.addresses.find(address)
	if size == 0 && (e.view.handle.IsZero() || e.view.handle.Check() != nil) {
		e = d.addresses.find(address - 1) // an empty view may lie at its buffer's end
	}
	if e.view.handle.IsZero() {
		return View{}, errclass.Invalidf("%#x is in no buffer of this device whose Address has been taken", address)
	}
	if err := e.view.handle.Check(); err != nil {
		return View{}, fmt.Errorf("at %#x: %w; if a new or resized buffer lies there, take its Address first", address, err)
	}
	if left := int64(e.end() - address); size > left {
		return View{}, errclass.Invalidf("%d bytes are wanted at %#x, and the buffer there has only %d more", size, address, left)
	}
	return e.view.Part(int64(address-e.start), size), nil
}
