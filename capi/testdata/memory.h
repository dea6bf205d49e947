// Opening, queues and memory, on every backend.

SCENARIO(opens_are_counted) {
	EXPECT(*gpuyard_last_error() == 0);
	every_call_fails(GPUYARD_ERROR_NOT_OPEN);
	FAILS(gpuyard_open("/no/such.yaml"), CONFIG, "/no/such.yaml");
	setenv("GPUYARD_POOL_MAX", "plenty", 1);
	FAILS(gpuyard_open(NULL), CONFIG, "GPUYARD_POOL_MAX");
	unsetenv("GPUYARD_POOL_MAX");

	FILE *file = fopen("limit.yaml", "w");
	EXPECT(file && fputs("pool: {max: 32MiB}\n", file) >= 0 && fclose(file) == 0);
	OK(gpuyard_open("limit.yaml"));
	OK(gpuyard_open("./limit.yaml"));
	FAILS(gpuyard_open("/dev/null"), CONFIG, "open already");
	start();
	void *memory = take(MIB, compute);
	OK(gpuyard_close());
	OK(gpuyard_close());
	EXPECT(gpuyard_device_count() == 2 && ask(GPUYARD_LIMIT_BYTES) <= 32 * MIB && ask(GPUYARD_LIVE_BYTES) == MIB);
	FAILS(gpuyard_close(), LEAK, "1 MiB");
	every_call_fails(GPUYARD_ERROR_NOT_OPEN);

	start();
	FAILS(gpuyard_free(0, memory, compute), UNKNOWN_MEMORY, "not allocated");
	OK(gpuyard_close());

	setenv("GPUYARD_QUEUES", "[]", 1);
	OK(gpuyard_open(NULL));
	OK(gpuyard_context(0, &context));
	EXPECT(context || backend == GPUYARD_BACKEND_HOST);
	OK(gpuyard_close());
}

SCENARIO(bad_arguments_are_refused) {
	setenv("GPUYARD_POOL_MAX", "64MiB", 1);
	start();
	void *memory = take(1000, compute), *result;
	FAILS(gpuyard_context(0, NULL), INVALID, "context");
	FAILS(gpuyard_queue(0, "compute", NULL), INVALID, "queue");
	FAILS(gpuyard_alloc(0, 1, compute, NULL), INVALID, "memory");
	FAILS(gpuyard_query(0, GPUYARD_BACKEND, NULL), INVALID, "value");
	FAILS(gpuyard_query(0, GPUYARD_BACKEND + GPUYARD_PINNED, &(int64_t){0}), INVALID, "101");
	FAILS(gpuyard_queue(0, NULL, &result), INVALID, "compute");
	FAILS(gpuyard_queue(0, "%s%n", &result), INVALID, "%s%n");
	FAILS(gpuyard_alloc(-1, 1, compute, &result), INVALID, "no device -1");
	FAILS(gpuyard_free(2, memory, compute), INVALID, "no device 2");
	FAILS(gpuyard_alloc(0, 65 * MIB, compute, &result), OUT_OF_MEMORY, "pool.max");
	FAILS(gpuyard_alloc(0, SIZE_MAX, compute, &result), OUT_OF_MEMORY, "memory");
	EXPECT(take(0, compute) == NULL);
	OK(gpuyard_free(0, NULL, compute));

	void *second;
	OK(gpuyard_queue(1, "compute", &second));
	FAILS(gpuyard_free(1, memory, second), UNKNOWN_MEMORY, "device 1");
	void *zeros = calloc(1, 4096), *junk = memset(malloc(4096), 'A', 4096);
	void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *wrong[] = {(void *)0x1234, (void *)-8, unreadable, zeros, junk, (char *)memory + 1};
	for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
		FAILS(gpuyard_free(0, wrong[i], compute), UNKNOWN_MEMORY, "not allocated");
		FAILS(gpuyard_used_on(0, wrong[i], compute), UNKNOWN_MEMORY, "not allocated");
		FAILS(gpuyard_alloc(0, 1, wrong[i], &result), INVALID, "");
		FAILS(gpuyard_free(0, memory, wrong[i]), INVALID, "");
		OK(gpuyard_forget_queue(0, wrong[i]));
	}
	if (backend != GPUYARD_BACKEND_HOST) {
		void *foreign = new_queue(other_context(context));
		FAILS(gpuyard_alloc(0, 1, foreign, &result), INVALID, "another context");
		if (!ON_CUDA) {
			FAILS(gpuyard_used_on(0, memory, foreign), INVALID, "another context");
			FAILS(gpuyard_alloc(0, 1, NULL, &result), INVALID, "not a");
		}
	}
	OK(gpuyard_free(0, memory, compute));
	FAILS(gpuyard_free(0, memory, compute), UNKNOWN_MEMORY, "freed");
	FAILS(gpuyard_used_on(0, memory, compute), UNKNOWN_MEMORY, "freed");
	OK(gpuyard_close());
}

