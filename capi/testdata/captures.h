// The program captures its own CUDA graphs, in CUDA's default mode, which forbids the most.

static void begin_capture(void *queue) { MUST(cuStreamBeginCapture_v2, W(queue), 0); }

// end_capture fails if anything has spoilt the capture.
static void *end_capture(void *queue) {
	void *graph;
	MUST(cuStreamEndCapture, W(queue), W(&graph));
	return graph;
}

static void *instantiate(void *graph) {
	void *executable;
	MUST(cuGraphInstantiateWithFlags, W(&executable), W(graph), 0);
	MUST(cuGraphDestroy, W(graph));
	return executable;
}

typedef enum { BOTH_INSIDE, FREED_INSIDE, ALLOCATED_INSIDE, NAMED_INSIDE, FREED_ON_ANOTHER, WAYS } capturing;

// graph_that_writes_freed_memory captures a stream, which gpuyard is told of as named.
static void *graph_that_writes_freed_memory(capturing way, void *stream, void *named, size_t bytes) {
	void *other = new_queue(context), *memory = NULL;
	if (way != BOTH_INSIDE && way != ALLOCATED_INSIDE) memory = take(bytes, way == NAMED_INSIDE ? other : named);
	begin_capture(stream);
	if (!memory) memory = take(bytes, named);
	if (way == NAMED_INSIDE) OK(gpuyard_used_on(0, memory, named));
	fill(stream, memory, 99, bytes);
	if (way == BOTH_INSIDE || way == FREED_INSIDE) OK(gpuyard_free(0, memory, named));
	if (way == FREED_ON_ANOTHER) OK(gpuyard_free(0, memory, other));
	void *executable = instantiate(end_capture(stream));
	if (way == ALLOCATED_INSIDE || way == NAMED_INSIDE) OK(gpuyard_free(0, memory, named));
	FAILS(gpuyard_free(0, memory, named), UNKNOWN_MEMORY, "freed");
	OK(gpuyard_forget_queue(0, other));
	destroy_queue(other);
	return executable;
}

static void expect_graph_to_keep_its_memory(capturing way, void *stream, void *named, int cached) {
	enum { BYTES = 4096, FIELDS = 4 };
	unsigned char *seen = take_pinned(BYTES, named);
	if (cached) heat_up(named);
	OK(gpuyard_free(0, take(BYTES, named), named));
	void *executable = graph_that_writes_freed_memory(way, stream, named, BYTES), *fields[FIELDS];
	for (int i = 0; i < FIELDS; i++) fill(stream, fields[i] = take(BYTES, named), 7, BYTES);
	MUST(cuGraphLaunch, W(executable), W(stream));
	for (int i = 0; i < FIELDS; i++) {
		download(stream, seen, fields[i], BYTES);
		finish(stream);
		EXPECT(all_are(seen, BYTES, 7));
		OK(gpuyard_free(0, fields[i], named));
	}
	OK(gpuyard_free(0, seen, named));
	OK(gpuyard_trim(0));
	EXPECT(ask(GPUYARD_LIVE_BYTES) == 0 && ask(GPUYARD_RESERVED_BYTES) != 0);

	MUST(cuGraphExecDestroy, W(executable));
	for (; ask(GPUYARD_RESERVED_BYTES) != 0; usleep(1000)) OK(gpuyard_trim(0)); // the driver tells in its own time
}

SCENARIO(a_graph_keeps_its_memory_until_it_is_destroyed) {
	start_with_room_for(64);
	for (capturing way = 0; way < WAYS; way++) {
		for (int cached = 0; cached < 2; cached++) {
			expect_graph_to_keep_its_memory(way, compute, compute, cached);
			expect_graph_to_keep_its_memory(way, OWN, cached ? OWN : NULL, cached);
		}
	}
	graph_that_writes_freed_memory(BOTH_INSIDE, compute, compute, MIB);
	OK(gpuyard_close()); // that memory was freed, and so is no leak
}

// A graph may be launched on any stream, so it must not get memory that its own stream's earlier work still uses.
SCENARIO(a_graph_gets_idle_memory) {
	start_with_room_for(64);
	void *before = take(MIB, compute), *pinned_before = take_pinned(MIB, compute), *gate = hold(context, compute);
	OK(gpuyard_free(0, before, compute));
	OK(gpuyard_free(0, pinned_before, compute));
	begin_capture(compute);
	void *memory = take(MIB, compute), *pinned = take_pinned(MIB, compute);
	EXPECT(memory != before && pinned != pinned_before);
	end_capture(compute);
	let_go(gate);
	OK(gpuyard_free(0, memory, compute));
	OK(gpuyard_free(0, pinned, compute));
	OK(gpuyard_close());
}

