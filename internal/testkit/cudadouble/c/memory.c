// Allocations, mapped pages, and who may use them.

typedef struct {
	object object;
	size_t size;
	void *bytes;    // shared, so that every mapping shows them
	int references; // the handle and each mapping
} physical;

enum { PLAIN, PINNED, MAPPING, RESERVATION };
typedef struct {
	uintptr_t start;
	size_t size;
	int kind;
	device *owner;
	uint64_t users; // of a mapping or pinned memory
	physical *backing;
	int registered; // pinned memory that stays its caller's
	uint64_t id;    // of an allocation, and never used again
} region;

// A table is sorted by address.
typedef struct {
	region *all;
	size_t count;
} table;
static table regions, reservations;

// first_past gives the index of the first region that ends after the address.
static size_t first_past(const table *t, uintptr_t address) {
	size_t low = 0, high = t->count;
	while (low < high) {
		const size_t middle = (low + high) / 2;
		if (t->all[middle].start + t->all[middle].size > address) high = middle;
		else low = middle + 1;
	}
	return low;
}

static region *overlapping(const table *t, uintptr_t start, size_t size) {
	const size_t i = first_past(t, start);
	return i < t->count && t->all[i].start < start + size ? &t->all[i] : NULL;
}

static region *starting(const table *t, uintptr_t start, int kind) {
	region *r = overlapping(t, start, 1);
	return r && r->start == start && r->kind == kind ? r : NULL;
}

static void insert(table *t, region r) {
	const size_t i = first_past(t, r.start);
	t->all = realloc(t->all, ++t->count * sizeof r);
	memmove(t->all + i + 1, t->all + i, (t->count - 1 - i) * sizeof r);
	t->all[i] = r;
	r.owner->live++;
}

static void erase(table *t, region *r) {
	r->owner->live--;
	memmove(r, r + 1, (t->all + --t->count - r) * sizeof *r);
}

// reach tells whether a device may use the bytes: only mappings run on into their neighbours.
enum { UNREACHABLE, NEAR, ACROSS };
static int reach(const device *d, uintptr_t start, size_t size) {
	const region *r = overlapping(&regions, start, 1);
	for (; r; r = r->kind == MAPPING ? starting(&regions, r->start + r->size, MAPPING) : NULL) {
		if (r->kind == PLAIN ? r->owner != d && !(d->peers & bit(r->owner)) : !(r->users & bit(d))) break;
		if (start + size <= r->start + r->size) return r->kind == PINNED || r->owner == d ? NEAR : ACROSS;
	}
	return UNREACHABLE;
}

static void *map(uintptr_t at, size_t size, int protection) {
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
	void *start = mmap((void *)at, size, protection, flags, -1, 0);
	return start == MAP_FAILED ? NULL : start;
}

// Large allocations cost nothing until touched. Small ones start as rubbish, since a driver does not clear memory.
enum { LARGE = 1 << 20 };
static int allocate(uintptr_t *start, region r) {
	REQUIRE(r.size, INVALID_VALUE);
	void *bytes = r.size >= LARGE ? map(0, r.size, PROT_READ | PROT_WRITE) : aligned_alloc(512, (r.size + 511) & ~511);
	REQUIRE(bytes, OUT_OF_MEMORY);
	if (r.size < LARGE) memset(bytes, 0xCD, r.size);
	static uint64_t allocations;
	r.id = ++allocations;
	*start = r.start = (uintptr_t)bytes;
	insert(&regions, r);
	return OK;
}

// Work that is still held up when its memory goes faults later.
static int deallocate(device *here, uintptr_t start, int kind) {
	pump();
	region *r = starting(&regions, start, kind);
	REQUIRE(r && !r->registered, INVALID_VALUE);
	REQUIRE(r->owner == here, INVALID_CONTEXT);
	if (kind == PLAIN) here->used -= r->size;
	if (r->size >= LARGE) munmap((void *)start, r->size);
	else free((void *)start);
	erase(&regions, r);
	return here->fault;
}

EXPORT int cuMemAlloc_v2(uintptr_t *start, size_t size) {
	CONTEXT;
	UNSAFE;
	REQUIRE(size <= options.memory - here->used, OUT_OF_MEMORY);
	PASS(allocate(start, (region){.size = size, .kind = PLAIN, .owner = here}));
	here->used += size;
	return OK;
}

