// Options, devices, contexts and the probes that Go calls.

static long setting(const char *name) {
	const char *text = getenv(name);
	return text ? atol(text) : 0;
}

// find_device takes one entry of CUDA_VISIBLE_DEVICES: an index, or the start of one UUID.
static int find_device(const device *all, const char *entry) {
	if (!strncmp(entry, "GPU-", 4) || !strncmp(entry, "MIG-", 4)) {
		int found = -1, matches = 0;
		for (int i = 0; i < options.devices; i++)
			if (!strncmp(all[i].uuid, entry + 4, strlen(entry + 4))) found = i, matches++;
		return matches == 1 ? found : -1;
	}
	char *end;
	const long index = strtol(entry, &end, 10);
	return end != entry && !*end && index < options.devices ? index : -1;
}

__attribute__((constructor)) static void configure(void) {
	options.devices = setting("CUDADOUBLE_DEVICES");
	options.memory = setting("CUDADOUBLE_MEMORY");
	options.peers = setting("CUDADOUBLE_PEERS");
	options.stub = setting("CUDADOUBLE_STUB");
	options.version = setting("CUDADOUBLE_VERSION");
	options.architecture = setting("CUDADOUBLE_ARCHITECTURE");
	options.pages = setting("CUDADOUBLE_PAGES");
	static device all[MAX_DEVICES];
	for (int i = 0; i < options.devices; i++) {
		char name[40];
		snprintf(name, sizeof name, "CUDADOUBLE_DEVICE_%d", i);
		sscanf(getenv(name), "%36s %31s %d", all[i].uuid, all[i].pci, &all[i].exclusive);
	}
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	char *copy = list ? strdup(list) : NULL, *rest = copy;
	for (; visible < options.devices; visible++) {
		const int index = !list ? visible : rest ? find_device(all, strsep(&rest, ",")) : -1;
		if (index < 0) break;
		devices[visible] = all[index];
		devices[visible].ordinal = visible;
	}
	free(copy);
}

static struct {
	char name[64];
	int64_t after;
	int code;
} failure;

static struct {
	const char *name;
	int64_t calls;
} tally[256];

static int admit(const char *name, int need) {
	int slot = 0;
	while (tally[slot].name && tally[slot].name != name) slot++;
	tally[slot].name = name, tally[slot].calls++;
	device *here = current();
	if (here && need >= NEED_CONTEXT) here->calls++;

	REQUIRE(!options.stub, STUB);
	REQUIRE(initialised || need == NEED_NOTHING, NOT_INITIALIZED);
	const int chosen = failure.name[0] ? !strcmp(failure.name, name) : need != NEED_STACK;
	if (failure.code && chosen && failure.after-- == 0) {
		const int code = failure.code;
		failure.code = OK;
		return code;
	}
	if (need < NEED_CONTEXT) return OK;
	REQUIRE(here, INVALID_CONTEXT);
	REQUIRE(here->retains, CONTEXT_DESTROYED);
	return need == NEED_HEALTH ? here->fault : OK;
}

#define DEVICE(ordinal) DRIVER; REQUIRE((ordinal) >= 0 && (ordinal) < visible, INVALID_DEVICE)

static int is_context(const device *d) { return d >= devices && d < devices + visible; }

EXPORT int cuDriverGetVersion(int *version) { ADMIT(NEED_NOTHING); *version = options.version; return OK; }
EXPORT int cuDeviceGetCount(int *count) { DRIVER; *count = visible; return OK; }
EXPORT int cuDeviceGet(int *d, int ordinal) { DEVICE(ordinal); *d = ordinal; return OK; }
EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int d) { DEVICE(d); *bytes = options.memory; return OK; }
EXPORT int cuDeviceGetName(char *name, int size, int d) { DEVICE(d); snprintf(name, size, "CUDA double"); return OK; }

EXPORT int cuInit(unsigned flags) {
	ADMIT(NEED_NOTHING);
	REQUIRE(flags == 0, INVALID_VALUE);
	REQUIRE(visible, NO_DEVICE);
	initialised = 1;
	return OK;
}

EXPORT int cuDeviceGetPCIBusId(char *text, int size, int d) {
	DEVICE(d);
	snprintf(text, size, "%s", devices[d].pci);
	return OK;
}

EXPORT int cuDeviceGetUuid_v2(unsigned char *uuid, int d) {
	DEVICE(d);
	const char *text = devices[d].uuid;
	for (int i = 0; i < 16; i++, text += 2) {
		if (*text == '-') text++;
		REQUIRE(sscanf(text, "%2hhx", &uuid[i]) == 1, INVALID_VALUE);
	}
	return OK;
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int d) {
	DEVICE(d);
	const int known[][2] = {
		{1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, INT32_MAX}, {6, 65535}, {7, 65535}, {8, SHARED}, {11, MAX_PITCH},
		{16, UNITS}, {20, devices[d].exclusive ? 3 : 0}, {41, 1}, {75, options.architecture / 10},
		{76, options.architecture % 10}, {91, 1}, {97, SHARED_OPT_IN}, {102, options.pages != PAGES_NONE},
		{103, options.pages != PAGES_NONE}, {110, options.pages != PAGES_NONE},
	};
	for (size_t i = 0; i < sizeof known / sizeof *known; i++)
		if (known[i][0] == attribute) return *value = known[i][1], OK;
	return INVALID_VALUE;
}

