// What all the scenarios use.

#define _GNU_SOURCE
#include <gpuyard.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect(int met, const char *what, const char *file, int line) {
	if (met) return;
	fprintf(stderr, "%s:%d: not so: %s\nthe last error: %s\n", file, line, what, gpuyard_last_error());
	_exit(1);
}

// main finds a scenario by its name, among the program's exported functions.
#define SCENARIO(name) void name(void)

#define EXPECT(condition) expect(!!(condition), #condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == GPUYARD_SUCCESS)
#define FAILS(call, code, words) EXPECT((call) == GPUYARD_ERROR_##code && strstr(gpuyard_last_error(), words))

#include "driver.h"

enum { MIB = 1 << 20, THREADS = 8 };

static void *context, *compute;

static int64_t ask(int what) {
	int64_t value;
	OK(gpuyard_query(0, what, &value));
	return value;
}

static void start(void) {
	OK(gpuyard_open(NULL));
	backend = (int)ask(GPUYARD_BACKEND);
	OK(gpuyard_context(0, &context));
	OK(gpuyard_queue(0, "compute", &compute));
}

// The limit is that of each device. On CUDA the first one's context is made current.
static void start_with_room_for(int mebibytes) {
	const char *split = getenv("GPUYARD_SPLIT"); // pool.max is a whole card's
	char limit[32];
	sprintf(limit, "%dMiB", mebibytes * (split && atoi(split) == 2 ? 2 : 1));
	setenv("GPUYARD_POOL_MAX", limit, 1);
	start();
	if (ON_CUDA) MUST(cuCtxSetCurrent, W(context));
}

static void *take(size_t bytes, void *queue) {
	void *memory;
	OK(gpuyard_alloc(0, bytes, queue, &memory));
	return memory;
}

static unsigned char *take_pinned(size_t bytes, void *queue) {
	void *memory;
	OK(gpuyard_alloc_pinned(0, bytes, queue, &memory));
	return memory;
}

static int all_are(const unsigned char *bytes, size_t count, unsigned char value) {
	return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

static void on_threads(void *(*work)(void *), void (*meanwhile)(void)) {
	pthread_t threads[THREADS];
	for (intptr_t i = 0; i < THREADS; i++) EXPECT(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	if (meanwhile) meanwhile();
	for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void every_call_fails(int code) {
	void *result = &result;
	int64_t value;
	EXPECT(gpuyard_device_count() == 0 && *gpuyard_last_error());
	EXPECT(gpuyard_context(0, &result) == code && !result);
	EXPECT(gpuyard_queue(0, "compute", &result) == code);
	EXPECT(gpuyard_alloc(0, 1, compute, &result) == code && gpuyard_alloc_pinned(0, 1, compute, &result) == code);
	EXPECT(gpuyard_used_on(0, &value, compute) == code && gpuyard_free(0, &value, compute) == code);
	EXPECT(gpuyard_forget_queue(0, compute) == code && gpuyard_trim(0) == code);
	EXPECT(gpuyard_query(0, GPUYARD_BACKEND, &value) == code && gpuyard_close() == code);
}

static void *slots[256];

// churn frees what any thread has allocated, and ends without complaint when the library is closed.
static void churn(unsigned seed, int count, void *queue) {
	for (int i = 0, code = 0; i < count && code != GPUYARD_ERROR_NOT_OPEN; i++) {
		void *memory;
		if ((code = gpuyard_alloc(0, 1 + rand_r(&seed) % (64 << 10), queue, &memory)) == GPUYARD_SUCCESS)
			code = gpuyard_free(0, __atomic_exchange_n(&slots[rand_r(&seed) % 256], memory, __ATOMIC_ACQ_REL), queue);
		EXPECT(code == GPUYARD_SUCCESS || code == GPUYARD_ERROR_NOT_OPEN);
	}
}

static void free_slots(void) {
	for (int i = 0; i < 256; i++) OK(gpuyard_free(0, slots[i], compute));
}

// heat_up allocates so quickly that the queue gets a cache, unless the machine stalls throughout.
static void heat_up(void *queue) {
	for (int i = 0; i < 10000; i++) OK(gpuyard_free(0, take(256, queue), queue));
}

// rounds_sizes tells whether the cache was open, which asking closes.
static int rounds_sizes(void *queue) {
	void *memory = take(5000, queue);
	const int64_t live = ask(GPUYARD_LIVE_BYTES);
	OK(gpuyard_free(0, memory, queue));
	return live != 5000;
}
