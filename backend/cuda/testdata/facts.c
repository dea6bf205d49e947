// Prints how libcuda answers calls that are made beside a capture, on default streams and on mapped chunks. The double
// and the driver must both print facts.txt. Nothing is declared, so arguments of 64 bits are written as such.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *library;
#define CU(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)
#define MUST(...) \
	do { int code = CU(__VA_ARGS__); if (code) printf("%s: %d\n", #__VA_ARGS__, code), exit(1); } while (0)
#define SHOW(what, ...) printf("%s: %d\n", what, CU(__VA_ARGS__))
#define LEGACY ((void *)1)
#define PER_THREAD ((void *)2)
#define PAGE (2L << 20)

enum { GLOBAL, THREAD_LOCAL, RELAXED };
static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry idle()\n{\n\tret;\n}\n";
static const struct { int type, handles, location, ordinal; long zero, flags; } chunk = {1, 0, 1, 0, 0, 1 << 8};
static const int owner[] = {1, 0, 3};
static void *context, *captured, *other, *event, *memory, *module, *kernel, *ready;
static volatile uint32_t *words;

static void *map_chunk(char *at) {
	void *handle;
	MUST(cuMemCreate, &handle, PAGE, &chunk, 0L);
	MUST(cuMemMap, at, PAGE, 0L, handle, 0L);
	MUST(cuMemSetAccess, at, PAGE, owner, 1L);
	return handle;
}

// Each of these is tried beside a capture. What it releases is made before the capture begins.
static struct { void *memory, *pinned, *module, *stream, *event, *chunk, *ready; char *range; } spare;
static void *made;
static long size;
static float time_taken;
#define CALLS(X) \
	X(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, other, NULL, NULL) \
	X(cuLaunchCooperativeKernel, kernel, 1, 1, 1, 1, 1, 1, 0, other, NULL) \
	X(cuFuncSetAttribute, kernel, 8, 50000) \
	X(cuMemcpyAsync, memory, words, 4L, other) \
	X(cuMemcpyPeerAsync, memory, context, spare.memory, context, 4L, other) \
	X(cuMemsetD8Async, memory, 0, 4L, other) \
	X(cuMemsetD2D32Async, memory, 8L, 0, 1L, 2L, other) \
	X(cuEventRecord, event, other) \
	X(cuStreamWaitEvent, other, event, 0) \
	X(cuStreamWaitValue32_v2, other, words, 0, 0) \
	X(cuGraphLaunch, ready, other) \
	X(cuMemcpyDtoHAsync_v2, &size, memory, 4L, other) \
	X(cuEventQuery, event) \
	X(cuEventSynchronize, event) \
	X(cuEventElapsedTime_v2, &time_taken, event, event) \
	X(cuStreamQuery, other) \
	X(cuStreamSynchronize, other) \
	X(cuCtxSynchronize) \
	X(cuMemAlloc_v2, &made, 4L) \
	X(cuMemFree_v2, spare.memory) \
	X(cuMemHostAlloc, &made, 4L, 3) \
	X(cuMemFreeHost, spare.pinned) \
	X(cuMemGetInfo_v2, &size, &size) \
	X(cuMemCreate, &made, PAGE, &chunk, 0L) \
	X(cuMemMap, spare.range + PAGE, PAGE, 0L, spare.chunk, 0L) \
	X(cuMemSetAccess, spare.range, PAGE, owner, 1L) \
	X(cuMemUnmap, spare.range, PAGE) \
	X(cuModuleLoadDataEx, &made, ptx, 0, NULL, NULL) \
	X(cuModuleUnload, spare.module) \
	X(cuStreamCreate, &made, 1) \
	X(cuStreamDestroy_v2, spare.stream) \
	X(cuEventDestroy_v2, spare.event) \
	X(cuGraphExecDestroy, spare.ready) \
	X(cuDevicePrimaryCtxRetain, &made, 0) \
	X(cuDevicePrimaryCtxRelease_v2, 0)
#define DEFINE(name, ...) static int try_##name(void) { return CU(name, __VA_ARGS__); }
CALLS(DEFINE)
#define ENTRY(name, ...) {#name, try_##name},
static const struct { const char *name; int (*call)(void); } calls[] = {CALLS(ENTRY)};

static void *new_graph(void) {
	void *graph, *executable;
	MUST(cuStreamBeginCapture_v2, other, RELAXED);
	MUST(cuMemsetD8Async, memory, 0, 4L, other);
	MUST(cuStreamEndCapture, other, &graph);
	MUST(cuGraphInstantiateWithFlags, &executable, graph, 0L);
	return executable;
}

static void make_spares(void) {
	MUST(cuMemAlloc_v2, &spare.memory, 2 * PAGE);
	MUST(cuMemHostAlloc, &spare.pinned, 4L, 3);
	MUST(cuModuleLoadDataEx, &spare.module, ptx, 0, NULL, NULL);
	MUST(cuStreamCreate, &spare.stream, 1);
	MUST(cuEventCreate, &spare.event, 2);
	MUST(cuMemAddressReserve, &spare.range, 2 * PAGE, 0L, 0L, 0L);
	spare.chunk = map_chunk(spare.range), spare.ready = new_graph();
	MUST(cuEventRecord, event, other);
	MUST(cuCtxSynchronize);
}

typedef struct {
	int (*call)(void);
	int mode, code;
} attempt;

static void *make_attempt(void *argument) {
	attempt *a = argument;
	MUST(cuCtxSetCurrent, context);
	MUST(cuThreadExchangeStreamCaptureMode, &a->mode);
	a->code = a->call();
	MUST(cuThreadExchangeStreamCaptureMode, &a->mode);
	return NULL;
}

static void on_another_thread(void *(*f)(void *), void *argument) {
	pthread_t thread;
	pthread_create(&thread, NULL, f, argument);
	pthread_join(thread, NULL);
}

// beside prints what the call gives, and then what ending the capture does.
static void beside(int (*call)(void), int capture_mode, int same_thread, int thread_mode) {
	attempt a = {call, thread_mode};
	make_spares();
	MUST(cuStreamBeginCapture_v2, captured, capture_mode);
	MUST(cuMemsetD8Async, memory, 0, 4L, captured);
	if (same_thread) make_attempt(&a);
	else on_another_thread(make_attempt, &a);
	printf(" %d/%d", a.code, CU(cuStreamEndCapture, captured, &made));
}

static void capture_modes(void) {
	puts("# Beside a global capture: in global mode, and in relaxed mode.");
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
		printf("%s:", calls[i].name);
		beside(calls[i].call, GLOBAL, 0, GLOBAL), beside(calls[i].call, GLOBAL, 0, RELAXED), puts("");
	}
	puts("# A query in each of the three modes: on another thread, and on the one that captures.");
	for (int mode = GLOBAL; mode <= RELAXED; mode++) {
		printf("capture mode %d:", mode);
		for (int i = 0; i < 6; i++) beside(try_cuEventQuery, mode, i / 3, i % 3);
		puts("");
	}
	printf("a device-wide wait, all relaxed:"), beside(try_cuCtxSynchronize, RELAXED, 0, RELAXED), puts("");
}

#define IN_CAPTURE(stream, what, ...) \
	MUST(cuStreamBeginCapture_v2, stream, RELAXED); \
	MUST(cuEventRecord, inside, stream); \
	printf("%s: %d", what, CU(__VA_ARGS__)); \
	MUST(cuStreamIsCapturing, stream, &status); \
	printf(", status %d", status); \
	printf(", next command %d", CU(cuMemsetD8Async, memory, 0, 4L, stream)); \
	printf(", end %d\n", CU(cuStreamEndCapture, stream, &made))

static void conflicts(void) {
	void *inside;
	int status;
	MUST(cuEventCreate, &inside, 2);
	puts("# What no mode excuses.");
	IN_CAPTURE(captured, "querying a captured event", cuEventQuery, inside);
	IN_CAPTURE(captured, "waiting for the captured stream", cuStreamSynchronize, captured);
	IN_CAPTURE(captured, "following an event from outside", cuStreamWaitEvent, captured, event, 0);
	IN_CAPTURE(captured, "using the legacy stream beside a non-blocking one", cuEventRecord, event, LEGACY);
	IN_CAPTURE(PER_THREAD, "using the legacy stream beside a thread's", cuEventRecord, event, LEGACY);
	IN_CAPTURE(PER_THREAD, "asking about the legacy stream", cuStreamIsCapturing, LEGACY, &status);
	SHOW("capturing the legacy stream", cuStreamBeginCapture_v2, LEGACY, RELAXED);
	MUST(cuStreamBeginCapture_v2, captured, RELAXED);
	MUST(cuEventRecord, inside, captured);
	MUST(cuStreamEndCapture, captured, &made);
	SHOW("querying an event whose capture has ended", cuEventQuery, inside);
	SHOW("following an event whose capture has ended", cuStreamWaitEvent, other, inside, 0);
}

static void *use_own_stream(void *unused) {
	MUST(cuCtxSetCurrent, context);
	SHOW("another thread's stream, while this one's is held", cuStreamQuery_ptsz, NULL);
	return unused;
}

static void default_streams(void) {
	puts("# Default streams.");
	MUST(cuStreamWaitValue32_v2_ptsz, NULL, words, 1, 0);
	SHOW("the held stream", cuStreamQuery, PER_THREAD);
	MUST(cuEventRecord, event, LEGACY);
	usleep(10000);
	SHOW("an event on the legacy stream, behind it", cuEventQuery, event);
	words[0] = 1;
	MUST(cuEventSynchronize, event);
	MUST(cuStreamWaitValue32_v2, PER_THREAD, words, 2, 0);
	on_another_thread(use_own_stream, NULL);
	words[0] = 2;
	MUST(cuCtxSynchronize);
}

static void chunks(void) {
	char *range, *start;
	uint64_t access;
	MUST(cuMemAddressReserve, &range, 3 * PAGE, 0L, 0L, 0L);
	map_chunk(range), map_chunk(range + PAGE);
	puts("# Two chunks in a range of three pages.");
	MUST(cuMemGetAddressRange_v2, &start, &size, range + PAGE + 1);
	printf("the second lies at page %ld, and has %ld\n", (start - range) / PAGE, size / PAGE);
	SHOW("the range of the unmapped page", cuMemGetAddressRange_v2, &start, &size, range + 2 * PAGE);
	SHOW("a fill over both", cuMemsetD8Async, range, 0, 2 * PAGE, other);
	MUST(cuStreamSynchronize, other);
	MUST(cuMemSetAccess, range, PAGE, (int[]){1, 0, 0}, 1L);
	MUST(cuMemGetAccess, &access, owner, range);
	printf("access that was taken away: %d\n", (int)access);
}

int main(void) {
	setvbuf(stdout, NULL, _IONBF, 0);
	if (!(library = dlopen("libcuda.so.1", RTLD_NOW))) return puts(dlerror()), 1;
	MUST(cuInit, 0);
	MUST(cuDevicePrimaryCtxRetain, &context, 0);
	MUST(cuCtxSetCurrent, context);
	MUST(cuStreamCreate, &captured, 1);
	MUST(cuStreamCreate, &other, 1);
	MUST(cuEventCreate, &event, 0);
	MUST(cuMemAlloc_v2, &memory, 16L);
	MUST(cuMemHostAlloc, &words, 4L, 3);
	MUST(cuModuleLoadDataEx, &module, ptx, 0, NULL, NULL);
	MUST(cuModuleGetFunction, &kernel, module, "idle");
	words[0] = 0, ready = new_graph();
	capture_modes(), conflicts(), default_streams(), chunks();
}
