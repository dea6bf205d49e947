// A test double for libcuda. One lock guards everything, and device addresses are host addresses. It declares its own
// types, so that it does not inherit a mistake in the backend's.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_DEVICES = 64, PAGE = 2 << 20, MAX_PITCH = 1 << 24, SHARED = 48 << 10, SHARED_OPT_IN = 227 << 10 };
enum { UNITS = 8, MAX_ARGUMENTS = 28 };
enum { PEERS_WORK, PEERS_NONE, PEERS_DROP, PEERS_NAMED, PEERS_NO_PAGES };
enum { PAGES_NONE, PAGES_WORK, PAGES_REFUSED };
enum {
	OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, STUB = 34, UNAVAILABLE = 46, NO_DEVICE = 100,
	INVALID_DEVICE = 101, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, PEER_UNSUPPORTED = 217, PTX_TOO_NEW = 222,
	INVALID_HANDLE = 400, ILLEGAL_STATE = 401, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
	PEER_ENABLED = 704, PEER_NOT_ENABLED = 705, CONTEXT_DESTROYED = 709, TOO_MANY_GROUPS = 720,
	NOT_SUPPORTED = 801, CAPTURING = 900,
	CAPTURE_SPOILT = 901, CAPTURE_MERGE = 902, CAPTURE_UNMATCHED = 903, CAPTURE_UNJOINED = 904, CAPTURE_ISOLATION = 905,
	CAPTURE_IMPLICIT = 906, CAPTURED_EVENT = 907, WRONG_THREAD = 908, UNKNOWN = 999,
};

// A device is also its own primary context.
typedef struct {
	int ordinal, retains, fault, exclusive;
	char uuid[37], pci[32];
	size_t used;
	uint64_t peers; // the devices whose plain allocations this one may use
	int64_t calls, live;
} device;

// An object heads each handle. Handles are never freed, so a stale one is always caught.
enum { DEAD, STREAM, EVENT, MODULE, FUNCTION, GRAPH, EXECUTABLE, NODE, USER_OBJECT, PHYSICAL };
typedef struct {
	int kind;
	device *device;
} object;

typedef struct {
	uintptr_t address;
	size_t row, plane;
} side;

typedef struct stream stream;
typedef struct op {
	struct op *next;
	int (*run)(stream *, const struct op *); // gives OK, NOT_READY or a fault
	int work;                                // it is skipped after a fault
	side dst, src;
	size_t width, rows, planes, unit;
	uint64_t value;
	void *handle;
	unsigned groups[3], group[3], shared;
	uint64_t arguments[MAX_ARGUMENTS][3];
	uint64_t large[42]; // the one argument, at most, that does not fit its place above
} op;

typedef struct {
	op *first, *last;
} ops;

// A set holds nodes of a graph. It never changes once it is made, so it may be shared.
typedef struct {
	struct node **all;
	size_t count;
} node_set;

struct stream {
	object object;
	stream *next_busy;
	ops pending;
	uint64_t id, queued, done;
	int busy, blocking, legacy; // a blocking stream and the legacy one wait for each other
	struct capture *capturing;
	stream *next_captured;
	node_set latest; // what the next captured command will follow
};

static struct {
	long devices, memory, peers, stub, version, architecture, pages;
} options;
static device devices[MAX_DEVICES];
static int visible, initialised;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread device *stack[16];
static __thread int depth;

static device *current(void) { return depth ? stack[depth - 1] : NULL; }
static uint64_t bit(const device *d) { return 1ull << d->ordinal; }

// Each function starts with one of these, which holds the lock until it returns. SWITCH works on the thread's stack,
// DRIVER needs cuInit, RELEASE needs a current context, which it calls here, and CONTEXT needs one that is sound.
enum { NEED_NOTHING, NEED_STACK, NEED_INIT, NEED_CONTEXT, NEED_HEALTH };
static int admit(const char *name, int need);
static void unlock(const int *unused) { (void)unused, pthread_mutex_unlock(&lock); }
#define LOCK __attribute__((cleanup(unlock))) const int locked = pthread_mutex_lock(&lock)
#define ADMIT(need) LOCK; PASS(admit(__func__, need))
#define SWITCH ADMIT(NEED_STACK)
#define DRIVER ADMIT(NEED_INIT)
#define RELEASE ADMIT(NEED_CONTEXT); device *const here = current(); (void)here
#define CONTEXT ADMIT(NEED_HEALTH); device *const here = current(); (void)here

#define PASS(call) do { const int code_ = (call); if (code_) return code_; } while (0)
#define REQUIRE(condition, code) PASS((condition) ? OK : (code))
// OWN requires a live handle of the current context. A default stream is one only as CU_STREAM_LEGACY or
// CU_STREAM_PER_THREAD, and never as NULL.
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
static void *resolve(device *here, const void *stream);
#define OWN(handle, sort) \
	if ((sort) == STREAM) (handle) = resolve(here, handle); \
	REQUIRE((handle) && ((object *)(handle))->kind == (sort), INVALID_HANDLE); \
	REQUIRE(((object *)(handle))->device == here, INVALID_CONTEXT)

// UNSAFE marks a function that a capture forbids, unless the thread's capture mode excuses it.
static int admit_unsafe(void);
#define UNSAFE PASS(admit_unsafe())

static void *create(int kind, device *d, size_t size) {
	object *made = calloc(1, size);
	*made = (object){kind, d};
	d->live++;
	return made;
}

static int destroy(void *handle) {
	object *dead = handle;
	dead->kind = DEAD;
	dead->device->live--;
	return dead->device->fault;
}

static void pump(void);
static void await_device(device *here);
static int submit(stream *s, op command);

// Captures. These are the parts that streams and events need.
typedef struct event event;
static int capture_command(stream *s, op command);
static int capture_record(stream *s, event *e);
static int capture_wait(stream *s, const event *e);
static int admit_legacy(const stream *s);
static int spoil(struct capture *c, int code);
static int refuse_event(struct capture *c);
static int spoil_captures_of(const device *d);
