// The client's cases on what a program can see of its memory.

static void sizes_case(void) {
	pair(6 * MiB - 100);
	const CUdeviceptr start = allocate(5 * MiB);
	CUdeviceptr base;
	size_t size;
	CHECK(cuMemGetAddressRange_v2(&base, &size, start + MiB));
	SHOW(base == start);
	SHOW(size);
	CHECK(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, start));
	SHOW(size);
	CHECK(cuMemFree_v2(start));
	// The block is too small for the first, and would waste a page on the second.
	fill(allocate(6 * MiB), 1, 6 * MiB);
	allocate(4 * MiB);
}

static void ask_about(CUdeviceptr address) {
	SHOW(cuMemGetAddressRange_v2(NULL, &(size_t){0}, address));
	SHOW(cuPointerGetAttribute(&(size_t){0}, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address));
	SHOW(cuMemHostUnregister((void *)address));
	if (!cuPointerGetAttributes) return;
	SHOW(cuMemHostGetFlags(&(unsigned){0}, (void *)address));
	SHOW(cuMemHostGetDevicePointer_v2(&(CUdeviceptr){0}, (void *)address, 0));
	// These are the kind of memory, its two pointers, its device and its size.
	CUpointer_attribute attributes[] = {2, 3, 4, 9, 12};
	for (int i = 0; i < 5; i++) {
		uint64_t answer = 0;
		SHOW(cuPointerGetAttributes(1, &attributes[i], &(void *){&answer}, address));
		SHOW(answer == address ? -1 : answer);
	}
}

// The part of a reused block that was not asked for belongs to no allocation.
static void surplus_case(void) {
	const size_t size = 5 * MiB;
	pair(6 * MiB);
	CHECK(cuMemFreeHost(pin(6 * MiB, 0)));
	const CUdeviceptr starts[] = {allocate(size), (CUdeviceptr)pin(size, 0)};
	for (int i = 0; i < 2; i++) {
		ask_about(starts[i] + size - 1);
		if (cuPointerGetAttributes) ask_about(starts[i] + size); // on the double, the next allocation may start there
	}
	// Either way, the first block does not reach past its size.
	CUdeviceptr base = 0;
	cuMemGetAddressRange_v2(&base, &(size_t){0}, starts[0] + size);
	SHOW(base == starts[0]);
}

// What an array has outgrown is not kept. A loop that only looks like that at first is served from its third round.
static void grow_case(void) {
	CUdeviceptr array = allocate(20 * MiB);
	for (size_t size = 22 * MiB; size <= 40 * MiB; size += 2 * MiB) {
		const CUdeviceptr larger = allocate(size);
		CHECK(cuMemFree_v2(array));
		array = larger;
	}
	for (int round = 0; round < 10; round++) {
		const CUdeviceptr first = allocate(4 * MiB), second = allocate(6 * MiB);
		CHECK(cuMemFree_v2(first));
		CHECK(cuMemFree_v2(second));
	}
}

// Only a request with the same flags is served.
static void pinned_case(void) {
	for (unsigned i = 0; i < 4; i++) CHECK(cuMemFreeHost(pin(MiB, i % 2)));
	for (int i = 0; i < 2; i++) {
		void *start;
		CHECK(cuMemAllocHost_v2(&start, MiB));
		CHECK(cuMemFreeHost(start));
	}
}

static void *open_gate_later(void *gate) {
	usleep(50000);
	*(volatile uint32_t *)gate = 1;
	return NULL;
}

// The work behind a gate has run by the time that a free returns. A slow thread can only make the case pass.
static void wait_case(void) {
	for (int round = 0; round < 4; round++) {
		volatile uint32_t *words = pin(8, 2);
		words[0] = words[1] = 0;
		const CUdeviceptr source = allocate(4), on_device = allocate(4 * MiB);
		void *on_host = pin(4 * MiB, 0);
		fill(source, 1, 4);
		CHECK(cuStreamWaitValue32_v2(stream, (CUdeviceptr)words, 1, 0));
		CHECK(cuMemcpyAsync((CUdeviceptr)&words[1], source, 4, stream));
		pthread_t opener;
		CHECK(pthread_create(&opener, NULL, open_gate_later, (void *)words));
		CHECK(round % 2 ? cuMemFreeHost(on_host) : cuMemFree_v2(on_device));
		SHOW(words[1]);
		CHECK(pthread_join(opener, NULL));
	}
}

