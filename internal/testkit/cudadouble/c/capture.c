// Stream capture, and the calls that it forbids. A stream joins a capture by waiting for an event that was recorded in
// it. A forbidden call fails and also spoils the capture, which then takes no command and ends with no graph.

enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { INACTIVE, ACTIVE, SPOILT };

typedef struct capture {
	struct capture *next;
	uint64_t id;
	int mode, status;
	pthread_t thread;
	stream *origin, *streams;
	graph *graph;
} capture;

static capture *captures; // those that have not ended
static __thread int thread_mode = GLOBAL;

// spoil gives the code back, for the forbidden call to return.
static int spoil(capture *c, int code) {
	if (c->status == ACTIVE) c->status = SPOILT;
	return code;
}

// An event that was recorded in a capture is of no use until it is recorded again, even once the capture is over.
static int refuse_event(capture *c) { return c->status == ACTIVE ? spoil(c, CAPTURED_EVENT) : INVALID_VALUE; }

static int admit_unsafe(void) {
	int code = OK;
	for (capture *c = captures; c && thread_mode != RELAXED; c = c->next) {
		const int own = pthread_equal(c->thread, pthread_self());
		if (own ? c->mode != RELAXED : c->mode == GLOBAL && thread_mode == GLOBAL) code = spoil(c, CAPTURING);
	}
	return code;
}

static int has_stream_on(const capture *c, const device *d, int only_blocking) {
	for (const stream *s = c->streams; s; s = s->next_captured)
		if (s->object.device == d && (s->blocking || !only_blocking)) return 1;
	return 0;
}

static int spoil_captures_of(const device *d) {
	int code = OK;
	for (capture *c = captures; c; c = c->next)
		if (has_stream_on(c, d, 0)) code = spoil(c, CAPTURING);
	return code;
}

// The legacy stream would have to wait for a blocking stream that is being captured.
static int admit_legacy(const stream *s) {
	int code = OK;
	for (capture *c = captures; c && s->legacy; c = c->next)
		if (has_stream_on(c, s->object.device, 1)) code = spoil(c, CAPTURE_IMPLICIT);
	return code;
}

static int capture_command(stream *s, op command) {
	REQUIRE(s->capturing->status == ACTIVE, CAPTURE_SPOILT);
	node *added;
	PASS(add_node(&added, s->capturing->graph, s->latest, s->object.device, command));
	s->latest = (node_set){duplicate(&added, sizeof added), 1};
	return OK;
}

static int capture_record(stream *s, event *e) {
	REQUIRE(s->capturing->status == ACTIVE, CAPTURE_SPOILT);
	e->capture = s->capturing, e->nodes = s->latest;
	return OK;
}

static void join(stream *s, capture *c) {
	s->capturing = c, s->latest = (node_set){0};
	s->next_captured = c->streams, c->streams = s;
}

static int capture_wait(stream *s, const event *e) {
	capture *c = e->capture;
	if (!c) return e->stream ? spoil(s->capturing, CAPTURE_ISOLATION) : OK;
	REQUIRE(c->status != INACTIVE, INVALID_VALUE);
	REQUIRE(c->status == ACTIVE, CAPTURE_SPOILT);
	if (s->legacy) return spoil(c, CAPTURE_IMPLICIT);
	if (s->capturing && s->capturing != c) return spoil(c, spoil(s->capturing, CAPTURE_MERGE));
	if (!s->capturing) join(s, c);
	node_set both = {calloc(s->latest.count + e->nodes.count + 1, sizeof(node *)), 0};
	for (size_t i = 0; i < s->latest.count; i++) both.all[both.count++] = s->latest.all[i];
	for (size_t i = 0; i < e->nodes.count; i++)
		if (!holds(both, e->nodes.all[i])) both.all[both.count++] = e->nodes.all[i];
	s->latest = both;
	return OK;
}