EXPORT int cuMemHostAlloc(uintptr_t *start, size_t size, unsigned flags) {
	CONTEXT;
	UNSAFE;
	REQUIRE(size <= 1ull << 36, OUT_OF_MEMORY);
	const uint64_t users = flags & 1 ? ~0ull : bit(here); // portable or not
	return allocate(start, (region){.size = size, .kind = PINNED, .owner = here, .users = users});
}

EXPORT int cuMemHostRegister_v2(uintptr_t start, size_t size, unsigned flags) {
	CONTEXT;
	UNSAFE;
	REQUIRE(start && size, INVALID_VALUE);
	REQUIRE(!overlapping(&regions, start, size), 712); // HOST_MEMORY_ALREADY_REGISTERED
	insert(&regions, (region){start, size, PINNED, here, flags & 1 ? ~0ull : bit(here), .registered = 1});
	return OK;
}

EXPORT int cuMemHostUnregister(uintptr_t start) {
	RELEASE;
	UNSAFE;
	pump();
	region *r = starting(&regions, start, PINNED);
	REQUIRE(r && r->registered, 713); // HOST_MEMORY_NOT_REGISTERED
	erase(&regions, r);
	return here->fault;
}

EXPORT int cuMemHostGetDevicePointer_v2(uintptr_t *address, uintptr_t host, unsigned flags) {
	CONTEXT;
	REQUIRE(flags == 0 && starting(&regions, host, PINNED), INVALID_VALUE);
	*address = host;
	return OK;
}

// It waits for the whole device, and unlike cuCtxSynchronize it spoils no capture from a thread in relaxed mode.
EXPORT int cuMemFree_v2(uintptr_t start) {
	RELEASE;
	UNSAFE;
	await_device(here);
	return deallocate(here, start, PLAIN);
}

EXPORT int cuMemFreeHost(uintptr_t start) { RELEASE; UNSAFE; return deallocate(here, start, PINNED); }

EXPORT int cuPointerGetAttribute(void *answer, int attribute, uintptr_t address) {
	DRIVER;
	const region *r = overlapping(&regions, address, 1);
	REQUIRE(r, INVALID_VALUE);
	const region *range = r->kind == MAPPING ? overlapping(&reservations, address, 1) : r;
	switch (attribute) {
	case 1: return *(device **)answer = r->kind == MAPPING ? NULL : r->owner, OK;
	case 2: return *(unsigned *)answer = r->kind == PINNED ? 1 : 2, OK;
	case 7: return *(uint64_t *)answer = r->id, OK;
	case 9: return *(int *)answer = r->owner->ordinal, OK;
	case 11: return *(uintptr_t *)answer = range->start, OK;
	case 12: return *(size_t *)answer = range->size, OK;
	}
	return INVALID_VALUE;
}

// Of mapped pages it gives one mapping, however many follow it in the reserved range.
EXPORT int cuMemGetAddressRange_v2(uintptr_t *start, size_t *size, uintptr_t address) {
	CONTEXT;
	const region *r = overlapping(&regions, address, 1);
	REQUIRE(r, NOT_FOUND);
	if (start) *start = r->start;
	if (size) *size = r->size;
	return OK;
}

EXPORT int cuMemGetInfo_v2(size_t *unused, size_t *total) {
	CONTEXT;
	*unused = options.memory - here->used, *total = options.memory;
	return OK;
}

typedef struct {
	int type, handle_types, location_type, ordinal;
	uint64_t zero, flags;
} properties;

static int check_properties(const properties *p) {
	REQUIRE(options.pages, NOT_SUPPORTED);
	REQUIRE(p->type == 1 && p->location_type == 1 && !p->zero, INVALID_VALUE);
	return p->ordinal >= 0 && p->ordinal < visible ? OK : INVALID_DEVICE;
}

EXPORT int cuMemGetAllocationGranularity(size_t *granularity, const properties *p, int option) {
	DRIVER;
	REQUIRE(option == 0 || option == 1, INVALID_VALUE);
	*granularity = PAGE;
	return check_properties(p);
}

EXPORT int cuMemAddressReserve(uintptr_t *start, size_t size, size_t alignment, uintptr_t hint, uint64_t flags) {
	CONTEXT;
	REQUIRE(size && size % PAGE == 0 && alignment <= PAGE && !hint && !flags, INVALID_VALUE);
	char *loose = map(0, size + PAGE, PROT_NONE);
	REQUIRE(loose, OUT_OF_MEMORY);
	const size_t head = -(uintptr_t)loose % PAGE;
	if (head) munmap(loose, head);
	munmap(loose + head + size, PAGE - head);
	*start = (uintptr_t)loose + head;
	insert(&reservations, (region){.start = *start, .size = size, .kind = RESERVATION, .owner = here});
	return OK;
}

