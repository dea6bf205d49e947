// A program on the driver's API, which runs on a GPU and on the double. Its argument names a case, and the case prints
// what it sees.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda_calls.h"
#include "cuda_types.h"

#define DECLARE(name, parameters, ...) CUresult name parameters;
HELPER_CALLS(DECLARE) ALL_HOOKS(DECLARE)
CUresult cuCtxSetCurrent(CUcontext);
CUresult cuStreamWaitValue32_v2(CUstream, CUdeviceptr, uint32_t, unsigned);
CUresult cuMemcpyAsync(CUdeviceptr, CUdeviceptr, size_t, CUstream);
CUresult cuEventRecord(CUevent, CUstream);
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned);
// The double has no contexts but the primary ones.
#pragma weak cuCtxCreate_v2
#pragma weak cuCtxDestroy_v2
// Nor can it answer these.
#pragma weak cuPointerGetAttributes
#pragma weak cuMemHostGetFlags

#define CHECK(call) \
	do { \
		const int code = (call); \
		if (code) printf("line %d: %s gave %d\n", __LINE__, #call, code), exit(1); \
	} while (0)
#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))

static const size_t MiB = 1 << 20;
static const char *self;
static CUcontext context;
static CUstream stream;

static void open_device(int device) {
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuStreamCreate(&stream, 1));
}

static CUdeviceptr allocate(size_t size) {
	CUdeviceptr start;
	CHECK(cuMemAlloc_v2(&start, size));
	return start;
}

static void *pin(size_t size, unsigned flags) {
	void *start;
	CHECK(cuMemHostAlloc(&start, size, flags));
	return start;
}

static void pair(size_t size) { CHECK(cuMemFree_v2(allocate(size))); }

static size_t unused_memory(void) {
	size_t unused, total;
	CHECK(cuMemGetInfo_v2(&unused, &total));
	return unused;
}

static void fill(CUdeviceptr start, int value, size_t size) {
	CHECK(cuMemsetD8Async(start, value, size, stream));
	CHECK(cuStreamSynchronize(stream));
}

static int byte_at(CUdeviceptr address, unsigned char *pinned) {
	CHECK(cuMemcpyAsync((CUdeviceptr)pinned, address, 1, stream));
	CHECK(cuStreamSynchronize(stream));
	return *pinned;
}

static void run_child(const char *name) {
	fflush(stdout);
	const pid_t child = fork();
	if (!child) _exit(execl(self, self, name, NULL));
	int status;
	waitpid(child, &status, 0);
	SHOW(status);
}

#include "reach_cases.h"
#include "capture_cases.h"
#include "memory_cases.h"

int main(int argc, char **argv) {
	const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
#define CASE(name) {#name, name##_case},
		CASE(linked) CASE(dlsym) CASE(proc_address) CASE(threads) CASE(child) CASE(fork) CASE(devices) CASE(created)
		CASE(reset) CASE(release) CASE(capture) CASE(killed) CASE(sizes) CASE(pinned) CASE(wait) CASE(misuse)
		CASE(identity) CASE(zero) CASE(info) CASE(bound) CASE(full) CASE(neighbour) CASE(take_all) CASE(many)
		CASE(interrupted) CASE(stream_gone) CASE(context_gone) CASE(thread_gone) CASE(joined_gone) CASE(endless)
		CASE(shared_release) CASE(surplus) CASE(grow) CASE(stopped) CASE(ask) CASE(no_exit)
	};
	self = argv[0];
	CHECK(cuInit(0));
	open_device(0);
	for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
		if (strcmp(argv[1], cases[i].name) != 0) continue;
		cases[i].run();
		return 0;
	}
	return 2;
}