EXPORT int cuThreadExchangeStreamCaptureMode(int *mode) {
	SWITCH;
	REQUIRE(*mode >= GLOBAL && *mode <= RELAXED, INVALID_VALUE);
	const int previous = thread_mode;
	thread_mode = *mode, *mode = previous;
	return OK;
}

EXPORT int cuStreamBeginCapture_v2(stream *s, int mode) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(mode >= GLOBAL && mode <= RELAXED, INVALID_VALUE);
	REQUIRE(!s->legacy, CAPTURING);
	REQUIRE(!s->capturing, ILLEGAL_STATE);
	static uint64_t begun;
	const capture c = {captures, ++begun, mode, ACTIVE, pthread_self(), s, NULL, create(GRAPH, here, sizeof(graph))};
	join(s, captures = duplicate(&c, sizeof c));
	return OK;
}

// Asking about the legacy stream while it is unusable spoils nothing.
static int capture_status(device *here, stream **s, int *status) {
	*s = resolve(here, *s);
	REQUIRE(*s && (*s)->object.kind == STREAM, INVALID_HANDLE);
	for (const capture *c = captures; c && (*s)->legacy; c = c->next)
		REQUIRE(!has_stream_on(c, here, 1), CAPTURE_IMPLICIT);
	*status = (*s)->capturing ? (*s)->capturing->status : INACTIVE;
	return OK;
}

EXPORT int cuStreamIsCapturing(stream *s, int *status) { CONTEXT; return capture_status(here, &s, status); }

EXPORT int cuStreamGetCaptureInfo_v2(stream *s, int *status, uint64_t *id, graph **g, node ***latest, size_t *count) {
	CONTEXT;
	PASS(capture_status(here, &s, status));
	if (*status != ACTIVE) return OK;
	if (id) *id = s->capturing->id;
	if (g) *g = s->capturing->graph;
	if (latest) *latest = s->latest.all;
	if (count) *count = s->latest.count;
	return OK;
}

EXPORT int cuStreamGetCaptureInfo_v3(stream *s, int *status, uint64_t *id, graph **g, node ***latest, void **edges,
                                     size_t *count) {
	if (edges) *edges = NULL;
	return cuStreamGetCaptureInfo_v2(s, status, id, g, latest, count);
}

// is_joined tells whether the stream that began a capture follows all of its nodes.
static int is_joined(const capture *c) {
	char *followed = calloc(c->graph->count + 1, 1);
	int joined = 1;
	for (size_t i = c->graph->count; i-- > 0 && joined;) {
		const node *n = c->graph->nodes[i];
		joined = followed[i] || holds(c->origin->latest, n);
		for (size_t k = 0; k < n->after.count; k++) followed[n->after.all[k]->index] = 1;
	}
	return free(followed), joined;
}

static void end_capture(capture *c) {
	capture **link = &captures;
	while (*link != c) link = &(*link)->next;
	*link = c->next, c->status = INACTIVE;
	for (stream *member = c->streams; member; member = member->next_captured) member->capturing = NULL;
}

// A capture goes with the stream that began it.
static void abandon_capture(stream *origin) {
	capture *c = origin->capturing;
	if (!c || c->origin != origin) return;
	end_capture(c);
	destroy_graph(c->graph);
}

EXPORT int cuStreamEndCapture(stream *s, graph **made) {
	RELEASE;
	OWN(s, STREAM);
	capture *c = s->capturing;
	REQUIRE(c, ILLEGAL_STATE);
	if (c->origin != s) return spoil(c, CAPTURE_UNMATCHED);
	if (c->mode != RELAXED && !pthread_equal(c->thread, pthread_self())) return spoil(c, WRONG_THREAD);
	int code = c->status == SPOILT ? CAPTURE_SPOILT : is_joined(c) ? OK : CAPTURE_UNJOINED;
	if (here->fault) code = here->fault;
	end_capture(c);
	if (code) destroy_graph(c->graph);
	*made = code ? NULL : c->graph;
	return code;
}
