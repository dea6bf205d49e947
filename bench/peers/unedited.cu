// Ordinary CUDA programs that know nothing of gpuyard, to run plain and under devctl run. The argument names one.
// Each prints its time, and then a result that must be the same both ways.
#include <cuda.h>
#include <cuda_runtime.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define CHECK(call) \
	do { \
		if (const int code = (call)) { \
			std::fprintf(stderr, "%s gave error %d\n", #call, code); \
			std::exit(1); \
		} \
	} while (0)

constexpr size_t MiB = 1 << 20;

struct Outcome {
	double milliseconds;
	uint64_t result;
};

class Stopwatch {
	std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

public:
	double milliseconds() const {
		return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
	}
};

__global__ void scramble(uint32_t *out, const uint32_t *in, size_t count, int rounds) {
	const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
	if (i >= count) return;
	uint32_t x = in ? in[i] : i;
	for (int round = 0; round < rounds; round++) x = (x ^ x >> 15) * 2654435761u + 1;
	out[i] = x;
}

void launch(uint32_t *out, const uint32_t *in, size_t count, int rounds, cudaStream_t stream = nullptr) {
	scramble<<<(count + 255) / 256, 256, 0, stream>>>(out, in, count, rounds);
	CHECK(cudaGetLastError());
}

uint32_t *onDevice(size_t count) {
	uint32_t *array;
	CHECK(cudaMalloc(&array, count * sizeof *array));
	return array;
}

uint32_t *pinned(size_t count) {
	uint32_t *array;
	CHECK(cudaMallocHost(&array, count * sizeof *array));
	return array;
}

uint32_t element(const uint32_t *onDevice) {
	uint32_t value;
	CHECK(cudaMemcpy(&value, onDevice, sizeof value, cudaMemcpyDeviceToHost));
	return value;
}

// warmUp opens the device and loads the kernel, which no time is about.
void warmUp() {
	scramble<<<1, 1>>>(nullptr, nullptr, 0, 0);
	CHECK(cudaDeviceSynchronize());
}

Outcome pairs() {
	CHECK(cuInit(0));
	CUcontext context;
#if CUDA_VERSION >= 13000
	CHECK(cuCtxCreate(&context, nullptr, 0, 0));
#else
	CHECK(cuCtxCreate(&context, 0, 0));
#endif
	uint64_t aligned = 0;
	const Stopwatch watch;
	for (int i = 0; i < 5000; i++) {
		CUdeviceptr start;
		CHECK(cuMemAlloc(&start, 8000));
		aligned += start % 512 == 0;
		CHECK(cuMemFree(start));
	}
	const double elapsed = watch.milliseconds();
	CHECK(cuCtxDestroy(context));
	return {elapsed, aligned};
}

// Each batch has a size of its own, from 3 to 4 MiB, and arrays for its input, its scratch and its output.
Outcome pipeline() {
	const size_t most = MiB;
	uint32_t *input = pinned(most), *output = pinned(most);
	for (size_t i = 0; i < most; i++) input[i] = i;
	warmUp();
	uint64_t sum = 0;
	const Stopwatch watch;
	for (size_t batch = 0; batch < 300; batch++) {
		const size_t count = most - batch * 7919 % (most / 4);
		uint32_t *in = onDevice(count), *scratch = onDevice(count), *out = onDevice(count);
		CHECK(cudaMemcpy(in, input, count * sizeof *in, cudaMemcpyHostToDevice));
		launch(scratch, in, count, 20);
		launch(out, scratch, count, 20);
		CHECK(cudaMemcpy(output, out, count * sizeof *out, cudaMemcpyDeviceToHost));
		sum += output[count - 1];
		for (uint32_t *array : {in, scratch, out}) CHECK(cudaFree(array));
	}
	return {watch.milliseconds(), sum};
}

// Thrust allocates scratch memory for each sort, and the program reads each one's result.
Outcome sort() {
	thrust::device_vector<uint32_t> keys(MiB);
	uint32_t *raw = thrust::raw_pointer_cast(keys.data());
	launch(raw, nullptr, keys.size(), 1);
	thrust::sort(keys.begin(), keys.end());
	uint64_t medians = 0;
	const Stopwatch watch;
	for (int round = 0; round < 500; round++) {
		launch(raw, raw, keys.size(), 1);
		thrust::sort(keys.begin(), keys.end());
		medians += element(raw + keys.size() / 2);
	}
	return {watch.milliseconds(), medians};
}

Outcome pin() {
	warmUp();
	const size_t count = 256 * MiB / sizeof(uint32_t);
	uint64_t sum = 0;
	const Stopwatch watch;
	for (int round = 0; round < 5; round++) {
		uint32_t *array = pinned(count);
		launch(array, nullptr, 1024, round);
		CHECK(cudaDeviceSynchronize());
		sum += array[1023];
		CHECK(cudaFreeHost(array));
	}
	return {watch.milliseconds(), sum};
}

// Its kernels are short, so that any cost of a launch shows.
Outcome once() {
	warmUp();
	const Stopwatch watch;
	const size_t count = MiB;
	uint32_t *array = onDevice(count);
	for (int step = 0; step < 100000; step++) launch(array, step ? array : nullptr, count, 1);
	const uint32_t last = element(array + count - 1);
	CHECK(cudaFree(array));
	return {watch.milliseconds(), last};
}

// Eight arrays grow by a twentieth at a time, each by a copy, until they and that copy fill 80% of the card.
Outcome grow() {
	warmUp();
	size_t unused, total;
	CHECK(cudaMemGetInfo(&unused, &total));
	std::vector<uint32_t *> arrays(8);
	size_t count = MiB;
	const Stopwatch watch;
	for (uint32_t *&array : arrays) launch(array = onDevice(count), nullptr, count, 1);
	const size_t most = total / 10 * 8 / (arrays.size() + 1) / sizeof(uint32_t);
	while (count < most) {
		count = std::min(count + count / 20, most);
		for (uint32_t *&array : arrays) {
			uint32_t *larger = onDevice(count);
			launch(larger, array, MiB, 1);
			CHECK(cudaFree(array));
			array = larger;
		}
	}
	const uint32_t last = element(arrays.back() + MiB - 1);
	return {watch.milliseconds(), last};
}

// inPieces uploads pieces and works on them, or does only one of the two.
template <int streams, bool copies, bool kernels> Outcome inPieces() {
	const size_t count = 8 * MiB;
	uint32_t *source = pinned(count), *arrays[streams];
	for (size_t i = 0; i < count; i++) source[i] = i;
	cudaStream_t lanes[streams];
	for (int i = 0; i < streams; i++) {
		arrays[i] = onDevice(count);
		CHECK(cudaStreamCreateWithFlags(&lanes[i], cudaStreamNonBlocking));
	}
	warmUp();
	const Stopwatch watch;
	for (int piece = 0; piece < 128; piece++) {
		const int i = piece % streams;
		if (copies) CHECK(cudaMemcpyAsync(arrays[i], source, count * sizeof *source, cudaMemcpyHostToDevice, lanes[i]));
		if (kernels) launch(arrays[i], copies ? arrays[i] : nullptr, count, 1000, lanes[i]);
	}
	CHECK(cudaDeviceSynchronize());
	const double elapsed = watch.milliseconds();
	return {elapsed, element(arrays[0] + count - 1)};
}

// It ends as soon as it has begun, to be timed from outside.
Outcome start() { return {0, 0}; }

int main(int argc, char **argv) {
	const std::map<std::string, Outcome (*)()> programs = {{"pairs", pairs}, {"pipeline", pipeline}, {"sort", sort},
		{"pin", pin}, {"once", once}, {"grow", grow}, {"start", start}, {"copies", inPieces<1, true, false>},
		{"kernels", inPieces<1, false, true>}, {"streams", inPieces<4, true, true>}};
	if (argc != 2 || !programs.count(argv[1])) {
		std::fprintf(stderr, "usage: unedited PROGRAM\n");
		return 2;
	}
	const Outcome outcome = programs.at(argv[1])();
	std::printf("%.6f %llu\n", outcome.milliseconds, static_cast<unsigned long long>(outcome.result));
}
