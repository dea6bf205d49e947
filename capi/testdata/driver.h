// The few driver calls that the scenarios make for themselves, on CUDA or OpenCL. It needs neither's headers.

#include <dlfcn.h>

// All their arguments are integers or pointers, so one shape calls any of them.
typedef intptr_t word;
typedef word function(word, word, word, word, word, word, word, word, word, word, word);

static int backend;

static word call(const char *name, const word a[11]) {
	void *library = dlopen(backend == GPUYARD_BACKEND_CUDA ? "libcuda.so.1" : "libOpenCL.so.1", RTLD_NOW);
	function *f = library ? (function *)dlsym(library, name) : NULL;
	EXPECT(f);
	return f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

#define W(x) ((word)(x))
#define MAKE(name, ...) ((void *)call(#name, (const word[11]){__VA_ARGS__}))
#define MUST(name, ...) EXPECT((int)call(#name, (const word[11]){__VA_ARGS__}) == 0)
#define ON_CUDA (backend == GPUYARD_BACKEND_CUDA)

static void *device_of(void *context) {
	void *device;
	MUST(clGetContextInfo, W(context), 0x1081, sizeof device, W(&device));
	return device;
}

// On CUDA this also makes the context current, as the calls below need.
static void *new_queue(void *context) {
	void *queue = NULL;
	if (backend == GPUYARD_BACKEND_OPENCL) queue = MAKE(clCreateCommandQueue, W(context), W(device_of(context)));
	if (ON_CUDA) {
		MUST(cuCtxSetCurrent, W(context));
		MUST(cuStreamCreateWithPriority, W(&queue), 1);
	}
	return queue;
}

static void destroy_queue(void *queue) {
	if (ON_CUDA) MUST(cuStreamDestroy_v2, W(queue));
	else if (queue) MUST(clReleaseCommandQueue, W(queue));
}

// other_context is one that is not device 0's.
static void *other_context(void *first) {
	void *context;
	OK(gpuyard_context(1, &context));
	if (context != first) return context;
	if (ON_CUDA) return MUST(cuCtxCreate_v2, W(&context)), context;
	void *device = device_of(first);
	return MAKE(clCreateContext, 0, 1, W(&device));
}

static void finish(void *queue) {
	if (ON_CUDA) MUST(cuStreamSynchronize, W(queue));
	else MUST(clFinish, W(queue));
}

static void fill(void *queue, void *memory, unsigned char value, size_t bytes) {
	if (ON_CUDA) return MUST(cuMemsetD8Async, W(memory), value, bytes, W(queue));
	MUST(clEnqueueFillBuffer, W(queue), W(memory), W(&value), 1, 0, bytes);
	MUST(clFlush, W(queue));
}

// download does not wait.
static void download(void *queue, void *pinned, void *memory, size_t bytes) {
	if (ON_CUDA) return MUST(cuMemcpyAsync, W(pinned), W(memory), bytes, W(queue));
	MUST(clEnqueueReadBuffer, W(queue), W(memory), 0, 0, bytes, W(pinned));
	MUST(clFlush, W(queue));
}

static const char slow_kernel[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                                  ".visible .entry slow(.param .u64 flag) { .reg .pred p; .reg .u32 v; .reg .u64 at;\n"
                                  "ld.param.u64 at, [flag];\n"
                                  "again: ld.volatile.global.u32 v, [at]; setp.eq.u32 p, v, 0; @p bra again; ret; }\n";

// hold keeps a queue's later work back until let_go. On a real CUDA card it is a kernel that runs for that long.
static void *hold(void *context, void *queue) {
	void *gate, *module, *kernel, *arguments[] = {&gate};
	if (!ON_CUDA) {
		gate = MAKE(clCreateUserEvent, W(context));
		MUST(clEnqueueBarrierWithWaitList, W(queue), 1, W(&gate));
		return gate;
	}
	MUST(cuMemHostAlloc, W(&gate), 4, 3);
	*(uint32_t *)gate = 0;
	if (getenv("CUDADOUBLE_TEST")) return MUST(cuStreamWaitValue32_v2, W(queue), W(gate), 1), gate;
	MUST(cuModuleLoadData, W(&module), W(slow_kernel));
	MUST(cuModuleGetFunction, W(&kernel), W(module), W("slow"));
	MUST(cuLaunchKernel, W(kernel), 1, 1, 1, 1, 1, 1, 0, W(queue), W(arguments));
	return gate;
}

static void let_go(void *gate) {
	if (ON_CUDA) __atomic_store_n((uint32_t *)gate, 1, __ATOMIC_RELEASE);
	else MUST(clSetUserEventStatus, W(gate), 0);
}
