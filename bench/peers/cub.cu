// CUB's algorithms and CUDA's own pool, for the requests of worker_group.go and worker_particles.go.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "protocol.h"

namespace {

// Array is device memory that lasts as long as a request.
template <class T> struct Array {
	T *data;
	explicit Array(size_t n) { MUST(cudaMalloc(&data, n * sizeof(T))); }
	explicit Array(const std::vector<T> &from) : Array(from.size()) {
		MUST(cudaMemcpy(data, from.data(), from.size() * sizeof(T), cudaMemcpyHostToDevice));
	}
	Array(const Array &) = delete;
	~Array() { MUST(cudaFree(data)); }
};

template <class T> double fetch(const T *element) {
	T value;
	MUST(cudaMemcpy(&value, element, sizeof value, cudaMemcpyDeviceToHost));
	return double(value);
}

// time_warm times count calls to completion, after two that it does not.
template <class Op> double time_warm(size_t count, Op op) {
	const auto run = [&](size_t count) {
		const double started = bench::nanoseconds();
		for (size_t i = 0; i < count; i++) MUST(op());
		MUST(cudaDeviceSynchronize());
		return (bench::nanoseconds() - started) / count;
	};
	run(2);
	return run(count);
}

// time_cub is time_warm for one of CUB's calls, with its scratch memory taken beforehand.
template <class Op> double time_cub(size_t count, Op op) {
	size_t bytes = 0;
	MUST(op(nullptr, bytes));
	const Array<char> scratch(bytes);
	return time_warm(count, [&] { return op(scratch.data, bytes); });
}

// measure runs an operation on ones.
template <class T, class Op> bench::Reply measure(const bench::Arguments &a, size_t results, Op op) {
	const int n = a.number(0);
	const Array<T> src(n), dst(results);
	static const std::vector<T> ones(1 << 20, 1);
	for (size_t at = 0; at < size_t(n); at += ones.size())
		MUST(cudaMemcpy(src.data + at, ones.data(), std::min(ones.size(), n - at) * sizeof(T), cudaMemcpyHostToDevice));
	const double time =
	    time_cub(a.number(1), [&](void *scratch, size_t &bytes) { return op(scratch, bytes, src.data, dst.data, n); });
	return {{"ns", time}, {"result", fetch(dst.data + results - 1)}};
}

bench::Reply sum(const bench::Arguments &a) {
	return measure<double>(a, 1, [](void *scratch, size_t &bytes, double *src, double *dst, int n) {
		return cub::DeviceReduce::Sum(scratch, bytes, src, dst, n);
	});
}

bench::Reply scan(const bench::Arguments &a) {
	return measure<unsigned>(a, a.number(0), [](void *scratch, size_t &bytes, unsigned *src, unsigned *dst, int n) {
		return cub::DeviceScan::ExclusiveSum(scratch, bytes, src, dst, n);
	});
}

std::vector<unsigned> scrambled(size_t n, unsigned mask) {
	std::vector<unsigned> words(n);
	unsigned long long state = 1;
	for (unsigned &word : words) {
		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		word = unsigned(state >> 32) & mask;
	}
	return words;
}

bench::Reply sort(const bench::Arguments &a) {
	const int n = a.number(0);
	const Array<unsigned> keys(scrambled(n, ~0u)), values(n), new_keys(n), new_values(n);
	const double time = time_cub(a.number(1), [&](void *scratch, size_t &bytes) {
		return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data, new_keys.data, values.data, new_values.data, n);
	});
	return {{"ns", time}, {"result", fetch(new_keys.data + n / 2)}};
}

bench::Reply select_half(const bench::Arguments &a) {
	const int n = a.number(0);
	const Array<unsigned> flags(scrambled(n, 1u << 30)), src(n), dst(n), count(1);
	const double time = time_cub(a.number(1), [&](void *scratch, size_t &bytes) {
		return cub::DeviceSelect::Flagged(scratch, bytes, src.data, flags.data, dst.data, count.data, n);
	});
	return {{"ns", time}, {"result", fetch(count.data)}};
}

// resize works on a new pool that keeps what is freed.
bench::Reply resize(const bench::Arguments &a) {
	cudaMemPoolProps properties = {};
	properties.allocType = cudaMemAllocationTypePinned;
	properties.location.type = cudaMemLocationTypeDevice;
	cudaMemPool_t pool;
	unsigned long long keep = ~0ULL, peak = 0;
	MUST(cudaMemPoolCreate(&pool, &properties));
	MUST(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
	size_t size = a.number(0);
	std::vector<void *> arrays(a.number(1));
	for (void *&array : arrays) MUST(cudaMallocFromPoolAsync(&array, size, pool, 0));
	MUST(cudaDeviceSynchronize());
	const double started = bench::nanoseconds();
	for (size_t step = 0; step < a.number(2); step++, size += size / 50) {
		for (void *&array : arrays) {
			void *const old = array;
			MUST(cudaMallocFromPoolAsync(&array, size + size / 50, pool, 0));
			MUST(cudaMemcpyAsync(array, old, size, cudaMemcpyDeviceToDevice, 0));
			MUST(cudaFreeAsync(old, 0));
		}
		MUST(cudaDeviceSynchronize());
	}
	const double time = (bench::nanoseconds() - started) / (a.number(2) * arrays.size());
	MUST(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak));
	for (void *array : arrays) MUST(cudaFree(array));
	MUST(cudaMemPoolDestroy(pool));
	return {{"ns", time}, {"footprint", double(peak) / (size * arrays.size())}};
}

} // namespace

int main() {
	cudaDeviceProp device;
	MUST(cudaGetDeviceProperties(&device, 0));
	bench::serve(device.name, {{"sum", sum}, {"scan", scan}, {"sort", sort}, {"select", select_half},
	                           {"resize", resize}, {"reset", [](auto &) { return bench::Reply{}; }}});
}
