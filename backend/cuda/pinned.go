//go:build cgo && linux

package cuda

// Most of the time that cuMemHostAlloc takes goes on one thread clearing small pages. So a large allocation is made of
// huge pages, which several threads have the system clear, and is only then registered with the driver.

/*
#include <pthread.h>
#include <sys/mman.h>

#include "call.h"

enum { SMALL_PAGE = 4 << 10, HUGE_PAGE = 2 << 20, MOST_TOUCHERS = 8 };

// untouched is a mapping whose huge pages the touchers claim in turn.
typedef struct {
	char *start;
	size_t size, next;
} untouched;

static void *touch(void *mapping) {
	untouched *m = mapping;
	for (size_t at; (at = __atomic_fetch_add(&m->next, HUGE_PAGE, __ATOMIC_RELAXED)) < m->size;)
		for (size_t i = at; i < at + HUGE_PAGE && i < m->size; i += SMALL_PAGE) m->start[i] = 0;
	return NULL;
}

// map_and_touch gives NULL if the system refuses. A page lies on the NUMA node that its first toucher's memory policy
// picks, and the threads inherit the caller's.
static void *map_and_touch(size_t size, int touchers) {
	untouched m = {mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size};
	if (m.start == MAP_FAILED) return NULL;
	madvise(m.start, size, MADV_HUGEPAGE); // without huge pages this is only slower
	madvise(m.start, size, MADV_DONTFORK); // a fork must not make copies of pages that the card writes to
	pthread_t threads[MOST_TOUCHERS];
	int started = 0;
	while (started + 1 < touchers && pthread_create(&threads[started], NULL, touch, &m) == 0) started++;
	touch(&m);
	while (started > 0) pthread_join(threads[--started], NULL);
	return m.start;
}

static result register_pinned(uintptr_t context, void *host, size_t size) {
	ENTER(context);
	(void)TRY(cuMemHostRegister_v2, host, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
	return r;
}

static result unregister_pinned(uintptr_t context, void *host) {
	ENTER(context);
	(void)TRY(cuMemHostUnregister, host);
	return r;
}

static result alloc_pinned(uintptr_t context, size_t size, void **host) {
	ENTER(context);
	CUdeviceptr address = 0;
	if (!TRY(cuMemHostAlloc, host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) return r;
	if (!TRY(cuMemHostGetDevicePointer_v2, &address, *host, 0)) ALWAYS(cuMemFreeHost, *host);
	r.value = address;
	return r;
}

static result free_pinned(uintptr_t context, void *host) {
	ENTER(context);
	(void)TRY(cuMemFreeHost, host);
	return r;
}
*/
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

// leastRegistered is the smallest allocation that repays starting threads.
const leastRegistered = 4 * C.HUGE_PAGE

func (c *context) AllocPinned(size int64) (*backend.Memory, error) {
	if size >= leastRegistered && c.device.sharesRegisteredAddresses {
		if m := c.register(size); m != nil {
			return m, nil
		}
	}
	var host unsafe.Pointer
	r := C.alloc_pinned(c.handle, C.size_t(size), &host)
	if err := checkAllocation(r); err != nil {
		return nil, err
	}
	return &backend.Memory{Handle: uintptr(r.value), Pointer: host, Size: size, Pinned: true}, nil
}

// register gives nil if the system or the driver refuses. The driver's own allocation may still succeed then, and if it
// does not, its error says why.
func (c *context) register(size int64) *backend.Memory {
	touchers := min(C.MOST_TOUCHERS, int64(runtime.NumCPU()), size/C.HUGE_PAGE)
	host := C.map_and_touch(C.size_t(size), C.int(touchers))
	if host == nil {
		return nil
	}
	if check(C.register_pinned(c.handle, host, C.size_t(size))) != nil {
		C.munmap(host, C.size_t(size))
		return nil
	}
	m := &backend.Memory{Handle: uintptr(host), Pointer: host, Size: size, Pinned: true}
	c.registered.Store(m, nil)
	return m
}

func (c *context) freePinned(m *backend.Memory) error {
	if _, registered := c.registered.LoadAndDelete(m); !registered {
		return check(C.free_pinned(c.handle, m.Pointer))
	}
	// Unregistering fails once the context is lost. The driver then keeps its own hold on the pages.
	defer C.munmap(m.Pointer, C.size_t(m.Size))
	return check(C.unregister_pinned(c.handle, m.Pointer))
}
