// Copies and launches on the CUDA driver.

#include <dlfcn.h>

#include "cuda_context.h"
#include "data_requests.h"

namespace {

struct Cuda : bench::CudaContext {
	using Queue = CUstream;
	using Memory = CUdeviceptr;
	using Kernel = CUfunction;

	Queue new_queue() { return new_stream(); }
	void finish(Queue queue) { MUST(cuStreamSynchronize(queue)); }

	Memory alloc(size_t size) {
		Memory memory;
		MUST(cuMemAlloc(&memory, size));
		return memory;
	}
	void release(Memory memory) { MUST(cuMemFree(memory)); }

	void *alloc_pinned(Queue, size_t size) {
		void *host;
		MUST(cuMemHostAlloc(&host, size, 0));
		return host;
	}
	void release_pinned(Queue, void *host) { MUST(cuMemFreeHost(host)); }

	// write may return before the copy is complete; read does not.
	void write(Queue queue, Memory to, size_t offset, const void *from, size_t size) {
		MUST(cuMemcpyHtoDAsync(to + offset, from, size, queue));
	}
	void read(Queue queue, void *to, Memory from, size_t offset, size_t size) {
		MUST(cuMemcpyDtoHAsync(to, from + offset, size, queue));
		finish(queue);
	}

	// transform makes one small FFT. cuFFT is loaded at the first, so that the other requests need none.
	void transform(Queue queue) {
		enum { width = 256, height = 64, complex_to_complex = 0x29, forward = -1 };
		static void *const library = dlopen("libcufft.so.12", RTLD_NOW) ?: dlopen("libcufft.so.11", RTLD_NOW);
		if (!library) bench::fail("cuFFT could not be loaded");
		static const auto execute = (int (*)(int, Memory, Memory, int))dlsym(library, "cufftExecC2C");
		static const Memory in = alloc(8 * width * height), out = alloc(8 * width * height);
		static int plan = -1;
		if (plan < 0) {
			MUST(cuMemsetD8Async(in, 0, 8 * width * height, queue));
			MUST(((int (*)(int *, int, int, int))dlsym(library, "cufftPlan2d"))(&plan, height, width, complex_to_complex));
			MUST(((int (*)(int, Queue))dlsym(library, "cufftSetStream"))(plan, queue));
		}
		MUST(execute(plan, in, out, forward));
	}

	CUmodule load(const std::string &binary) {
		CUmodule program;
		MUST(cuModuleLoadDataEx(&program, binary.c_str(), 0, nullptr, nullptr));
		return program;
	}

	Kernel kernel(CUmodule program, const std::string &symbol) {
		Kernel function;
		MUST(cuModuleGetFunction(&function, program, symbol.c_str()));
		return function;
	}

	template <class... Values> void launch(Queue queue, Kernel function, const bench::Grid &g, Values... values) {
		const auto items = [&](int dim) { return uint32_t(g.groups[dim] * g.group[dim]); };
		bench::Range range{items(0), items(1), items(2), 0, uint32_t(g.dimensions)};
		void *arguments[] = {&values..., &range};
		MUST(cuLaunchKernel(function, g.groups[0], g.groups[1], g.groups[2], g.group[0], g.group[1], g.group[2], 0,
		                    queue, arguments, nullptr));
	}
};

} // namespace

int main() { bench::DataRequests<Cuda>().serve(); }
