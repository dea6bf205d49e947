// What all the scenarios use.

#define _GNU_SOURCE
#include <gpuyard.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect(int met, const char *what, const char *file, int line) {
	if (met) return;
	fprintf(stderr, "%s:%d: not so: %s\nthe last error: %s\n", file, line, what, gpuyard_last_error());
	_exit(1);
}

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
