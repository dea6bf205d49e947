// Streams. Commands run some time after they are queued: on a thread of the double's, or when a caller polls or waits.

static stream *busy; // those with pending commands
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;

static void append(ops *list, op command) {
	op *added = malloc(sizeof *added);
	*added = command;
	added->next = NULL;
	*(list->first ? &list->last->next : &list->first) = added;
	list->last = added;
}

static void remove_first(ops *list) {
	op *removed = list->first;
	list->first = removed->next;
	free(removed);
}

// advance runs the stream's first command, if it can. After a fault, only records still take effect.
static int advance(stream *s) {
	const op *o = s->pending.first;
	if (!o) return 0;
	device *d = s->object.device;
	const int code = d->fault && o->work ? OK : o->run(s, o);
	if (code == NOT_READY) return 0;
	if (code) d->fault = code;
	remove_first(&s->pending);
	s->done++;
	return 1;
}

// pump runs all that can run, the stream that became busy last first, so that a missing wait is likely to show.
static void pump(void) {
	for (int moved = 1; moved;) {
		moved = 0;
		for (stream **link = &busy; *link;) {
			stream *s = *link;
			while (advance(s)) moved = 1;
			if (s->pending.first) link = &s->next_busy;
			else *link = s->next_busy, s->busy = 0;
		}
	}
}

// Nothing announces a store to the word that a stream waits on, so waiting is polling.
static void pause_unlocked(void) {
	pthread_mutex_unlock(&lock);
	nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
	pthread_mutex_lock(&lock);
}

static void *worker(void *unused) {
	LOCK;
	for (;; pump()) {
		while (!busy) pthread_cond_wait(&work_arrived, &lock);
		pause_unlocked();
	}
	return unused;
}

static int run_wait(stream *s, const op *o) {
	const stream *producer = o->handle;
	(void)s;
	return !producer || producer->done >= o->value ? OK : NOT_READY;
}

static void enqueue(stream *s, op command) {
	append(&s->pending, command);
	s->queued++;
	if (!busy) pthread_cond_signal(&work_arrived);
	if (!s->busy) s->busy = 1, s->next_busy = busy, busy = s;
}

// follow_implicitly has the legacy stream wait for its context's blocking streams, or one of those for it.
static int follow_implicitly(stream *s) {
	static pthread_t thread;
	if (!thread) REQUIRE(pthread_create(&thread, NULL, worker, NULL) == 0, OUT_OF_MEMORY);
	PASS(admit_legacy(s));
	for (stream *other = busy; other && (s->legacy || s->blocking); other = other->next_busy)
		if (other->object.device == s->object.device && (s->legacy ? other->blocking : other->legacy))
			enqueue(s, (op){.run = run_wait, .work = 1, .handle = other, .value = other->queued});
	return OK;
}

static int submit(stream *s, op command) {
	if (s->capturing) return capture_command(s, command);
	PASS(follow_implicitly(s));
	return enqueue(s, command), OK;
}

static int await(device *here, const stream *s, uint64_t count) {
	for (pump(); s && s->done < count; pump()) pause_unlocked();
	return here->fault;
}

static stream *new_stream(device *d, int blocking) {
	static uint64_t made;
	stream *s = calloc(1, sizeof *s);
	s->object = (object){STREAM, d}, s->id = ++made, s->blocking = blocking;
	return s;
}

// The default streams do not count as live, and a thread's outlasts the thread, as its work does.
static void *resolve(device *here, const void *handle) {
	static stream *legacy[MAX_DEVICES];
	static __thread stream *per_thread[MAX_DEVICES];
	const int is_legacy = (uintptr_t)handle == LEGACY_STREAM;
	if (!is_legacy && (uintptr_t)handle != PER_THREAD_STREAM) return (void *)handle;
	stream **s = &(is_legacy ? legacy : per_thread)[here->ordinal];
	if (!*s) *s = new_stream(here, !is_legacy), (*s)->legacy = is_legacy;
	return *s;
}

#define NOT_CAPTURING(s) OWN(s, STREAM); if ((s)->capturing) return spoil((s)->capturing, CAPTURING)

static int create_stream(device *here, stream **s, unsigned flags) {
	REQUIRE(flags <= 1, INVALID_VALUE);
	*s = new_stream(here, flags == 0);
	here->live++;
	return OK;
}

EXPORT int cuStreamCreate(stream **s, unsigned flags) { CONTEXT; return create_stream(here, s, flags); }

EXPORT int cuStreamCreateWithPriority(stream **s, unsigned flags, int priority) {
	CONTEXT;
	return (void)priority, create_stream(here, s, flags);
}

static void abandon_capture(stream *origin);

EXPORT int cuStreamDestroy_v2(stream *s) {
	RELEASE;
	REQUIRE(resolve(here, s) == s, INVALID_HANDLE);
	OWN(s, STREAM);
	abandon_capture(s);
	NOT_CAPTURING(s);
	return destroy(s);
}

EXPORT int cuStreamSynchronize(stream *s) {
	CONTEXT;
	NOT_CAPTURING(s);
	if (s->legacy) PASS(follow_implicitly(s));
	UNSAFE;
	return await(here, s, s->queued);
}

EXPORT int cuStreamQuery(stream *s) {
	CONTEXT;
	NOT_CAPTURING(s);
	if (s->legacy) PASS(follow_implicitly(s));
	UNSAFE;
	pump();
	PASS(here->fault);
	return s->done == s->queued ? OK : NOT_READY;
}

// A stream of any context can be asked about.
#define DESCRIBE(name, type, answer) \
	EXPORT int name(stream *s, type *out) { \
		CONTEXT; \
		s = resolve(here, s); \
		REQUIRE(s && s->object.kind == STREAM, INVALID_HANDLE); \
		return *out = (answer), OK; \
	}
DESCRIBE(cuStreamGetCtx, device *, s->object.device)
DESCRIBE(cuStreamGetId, uint64_t, s->id)
DESCRIBE(cuStreamGetFlags, unsigned, !s->blocking && !s->legacy)

// No capture mode excuses a wait for the whole device.
static void await_device(device *here) {
	for (stream *s = busy; s;) s = s->object.device == here ? (await(here, s, s->queued), busy) : s->next_busy;
}

EXPORT int cuCtxSynchronize(void) {
	CONTEXT;
	PASS(spoil_captures_of(here));
	await_device(here);
	return here->fault;
}

static int run_wait_value(stream *s, const op *o) {
	REQUIRE(reach(s->object.device, o->src.address, 4), ILLEGAL_ADDRESS);
	const uint32_t word = __atomic_load_n((uint32_t *)o->src.address, __ATOMIC_ACQUIRE);
	return (int32_t)(word - (uint32_t)o->value) >= 0 ? OK : NOT_READY;
}

EXPORT int cuStreamWaitValue32_v2(stream *s, uintptr_t address, uint32_t value, unsigned flags) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(flags == 0 && address % 4 == 0 && reach(here, address, 4), INVALID_VALUE);
	return submit(s, (op){.run = run_wait_value, .work = 1, .src = {address}, .value = value});
}
