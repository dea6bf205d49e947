// Events.

// An event stands for the first count commands of a stream, or, if it was last recorded in a capture, for some nodes.
struct event {
	object object;
	int timing;
	stream *stream;
	uint64_t count;
	struct timespec time;
	struct capture *capture;
	node_set nodes;
};

#define NOT_CAPTURED(e) OWN(e, EVENT); if ((e)->capture) return refuse_event((e)->capture)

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
	PASS(follow_implicitly(s));
	e->capture = NULL, e->stream = s, e->count = s->queued + 1;
	return enqueue(s, (op){.run = run_record, .handle = e, .value = e->count}), OK;
}

EXPORT int cuStreamWaitEvent(stream *s, event *e, unsigned flags) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(e && e->object.kind == EVENT && !flags, INVALID_HANDLE);
	if (s->capturing || e->capture) return capture_wait(s, e);
	return submit(s, (op){.run = run_wait, .work = 1, .handle = e->stream, .value = e->count});
}

EXPORT int cuEventDestroy_v2(event *e) { RELEASE; OWN(e, EVENT); return destroy(e); }
EXPORT int cuEventSynchronize(event *e) { CONTEXT; NOT_CAPTURED(e); UNSAFE; return await(here, e->stream, e->count); }

EXPORT int cuEventQuery(event *e) {
	CONTEXT;
	NOT_CAPTURED(e);
	UNSAFE;
	pump();
	PASS(here->fault);
	return complete(e) ? OK : NOT_READY;
}

static int elapsed(device *here, float *milliseconds, const event *from, const event *to) {
	NOT_CAPTURED(from);
	NOT_CAPTURED(to);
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