EXPORT int cuMemAddressFree(uintptr_t start, size_t size) {
	RELEASE;
	region *r = starting(&reservations, start, RESERVATION);
	REQUIRE(r && r->size == size && !overlapping(&regions, start, size), INVALID_VALUE);
	munmap((void *)start, size);
	erase(&reservations, r);
	return OK;
}

EXPORT int cuMemCreate(physical **handle, size_t size, const properties *p, uint64_t flags) {
	CONTEXT;
	PASS(check_properties(p));
	REQUIRE(size && size % PAGE == 0 && !flags, INVALID_VALUE);
	// Stricter than a driver: the memory must be capable of RDMA, as the device offers that, and must have no handle
	// for other processes, since UCX exports a buffer by its first chunk alone.
	REQUIRE(p->handle_types == 0 && p->flags == 1 << 8, INVALID_VALUE);
	REQUIRE(p->ordinal == here->ordinal, INVALID_CONTEXT);
	REQUIRE(size <= options.memory - here->used, OUT_OF_MEMORY);
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(bytes != MAP_FAILED, OUT_OF_MEMORY);
	here->used += size;
	*handle = create(PHYSICAL, here, sizeof **handle);
	(*handle)->size = size, (*handle)->bytes = bytes, (*handle)->references = 1;
	return OK;
}

static void drop(physical *p) {
	if (--p->references) return;
	p->object.device->used -= p->size;
	munmap(p->bytes, p->size);
}

EXPORT int cuMemRelease(physical *p) { RELEASE; OWN(p, PHYSICAL); drop(p); return destroy(p); }

EXPORT int cuMemMap(uintptr_t start, size_t size, size_t offset, physical *p, uint64_t flags) {
	CONTEXT;
	OWN(p, PHYSICAL);
	const region *range = overlapping(&reservations, start, 1);
	REQUIRE(range && start + size <= range->start + range->size && start % PAGE == 0, INVALID_VALUE);
	REQUIRE(size == p->size && !offset && !flags && !overlapping(&regions, start, size), INVALID_VALUE);
	REQUIRE(mremap(p->bytes, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) != MAP_FAILED, OUT_OF_MEMORY);
	p->references++;
	insert(&regions, (region){.start = start, .size = size, .kind = MAPPING, .owner = here, .backing = p});
	return OK;
}

// It does not wait for work, which then faults.
EXPORT int cuMemUnmap(uintptr_t start, size_t size) {
	RELEASE;
	region *r = starting(&regions, start, MAPPING);
	REQUIRE(r && r->size == size, INVALID_VALUE);
	map(start, size, PROT_NONE);
	drop(r->backing);
	erase(&regions, r);
	return OK;
}

typedef struct {
	int location_type, ordinal, flags;
} accessor;

EXPORT int cuMemSetAccess(uintptr_t start, size_t size, const accessor *list, size_t count) {
	CONTEXT;
	const region *range = overlapping(&reservations, start, 1);
	REQUIRE(count && size && range && start + size <= range->start + range->size, INVALID_VALUE);
	REQUIRE(options.pages != PAGES_REFUSED, UNKNOWN);
	region *r;
	for (uintptr_t at = start; at < start + size; at += r->size) {
		REQUIRE(r = starting(&regions, at, MAPPING), INVALID_VALUE);
		for (const accessor *a = list; a < list + count; a++) {
			REQUIRE(a->location_type == 1 && (a->flags == 0 || a->flags == 3), INVALID_VALUE);
			REQUIRE(a->ordinal >= 0 && a->ordinal < visible, INVALID_DEVICE);
			const device *user = &devices[a->ordinal];
			REQUIRE(user == r->owner || options.peers != PEERS_NONE, INVALID_DEVICE);
			REQUIRE(user == r->owner || options.peers != PEERS_NO_PAGES || !a->flags, NOT_SUPPORTED);
			r->users = a->flags ? r->users | bit(user) : r->users & ~bit(user);
		}
	}
	return OK;
}

EXPORT int cuMemGetAccess(uint64_t *flags, const accessor *location, uintptr_t address) {
	CONTEXT;
	const region *r = overlapping(&regions, address, 1);
	REQUIRE(r && r->kind == MAPPING && location->location_type == 1, INVALID_VALUE);
	REQUIRE(location->ordinal >= 0 && location->ordinal < visible, INVALID_DEVICE);
	*flags = r->users & bit(&devices[location->ordinal]) ? 3 : 0;
	return OK;
}
