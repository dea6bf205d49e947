// Copies and launches on OpenCL's first GPU, or else its first device. It needs no OpenCL headers.

#include <dlfcn.h>

#include "data_requests.h"

namespace {

using Handle = void *;
using Status = int32_t;

constexpr uint64_t type_gpu = 1 << 2, type_all = 0xFFFFFFFF;
constexpr uint64_t read_write = 1 << 0, alloc_host_pointer = 1 << 4, map_read_write = 1 << 0 | 1 << 1;
constexpr uint32_t device_name = 0x102B;

void *symbol(const char *name) {
	static void *const library = dlopen("libOpenCL.so.1", RTLD_NOW);
	void *const address = library ? dlsym(library, name) : nullptr;
	if (!address) bench::fail(dlerror());
	return address;
}

#define IMPORT(Result, name, ...) const auto name = reinterpret_cast<Result (*)(__VA_ARGS__)>(symbol(#name))
#define WAIT_LIST uint32_t, const Handle *, Handle *
#define NO_EVENTS 0, nullptr, nullptr

IMPORT(Status, clGetPlatformIDs, uint32_t, Handle *, uint32_t *);
IMPORT(Status, clGetDeviceIDs, Handle, uint64_t, uint32_t, Handle *, uint32_t *);
IMPORT(Status, clGetDeviceInfo, Handle, uint32_t, size_t, void *, size_t *);
IMPORT(Handle, clCreateContext, const intptr_t *, uint32_t, const Handle *, void *, void *, Status *);
IMPORT(Handle, clCreateCommandQueue, Handle, Handle, uint64_t, Status *);
IMPORT(Status, clFinish, Handle);
IMPORT(Handle, clCreateBuffer, Handle, uint64_t, size_t, void *, Status *);
IMPORT(Status, clReleaseMemObject, Handle);
IMPORT(void *, clEnqueueMapBuffer, Handle, Handle, uint32_t, uint64_t, size_t, size_t, WAIT_LIST, Status *);
IMPORT(Status, clEnqueueUnmapMemObject, Handle, Handle, void *, WAIT_LIST);
IMPORT(Status, clEnqueueWriteBuffer, Handle, Handle, uint32_t, size_t, size_t, const void *, WAIT_LIST);
IMPORT(Status, clEnqueueReadBuffer, Handle, Handle, uint32_t, size_t, size_t, void *, WAIT_LIST);
IMPORT(Handle, clCreateProgramWithSource, Handle, uint32_t, const char **, const size_t *, Status *);
IMPORT(Status, clBuildProgram, Handle, uint32_t, const Handle *, const char *, void *, void *);
IMPORT(Handle, clCreateKernel, Handle, const char *, Status *);
IMPORT(Status, clSetKernelArg, Handle, uint32_t, size_t, const void *);
IMPORT(Status, clEnqueueNDRangeKernel, Handle, Handle, uint32_t, const size_t *, const size_t *, const size_t *,
       WAIT_LIST);

// CREATE calls a function that gives its status through its last parameter.
#define CREATE(function, ...) \
	[&] { \
		Status status; \
		void *const made = function(__VA_ARGS__, &status); \
		bench::require_success(status, #function); \
		return made; \
	}()

Handle find_device() {
	std::array<Handle, 16> platforms = {};
	MUST(clGetPlatformIDs(platforms.size(), platforms.data(), nullptr));
	for (uint64_t type : {type_gpu, type_all}) {
		for (Handle platform : platforms) {
			Handle device;
			if (platform && clGetDeviceIDs(platform, type, 1, &device, nullptr) == 0) return device;
		}
	}
	bench::fail("no OpenCL device");
}

class OpenCl {
	const Handle device = find_device();
	const Handle context = CREATE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
	std::map<void *, Handle> mapped;

public:
	using Queue = Handle;
	using Memory = Handle;
	using Kernel = Handle;

	std::string name() {
		char text[1024];
		MUST(clGetDeviceInfo(device, device_name, sizeof text, text, nullptr));
		return text;
	}

	void enter() {}
	Queue new_queue() { return CREATE(clCreateCommandQueue, context, device, 0); }
	void finish(Queue queue) { MUST(clFinish(queue)); }
	void transform(Queue) { bench::fail("cuFFT needs CUDA"); }

	Memory alloc(size_t size) { return CREATE(clCreateBuffer, context, read_write, size, nullptr); }
	void release(Memory memory) { MUST(clReleaseMemObject(memory)); }

	void *alloc_pinned(Queue queue, size_t size) {
		const Memory memory = CREATE(clCreateBuffer, context, read_write | alloc_host_pointer, size, nullptr);
		void *const host = CREATE(clEnqueueMapBuffer, queue, memory, true, map_read_write, 0, size, NO_EVENTS);
		mapped[host] = memory;
		return host;
	}

	void release_pinned(Queue queue, void *host) {
		MUST(clEnqueueUnmapMemObject(queue, mapped.at(host), host, NO_EVENTS));
		finish(queue);
		release(mapped.at(host));
		mapped.erase(host);
	}

	void write(Queue queue, Memory to, size_t offset, const void *from, size_t size) {
		MUST(clEnqueueWriteBuffer(queue, to, false, offset, size, from, NO_EVENTS));
	}
	void read(Queue queue, void *to, Memory from, size_t offset, size_t size) {
		MUST(clEnqueueReadBuffer(queue, from, true, offset, size, to, NO_EVENTS));
	}

	Handle load(const std::string &source) {
		const char *text = source.c_str();
		const Handle program = CREATE(clCreateProgramWithSource, context, 1, &text, nullptr);
		MUST(clBuildProgram(program, 1, &device, "", nullptr, nullptr));
		return program;
	}

	Kernel kernel(Handle program, const std::string &name) { return CREATE(clCreateKernel, program, name.c_str()); }

	template <class... Values> void launch(Queue queue, Kernel kernel, const bench::Grid &g, Values... values) {
		uint32_t index = 0;
		(MUST(clSetKernelArg(kernel, index++, sizeof values, &values)), ...);
		const size_t items[] = {g.groups[0] * g.group[0], g.groups[1] * g.group[1], g.groups[2] * g.group[2]};
		MUST(clEnqueueNDRangeKernel(queue, kernel, g.dimensions, nullptr, items, g.group.data(), NO_EVENTS));
	}
};

} // namespace

int main() { bench::DataRequests<OpenCl>().serve(); }
