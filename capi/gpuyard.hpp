// gpuyard's pools for C++17: a std::pmr resource, and under nvcc allocators for Thrust. Each allocates and frees on
// one queue, with the meaning that gpuyard.h gives to that, and is safe across threads.
#ifndef GPUYARD_HPP
#define GPUYARD_HPP

#include <gpuyard.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <memory_resource>
#include <new>
#include <stdexcept>
#include <string>

#ifdef __CUDACC__
#include <thrust/device_malloc_allocator.h>
#endif

namespace gpuyard {

// error is any failure but a lack of memory. Its code is one of gpuyard.h's.
struct error : std::runtime_error {
	explicit error(int code) : std::runtime_error(gpuyard_last_error()), code(code) {}
	int code;
};

// out_of_memory says what holds the memory.
class out_of_memory : public std::bad_alloc {
	std::runtime_error message{gpuyard_last_error()}; // unlike a string, it is copied without throwing

public:
	const char *what() const noexcept override { return message.what(); }
};

// check throws unless a call of gpuyard.h has succeeded.
inline void check(int code) {
	if (code == GPUYARD_ERROR_OUT_OF_MEMORY) throw out_of_memory();
	if (code != GPUYARD_SUCCESS) throw error(code);
}

// report is check for a destructor, which cannot throw. It tells of leaks and overruns. Memory that outlives the
// library went with it, and was reported then.
inline void report(int code) noexcept {
	if (code != GPUYARD_SUCCESS && code != GPUYARD_ERROR_NOT_OPEN && code != GPUYARD_ERROR_FORKED)
		std::fprintf(stderr, "%s\n", gpuyard_last_error());
}

// library keeps gpuyard open for as long as it lives. Declare it before whatever holds memory.
struct library {
	explicit library(const char *config_path = nullptr) { check(gpuyard_open(config_path)); }
	library(const library &) = delete;
	library &operator=(const library &) = delete;
	~library() { report(gpuyard_close()); }
};

// The host can use only pinned memory, so that is the kind for std::pmr's containers.
enum class memory { device, pinned };

// On OpenCL a resource needs a queue. Pinned memory may have any alignment, and device memory what gpuyard.h says.
class memory_resource : public std::pmr::memory_resource {
public:
	explicit memory_resource(memory kind, int device = 0, void *queue = nullptr)
	    : kind(kind), device(device), queue(queue) {}

private:
	static constexpr std::size_t pool_alignment = 256;

	void *take(std::size_t bytes) {
		void *address;
		check(kind == memory::pinned ? gpuyard_alloc_pinned(device, bytes, queue, &address)
		                             : gpuyard_alloc(device, bytes, queue, &address));
		return address;
	}

	void *if_aligned(void *address, std::size_t alignment) {
		if (reinterpret_cast<std::uintptr_t>(address) % alignment == 0) return address;
		report(gpuyard_free(device, address, queue));
		throw std::invalid_argument("gpuyard: device memory is aligned to 256 bytes, and on CUDA to 512");
	}

	// More alignment than the pool's, which std::pmr's own pools ask for, takes a larger block. The block's start is
	// kept in the word before the part that is given out.
	void *do_allocate(std::size_t bytes, std::size_t alignment) override {
		if (alignment <= pool_alignment) return take(bytes ? bytes : 1); // a resource never gives null
		if (kind == memory::device) return if_aligned(take(bytes ? bytes : 1), alignment);
		if (bytes > std::numeric_limits<std::size_t>::max() - alignment) throw std::bad_alloc();
		void *start = take(bytes + alignment);
		void **aligned = reinterpret_cast<void **>((reinterpret_cast<std::uintptr_t>(start) + alignment) & -alignment);
		aligned[-1] = start;
		return aligned;
	}

	void do_deallocate(void *address, std::size_t, std::size_t alignment) override {
		if (kind == memory::pinned && alignment > pool_alignment) address = static_cast<void **>(address)[-1];
		report(gpuyard_free(device, address, queue));
	}

	bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
		const auto *ours = dynamic_cast<const memory_resource *>(&other);
		return ours && ours->kind == kind && ours->device == device && ours->queue == queue;
	}

	memory kind;
	int device;
	void *queue;
};

#ifdef __CUDACC__

// thrust_allocator serves thrust::device_vector. It takes no stream, since a vector fills and copies itself on the
// default one. Name any non-blocking stream that uses the elements to gpuyard_used_on.
template <class T> struct thrust_allocator : thrust::device_malloc_allocator<T> {
	template <class U> struct rebind {
		using other = thrust_allocator<U>;
	};

	__host__ __device__ explicit thrust_allocator(int device = 0) : device(device) {}
	template <class U> __host__ __device__ thrust_allocator(const thrust_allocator<U> &other) : device(other.device) {}

	thrust::device_ptr<T> allocate(std::size_t count) {
		if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_array_new_length();
		void *address;
		check(gpuyard_alloc(device, count * sizeof(T), nullptr, &address));
		return thrust::device_ptr<T>(static_cast<T *>(address));
	}

	void deallocate(thrust::device_ptr<T> address, std::size_t) noexcept {
		report(gpuyard_free(device, address.get(), nullptr));
	}

	__host__ __device__ bool operator==(const thrust_allocator &other) const { return device == other.device; }
	__host__ __device__ bool operator!=(const thrust_allocator &other) const { return device != other.device; }

	int device;
};

// thrust_scratch gives an algorithm its scratch memory, as in thrust::cuda::par(scratch).on(stream). Its stream is the
// algorithm's.
struct thrust_scratch {
	using value_type = char;

	explicit thrust_scratch(int device = 0, void *stream = nullptr) : device(device), stream(stream) {}

	char *allocate(std::size_t bytes) {
		void *address;
		check(gpuyard_alloc(device, bytes, stream, &address));
		return static_cast<char *>(address);
	}

	void deallocate(char *address, std::size_t) noexcept { report(gpuyard_free(device, address, stream)); }

	int device;
	void *stream;
};

#endif

} // namespace gpuyard

#endif
