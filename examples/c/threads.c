// Many threads work on all devices with plain OpenCL calls, in two ways: on gpuyard's contexts and pool, and with a
// context and buffers of each thread's own. It prints what each way costs.
//
//	cc examples/c/threads.c $(pkg-config --cflags --libs gpuyard) -lOpenCL -pthread -o threads
//	./threads [THREADS]

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gpuyard.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ITEMS = 1 << 16, STEPS = 20, MAX_DEVICES = 64, MAX_THREADS = 1024 };

static const char *source = "kernel void count(global uint *out, uint from) {"
                            "    out[get_global_id(0)] = from + get_global_id(0);"
                            "}";

static void fail(const char *what, const char *why) {
	fprintf(stderr, "threads: %s: %s\n", what, why);
	exit(1);
}

static void check(cl_int status, const char *call) {
	char why[32];
	snprintf(why, sizeof why, "OpenCL error %d", status);
	if (status != CL_SUCCESS) fail(call, why);
}

#define YARD(call) ((call) == GPUYARD_SUCCESS ? (void)0 : fail(#call, gpuyard_last_error()))
#define CL(call) check(call, #call)

// place is where a thread works.
typedef struct {
	cl_device_id device;
	cl_context context;
	cl_program program;
} place;

static int shared, devices, threads;
static place places[MAX_DEVICES]; // only their devices, unless the threads share contexts
static pthread_barrier_t started, measured;

static cl_program build(cl_context context) {
	cl_int status;
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
	check(status, "clCreateProgramWithSource");
	CL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	return program;
}

// step fills a new buffer on the device, and checks what comes back.
static void step(int device, cl_context context, cl_command_queue queue, cl_kernel kernel, cl_uint from) {
	const size_t items = ITEMS, bytes = ITEMS * sizeof(cl_uint);
	cl_int status = CL_SUCCESS;
	void *buffer;
	if (shared) YARD(gpuyard_alloc(device, bytes, queue, &buffer));
	else buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &status);
	check(status, "clCreateBuffer");

	cl_uint last;
	CL(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
	CL(clSetKernelArg(kernel, 1, sizeof from, &from));
	CL(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
	CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, bytes - sizeof last, sizeof last, &last, 0, NULL, NULL));

	// Both are safe while the work is in flight.
	if (shared) YARD(gpuyard_free(device, buffer, queue));
	else CL(clReleaseMemObject(buffer));
	CL(clFinish(queue));
	if (last != from + ITEMS - 1) fail("a step", "the result is wrong");
}

static void *work(void *number) {
	const int thread = (int)(intptr_t)number, device = thread % devices;
	place p = places[device];
	cl_int status;
	if (!shared) {
		p.context = clCreateContext(NULL, 1, &p.device, NULL, NULL, &status);
		check(status, "clCreateContext");
		p.program = build(p.context);
	}
	cl_command_queue queue = clCreateCommandQueue(p.context, p.device, 0, &status);
	check(status, "clCreateCommandQueue");
	cl_kernel kernel = clCreateKernel(p.program, "count", &status);
	check(status, "clCreateKernel");

	for (int i = 0; i < STEPS; i++) {
		step(device, p.context, queue, kernel, (cl_uint)(thread * STEPS + i));
		if (i == 0) pthread_barrier_wait(&started);
	}
	pthread_barrier_wait(&measured);

	if (shared) YARD(gpuyard_forget_queue(device, queue));
	CL(clReleaseKernel(kernel));
	CL(clReleaseCommandQueue(queue));
	if (!shared) CL(clReleaseProgram(p.program)), CL(clReleaseContext(p.context));
	return NULL;
}

// open_shared fills in the places from gpuyard, and gives the number of contexts that it made.
static int open_shared(void) {
	int64_t backend, made, contexts = 0;
	YARD(gpuyard_open(NULL));
	if ((devices = gpuyard_device_count()) > MAX_DEVICES) fail("the configuration", "it has too many devices");
	for (int i = 0; i < devices; i++) {
		YARD(gpuyard_query(i, GPUYARD_BACKEND, &backend));
		if (backend != GPUYARD_BACKEND_OPENCL) fail("the configuration", "it has a device that is not OpenCL's");
		void *context;
		YARD(gpuyard_context(i, &context));
		places[i] = (place){.context = context, .program = build(context)};
		CL(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &places[i].device, NULL));
		YARD(gpuyard_query(i, GPUYARD_CONTEXTS_CREATED, &made));
		if (i == 0 || context != places[i - 1].context) contexts += made; // the parts of a split device share one
	}
	return (int)contexts;
}

