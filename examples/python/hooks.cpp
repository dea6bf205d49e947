// The hooks that gpuyard.py compiles, for PyTorch or else for CuPy. Written in Python, PyTorch's could not throw, and
// CuPy's would add microseconds to every array.

#include <gpuyard.h>
#include <stdio.h>

#include <atomic>

namespace {

// These are CUDA's numbers for gpuyard's devices, or -1. They are set before the first allocation.
const int *ordinals;
int devices;
std::atomic<bool> *has_tensors; // for each device

// device_of gives a number that gpuyard refuses if the card is not open.
int device_of(int ordinal) {
	int device = 0;
	while (device < devices && ordinals[device] != ordinal) device++;
	return device;
}

// To PyTorch and CuPy, NULL is always cudaStreamLegacy. Saying so spares gpuyard from telling their threads apart.
void *queue_of(void *stream) { return stream ? stream : reinterpret_cast<void *>(1); }

// Destructors call this, so it cannot throw. They also run in forked data loaders, and after the library has closed.
void give_back(void *memory, int ordinal, void *stream) {
	const int code = gpuyard_free(device_of(ordinal), memory, queue_of(stream));
	if (code != GPUYARD_SUCCESS && code != GPUYARD_ERROR_FORKED && code != GPUYARD_ERROR_NOT_OPEN)
		fprintf(stderr, "%s\n", gpuyard_last_error());
}

} // namespace

extern "C" void set_ordinals(const int *list, int count) {
	int *kept = new int[count];
	for (int i = 0; i < count; i++) kept[i] = list[i];
	ordinals = kept, devices = count, has_tensors = new std::atomic<bool>[count]();
}

#ifdef TORCH_EXTENSION_NAME

#include <c10/util/Exception.h>

// PyTorch does not check what its hooks return.
static void check(int code) {
	TORCH_CHECK_WITH(OutOfMemoryError, code != GPUYARD_ERROR_OUT_OF_MEMORY, gpuyard_last_error());
	TORCH_CHECK(code == GPUYARD_SUCCESS, gpuyard_last_error());
}

extern "C" {

void *allocate(size_t size, int ordinal, void *stream) {
	TORCH_CHECK(device_of(ordinal) < devices, "gpuyard: the configuration does not open cuda:", ordinal);
	has_tensors[device_of(ordinal)].store(true, std::memory_order_relaxed);
	void *memory;
	check(gpuyard_alloc(device_of(ordinal), size, queue_of(stream), &memory));
	return memory;
}

void release(void *memory, size_t, int ordinal, void *stream) { give_back(memory, ordinal, stream); }

// PyTorch passes the memory of tensors from other libraries too. Nor does it say whose default stream it means, so that
// of every card that has had a tensor is named.
void record_stream(void *memory, void *stream) {
	for (int device = 0; device < devices; device++) {
		if (!has_tensors[device]) continue;
		const int code = gpuyard_used_on(device, memory, queue_of(stream));
		if (code == GPUYARD_ERROR_UNKNOWN_MEMORY) return;
		check(code);
		if (stream) return;
	}
}

void empty_cache() {
	for (int device = 0; device < devices; device++) check(gpuyard_trim(device));
}
}

#else

// CuPy passes its hooks no stream, so each stream has an allocator of its own, with one of these.
struct Queue {
	void *stream;
	long live;
};

static thread_local int code;

extern "C" {

Queue *new_queue(void *stream) { return new Queue{queue_of(stream), 0}; }

// drop_queue lets go of a stream, unless memory that was allocated on it is still live.
int drop_queue(Queue *queue) {
	if (__atomic_load_n(&queue->live, __ATOMIC_ACQUIRE) != 0) return 0;
	for (int device = 0; device < devices; device++) gpuyard_forget_queue(device, queue->stream);
	delete queue;
	return 1;
}

void *allocate(Queue *queue, size_t size, int ordinal) {
	void *memory;
	if ((code = gpuyard_alloc(device_of(ordinal), size, queue->stream, &memory)) == GPUYARD_SUCCESS)
		__atomic_add_fetch(&queue->live, 1, __ATOMIC_RELAXED);
	return memory;
}

// last_code is the result of this thread's last allocation.
int last_code() { return code; }

void release(Queue *queue, void *memory, int ordinal) {
	give_back(memory, ordinal, queue->stream);
	__atomic_sub_fetch(&queue->live, 1, __ATOMIC_RELEASE);
}
}

#endif
