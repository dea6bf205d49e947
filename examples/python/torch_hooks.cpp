// PyTorch's hooks, which gpuyard.py compiles. PyTorch does not check what they return, so they throw.

#include <c10/util/Exception.h>
#include <gpuyard.h>

#include <map>

namespace {

std::map<int, int> devices; // from CUDA's number to gpuyard's; it is filled before the first allocation

int device_of(int ordinal) {
	const auto found = devices.find(ordinal);
	TORCH_CHECK(found != devices.end(), "gpuyard: the configuration does not open cuda:", ordinal);
	return found->second;
}

void check(int code) {
	TORCH_CHECK_WITH(OutOfMemoryError, code != GPUYARD_ERROR_OUT_OF_MEMORY, gpuyard_last_error());
	TORCH_CHECK(code == GPUYARD_SUCCESS, gpuyard_last_error());
}

} // namespace

extern "C" {

void add_device(int ordinal, int device) { devices[ordinal] = device; }

void *allocate(size_t size, int ordinal, void *stream) {
	void *memory;
	check(gpuyard_alloc(device_of(ordinal), size, stream, &memory));
	return memory;
}

// Destructors call this, so it cannot throw. They also run in forked data loaders, and after the library has closed.
void release(void *memory, size_t, int ordinal, void *stream) {
	const int code = gpuyard_free(device_of(ordinal), memory, stream);
	if (code != GPUYARD_SUCCESS && code != GPUYARD_ERROR_FORKED && code != GPUYARD_ERROR_NOT_OPEN)
		TORCH_WARN(gpuyard_last_error());
}

// PyTorch does not say whose memory it is, and passes that of tensors from other libraries too.
void record_stream(void *memory, void *stream) {
	for (const auto &[ordinal, device] : devices) {
		const int code = gpuyard_used_on(device, memory, stream);
		if (code != GPUYARD_ERROR_UNKNOWN_MEMORY) return check(code);
	}
}

void empty_cache() {
	for (const auto &[ordinal, device] : devices) check(gpuyard_trim(device));
}

// A graph would go on using memory that the pool had given to others.
void refuse_capture() { TORCH_CHECK(false, "gpuyard: CUDA graphs and memory pools need PyTorch's own allocator"); }
}
