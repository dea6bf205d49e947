// Graphs. A launch runs each node as early as its dependencies allow, the last first, so that a missing one shows.

typedef struct node {
	object object; // its device runs it
	struct graph *graph;
	size_t index;
	op command;
	node_set after;
	void *parameters[MAX_ARGUMENTS]; // for whoever asks about a kernel's node
	int cooperative;
} node;

// A user object runs its destructor when the last reference goes. Graphs may hold references to it.
typedef struct {
	object object;
	void *data, (*destructor)(void *);
	unsigned references;
} user_object;

typedef struct graph {
	object object;
	node **nodes;
	user_object **held;
	size_t count, held_count;
	int launches; // that have yet to run
} graph;

static void *duplicate(const void *bytes, size_t size) { return size ? memcpy(malloc(size), bytes, size) : NULL; }

static int holds(node_set set, const node *n) {
	for (size_t i = 0; i < set.count; i++)
		if (set.all[i] == n) return 1;
	return 0;
}

static int add_node(node **added, graph *g, node_set after, device *d, op command) {
	REQUIRE(g && g->object.kind == GRAPH, INVALID_VALUE);
	for (size_t i = 0; i < after.count; i++)
		REQUIRE(after.all[i] && after.all[i]->graph == g && !holds((node_set){after.all, i}, after.all[i]),
		        INVALID_VALUE);
	after.all = duplicate(after.all, after.count * sizeof *after.all);
	*added = duplicate(&(node){{NODE, d}, g, g->count, command, after}, sizeof(node));
	g->nodes = realloc(g->nodes, (g->count + 1) * sizeof *g->nodes);
	g->nodes[g->count++] = *added;
	return OK;
}

EXPORT int cuGraphCreate(graph **g, unsigned flags) {
	CONTEXT;
	REQUIRE(flags == 0, INVALID_VALUE);
	return *g = create(GRAPH, here, sizeof **g), OK;
}

EXPORT int cuGraphAddEmptyNode(node **added, graph *g, node **after, size_t count) {
	CONTEXT;
	return add_node(added, g, (node_set){after, count}, here, (op){.run = run_nothing});
}

EXPORT int cuGraphAddKernelNode(node **added, graph *g, node **after, size_t count, const launch *l) {
	CONTEXT;
	op o;
	PASS(as_launch(here, &o, *l));
	return add_node(added, g, (node_set){after, count}, here, o);
}

// The parameters of CUDA 12 start with the older ones, and the rest count only where those name no function.
EXPORT int cuGraphAddKernelNode_v2(node **added, graph *g, node **after, size_t count, const launch *l) {
	return cuGraphAddKernelNode(added, g, after, count, l);
}

enum { COOPERATIVE = 2 };

EXPORT int cuGraphKernelNodeSetAttribute(node *n, int attribute, const int *value) {
	CONTEXT;
	OWN(n, NODE);
	REQUIRE(n->command.group[0] && attribute == COOPERATIVE, INVALID_VALUE);
	n->cooperative = *value;
	return *value ? check_cooperative(&n->command) : OK;
}

EXPORT int cuGraphKernelNodeGetAttribute(node *n, int attribute, int value[16]) {
	CONTEXT;
	OWN(n, NODE);
	REQUIRE(n->command.group[0], INVALID_VALUE);
	memset(value, 0, 16 * sizeof *value);
	return value[0] = attribute == COOPERATIVE && n->cooperative, OK;
}

EXPORT int cuGraphKernelNodeGetParams_v2(node *n, launch *l) {
	CONTEXT;
	OWN(n, NODE);
	const op *o = &n->command;
	REQUIRE(o->group[0], INVALID_VALUE);
	for (int i = 0; i < MAX_ARGUMENTS; i++) n->parameters[i] = place_of(&n->command, i);
	*l = (launch){o->handle, {o->groups[0], o->groups[1], o->groups[2]}, {o->group[0], o->group[1], o->group[2]},
	              o->shared, n->parameters};
	return OK;
}