static void *open_and_churn(void *number) {
	EXPECT(*gpuyard_last_error() == 0);
	void *ours;
	OK(gpuyard_open(NULL));
	OK(gpuyard_context(0, &ours));
	EXPECT(ours == context);
	char words[32];
	sprintf(words, "no device %d,", 100 + (int)(intptr_t)number);
	FAILS(gpuyard_trim(100 + (int)(intptr_t)number), INVALID, words);

	void *queue = new_queue(ours);
	churn((unsigned)(intptr_t)number, 3000, queue);
	if (queue) OK(gpuyard_forget_queue(0, queue));
	destroy_queue(queue);
	EXPECT(strstr(gpuyard_last_error(), words));
	OK(gpuyard_close());
	return NULL;
}

SCENARIO(threads_share_one_context) {
	start();
	on_threads(open_and_churn, NULL);
	free_slots();
	EXPECT(ask(GPUYARD_CONTEXTS_CREATED) == 1 && ask(GPUYARD_BUFFERS) == 0);
	EXPECT(ask(GPUYARD_ALLOCATIONS) == THREADS * 3000);
	OK(gpuyard_trim(0));
	EXPECT(ask(GPUYARD_RESERVED_BYTES) == 0 && ask(GPUYARD_PEAK_RESERVED_BYTES) >= ask(GPUYARD_PEAK_LIVE_BYTES));
	OK(gpuyard_close());
}

static void *churn_until_closed(void *number) { return churn((unsigned)(intptr_t)number, 1 << 30, compute), NULL; }

static void close_soon(void) {
	while (ask(GPUYARD_ALLOCATIONS) < 5000) usleep(20000);
	FAILS(gpuyard_close(), LEAK, "leaked");
}

SCENARIO(close_may_race) {
	start();
	on_threads(churn_until_closed, close_soon);
}

SCENARIO(handles_and_addresses_are_as_the_driver_gives_them) {
	start();
	void *handle;
	OK(gpuyard_device_handle(0, &handle));
	EXPECT(handle == (ON_CUDA ? (void *)ask(GPUYARD_ORDINAL) : context ? device_of(context) : NULL));
	for (int cached = 0; cached < 2 && ON_CUDA; cached++) {
		if (cached) heat_up(compute);
		void *memory[64];
		for (int i = 0; i < 64; i++) EXPECT((uintptr_t)(memory[i] = take(1 + 100 * i, compute)) % 512 == 0);
		for (int i = 0; i < 64; i++) OK(gpuyard_free(0, memory[i], compute));
	}
	OK(gpuyard_close());
}

SCENARIO(one_queue_costs_no_driver_call) {
	start();
	void *queue = new_queue(context);
	int64_t calls = 0;
	for (int i = 0; i < 1000; i++) {
		if (i == 1) calls = ask(GPUYARD_DRIVER_CALLS);
		void *a = take(MIB, queue), *b = take(1000, queue);
		OK(gpuyard_used_on(0, a, queue));
		OK(gpuyard_free(0, a, queue));
		OK(gpuyard_free(0, b, queue));
	}
	// On OpenCL, an allocation may ask the backend for its cl_mem.
	EXPECT(ask(GPUYARD_DRIVER_CALLS) - calls <= (backend == GPUYARD_BACKEND_OPENCL ? 2 * 999 : 0));
	OK(gpuyard_close());
}

typedef enum { BY_USED_ON, BY_FREE, BY_ALLOC, NOT_NAMED } naming;

