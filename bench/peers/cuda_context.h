// The primary context of the first CUDA device.
#pragma once

#include <cstdint>

#include <cuda.h>

#include "protocol.h"

namespace bench {

// Range is the last argument of a kernel that gpuyard has translated from OpenCL C; see backend.Translated.
struct Range {
	uint64_t x;
	uint32_t y = 1, z = 1, uneven = 0, dims = 1;
};

struct CudaContext {
	CUdevice device;
	CUcontext context;

	CudaContext() {
		MUST(cuInit(0));
		MUST(cuDeviceGet(&device, 0));
		MUST(cuDevicePrimaryCtxRetain(&context, device));
		enter();
	}

	// enter makes the context current on the calling thread.
	void enter() const { MUST(cuCtxSetCurrent(context)); }

	std::string name() const {
		char text[256];
		MUST(cuDeviceGetName(text, sizeof text, device));
		return text;
	}

	static CUstream new_stream() {
		CUstream stream;
		MUST(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
		return stream;
	}
};

} // namespace bench
