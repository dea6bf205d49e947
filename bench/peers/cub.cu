// CUB's sum and exclusive scan, for the requests of worker_group.go.

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "protocol.h"

namespace {

// measure runs an operation on ones, with its scratch memory taken beforehand.
template <class T, class Op> bench::Reply measure(const bench::Arguments &a, size_t results, Op op) {
	const int n = a.number(0);
	T *src, *dst, last;
	void *scratch = nullptr;
	size_t bytes = 0;
	MUST(cudaMalloc(&src, n * sizeof(T)));
	MUST(cudaMalloc(&dst, results * sizeof(T)));
	static const std::vector<T> ones(1 << 20, 1);
	for (size_t at = 0; at < size_t(n); at += ones.size())
		MUST(cudaMemcpy(src + at, ones.data(), std::min(ones.size(), n - at) * sizeof(T), cudaMemcpyHostToDevice));
	MUST(op(scratch, bytes, src, dst, n));
	MUST(cudaMalloc(&scratch, bytes));
	const auto run = [&](size_t count) {
		const double started = bench::nanoseconds();
		for (size_t i = 0; i < count; i++) MUST(op(scratch, bytes, src, dst, n));
		MUST(cudaDeviceSynchronize());
		return (bench::nanoseconds() - started) / count;
	};
	run(2);
	const double time = run(a.number(1));
	MUST(cudaMemcpy(&last, dst + results - 1, sizeof last, cudaMemcpyDeviceToHost));
	for (void *memory : {(void *)src, (void *)dst, scratch}) MUST(cudaFree(memory));
	return {{"ns", time}, {"result", double(last)}};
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

} // namespace

int main() {
	cudaDeviceProp device;
	MUST(cudaGetDeviceProperties(&device, 0));
	bench::serve(device.name, {{"sum", sum}, {"scan", scan}, {"reset", [](auto &) { return bench::Reply{}; }}});
}