// read_of_reused_memory has a reader held back while its memory is freed, allocated again and overwritten. The pool
// has no room for a second buffer. It tells whether the reader saw the first owner's bytes.
static int read_of_reused_memory(naming named) {
	enum { BYTES = 6 * MIB };
	void *writer = new_queue(context), *reader = new_queue(context);
	unsigned char *seen = take_pinned(BYTES, reader);
	void *memory = take(BYTES, named == BY_ALLOC ? reader : writer);
	if (named == BY_USED_ON) OK(gpuyard_used_on(0, memory, reader));
	fill(writer, memory, 1, BYTES);
	finish(writer);

	void *gate = hold(context, reader);
	download(reader, seen, memory, BYTES);
	const int64_t waits = ask(GPUYARD_POOL_WAITS);
	OK(gpuyard_free(0, memory, named == BY_FREE ? reader : writer));
	memory = take(BYTES, writer);
	fill(writer, memory, 2, BYTES);
	if (ask(GPUYARD_POOL_WAITS) == waits) finish(writer);
	else usleep(50000); // for a wait that was counted and not made to show
	let_go(gate);
	finish(reader);
	finish(writer);
	const int intact = all_are(seen, BYTES, 1);
	EXPECT(intact || all_are(seen, BYTES, 2));
	OK(gpuyard_free(0, memory, writer));
	OK(gpuyard_free(0, seen, reader));
	OK(gpuyard_trim(0));
	return intact;
}

SCENARIO(a_reader_on_a_second_queue_is_safe) {
	start_with_room_for(8);
	EXPECT(read_of_reused_memory(BY_USED_ON));
	EXPECT(read_of_reused_memory(BY_FREE));
	EXPECT(read_of_reused_memory(BY_ALLOC));
	EXPECT(!read_of_reused_memory(NOT_NAMED));
	OK(gpuyard_close());
}

SCENARIO(the_cache_changes_no_result) {
	setenv("GPUYARD_POOL_MAX", "256MiB", 1);
	start();
	void *queue = new_queue(context), *other = new_queue(context), *result;
	const size_t limit = (size_t)ask(GPUYARD_LIMIT_BYTES);
	EXPECT(!rounds_sizes(queue));
	do heat_up(queue);
	while (!rounds_sizes(queue));

	heat_up(queue);
	void *memory = take(5000, queue);
	OK(gpuyard_free(0, memory, queue));
	FAILS(gpuyard_free(0, memory, queue), UNKNOWN_MEMORY, "freed");
	FAILS(gpuyard_free(0, memory, other), UNKNOWN_MEMORY, "freed");
	FAILS(gpuyard_used_on(0, memory, other), UNKNOWN_MEMORY, "freed");
	OK(gpuyard_free(0, take(5000, queue), other));
	FAILS(gpuyard_free(0, memory, queue), UNKNOWN_MEMORY, "freed");
	if (fork() == 0) _exit(gpuyard_alloc(0, 256, queue, &result) != GPUYARD_ERROR_FORKED);
	int status;
	EXPECT(wait(&status) > 0 && status == 0);
	OK(gpuyard_free(0, take(limit, queue), queue)); // it fits only if no block is left in the cache
	OK(gpuyard_trim(0));

	const int64_t before = ask(GPUYARD_ALLOCATIONS);
	for (int i = 0; i < 50000; i++) OK(gpuyard_free(0, take(1 + i % 3000, queue), queue));
	EXPECT(ask(GPUYARD_ALLOCATIONS) == before + 50000 && ask(GPUYARD_LIVE_BYTES) == 0);

	if (backend != GPUYARD_BACKEND_HOST) {
		// The block's second owner writes on another queue while the first owner's read is still held back.
		OK(gpuyard_trim(0)); // so that the pool itself knows of no earlier owner
		unsigned char *seen = take_pinned(5000, queue);
		heat_up(queue);
		memory = take(5000, queue);
		fill(queue, memory, 1, 5000);
		finish(queue);
		void *gate = hold(context, queue);
		download(queue, seen, memory, 5000);
		OK(gpuyard_free(0, memory, queue));
		memory = take(5000, queue);
		OK(gpuyard_used_on(0, memory, other));
		fill(other, memory, 2, 5000);
		usleep(50000);
		let_go(gate);
		finish(queue);
		finish(other);
		EXPECT(all_are(seen, 5000, 1));
		OK(gpuyard_free(0, memory, queue));
		OK(gpuyard_free(0, seen, queue));
	}
	heat_up(queue);
	OK(gpuyard_close());
	FAILS(gpuyard_alloc(0, 256, queue, &result), NOT_OPEN, "not open");
}

