// The stream captures that are under way. One ends with cuStreamEndCapture, with its stream or with its context.
#include <stdlib.h>
#include <string.h>

#include "preload.h"

struct capture {
	CUstream stream; // the one that began it
	CUcontext context;
	pthread_t thread;
	struct capture *next;
};

atomic_int captures;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the list
static struct capture *under_way;

// A matcher tells whether a capture is one that has ended.
typedef bool matcher(const struct capture *capture, const struct capture *ended);

static bool same_context(const struct capture *a, const struct capture *b) { return a->context == b->context; }

static bool same_threads_stream(const struct capture *a, const struct capture *b) {
	return a->stream == CU_STREAM_PER_THREAD && pthread_equal(a->thread, b->thread);
}

// One handle stands for the own stream of every thread in every context.
static bool same_stream(const struct capture *a, const struct capture *b) {
	return b->stream == CU_STREAM_PER_THREAD ? same_threads_stream(a, b) && same_context(a, b) : a->stream == b->stream;
}

// forget_one takes one capture off the list. Another thread may have begun the next with the same handle already.
static bool forget_one(matcher *matches, struct capture ended) {
	pthread_mutex_lock(&lock);
	struct capture **link = &under_way;
	while (*link && !matches(*link, &ended)) link = &(*link)->next;
	struct capture *found = *link;
	if (found) {
		*link = found->next;
		captures--;
	}
	pthread_mutex_unlock(&lock);
	free(found);
	return found;
}

void captures_forget(CUcontext context) {
	while (forget_one(same_context, (struct capture){.context = context})) {}
}

// A thread's own streams go when it does.
static pthread_key_t at_thread_exit;

static void forget_threads_streams(void *unused) {
	(void)unused;
	while (serving && forget_one(same_threads_stream, (struct capture){.thread = pthread_self()})) {}
}

void captures_open(void) { pthread_key_create(&at_thread_exit, forget_threads_streams); }

static struct capture capture_on(CUstream stream) {
	struct capture capture = {.stream = stream, .thread = pthread_self()};
	driver.cuStreamGetCtx(stream, &capture.context);
	return capture;
}

// The capture is counted before it begins, and once no free is waiting for a context, which would spoil it.
static bool note_beginning(struct capture capture) {
	struct capture *entry = malloc(sizeof *entry);
	if (!entry) return false;
	*entry = capture;
	pthread_setspecific(at_thread_exit, &at_thread_exit);
	pthread_rwlock_wrlock(&contexts_lock);
	pthread_mutex_lock(&lock);
	struct capture **end = &under_way;
	while (*end) end = &(*end)->next;
	*end = entry;
	captures++;
	pthread_mutex_unlock(&lock);
	pthread_rwlock_unlock(&contexts_lock);
	return true;
}

// In a function whose name ends in _ptsz, the null stream is the thread's own.
#define STREAM_MEANT(name, stream) (!stream && strstr(#name, "_ptsz") ? CU_STREAM_PER_THREAD : stream)

#define BEGIN_CAPTURE(name, parameters, arguments) \
	CUresult name parameters { \
		ENTER_HOOK; \
		if (!serves_this_call()) return driver.name arguments; \
		const struct capture capture = capture_on(STREAM_MEANT(name, stream)); \
		if (!note_beginning(capture)) return CUDA_ERROR_OUT_OF_MEMORY; \
		const CUresult result = driver.name arguments; \
		if (result != CUDA_SUCCESS) forget_one(same_stream, capture); \
		return result; \
	}
CAPTURE_BEGINNING_CALLS(BEGIN_CAPTURE)

static bool is_capturing(CUstream stream) {
	CUstreamCaptureStatus status;
	return serves_this_call() && captures && driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
		status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void note_end(CUstream stream) {
	struct capture capture = {.stream = stream, .thread = pthread_self()};
	driver.cuCtxGetCurrent(&capture.context);
	forget_one(same_stream, capture);
}

// The result does not tell whether the capture has ended: a spoilt one ends with an error, and the wrong stream or
// thread gets an error too.
#define END_CAPTURE(name, parameters) \
	CUresult name parameters { \
		ENTER_HOOK; \
		const CUstream meant = STREAM_MEANT(name, stream); \
		const bool was_capturing = is_capturing(meant); \
		const CUresult result = driver.name(stream, graph); \
		if (was_capturing && !is_capturing(meant)) note_end(meant); \
		return result; \
	}
WITH_TWIN(END_CAPTURE, cuStreamEndCapture, (CUstream stream, CUgraph *graph))

// A stream that has only joined a capture is not in the list, and the capture goes on without it.
#define DESTROY_STREAM(name) \
	CUresult name(CUstream stream) { \
		ENTER_HOOK; \
		const bool was_capturing = is_capturing(stream); \
		const CUresult result = driver.name(stream); \
		if (was_capturing && result == CUDA_SUCCESS) note_end(stream); \
		return result; \
	}
DESTROY_STREAM(cuStreamDestroy)
DESTROY_STREAM(cuStreamDestroy_v2)
