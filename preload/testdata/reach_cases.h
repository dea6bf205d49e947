// The client's cases on how a program reaches the driver, and on its threads, processes and contexts.

static void ten_pairs(CUresult (*take)(CUdeviceptr *, size_t), CUresult (*give)(CUdeviceptr)) {
	for (int i = 0; i < 10; i++) {
		CUdeviceptr start;
		CHECK(take(&start, 8000));
		CHECK(give(start));
	}
}

static void linked_case(void) { ten_pairs(cuMemAlloc_v2, cuMemFree_v2); }

static void dlsym_case(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	ten_pairs(dlsym(driver, "cuMemAlloc_v2"), dlsym(driver, "cuMemFree_v2"));
	SHOW(!dlerror());
	SHOW(!dlsym(driver, "cuNoSuchFunction") && dlerror());
}

static void proc_address_case(void) {
	__typeof__(cuGetProcAddress_v2) *find = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
	void *take, *give;
	CHECK(find("cuMemAlloc", &take, 12000, 0, NULL));
	CHECK(find("cuMemFree", &give, 12000, 0, NULL));
	ten_pairs(take, give);
}

// Each thread would find another's mark if two were ever given one block.
static void *mark_and_check(void *mark) {
	CHECK(cuCtxSetCurrent(context));
	unsigned char *seen = pin(1, 0);
	for (int i = 0; i < 200; i++) {
		const CUdeviceptr start = allocate(4096 << i % 3);
		fill(start, (intptr_t)mark, 4096);
		CHECK(byte_at(start + 4095, seen) != (intptr_t)mark);
		CHECK(cuMemFree_v2(start));
	}
	return NULL;
}

static void threads_case(void) {
	pthread_t threads[4];
	for (intptr_t i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, mark_and_check, (void *)(i + 1)));
	for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL));
}

static void child_case(void) {
	pair(MiB);
	run_child("linked");
}

// The driver refuses the child, and the double does not. Neither may get its parent's kept block.
static void fork_case(void) {
	const CUdeviceptr kept = allocate(8000);
	CHECK(cuMemFree_v2(kept));
	fflush(stdout);
	if (!fork()) {
		CUdeviceptr start;
		SHOW(cuMemAlloc_v2(&start, 8000));
		exit(0);
	}
	int status;
	wait(&status);
	SHOW(status);
	pair(8000);
}

// A block of the first device must not serve the second.
static void devices_case(void) {
	unsigned flags;
	int active;
	pair(MiB);
	CHECK(cuDevicePrimaryCtxGetState(1, &flags, &active));
	SHOW(active);
	open_device(1);
	const CUdeviceptr start = allocate(MiB);
	fill(start, 1, MiB);
	CHECK(cuMemFree_v2(start));
	pair(MiB);
}

// use_both allocates what an earlier context freed, and touches it.
static void use_both(void) {
	for (int i = 0; i < 2; i++) {
		const CUdeviceptr start = allocate(4 * MiB);
		unsigned char *seen = pin(4 * MiB, 0);
		fill(start, 7, 4 * MiB);
		SHOW(byte_at(start, seen));
		CHECK(cuMemFreeHost(seen));
		CHECK(cuMemFree_v2(start));
	}
}

static void created_case(void) {
	use_both();
	for (int i = 0; i < 2; i++) {
		CHECK(cuCtxCreate_v2(&context, 0, 0));
		CHECK(cuStreamCreate(&stream, 1));
		use_both();
		CHECK(cuCtxDestroy_v2(context));
	}
}

static void reset_case(void) {
	use_both();
	const CUdeviceptr lost = allocate(MiB);
	CHECK(cuDevicePrimaryCtxReset_v2(0));
	open_device(0);
	SHOW(cuMemFree_v2(lost));
	use_both();
}

// Only the last release ends the context.
static void release_case(void) {
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	use_both();
	CHECK(cuDevicePrimaryCtxRelease_v2(0));
	use_both();
	CHECK(cuDevicePrimaryCtxRelease_v2(0));
	open_device(0);
	use_both();
}

static void killed_case(void) {
	linked_case();
	puts("ready");
	fflush(stdout);
	pause();
}

// Go programs, and the workers of Python's multiprocessing, end like this.
static void no_exit_case(void) {
	linked_case();
	_exit(0);
}

static void release_at_exit(void) { SHOW(cuDevicePrimaryCtxRelease_v2(1)); }

static void exit_at_signal(int number) { exit(0); }

// A signal's handler calls exit while a free waits, and a context is then released, as CUDA's runtime does at exit.
static void interrupted_case(void) {
	CHECK(cuDevicePrimaryCtxRetain(&(CUcontext){0}, 1));
	uint32_t *gate = pin(4, 2);
	const CUdeviceptr start = allocate(MiB);
	*gate = 0;
	CHECK(cuStreamWaitValue32_v2(stream, (CUdeviceptr)gate, 1, 0));
	atexit(release_at_exit);
	signal(SIGALRM, exit_at_signal);
	ualarm(200000, 0);
	SHOW(cuMemFree_v2(start));
}

static void *free_behind_gate(void *start) {
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuMemFree_v2((CUdeviceptr)start));
	return NULL;
}

// A release that is not the last does not wait for another thread's free, which here ends only after the release.
// A slow thread can only make the case pass.
static void shared_release_case(void) {
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	volatile uint32_t *gate = pin(4, 2);
	const CUdeviceptr start = allocate(MiB);
	*gate = 0;
	CHECK(cuStreamWaitValue32_v2(stream, (CUdeviceptr)gate, 1, 0));
	pthread_t freeing;
	CHECK(pthread_create(&freeing, NULL, free_behind_gate, (void *)start));
	usleep(100000);
	alarm(30);
	SHOW(cuDevicePrimaryCtxRelease_v2(0));
	*gate = 1;
	CHECK(pthread_join(freeing, NULL));
	pair(MiB);
}