static void close_shared(void) {
	for (int i = 0; i < devices; i++) CL(clReleaseProgram(places[i].program));
	YARD(gpuyard_close());
}

// list_devices gives all platforms' devices, in an order that is the same in every process.
static int list_devices(cl_device_id all[MAX_DEVICES]) {
	cl_platform_id platforms[MAX_DEVICES];
	cl_uint count, found, total = 0;
	CL(clGetPlatformIDs(MAX_DEVICES, platforms, &count));
	for (cl_uint i = 0; i < count && i < MAX_DEVICES && total < MAX_DEVICES; i++)
		if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES - total, all + total, &found)) total += found;
	return total < MAX_DEVICES ? (int)total : MAX_DEVICES;
}

static double milliseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static double resident_mib(void) {
	long pages;
	FILE *file = fopen("/proc/self/statm", "r");
	if (!file || fscanf(file, "%*d %ld", &pages) != 1) fail("/proc/self/statm", "it cannot be read");
	fclose(file);
	return (double)pages * sysconf(_SC_PAGESIZE) / (1 << 20);
}

// run has the threads work in one way. Chosen lists the devices' places in list_devices. Start-up lasts until every
// thread has done a step.
static void run(const char *way, char *chosen) {
	const double start = milliseconds();
	int contexts = threads;
	if ((shared = strcmp(way, "gpuyard") == 0)) {
		contexts = open_shared();
	} else {
		cl_device_id all[MAX_DEVICES];
		list_devices(all);
		for (char *word; (word = strtok_r(chosen, " ", &chosen));) places[devices++].device = all[atoi(word)];
	}
	static pthread_t ids[MAX_THREADS];
	pthread_barrier_init(&started, NULL, threads + 1);
	pthread_barrier_init(&measured, NULL, threads + 1);
	for (int i = 0; i < threads; i++)
		if (pthread_create(&ids[i], NULL, work, (void *)(intptr_t)i)) fail("pthread_create", "no more threads");
	pthread_barrier_wait(&started);
	printf("%-22s %8d %10.0f ms %8.0f MiB\n", way, contexts, milliseconds() - start, resident_mib());
	pthread_barrier_wait(&measured);
	for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
	if (shared) close_shared();
}

// compare runs each way in a new process, so that neither inherits the other's memory or a driver that has started.
static void compare(char *program, char *count) {
	// Some OpenCL loaders cut this list short where it lies, which would hide drivers from the new processes.
	const char *drivers = getenv("OCL_ICD_FILENAMES");
	drivers = drivers ? strdup(drivers) : NULL;
	open_shared(); // this also fills the driver's cache of compiled kernels, for both ways
	cl_device_id all[MAX_DEVICES];
	char chosen[4 * MAX_DEVICES] = "";
	for (int i = 0, listed = list_devices(all); i < devices; i++)
		for (int j = 0; j < listed; j++)
			if (all[j] == places[i].device) sprintf(chosen + strlen(chosen), "%d ", j);
	close_shared();
	if (drivers) setenv("OCL_ICD_FILENAMES", drivers, 1);

	printf("threads: %d, devices: %d\n%-22s %8s %13s %12s\n", threads, devices, "", "contexts", "start-up",
	       "host memory");
	fflush(stdout);
	char *ways[] = {"a context per thread", "gpuyard"};
	for (int i = 0; i < 2; i++) {
		pid_t child;
		int status;
		char *arguments[] = {program, count, ways[i], chosen, NULL};
		if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) || waitpid(child, &status, 0) < 0 ||
		    status != 0)
			fail(ways[i], "its process failed");
	}
}

int main(int argc, char **argv) {
	char *count = argc > 1 ? argv[1] : "16", *end;
	const long asked = strtol(count, &end, 10);
	if (*end || asked < 1 || asked > MAX_THREADS || argc == 3 || argc > 4)
		fail("usage", "threads [THREADS], from 1 to 1024");
	threads = (int)asked;
	setenv("GPUYARD_BACKEND", "opencl", 0);
	if (argc == 4) run(argv[2], argv[3]);
	else compare(argv[0], count);
	return 0;
}
