// Streams and events. Commands run some time after they are queued: on a thread of the double's, or when a
// caller polls or waits.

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

static int capture(stream *s, op command);

static int submit(stream *s, op command) {
	if (s->capturing) return capture(s, command);
	static pthread_t thread;
	if (!thread) REQUIRE(pthread_create(&thread, NULL, worker, NULL) == 0, OUT_OF_MEMORY);
	append(&s->pending, command);
	s->queued++;
	if (!busy) pthread_cond_signal(&work_arrived);
	if (!s->busy) s->busy = 1, s->next_busy = busy, busy = s;
	return OK;
}

static int await(device *here, const stream *s, uint64_t count) {
	for (pump(); s && s->done < count; pump()) pause_unlocked();
	return here->fault;
}

#define NOT_CAPTURING(s) OWN(s, STREAM); REQUIRE(!(s)->capturing, CAPTURING)

EXPORT int cuStreamCreateWithPriority(stream **s, unsigned flags, int priority) {
	CONTEXT;
	(void)priority;
	REQUIRE(flags == 1, NOT_SUPPORTED); // there is no default stream to synchronise with
	*s = create(STREAM, here, sizeof **s);
	return OK;
}

EXPORT int cuStreamDestroy_v2(stream *s) { RELEASE; NOT_CAPTURING(s); return destroy(s); }
EXPORT int cuStreamSynchronize(stream *s) { CONTEXT; NOT_CAPTURING(s); return await(here, s, s->queued); }

EXPORT int cuStreamGetCtx(stream *s, device **context) {
	CONTEXT;
	REQUIRE(s && s->object.kind == STREAM, INVALID_HANDLE);
	*context = s->object.device;
	return OK;
}

EXPORT int cuCtxSynchronize(void) {
	CONTEXT;
	for (stream *s = busy; s;) s = s->object.device == here ? (await(here, s, s->queued), busy) : s->next_busy;
	return here->fault;
}

static int run_wait_value(stream *s, const op *o) {
	REQUIRE(reach(s->object.device, o->src.address, 4), ILLEGAL_ADDRESS);
	const uint32_t word = __atomic_load_n((uint32_t *)o->src.address, __ATOMIC_ACQUIRE);
	return (int32_t)(word - (uint32_t)o->value) >= 0 ? OK : NOT_READY;
}

EXPORT int cuStreamWaitValue32_v2(stream *s, uintptr_t address, uint32_t value, unsigned flags) {
	CONTEXT;
	NOT_CAPTURING(s);
	REQUIRE(flags == 0 && address % 4 == 0 && reach(here, address, 4), INVALID_VALUE);
	return submit(s, (op){.run = run_wait_value, .work = 1, .src = {address}, .value = value});
}

// An event stands for the first count commands of a stream, or of a branch of a graph that is being captured.
typedef struct {
	object object;
	int timing;
	stream *stream;
	uint64_t count;
	struct timespec time;
	struct graph *graph;
	int branch;
} event;

static int capture_record(stream *s, event *e);
static int capture_wait(stream *s, const event *e);

static int complete(const event *e) { return !e->stream || e->stream->done >= e->count; }

EXPORT int cuEventCreate(event **e, unsigned flags) {
	CONTEXT;
	*e = create(EVENT, here, sizeof **e);
	(*e)->timing = !(flags & 2);
	return OK;
}

static int run_record(stream *s, const op *o) {
	event *e = o->handle;
	if (e->stream == s && e->count == o->value) clock_gettime(CLOCK_MONOTONIC, &e->time);
	return OK;
}

EXPORT int cuEventRecord(event *e, stream *s) {
	CONTEXT;
	OWN(e, EVENT);
	OWN(s, STREAM);
	if (s->capturing) return capture_record(s, e);
	e->graph = NULL, e->stream = s, e->count = s->queued + 1;
	return submit(s, (op){.run = run_record, .handle = e, .value = e->count});
}

static int run_wait(stream *s, const op *o) {
	const stream *producer = o->handle;
	(void)s;
	return !producer || producer->done >= o->value ? OK : NOT_READY;
}

EXPORT int cuStreamWaitEvent(stream *s, event *e, unsigned flags) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(e && e->object.kind == EVENT && !flags, INVALID_HANDLE);
	if (s->capturing || e->graph) return capture_wait(s, e);
	return submit(s, (op){.run = run_wait, .work = 1, .handle = e->stream, .value = e->count});
}

EXPORT int cuEventDestroy_v2(event *e) { RELEASE; OWN(e, EVENT); return destroy(e); }
EXPORT int cuEventSynchronize(event *e) { CONTEXT; OWN(e, EVENT); return await(here, e->stream, e->count); }

EXPORT int cuEventQuery(event *e) {
	CONTEXT;
	OWN(e, EVENT);
	pump();
	PASS(here->fault);
	return complete(e) ? OK : NOT_READY;
}

static int elapsed(device *here, float *milliseconds, const event *from, const event *to) {
	OWN(from, EVENT);
	OWN(to, EVENT);
	REQUIRE(from->timing && to->timing && from->stream && to->stream, INVALID_HANDLE);
	REQUIRE(complete(from) && complete(to), NOT_READY);
	*milliseconds = (to->time.tv_sec - from->time.tv_sec) * 1e3 + (to->time.tv_nsec - from->time.tv_nsec) / 1e6;
	return OK;
}

EXPORT int cuEventElapsedTime_v2(float *ms, event *from, event *to) { CONTEXT; return elapsed(here, ms, from, to); }

EXPORT int cuEventElapsedTime(float *ms, event *from, event *to) {
	CONTEXT;
	return options.version < 12080 ? elapsed(here, ms, from, to) : INVALID_CONTEXT;
}