EXPORT int cuGraphNodeGetType(node *n, int *type) {
	CONTEXT;
	OWN(n, NODE);
	enum { KERNEL, COPY, SET, EMPTY = 5 };
	const op *o = &n->command;
	return *type = o->group[0] ? KERNEL : o->src.address ? COPY : o->dst.address ? SET : EMPTY, OK;
}

EXPORT int cuGraphMemcpyNodeGetParams(node *n, box *b) {
	CONTEXT;
	OWN(n, NODE);
	const op *o = &n->command;
	REQUIRE(!o->group[0] && o->src.address, INVALID_VALUE);
	*b = (box){{{.type = 4, .address = o->src.address}, {.type = 4, .address = o->dst.address}}, o->width, o->rows, o->planes};
	return OK;
}

EXPORT int cuGraphNodeGetDependencies_v2(node *n, node **after, void *edges, size_t *count) {
	CONTEXT;
	OWN(n, NODE);
	REQUIRE(!edges, NOT_SUPPORTED);
	if (!after || *count > n->after.count) *count = n->after.count;
	if (after && *count) memcpy(after, n->after.all, *count * sizeof *after);
	return OK;
}

// replace gives a node of an executable graph another command of its kind. Launches that are under way keep the old one.
static int replace(graph *g, const node *n, op command) {
	REQUIRE(g && g->object.kind == EXECUTABLE && n && n->object.kind == NODE, INVALID_VALUE);
	REQUIRE(n->graph->object.kind == GRAPH && n->index < g->count && g->nodes[n->index]->graph == n->graph, INVALID_VALUE);
	const op *old = &n->command;
	REQUIRE(!old->group[0] == !command.group[0] && !old->src.address == !command.src.address, INVALID_VALUE);
	REQUIRE(command.group[0] || (old->rows <= 1 && old->planes <= 1 && command.rows <= 1 && command.planes <= 1),
	        INVALID_VALUE);
	g->nodes = duplicate(g->nodes, g->count * sizeof *g->nodes);
	g->nodes[n->index] = duplicate(n, sizeof *n);
	return g->nodes[n->index]->command = command, OK;
}

EXPORT int cuGraphExecKernelNodeSetParams(graph *g, node *n, const launch *l) {
	CONTEXT;
	op o;
	PASS(as_launch(here, &o, *l));
	return replace(g, n, o);
}

EXPORT int cuGraphExecMemcpyNodeSetParams(graph *g, node *n, const box *b, device *context) {
	CONTEXT;
	REQUIRE(context == here, INVALID_CONTEXT);
	op o;
	PASS(read_box(b, 0, &o));
	PASS(as_copy(here, &o));
	return replace(g, n, o);
}

EXPORT int cuGraphAddMemcpyNode(node **added, graph *g, node **after, size_t count, const box *b, device *context) {
	CONTEXT;
	REQUIRE(context == here, INVALID_CONTEXT);
	op o;
	PASS(read_box(b, 0, &o));
	PASS(as_copy(here, &o));
	return add_node(added, g, (node_set){after, count}, here, o);
}

typedef struct {
	uintptr_t address;
	size_t pitch;
	unsigned value, unit;
	size_t count, rows;
} memset_parameters;

static int read_set(device *here, const memset_parameters *p, const device *context, op *o) {
	REQUIRE(context == here, INVALID_CONTEXT);
	REQUIRE(p->unit == 4 || ((p->unit == 1 || p->unit == 2) && p->value >> 8 * p->unit == 0), INVALID_VALUE);
	return as_set(here, o, (side){p->address, p->rows > 1 ? p->pitch : 0}, p->value, p->unit, p->count, p->rows);
}

EXPORT int cuGraphAddMemsetNode(node **added, graph *g, node **after, size_t count, const memset_parameters *p,
                                device *context) {
	CONTEXT;
	op o;
	PASS(read_set(here, p, context, &o));
	return add_node(added, g, (node_set){after, count}, here, o);
}

EXPORT int cuGraphExecMemsetNodeSetParams(graph *g, node *n, const memset_parameters *p, device *context) {
	CONTEXT;
	op o;
	PASS(read_set(here, p, context, &o));
	return replace(g, n, o);
}