// The pool polls, and would have one stream wait for another, while either of them or a third is being captured.
SCENARIO(a_miss_spoils_no_capture) {
	enum { BYTES = 6 * MIB };
	start_with_room_for(16);
	void *reader = new_queue(context), *writer = new_queue(context), *unseen = new_queue(context), *result;
	void *const captured[] = {reader, writer, unseen};
	unsigned char *seen = take_pinned(BYTES, reader);
	for (int i = 0; i < 3; i++) {
		void *first = take(BYTES, reader);
		fill(reader, first, 1, BYTES);
		finish(reader);
		void *gate = hold(context, reader);
		download(reader, seen, first, BYTES);
		OK(gpuyard_free(0, first, reader));

		begin_capture(captured[i]);
		void *second = take(BYTES, writer);
		EXPECT(second != first);
		if (captured[i] == unseen) result = take(BYTES, writer);
		else FAILS(gpuyard_alloc(0, BYTES, writer, &result), OUT_OF_MEMORY, "captur");
		MUST(cuGraphDestroy, W(end_capture(captured[i])));

		if (!result) result = take(BYTES, writer);
		fill(writer, result, 2, BYTES);
		let_go_soon(gate);
		finish(reader);
		EXPECT(result == first && all_are(seen, BYTES, 1));
		OK(gpuyard_free(0, second, writer));
		OK(gpuyard_free(0, result, writer));
		for (; ask(GPUYARD_RESERVED_BYTES) != 0; usleep(1000)) OK(gpuyard_trim(0));
	}
	OK(gpuyard_free(0, seen, reader));
	OK(gpuyard_close());
}

// While a stream that is not non-blocking is captured, any use of the legacy stream would spoil the capture.
SCENARIO(the_default_stream_is_left_alone_during_a_capture) {
	start_with_room_for(64);
	void *blocking, *other = new_queue(context);
	MUST(cuStreamCreate, W(&blocking), 0);
	void *memory = take(8 * MIB, other);
	on_threads(use_both_default_streams, NULL);
	begin_capture(blocking);
	on_threads(use_both_default_streams, NULL);
	OK(gpuyard_used_on(0, memory, NULL));
	OK(gpuyard_free(0, memory, LEGACY));
	OK(gpuyard_free(0, take(16 * MIB, other), other));
	OK(gpuyard_trim(0));
	end_capture(blocking);
	OK(gpuyard_close());
}

// Each of these calls must wait for a stream's work without naming the stream, which is captured or destroyed.
SCENARIO(waiting_spoils_no_capture) {
	enum { TRIM, FORGET, CLOSE };
	for (int waiter = TRIM; waiter <= CLOSE; waiter++) {
		start_with_room_for(64);
		unsigned char *seen;
		MUST(cuDevicePrimaryCtxRetain, W(&context), ask(GPUYARD_ORDINAL)); // so that it outlives the library's use
		MUST(cuMemHostAlloc, W(&seen), MIB, 3);
		void *queue = new_queue(context), *captured = waiter == CLOSE ? new_queue(context) : queue;
		void *memory = take(MIB, queue);
		fill(queue, memory, 1 + waiter, MIB);
		pthread_t opener;
		void *gate = hold(context, queue);
		download(queue, seen, memory, MIB);
		OK(gpuyard_free(0, memory, queue));
		if (waiter == CLOSE) destroy_queue(queue);

		begin_capture(captured);
		pthread_create(&opener, NULL, let_go_soon, gate);
		OK(waiter == TRIM ? gpuyard_trim(0) : waiter == FORGET ? gpuyard_forget_queue(0, queue) : gpuyard_close());
		EXPECT(all_are(seen, MIB, 1 + waiter));
		end_capture(captured);
		pthread_join(opener, NULL);
		if (waiter != CLOSE) OK(gpuyard_close());
	}
}

static _Atomic int captures_made;

enum { CAPTURES = 3000 };

static void *miss_and_trim(void *queue) {
	for (; captures_made < CAPTURES; OK(gpuyard_trim(0))) OK(gpuyard_free(0, take(MIB, queue), queue));
	return NULL;
}

SCENARIO(captures_may_begin_and_end_at_any_moment) {
	start_with_room_for(256);
	pthread_t other;
	pthread_create(&other, NULL, miss_and_trim, new_queue(context));
	for (; captures_made < CAPTURES; captures_made++) {
		OK(gpuyard_free(0, take(MIB, compute), compute));
		begin_capture(compute);
		usleep(captures_made % 20);
		MUST(cuGraphDestroy, W(end_capture(compute)));
	}
	pthread_join(other, NULL);
	OK(gpuyard_close());
}
