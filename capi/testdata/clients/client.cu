// Thrust on the pool, and texture objects on small allocations, which need the alignment that cudaMalloc gives.
#include <gpuyard.hpp>

#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <iostream>

static int64_t ask(int what) {
	int64_t value;
	gpuyard::check(gpuyard_query(0, what, &value));
	return value;
}

int main() {
	gpuyard::library open;
	cudaSetDevice(ask(GPUYARD_ORDINAL));
	using vector = thrust::device_vector<int, gpuyard::thrust_allocator<int>>;
	{
		vector values(1 << 20);
		thrust::sequence(values.begin(), values.end(), 1 << 20, -1);
		gpuyard::thrust_scratch scratch;
		const int64_t before = ask(GPUYARD_ALLOCATIONS);
		thrust::sort(thrust::cuda::par(scratch), values.begin(), values.end());
		const bool pooled = ask(GPUYARD_ALLOCATIONS) > before;
		std::cout << "from " << values.front() << " to " << values.back() << ", scratch pooled " << pooled << "\n";

		vector small[8];
		int textures = 0;
		for (vector &v : small) {
			v.resize(10);
			cudaResourceDesc resource = {cudaResourceTypeLinear};
			resource.res.linear = {v.data().get(), cudaCreateChannelDesc<int>(), 10 * sizeof(int)};
			const cudaTextureDesc sampling = {};
			cudaTextureObject_t texture;
			textures += cudaCreateTextureObject(&texture, &resource, &sampling, nullptr) == cudaSuccess &&
			            cudaDestroyTextureObject(texture) == cudaSuccess;
		}
		std::cout << textures << " textures\n";
	}
	std::cout << ask(GPUYARD_LIVE_BYTES) << " bytes live\n";
}