static void misuse_case(void) {
	CUdeviceptr start = allocate(4 * MiB);
	unsigned type;
	SHOW(cuMemFree_v2(start + 512));
	SHOW(cuMemFreeHost((void *)start));
	SHOW(cuMemFree_v2(start));
	SHOW(cuMemFree_v2(start));
	CHECK(cuMemFree_v2(start = allocate(4 * MiB)));
	SHOW(cuPointerGetAttribute(&type, 2, start));
	CHECK(cuMemFree_v2(start = allocate(4 * MiB)));
	SHOW(cuMemFreeAsync(start, stream));
	SHOW(cuMemFreeAsync(start = allocate(4 * MiB), stream));
	CHECK(cuStreamSynchronize(stream));
	SHOW(cuMemFree_v2(start));
	void *pinned = pin(4 * MiB, 0);
	SHOW(cuMemFreeHost(pinned));
	SHOW(cuMemFreeHost(pinned));
	CHECK(cuMemFreeHost(pinned = pin(4 * MiB, 0)));
	SHOW(cuMemHostUnregister(pinned));
	SHOW(cuMemAlloc_v2(&start, 0));
	SHOW(cuMemAlloc_v2(&start, SIZE_MAX / 2));
	SHOW(cuMemAlloc_v2(&start, SIZE_MAX));
}

static void identity_case(void) {
	unsigned long long ids[2];
	for (int i = 0; i < 2; i++) {
		const CUdeviceptr start = allocate(4 * MiB);
		CHECK(cuPointerGetAttribute(&ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID, start + 100));
		CHECK(cuMemFree_v2(start));
	}
	SHOW(ids[0] == ids[1]);
}

// The driver happens to give zeros in allocations this large.
static void zero_case(void) {
	unsigned char *seen = pin(1, 0);
	for (int i = 0; i < 2; i++) {
		const CUdeviceptr start = allocate(8 * MiB);
		unsigned char *pinned = pin(8 * MiB, 0);
		SHOW(byte_at(start + 8 * MiB - 1, seen));
		SHOW(pinned[8 * MiB - 1]);
		fill(start, 255, 8 * MiB);
		memset(pinned, 255, 8 * MiB);
		CHECK(cuMemFree_v2(start));
		CHECK(cuMemFreeHost(pinned));
	}
}

// The cases from here on need the card to themselves.

static void info_case(void) {
	const size_t before = unused_memory();
	pair(64 * MiB);
	SHOW(before - unused_memory());
	pair(64 * MiB);
}

// It frees ever larger blocks, none of which can serve the next.
static void bound_case(void) {
	for (size_t size = 2 * MiB; size <= 40 * MiB; size += 2 * MiB) pair(size);
}

static void many_case(void) {
	static CUdeviceptr starts[5000];
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 5000; i++) starts[i] = allocate(512);
		for (int i = 0; i < 5000; i++) CHECK(cuMemFree_v2(starts[i]));
	}
}

// On the double each process has a card's whole memory, so there it is the last request that runs out.
static void take_all_case(void) {
	size_t unused, total;
	CUdeviceptr start;
	CHECK(cuMemGetInfo_v2(&unused, &total));
	SHOW(unused > total / 10 * 9);
	pair(total / 10 * 9);
	SHOW(cuMemAlloc_v2(&start, total + 1));
}

static void full_case(void) {
	const size_t unused = unused_memory();
	pair(unused / 6);
	SHOW(unused_memory() > unused / 100 * 99);
	take_all_case();
	pair(unused / 6);
	CUdeviceptr start;
	size_t pitch;
	SHOW(cuMemAllocPitch_v2(&start, &pitch, MiB, unused / 100 * 95 / MiB, 4));
}

// The child takes nearly all of the card, for which this process must give back its block.
static void neighbour_case(void) {
	const size_t size = unused_memory() / 6;
	pair(size);
	run_child("take_all");
	pair(size);
}

// It keeps a block, and stops as a job does at Ctrl-Z.
static void stopped_case(void) {
	pair(64 * MiB);
	raise(SIGSTOP);
}

static size_t taken_memory(void) {
	size_t unused, total;
	CHECK(cuMemGetInfo_v2(&unused, &total));
	return total - unused;
}

// On the double it holds some of the card, and sees what its neighbours keep as that much less taken.
static void ask_case(void) {
	allocate(256 * MiB);
	for (int i = 0; i < 3; i++) {
		SHOW(taken_memory() / MiB);
		SHOW(cuMemAlloc_v2(&(CUdeviceptr){0}, 2048 * MiB));
	}
}
