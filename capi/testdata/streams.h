// CUDA's default streams, and other cards' streams. In each case a reader is held back while its memory is freed,
// allocated again and overwritten, and must still see the first owner's bytes.

#define LEGACY ((void *)1)
#define OWN GPUYARD_PER_THREAD_QUEUE

typedef struct {
	void *named; // what gpuyard is told, where the work goes to the thread's own stream
	size_t bytes;
	int frees, exits, cached;
	void *memory, *gate;
	unsigned char *seen;
	pthread_barrier_t turn;
	pthread_t opener;
} reading;

static void *read_late(void *argument) {
	reading *r = argument;
	MUST(cuCtxSetCurrent, W(context));
	if (r->cached) heat_up(r->named);
	r->memory = take(r->bytes, r->named);
	fill(OWN, r->memory, 1, r->bytes);
	finish(OWN);
	r->gate = hold(context, OWN);
	download(OWN, r->seen, r->memory, r->bytes);
	if (r->frees) OK(gpuyard_free(0, r->memory, r->named));
	pthread_create(&r->opener, NULL, let_go_soon, r->gate);
	for (int i = 0; i < 2 && !r->exits; i++) pthread_barrier_wait(&r->turn);
	return NULL;
}

static void overwrite_after_another_thread(reading r) {
	pthread_t reader;
	r.seen = take_pinned(r.bytes, compute);
	pthread_barrier_init(&r.turn, NULL, 2);
	pthread_create(&reader, NULL, read_late, &r);
	if (r.exits) pthread_join(reader, NULL);
	else pthread_barrier_wait(&r.turn);
	if (!r.frees) OK(gpuyard_free(0, r.memory, r.named));
	if (r.cached) ask(GPUYARD_BUFFERS); // gives the cached blocks back to the pool

	void *next = take(r.bytes, r.named);
	fill(OWN, next, 2, r.bytes);
	finish(OWN);
	if (!r.exits) pthread_barrier_wait(&r.turn), pthread_join(reader, NULL);
	pthread_join(r.opener, NULL);
	finish(LEGACY);
	EXPECT((r.cached || next == r.memory) && all_are(r.seen, r.bytes, 1));
	OK(gpuyard_free(0, next, r.named));
	OK(gpuyard_free(0, r.seen, compute));
	OK(gpuyard_trim(0));
}

SCENARIO(null_may_be_each_threads_own_stream) {
	start_with_room_for(8);
	for (int variant = 0; variant < 16; variant++) {
		const int cached = variant & 8;
		overwrite_after_another_thread((reading){
			.named = variant & 1 ? OWN : NULL, .frees = variant & 2, .exits = variant & 4, .cached = cached,
			.bytes = cached ? 5000 : 6 * MIB,
		});
	}
	OK(gpuyard_close());
}

static void *use_own_stream(void *gate) {
	MUST(cuCtxSetCurrent, W(context));
	void *memory = take(MIB, OWN);
	fill(OWN, memory, 1, MIB);
	OK(gpuyard_free(0, memory, OWN));
	return gate;
}

static void *use_own_stream_behind_a_gate(void *turn) {
	use_own_stream(NULL);
	pthread_barrier_wait(turn), pthread_barrier_wait(turn);
	void *gate = use_own_stream(hold(context, OWN));
	pthread_barrier_wait(turn), pthread_barrier_wait(turn);
	let_go(gate);
	return NULL;
}

SCENARIO(threads_own_streams_do_not_wait_for_each_other) {
	start_with_room_for(64);
	pthread_t other;
	pthread_barrier_t turn;
	pthread_barrier_init(&turn, NULL, 2);
	void *ours = take(MIB, OWN);
	pthread_create(&other, NULL, use_own_stream_behind_a_gate, &turn);
	for (int i = 0; i < 3; i++) pthread_barrier_wait(&turn);
	OK(gpuyard_free(0, ours, OWN));
	use_own_stream(NULL);
	finish(OWN);
	pthread_barrier_wait(&turn), pthread_join(other, NULL);
	OK(gpuyard_close());
}

static void *use_both_default_streams(void *unused) {
	OK(gpuyard_free(0, take(1000, NULL), NULL));
	OK(gpuyard_free(0, take(1000, OWN), OWN));
	return unused;
}

SCENARIO(threads_come_and_go) {
	start();
	for (int i = 0; i < 1100 / THREADS; i++) on_threads(use_both_default_streams, NULL);
	OK(gpuyard_forget_queue(0, OWN));
	OK(gpuyard_close());
}

// A stream of the second device reads the first's memory.
SCENARIO(another_cards_stream_may_use_memory) {
	enum { BYTES = 6 * MIB };
	start_with_room_for(8);
	void *other;
	OK(gpuyard_context(1, &other));
	void *theirs = new_queue(other);
	const struct { void *reader, *named, *current; int device; } ways[] = {
		{theirs, theirs, context, 0}, {theirs, theirs, other, 1}, {theirs, theirs, context, -1},
		{LEGACY, NULL, other, 0},     {LEGACY, NULL, context, 1}, {OWN, OWN, other, 0},
	};
	unsigned char *seen = take_pinned(BYTES, compute);
	for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
		MUST(cuCtxSetCurrent, W(context));
		void *memory = take(BYTES, compute);
		fill(compute, memory, 1, BYTES);
		finish(compute);
		MUST(cuCtxSetCurrent, W(ways[i].current));
		if (ways[i].device >= 0) OK(gpuyard_used_on(ways[i].device, memory, ways[i].named));

		pthread_t opener;
		MUST(cuCtxSetCurrent, W(other));
		void *gate = hold(other, ways[i].reader);
		download(ways[i].reader, seen, memory, BYTES);
		pthread_create(&opener, NULL, let_go_soon, gate);
		MUST(cuCtxSetCurrent, W(context));
		OK(gpuyard_free(0, memory, ways[i].device >= 0 ? compute : ways[i].named));
		EXPECT(take(BYTES, compute) == memory);
		fill(compute, memory, 2, BYTES);
		finish(compute);
		pthread_join(opener, NULL);
		MUST(cuCtxSetCurrent, W(other));
		finish(ways[i].reader);
		EXPECT(all_are(seen, BYTES, 1));
		OK(gpuyard_free(0, memory, compute));
	}
	OK(gpuyard_free(0, seen, compute));
	OK(gpuyard_forget_queue(0, theirs));
	destroy_queue(theirs);
	OK(gpuyard_close());
}
