//go:build cgo && linux

package cuda

/*
#include "call.h"

static result reserve(uintptr_t context, size_t size, size_t page) {
	ENTER(context);
	CUdeviceptr address = 0;
	(void)TRY(cuMemAddressReserve, &address, size, page, 0, 0);
	r.value = address;
	return r;
}

static result unreserve(uintptr_t context, CUdeviceptr address, size_t size) {
	ENTER(context);
	(void)TRY(cuMemAddressFree, address, size);
	return r;
}

// create_chunk asks for memory that network cards can reach, where the device has it. It does not ask for a handle that
// other processes can map: given one, UCX exports only the first chunk of a buffer, and then moves wrong data.
static result create_chunk(CUdevice device, size_t size) {
	result r = {0};
	int rdma = 0;
	(void)TRY(cuDeviceGetAttribute, &rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device);
	CUmemAllocationProp properties = page_properties(device);
	properties.allocFlags[1] = rdma != 0;
	CUmemGenericAllocationHandle handle = 0;
	(void)TRY(cuMemCreate, &handle, size, &properties, 0);
	r.value = handle;
	return r;
}

// map_chunk maps a chunk, which it first makes if the handle is 0, and gives the handle. If it fails, it has changed
// nothing. The first of the accessors is the owner.
static result map_chunk(uintptr_t context, CUdeviceptr start, size_t size, CUmemGenericAllocationHandle handle,
                        const CUmemAccessDesc *accessors, size_t count) {
	ENTER(context);
	const int makes = !handle && r.code == 0;
	if (makes) r = create_chunk(accessors[0].location.id, size), handle = r.value;
	if (r.code) return r;
	if (TRY(cuMemMap, start, size, 0, handle, 0) && !TRY(cuMemSetAccess, start, size, accessors, count))
		ALWAYS(cuMemUnmap, start, size);
	if (makes && r.code) ALWAYS(cuMemRelease, handle);
	r.value = handle;
	return r;
}

// unmap_chunk also releases the handle, unless that is 0. It gives whether the chunk was unmapped.
static result unmap_chunk(uintptr_t context, CUdeviceptr start, size_t size, CUmemGenericAllocationHandle handle) {
	ENTER(context);
	r.value = TRY(cuMemUnmap, start, size);
	(void)(handle && TRY(cuMemRelease, handle));
	return r;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
)

// pageTable records what is mapped. Unmap needs it because only whole mappings can be unmapped, and peers because
// access between contexts does not cover mapped pages, which are opened to each device run by run.
type pageTable struct {
	// changing is held across the driver calls that map pages or change who may use them. It comes before mu.
	changing sync.Mutex
	peers    map[*device]bool // the other devices that may use the pages

	mu     sync.Mutex
	ranges map[uintptr]mappings // by address; each is guarded by changing
}

// mappings holds a range's chunks, by the address at which each is mapped.
type mappings map[uintptr]*chunk

// chunk is one allocation of the driver's.
type chunk struct {
	handle   C.CUmemGenericAllocationHandle
	size     uintptr
	mappings int
}

// run is mapped pages that follow each other in one range.
type run struct{ start, size uintptr }

func (t *pageTable) mapped(m *backend.Memory) mappings {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ranges[m.Handle]
}

func (t *pageTable) isReserved(m *backend.Memory) bool { return t.mapped(m) != nil }

// runsLocked lists all mapped pages. The caller holds changing.
func (t *pageTable) runsLocked() []run {
	t.mu.Lock()
	defer t.mu.Unlock()
	var runs []run
	for _, set := range t.ranges {
		for i, address := range slices.Sorted(maps.Keys(set)) {
			if last := len(runs) - 1; i > 0 && runs[last].start+runs[last].size == address {
				runs[last].size += set[address].size
			} else {
				runs = append(runs, run{address, set[address].size})
			}
		}
	}
	return runs
}

func (c *context) PageSize() int64 {
	if c.noPages != nil {
		return 0
	}
	return c.device.info.PageSize
}

// tryPages maps a page for a moment, and opens it to the peers, since a driver may refuse what it claims to do, as
// WSL2's does. A shortage shows nothing, and so is no error.
func (c *context) tryPages(peers ...*device) error {
	m, err := c.Reserve(c.PageSize())
	if err == nil {
		if err = c.Map(m, 0, m.Size); err == nil {
			for _, peer := range peers {
				err = cmp.Or(err, c.setAccess(peer, true, run{m.Handle, uintptr(m.Size)}))
			}
			err = cmp.Or(err, c.Unmap(m, 0, m.Size))
		}
		err = cmp.Or(err, c.Free(m))
	}
	if errors.Is(err, backend.ErrOutOfMemory) {
		return nil
	}
	return err
}

func (c *context) Reserve(size int64) (*backend.Memory, error) {
	if c.noPages != nil {
		return nil, refused("reserving addresses", "the device cannot map pages: "+c.noPages.Error())
	}
	r := C.reserve(c.handle, C.size_t(size), C.size_t(c.PageSize()))
	if err := checkAllocation(r); err != nil {
		return nil, err
	}
	c.pages.mu.Lock()
	defer c.pages.mu.Unlock()
	c.pages.ranges[uintptr(r.value)] = mappings{}
	return &backend.Memory{Handle: uintptr(r.value), Size: size}, nil
}

func (c *context) unreserve(m *backend.Memory) error {
	// Held across the call, since the driver may hand the address out again at once.
	c.pages.mu.Lock()
	defer c.pages.mu.Unlock()
	err := check(C.unreserve(c.handle, C.CUdeviceptr(m.Handle), C.size_t(m.Size)))
	if err == nil {
		delete(c.pages.ranges, m.Handle)
	}
	return err
}

func (c *context) Map(m *backend.Memory, offset, size int64) error {
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	return c.mapLocked(m, offset, &chunk{size: uintptr(size)})
}

func (c *context) Alias(m *backend.Memory, offset int64, from *backend.Memory, fromOffset, size int64) error {
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	shown := c.pages.mapped(from)[from.Handle+uintptr(fromOffset)]
	if shown == nil || shown.size != uintptr(size) {
		return refused("mapping a chunk again", "no chunk of that size is mapped there")
	}
	return c.mapLocked(m, offset, shown)
}

func (c *context) mapLocked(m *backend.Memory, offset int64, k *chunk) error {
	set := c.pages.mapped(m)
	if set == nil {
		return refused("mapping pages", "the memory is not a range that this context reserved")
	}
	accessors := []C.CUmemAccessDesc{c.device.access(true)}
	for peer := range c.pages.peers {
		accessors = append(accessors, peer.access(true))
	}
	start := m.Handle + uintptr(offset)
	r := C.map_chunk(c.handle, C.CUdeviceptr(start), C.size_t(k.size), k.handle,
		&accessors[0], C.size_t(len(accessors)))
	if r.code != 0 {
		return newError(r)
	}
	k.handle, set[start] = C.CUmemGenericAllocationHandle(r.value), k
	k.mappings++
	return nil
}

func (c *context) Unmap(m *backend.Memory, offset, size int64) error {
	const doing = "unmapping pages"
	c.pages.changing.Lock()
	defer c.pages.changing.Unlock()
	set := c.pages.mapped(m)
	if set == nil {
		return refused(doing, "the memory is not a range that this context reserved")
	}
	for at, end := m.Handle+uintptr(offset), m.Handle+uintptr(offset+size); at < end; {
		k := set[at]
		if k == nil || at+k.size > end {
			return refused(doing, "they are not whole chunks that are mapped")
		}
		var last C.CUmemGenericAllocationHandle
		if k.mappings == 1 {
			last = k.handle
		}
		r := C.unmap_chunk(c.handle, C.CUdeviceptr(at), C.size_t(k.size), last)
		if r.value != 0 {
			k.mappings--
			delete(set, at)
		}
		if r.code != 0 {
			return newError(r)
		}
		at += k.size
	}
	return nil
}

func (d *device) access(allowed bool) (access C.CUmemAccessDesc) {
	access.location = C.CUmemLocation{_type: C.CU_MEM_LOCATION_TYPE_DEVICE, id: d.handle}
	if allowed {
		access.flags = C.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
	}
	return access
}
