// The commands that copy and set bytes.

// An op's value says which of its sides is the host's, and so unchecked, or that its call named both contexts.
enum { HOST_DST = 1, HOST_SRC = 2, NAMED = 4 };

static int reach_side(const device *d, const op *o, side at) {
	return reach(d, at.address, (o->planes - 1) * at.plane + (o->rows - 1) * at.row + o->width);
}

static int reach_copy(const device *d, const op *o) {
	const int dst = o->value & HOST_DST ? NEAR : reach_side(d, o, o->dst);
	const int src = o->value & HOST_SRC ? NEAR : reach_side(d, o, o->src);
	return !dst || !src ? UNREACHABLE : dst == ACROSS ? dst : src;
}

static char *row_of(side at, size_t y, size_t z) { return (char *)at.address + z * at.plane + y * at.row; }

static int run_copy(stream *s, const op *o) {
	const int route = reach_copy(s->object.device, o);
	REQUIRE(route, ILLEGAL_ADDRESS);
	if (route == ACROSS && options.peers == PEERS_DROP) return OK;
	for (size_t z = 0; z < o->planes; z++)
		for (size_t y = 0; y < o->rows; y++) memmove(row_of(o->dst, y, z), row_of(o->src, y, z), o->width);
	return OK;
}

// as_copy checks a copy that a device is to run, and makes it a command.
static int as_copy(const device *d, op *o) {
	const int route = reach_copy(d, o);
	REQUIRE(route, INVALID_VALUE);
	REQUIRE(route != ACROSS || o->value & NAMED || options.peers != PEERS_NAMED, INVALID_VALUE);
	o->run = run_copy, o->work = 1;
	return OK;
}

static int copy(device *here, stream *s, op o) {
	OWN(s, STREAM);
	PASS(as_copy(here, &o));
	if (o.value & NAMED && s->capturing) return spoil(s->capturing, CAPTURING);
	return submit(s, o);
}

// Host memory is read when the copy runs, pageable or not.
#define LINEAR(name, host) \
	EXPORT int name(uintptr_t to, uintptr_t from, size_t size, stream *s) { \
		CONTEXT; \
		return copy(here, s, (op){.dst = {to}, .src = {from}, .width = size, .rows = 1, .planes = 1, .value = host}); \
	}
LINEAR(cuMemcpyAsync, 0) LINEAR(cuMemcpyHtoDAsync_v2, HOST_SRC) LINEAR(cuMemcpyDtoHAsync_v2, HOST_DST)

static int owns(const device *context, uintptr_t address) {
	const region *r = overlapping(&regions, address, 1);
	return r && r->kind != PINNED && r->owner == context;
}

EXPORT int cuMemcpyPeerAsync(uintptr_t to, device *to_context, uintptr_t from, device *from_context, size_t size,
                             stream *s) {
	CONTEXT;
	REQUIRE(owns(to_context, to) && owns(from_context, from), INVALID_CONTEXT);
	return copy(here, s, (op){.dst = {to}, .src = {from}, .width = size, .rows = 1, .planes = 1, .value = NAMED});
}

typedef struct {
	struct {
		size_t x, y, z, level;
		int type;
		uintptr_t host, address, array, context;
		size_t pitch, height;
	} sides[2]; // the source first
	size_t width, height, depth;
} box;

static int read_box(const box *b, int named, op *o) {
	side sides[2];
	for (int i = 0; i < 2; i++) {
		const __typeof__(b->sides[0]) at = b->sides[i];
		REQUIRE(at.type == (named ? 2 : 4) && !at.x && !at.y && !at.z && !at.level, NOT_SUPPORTED);
		if (b->height > 1 || b->depth > 1)
			REQUIRE(at.pitch >= b->width && at.pitch <= MAX_PITCH && at.height >= b->height, INVALID_VALUE);
		REQUIRE(!named || owns((device *)at.context, at.address), INVALID_CONTEXT);
		sides[i] = (side){at.address, at.pitch, at.pitch * at.height};
	}
	*o = (op){.src = sides[0], .dst = sides[1], .width = b->width, .rows = b->height, .planes = b->depth,
	          .value = named};
	return OK;
}

static int copy_box(device *here, const box *b, stream *s, int named) {
	op o;
	PASS(read_box(b, named, &o));
	return copy(here, s, o);
}

EXPORT int cuMemcpy3DAsync_v2(const box *b, stream *s) { CONTEXT; return copy_box(here, b, s, 0); }
EXPORT int cuMemcpy3DPeerAsync(const box *b, stream *s) { CONTEXT; return copy_box(here, b, s, NAMED); }

static int run_set(stream *s, const op *o) {
	REQUIRE(reach_side(s->object.device, o, o->dst), ILLEGAL_ADDRESS);
	for (size_t y = 0; y < o->rows; y++) {
		char *row = row_of(o->dst, y, 0);
		memcpy(row, &o->value, o->unit);
		for (size_t done = o->unit; done < o->width; done *= 2)
			memcpy(row + done, row, o->width - done < done ? o->width - done : done);
	}
	return OK;
}

// as_set makes a command that sets so many units in each row.
static int as_set(const device *d, op *o, side to, uint32_t value, size_t unit, size_t count, size_t rows) {
	*o = (op){.run = run_set, .work = 1, .dst = to, .width = unit * count, .rows = rows, .planes = 1, .unit = unit,
	          .value = value};
	REQUIRE(count && rows && (to.address | to.row) % unit == 0 && reach_side(d, o, to), INVALID_VALUE);
	return rows == 1 || to.row >= o->width ? OK : INVALID_VALUE;
}

static int set(device *here, stream *s, side to, uint32_t value, size_t unit, size_t count, size_t rows) {
	OWN(s, STREAM);
	op o;
	PASS(as_set(here, &o, to, value, unit, count, rows));
	return submit(s, o);
}

#define SET(bits) \
	EXPORT int cuMemsetD##bits##Async(uintptr_t to, uint##bits##_t value, size_t count, stream *s) { \
		CONTEXT; \
		return set(here, s, (side){to}, value, bits / 8, count, 1); \
	}
SET(8) SET(16) SET(32)

EXPORT int cuMemsetD2D32Async(uintptr_t to, size_t pitch, uint32_t value, size_t count, size_t rows, stream *s) {
	CONTEXT;
	return set(here, s, (side){to, pitch}, value, 4, count, rows);
}
