// Functions that gpuyard never calls, and that the programs under devctl run do.

EXPORT int cuMemAllocHost_v2(uintptr_t *start, size_t size) {
	CONTEXT;
	UNSAFE;
	return allocate(start, (region){.size = size, .kind = PINNED, .owner = here, .users = ~0ull});
}

EXPORT int cuMemAllocPitch_v2(uintptr_t *start, size_t *pitch, size_t width, size_t rows, unsigned element) {
	CONTEXT;
	UNSAFE;
	REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
	*pitch = (width + 511) & ~511;
	REQUIRE(*pitch * rows <= options.memory - here->used, OUT_OF_MEMORY);
	PASS(allocate(start, (region){.size = *pitch * rows, .kind = PLAIN, .owner = here}));
	here->used += *pitch * rows;
	return OK;
}

// It frees at once, so it is only for a stream that has nothing to do.
EXPORT int cuMemFreeAsync(uintptr_t start, stream *s) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(s->done == s->queued, NOT_SUPPORTED);
	return deallocate(here, start, PLAIN);
}

EXPORT int cuDevicePrimaryCtxGetState(int d, unsigned *flags, int *active) {
	DEVICE(d);
	*flags = 0, *active = devices[d].retains > 0;
	return OK;
}

// Of the context's objects, only its allocations and captures go.
EXPORT int cuDevicePrimaryCtxReset_v2(int d) {
	DEVICE(d);
	for (capture *c = captures; c; c = c->next)
		if (c->origin->object.device == &devices[d]) abandon_capture(c->origin);
	for (size_t i = regions.count; i--;)
		if (regions.all[i].owner == &devices[d] && regions.all[i].kind != MAPPING)
			deallocate(&devices[d], regions.all[i].start, regions.all[i].kind);
	devices[d].retains = 0, devices[d].fault = OK;
	return OK;
}

static __typeof__(cuMemAlloc_v2) own_alloc __attribute__((alias("cuMemAlloc_v2")));
static __typeof__(cuMemFree_v2) own_free __attribute__((alias("cuMemFree_v2")));

// It knows a few functions. Like the driver, it gives its own, whatever another library exports under their names.
EXPORT int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	ADMIT(NEED_NOTHING);
	REQUIRE(version >= 3020 && version <= options.version && flags == 0, INVALID_VALUE);
	*function = !strcmp(name, "cuMemAlloc") ? (void *)own_alloc : !strcmp(name, "cuMemFree") ? (void *)own_free : NULL;
	if (status) *status = !*function;
	return OK;
}
