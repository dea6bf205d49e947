// Graphs. A stream joins a capture by waiting for an event that was recorded in it. Each stream's commands are a branch
// of the graph, which a launch runs on a stream of its own, so that a missing dependency is likely to show.

typedef struct graph {
	object object;
	ops steps;
	int count;
	struct branch {
		device *device;
		stream *stream;         // the one that is captured; in an executable graph, the one that runs the branch
		uint64_t length, joined; // its commands, and how many of them the first branch has waited for
	} branches[MAX_BRANCHES];
} graph;

static int capture(stream *s, op command) {
	command.branch = s->branch;
	s->capturing->branches[s->branch].length++;
	return append(&s->capturing->steps, command), OK;
}

static int capture_record(stream *s, event *e) {
	e->graph = s->capturing, e->branch = s->branch, e->count = s->capturing->branches[s->branch].length;
	return OK;
}

static int join(stream *s, graph *g) {
	REQUIRE(g->count < MAX_BRANCHES, NOT_SUPPORTED);
	g->branches[g->count] = (struct branch){.device = s->object.device, .stream = s};
	s->capturing = g, s->branch = g->count++;
	return OK;
}

static int capture_wait(stream *s, const event *e) {
	graph *g = e->graph;
	REQUIRE(g && g->branches[0].stream->capturing == g && (!s->capturing || s->capturing == g), CAPTURE_ISOLATION);
	if (!s->capturing) PASS(join(s, g));
	if (s->branch == 0) g->branches[e->branch].joined = e->count;
	return capture(s, (op){.run = run_wait, .work = 1, .awaited = e->branch, .value = e->count});
}

EXPORT int cuStreamBeginCapture_v2(stream *s, int mode) {
	CONTEXT;
	OWN(s, STREAM);
	REQUIRE(!s->capturing, ILLEGAL_STATE);
	s->relaxed = mode == 2, s->capturer = pthread_self();
	return join(s, calloc(1, sizeof(graph)));
}

EXPORT int cuStreamIsCapturing(stream *s, int *status) {
	CONTEXT;
	OWN(s, STREAM);
	*status = s->capturing != NULL;
	return OK;
}

EXPORT int cuStreamEndCapture(stream *s, graph **made) {
	RELEASE;
	OWN(s, STREAM);
	REQUIRE(s->capturing && s->branch == 0, ILLEGAL_STATE);
	REQUIRE(s->relaxed || pthread_equal(s->capturer, pthread_self()), WRONG_THREAD);
	graph *g = s->capturing;
	int unjoined = 0;
	for (int i = 0; i < g->count; i++) {
		g->branches[i].stream->capturing = NULL;
		unjoined |= i != 0 && g->branches[i].joined != g->branches[i].length;
	}
	PASS(here->fault);
	REQUIRE(!unjoined, CAPTURE_UNJOINED);
	g->object = (object){GRAPH, here};
	here->live++;
	*made = g;
	return OK;
}

EXPORT int cuGraphInstantiateWithFlags(graph **ready, graph *g, uint64_t flags) {
	CONTEXT;
	OWN(g, GRAPH);
	REQUIRE(!flags, INVALID_VALUE);
	graph *copy = *ready = create(EXECUTABLE, here, sizeof **ready);
	for (const op *o = g->steps.first; o; o = o->next) append(&copy->steps, *o);
	for (copy->count = 1; copy->count < g->count; copy->count++) {
		stream *own = copy->branches[copy->count].stream = calloc(1, sizeof *own);
		own->object = (object){STREAM, g->branches[copy->count].device};
	}
	return OK;
}

EXPORT int cuGraphLaunch(graph *g, stream *s) {
	CONTEXT;
	OWN(g, EXECUTABLE);
	NOT_CAPTURING(s);
	uint64_t before[MAX_BRANCHES];
	g->branches[0].stream = s;
	for (int i = 0; i < g->count; i++) before[i] = g->branches[i].stream->queued;
	for (const op *o = g->steps.first; o; o = o->next) {
		op command = *o;
		if (o->run == run_wait) command.handle = g->branches[o->awaited].stream, command.value += before[o->awaited];
		PASS(submit(g->branches[o->branch].stream, command));
	}
	return OK;
}

static int destroy_graph(graph *g) {
	while (g->steps.first) remove_first(&g->steps);
	return destroy(g);
}

EXPORT int cuGraphDestroy(graph *g) { RELEASE; OWN(g, GRAPH); return destroy_graph(g); }
EXPORT int cuGraphExecDestroy(graph *g) { RELEASE; OWN(g, EXECUTABLE); return destroy_graph(g); }