static void *let_go_soon(void *gate) { return usleep(50000), let_go(gate), NULL; }

SCENARIO(the_host_never_gets_busy_pinned_memory) {
	enum { BYTES = 6 * MIB };
	setenv("GPUYARD_PINNED_MAX", "8MiB", 1);
	start();
	void *queue = new_queue(context), *memory = take(BYTES, queue);
	unsigned char *first = take_pinned(BYTES, queue);
	fill(queue, memory, 1, BYTES);
	pthread_t opener;
	pthread_create(&opener, NULL, let_go_soon, hold(context, queue));
	download(queue, first, memory, BYTES);
	OK(gpuyard_free(0, first, queue));
	unsigned char *second = memset(take_pinned(BYTES, queue), 2, BYTES);
	pthread_join(opener, NULL);
	finish(queue);
	EXPECT(all_are(second, BYTES, 2) && ask(GPUYARD_PINNED + GPUYARD_LIVE_BYTES) == BYTES);
	OK(gpuyard_free(0, second, queue));
	OK(gpuyard_free(0, memory, queue));
	OK(gpuyard_close());
}

// work_at_random frees and allocates with work in flight on two queues, and checks what that work reads.
static void *work_at_random(void *number) {
	enum { BUFFERS = 8, READS = 16, LARGEST = 256 << 10 };
	struct { void *memory, *queue; size_t bytes; unsigned char value; } held[BUFFERS] = {0}, read[READS];
	unsigned seed = (unsigned)(intptr_t)number + (unsigned)getpid();
	void *queues[] = {new_queue(context), new_queue(context)};
	unsigned char *seen = take_pinned(READS * LARGEST, queues[0]);
	const int rounds = getenv("ROUNDS") ? atoi(getenv("ROUNDS")) : 30;
	for (int round = 0; round < rounds; round++) {
		for (int reads = 0; reads < READS;) {
			__auto_type b = &held[rand_r(&seed) % BUFFERS];
			if (b->memory && rand_r(&seed) % 2) {
				download(b->queue, seen + reads * LARGEST, b->memory, b->bytes);
				read[reads++] = *b;
			}
			OK(gpuyard_free(0, b->memory, b->queue));
			b->queue = queues[rand_r(&seed) % 2];
			b->bytes = 1 + rand_r(&seed) % (LARGEST >> rand_r(&seed) % 6);
			b->memory = take(b->bytes, b->queue);
			fill(b->queue, b->memory, b->value = (unsigned char)rand_r(&seed), b->bytes);
		}
		for (int i = 0; i < 2; i++) finish(queues[i]);
		for (int i = 0; i < READS; i++) EXPECT(all_are(seen + i * LARGEST, read[i].bytes, read[i].value));
	}
	for (int i = 0; i < BUFFERS; i++) OK(gpuyard_free(0, held[i].memory, held[i].queue));
	OK(gpuyard_free(0, seen, queues[0]));
	return NULL;
}

SCENARIO(random_work_reads_the_right_bytes) {
	start();
	on_threads(work_at_random, NULL);
	OK(gpuyard_close());
}

SCENARIO(queues_come_and_go) {
	start();
	void *kept = NULL;
	for (int i = 0; i < 1100; i++) {
		void *queue = new_queue(context), *memory = take(MIB, queue);
		if (kept) OK(gpuyard_free(0, kept, queue));
		fill(queue, kept = memory, 1, 4096);
		OK(gpuyard_forget_queue(0, queue));
		destroy_queue(queue);
	}
	void *last = new_queue(context);
	OK(gpuyard_free(0, kept, last));
	destroy_queue(last);
	OK(gpuyard_close());
}

SCENARIO(debug_finds_an_overrun) {
	setenv("GPUYARD_DEBUG", "true", 1);
	start();
	unsigned char *pinned = take_pinned(1000, compute);
	pinned[1000] = 0;
	FAILS(gpuyard_free(0, pinned, compute), OVERRUN, "byte 1000");
	if (backend != GPUYARD_BACKEND_HOST) {
		void *queue = new_queue(context), *memory = take(1000, queue);
		fill(queue, memory, 0, 1000);
		OK(gpuyard_free(0, memory, queue));
	}
	OK(gpuyard_close());
}