EXPORT int cuGraphGetNodes(graph *g, node **nodes, size_t *count) {
	CONTEXT;
	OWN(g, GRAPH);
	if (!nodes || *count > g->count) *count = g->count;
	if (nodes) memcpy(nodes, g->nodes, *count * sizeof *nodes);
	return OK;
}

EXPORT int cuUserObjectCreate(user_object **u, void *data, void (*destructor)(void *), unsigned count, unsigned flags) {
	DRIVER;
	REQUIRE(destructor && count && flags == 1, INVALID_VALUE);
	*u = duplicate(&(user_object){{USER_OBJECT}, data, destructor, count}, sizeof **u);
	return OK;
}

static void *destruct(void *argument) {
	const user_object *u = argument;
	return u->destructor(u->data), NULL;
}

// As in the driver, the destructor runs later, on another thread.
static void release(user_object *u, unsigned count) {
	pthread_t thread;
	if ((u->references -= count) > 0) return;
	u->object.kind = DEAD;
	if (pthread_create(&thread, NULL, destruct, u) == 0) pthread_detach(thread);
}

#define REFERENCES(u, count) REQUIRE((u) && (u)->object.kind == USER_OBJECT && (count), INVALID_VALUE)

EXPORT int cuUserObjectRelease(user_object *u, unsigned count) {
	DRIVER;
	REFERENCES(u, count && count <= u->references);
	return release(u, count), OK;
}

static void hold(graph *g, user_object *u) {
	g->held = realloc(g->held, (g->held_count + 1) * sizeof u);
	g->held[g->held_count++] = u;
	u->references++;
}

EXPORT int cuGraphRetainUserObject(graph *g, user_object *u, unsigned count, unsigned move) {
	DRIVER;
	REFERENCES(u, count && (!move || count <= u->references));
	REQUIRE(g && g->object.kind == GRAPH && move <= 1, INVALID_VALUE);
	hold(g, u);
	if (move) release(u, count);
	return OK;
}

// let_go releases a graph's references once it is destroyed and its launches have run.
static void let_go(graph *g) {
	while (g->object.kind == DEAD && !g->launches && g->held_count) release(g->held[--g->held_count], 1);
}

static int destroy_graph(graph *g) {
	const int code = destroy(g);
	return let_go(g), code;
}

EXPORT int cuGraphInstantiateWithFlags(graph **ready, graph *g, uint64_t flags) {
	CONTEXT;
	OWN(g, GRAPH);
	REQUIRE(!flags, INVALID_VALUE);
	*ready = create(EXECUTABLE, here, sizeof **ready);
	(*ready)->nodes = duplicate(g->nodes, g->count * sizeof *g->nodes), (*ready)->count = g->count;
	for (size_t i = 0; i < g->held_count; i++) hold(*ready, g->held[i]);
	return OK;
}

static int run_node(node **all, const node *n, char *done) {
	if (done[n->index]) return OK;
	done[n->index] = 1;
	for (size_t i = n->after.count; i-- > 0;) PASS(run_node(all, all[n->after.all[i]->index], done));
	static stream on; // a command takes only its device from the stream
	on.object = n->object;
	return n->object.device->fault ? n->object.device->fault : n->command.run(&on, &n->command);
}

static int run_graph(stream *s, const op *o) {
	graph *g = o->handle;
	node **all = (node **)o->value; // as they were at the launch
	char *done = calloc(g->count + 1, 1);
	int code = OK;
	for (size_t i = g->count; i-- > 0 && !code;) code = s->object.device->fault ? OK : run_node(all, all[i], done);
	g->launches--, let_go(g);
	return free(done), code;
}

EXPORT int cuGraphLaunch(graph *g, stream *s) {
	CONTEXT;
	OWN(g, EXECUTABLE);
	NOT_CAPTURING(s);
	PASS(submit(s, (op){.run = run_graph, .handle = g, .value = (uintptr_t)g->nodes}));
	return g->launches++, OK;
}

EXPORT int cuGraphDestroy(graph *g) { RELEASE; OWN(g, GRAPH); return destroy_graph(g); }
EXPORT int cuGraphExecDestroy(graph *g) { RELEASE; OWN(g, EXECUTABLE); UNSAFE; return destroy_graph(g); }
