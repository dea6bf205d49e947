//go:build cgo && linux

// The functions of gpuyard.h. They keep a forked child and a thread's cancellation out of Go, and Go out of the way of
// the program's signals.

#include "entry.h"
#include "callers.h"

#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

// Go's thread-local storage must fit in the little that the C library keeps for dlopen, so this stays small.
static __thread struct {
	const char *message;
	const struct callers *callers; // of the allocation in progress, if they are kept
	uint64_t number; // 0 until it first enters Go; the system's own ids would not do, since they are used again
} thread __attribute__((tls_model("initial-exec")));

static pthread_key_t owned_message;
static int forked;
static sigset_t loader_mask;

// Only the forking thread lives on in a child, so a call into Go there could wait for the others for ever.
static void note_fork(void) { forked = 1; }

static void block_signals(sigset_t *previous) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, previous);
}

// Go's threads inherit the mask of the thread that loads the library, and Go's own constructor runs between these two.
// So the program's signals go to the program's threads, as its handlers and its sigwait expect.
__attribute__((constructor(101))) static void before_go_starts(void) { block_signals(&loader_mask); }

__attribute__((constructor)) static void after_go_starts(void) {
	pthread_sigmask(SIG_SETMASK, &loader_mask, NULL);
	pthread_key_create(&owned_message, free);
	pthread_atfork(NULL, NULL, note_fork);
}

void keep_message(char *text) {
	free(pthread_getspecific(owned_message));
	pthread_setspecific(owned_message, text);
	thread.message = NULL;
}

const char *gpuyard_last_error(void) {
	const char *text = thread.message ? thread.message : pthread_getspecific(owned_message);
	return text ? text : "";
}

char *variable_at(size_t index) {
	extern char **environ;
	return environ ? environ[index] : NULL;
}

static int refuse(int code, const char *message) {
	thread.message = message;
	return code;
}

// A thread's first stack in Go is too small for a signal handler, so none may run until it has grown.
static void prepare_thread(void) {
	sigset_t previous;
	block_signals(&previous);
	goPrepareThread();
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	static _Atomic uint64_t threads;
	thread.number = ++threads;
}

static int refuse_forked(void) {
	return refuse(GPUYARD_ERROR_FORKED, "gpuyard: this process was forked from one that had loaded the library, "
	                                    "which cannot work here; exec first, or load it after the fork");
}

// A thread that was cancelled in Go, or in a driver that Go called, would take their locks with it. So pthread_cancel
// is put off until the program's own next cancellation point.
static inline int enter_go(void) {
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (!thread.number) prepare_thread();
	return cancel_state;
}

static inline void leave_go(const int *cancel_state) { pthread_setcancelstate(*cancel_state, NULL); }

#define IN_GO(call) \
	(forked ? refuse_forked() : ({ \
		__attribute__((cleanup(leave_go))) const int cancel_state = enter_go(); \
		call; \
	}))

// WITH_RESULT is IN_GO for a call that fills in a result.
#define WITH_RESULT(result, call) \
	((result) ? (*(result) = 0, IN_GO(call)) \
	          : refuse(GPUYARD_ERROR_INVALID, "gpuyard: the argument \"" #result "\", for the result, is NULL"))

static void end_timeline(void) { (void)IN_GO(goEndTimeline()); }

void end_timeline_at_exit(void) { atexit(end_timeline); }

int gpuyard_open(const char *config_path) { return IN_GO(goOpen((char *)config_path)); }

int gpuyard_close(void) { return IN_GO(goClose()); }

int gpuyard_device_count(void) {
	int64_t count = 0;
	(void)IN_GO(goDeviceCount(&count));
	return (int)count;
}

int gpuyard_context(int device, void **context) {
	return WITH_RESULT(context, goContext(device, (uintptr_t *)context));
}

int gpuyard_device_handle(int device, void **handle) {
	return WITH_RESULT(handle, goDeviceHandle(device, (uintptr_t *)handle));
}

int gpuyard_queue(int device, const char *name, void **queue) {
	return WITH_RESULT(queue, goQueue(device, (char *)name, (uintptr_t *)queue));
}

static inline queue_name name_of(void *queue) {
	return (queue_name){(uintptr_t)queue, !queue || queue == GPUYARD_PER_THREAD_QUEUE ? thread.number : 0};
}

int gpuyard_forget_queue(int device, void *queue) { return IN_GO(goForgetQueue(device, name_of(queue))); }

static _Atomic bool keeps_callers;

struct callers {
	void *addresses[40];
	int first, count; // those before first are the library's own
};

void keep_callers(bool wanted) { keeps_callers = wanted; }

void copy_callers(uintptr_t *addresses, size_t room) {
	const struct callers *c = thread.callers;
	for (size_t i = 0; c && i < room && c->first + (int)i < c->count; i++)
		addresses[i] = (uintptr_t)c->addresses[c->first + i];
}

// The stack is taken here, since it cannot be followed back through Go's frames.
static int alloc_in_go(int device, size_t bytes, void *queue, int cached, int pinned, void **memory, void *caller) {
	struct callers c;
	if (keeps_callers) {
		c.count = backtrace(c.addresses, sizeof c.addresses / sizeof *c.addresses);
		for (c.first = 0; c.first < c.count && c.addresses[c.first] != caller;) c.first++;
		thread.callers = &c;
	}
	const int code = goAlloc(device, bytes, name_of(queue), cached, pinned, (uintptr_t *)memory);
	thread.callers = NULL;
	return code;
}

int gpuyard_alloc(int device, size_t bytes, void *queue, void **memory) {
	int cached = CACHE_ABSENT;
	if (!forked && memory) cached = cache_take(device, name_of(queue), bytes, (uintptr_t *)memory);
	if (cached == CACHE_SERVED) return GPUYARD_SUCCESS;
	return WITH_RESULT(memory, alloc_in_go(device, bytes, queue, cached, 0, memory, __builtin_return_address(0)));
}

int gpuyard_alloc_pinned(int device, size_t bytes, void *queue, void **memory) {
	return WITH_RESULT(memory, alloc_in_go(device, bytes, queue, CACHE_ABSENT, 1, memory, __builtin_return_address(0)));
}

int gpuyard_used_on(int device, void *memory, void *queue) {
	return IN_GO(goUsedOn(device, (uintptr_t)memory, name_of(queue)));
}

int gpuyard_free(int device, void *memory, void *queue) {
	const int cached = forked ? CACHE_ABSENT : cache_put(device, name_of(queue), (uintptr_t)memory);
	if (cached == CACHE_SERVED) return GPUYARD_SUCCESS;
	return IN_GO(goFree(device, (uintptr_t)memory, name_of(queue), cached));
}

int gpuyard_trim(int device) { return IN_GO(goTrim(device)); }

int gpuyard_query(int device, int what, int64_t *value) { return WITH_RESULT(value, goQuery(device, what, value)); }