EXPORT int cuDevicePrimaryCtxRetain(device **context, int d) {
	DEVICE(d);
	devices[d].calls++;
	REQUIRE(!devices[d].exclusive, UNAVAILABLE);
	devices[d].retains++;
	*context = &devices[d];
	return OK;
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int d) {
	DEVICE(d);
	REQUIRE(devices[d].retains, INVALID_CONTEXT);
	pump();
	if (--devices[d].retains) return OK;
	devices[d].fault = OK, devices[d].peers = 0;
	for (int i = 0; i < visible; i++) devices[i].peers &= ~bit(&devices[d]);
	return OK;
}

static int push(device *context) {
	REQUIRE(is_context(context) && depth < (int)(sizeof stack / sizeof *stack), INVALID_CONTEXT);
	stack[depth++] = context;
	return OK;
}

EXPORT int cuCtxPushCurrent_v2(device *context) { SWITCH; return push(context); }
EXPORT int cuCtxGetCurrent(device **context) { SWITCH; *context = current(); return OK; }

EXPORT int cuCtxGetDevice(int *d) { RELEASE; *d = here->ordinal; return OK; }

EXPORT int cuCtxPopCurrent_v2(device **context) {
	SWITCH;
	REQUIRE(depth, INVALID_CONTEXT);
	*context = stack[--depth];
	return OK;
}

EXPORT int cuCtxSetCurrent(device *context) {
	SWITCH;
	if (depth) depth--;
	return context ? push(context) : OK;
}

EXPORT int cuDeviceCanAccessPeer(int *can, int d, int peer) {
	DEVICE(d);
	*can = d != peer && options.peers != PEERS_NONE;
	return OK;
}

EXPORT int cuCtxEnablePeerAccess(device *peer, unsigned flags) {
	CONTEXT;
	REQUIRE(flags == 0, INVALID_VALUE);
	REQUIRE(is_context(peer) && peer != here && peer->retains, INVALID_CONTEXT);
	REQUIRE(options.peers != PEERS_NONE, PEER_UNSUPPORTED);
	REQUIRE(!(here->peers & bit(peer)), PEER_ENABLED);
	here->peers |= bit(peer);
	return OK;
}

EXPORT int cuCtxDisablePeerAccess(device *peer) {
	CONTEXT;
	REQUIRE(is_context(peer), INVALID_CONTEXT);
	REQUIRE(here->peers & bit(peer), PEER_NOT_ENABLED);
	here->peers &= ~bit(peer);
	return OK;
}

// The real driver's bare names are an older interface, which rejects a modern context.
#define BARE(name) EXPORT int name(void) { ADMIT(NEED_NOTHING); return INVALID_CONTEXT; }
BARE(cuMemAlloc) BARE(cuMemFree) BARE(cuMemGetInfo) BARE(cuDeviceTotalMem) BARE(cuDeviceGetUuid)
BARE(cuMemHostGetDevicePointer) BARE(cuMemcpyHtoDAsync) BARE(cuMemcpyDtoHAsync) BARE(cuMemcpy3DAsync)
BARE(cuCtxPushCurrent) BARE(cuCtxPopCurrent) BARE(cuDevicePrimaryCtxRelease) BARE(cuStreamDestroy)
BARE(cuEventDestroy) BARE(cuStreamWaitValue32) BARE(cuStreamBeginCapture) BARE(cuMemGetAddressRange)

// cudadouble_probe answers the Go package. It gives INT64_MIN for a bad request.
EXPORT int64_t cudadouble_probe(const char *what, const char *name, int64_t n, int code) {
	LOCK;
	if (!strcmp(what, "depth")) return depth;
	if (!strcmp(what, "current")) return depth ? current()->ordinal : -1;
	if (!strcmp(what, "pop") && depth) return --depth;
	if (!strcmp(what, "fail")) {
		snprintf(failure.name, sizeof failure.name, "%s", name);
		failure.after = n, failure.code = code;
		return 0;
	}
	if (!strcmp(what, "tally")) {
		int64_t calls = 0;
		for (int i = 0; tally[i].name; i++)
			if (!name[0] || !strcmp(tally[i].name, name)) calls += tally[i].calls;
		return calls;
	}
	if (n < 0 || n >= visible) return INT64_MIN;
	device *d = &devices[n];
	if (!strcmp(what, "retains")) return d->retains;
	if (!strcmp(what, "calls")) return d->calls;
	if (!strcmp(what, "live")) return d->live;
	if (!strcmp(what, "used")) return d->used;
	if (!strcmp(what, "push") && push(d) == OK) return 0;
	if (!strcmp(what, "fault")) return d->fault = code, pump(), 0;
	return INT64_MIN;
}
