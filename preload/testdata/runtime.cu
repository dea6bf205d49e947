// A program on CUDA's runtime, which nvcc links statically. Its argument names a case, which prints what it sees.
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>

#define SHOW(value) std::printf("%s = %lld\n", #value, static_cast<long long>(value))

constexpr size_t MiB = 1 << 20;
const char *self;
cudaStream_t stream;

__global__ void store(int *to, int value, long long cycles) {
	for (const long long start = clock64(); clock64() - start < cycles;) {}
	*to = value;
}

// Its threads' stacks take gigabytes, which the driver allocates at the first launch.
__global__ void deep(int *to, int i) {
	volatile int stack[8192];
	for (int j = 0; j < 8192; j++) stack[j] = j;
	*to = stack[i];
}

int *allocate(size_t size) {
	int *start = nullptr;
	if (const int error = cudaMalloc(&start, size)) SHOW(error);
	return start;
}

// reused allocates where an earlier block can serve.
int *reused(size_t size) {
	cudaFree(allocate(size));
	return allocate(size);
}

int read(const int *from) {
	int value = -1;
	if (const int error = cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost)) SHOW(error);
	return value;
}

void textures() {
	for (size_t size = 200; size <= 2000; size += 200) {
		cudaResourceDesc resource{};
		resource.resType = cudaResourceTypeLinear;
		resource.res.linear = {reused(size), cudaCreateChannelDesc<float>(), size};
		cudaTextureDesc description{};
		cudaTextureObject_t texture;
		SHOW(reinterpret_cast<size_t>(resource.res.linear.devPtr) % 512);
		SHOW(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
	}
}

// A kernel that writes a freed block has ended before the block's next user starts.
void order() {
	cudaStream_t other;
	cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
	int *block = allocate(4 * MiB);
	store<<<1, 1, 0, stream>>>(block, 1, 40000000);
	SHOW(cudaFree(block));
	store<<<1, 1, 0, other>>>(block = allocate(4 * MiB), 2, 0);
	SHOW(cudaDeviceSynchronize());
	SHOW(read(block));
}

void misuse() {
	int *block = reused(4 * MiB), *pinned;
	cudaPointerAttributes attributes{};
	SHOW(cudaFree(block));
	SHOW(cudaPointerGetAttributes(&attributes, block));
	SHOW(attributes.type);
	SHOW(cudaFree(block = allocate(4 * MiB)));
	SHOW(cudaFree(block));
	SHOW(cudaFreeAsync(reused(MiB), stream));
	SHOW(cudaStreamSynchronize(stream));
	SHOW(cudaHostAlloc(&pinned, 4096, cudaHostAllocMapped));
	SHOW(cudaFree(pinned));
}

void fault() {
	int *block = reused(MiB), *other;
	cudaFree(allocate(4 * MiB));
	store<<<1, 1>>>(nullptr, 1, 0);
	SHOW(cudaDeviceSynchronize());
	SHOW(cudaMalloc(&other, 4 * MiB));
	SHOW(cudaFree(block));
}

void reset() {
	for (int round = 0; round < 3; round++) {
		int *block = reused(MiB), *pinned;
		SHOW(cudaMallocHost(&pinned, 4096));
		store<<<1, 1>>>(block, *pinned = round, 0);
		SHOW(read(block));
		SHOW(cudaFreeHost(pinned));
		SHOW(cudaFree(block));
		SHOW(cudaDeviceReset());
	}
}

void capture() {
	int *block = reused(MiB);
	for (const auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
		int *old = allocate(MiB);
		cudaGraph_t graph;
		SHOW(cudaStreamBeginCapture(cudaStreamPerThread, mode));
		store<<<1, 1, 0, cudaStreamPerThread>>>(block, 1, 0);
		SHOW(cudaFree(old));
		SHOW(cudaStreamEndCapture(cudaStreamPerThread, &graph));
	}
	reused(MiB);
}

void exportBlock() {
	int *neighbour = allocate(65536), *block = reused(65536);
	store<<<1, 1>>>(neighbour, 11, 0);
	store<<<1, 1>>>(block, 22, 0);
	SHOW(cudaDeviceSynchronize());
	cudaIpcMemHandle_t handle;
	SHOW(cudaIpcGetMemHandle(&handle, block));
	std::fflush(stdout);
	FILE *child = popen((std::string(self) + " import").c_str(), "w");
	std::fwrite(&handle, sizeof handle, 1, child);
	SHOW(pclose(child));
	SHOW(cudaFree(block));
}

void importBlock() {
	cudaIpcMemHandle_t handle;
	void *block;
	SHOW(std::fread(&handle, sizeof handle, 1, stdin));
	SHOW(cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess));
	SHOW(read(static_cast<int *>(block)));
}

// It leaves too little memory for a launch, but for what is kept. It needs the card to itself.
void launch() {
	size_t unused, total;
	int *result = allocate(4);
	cudaMemGetInfo(&unused, &total);
	int *most = allocate(unused / 10 * 8), *rest = allocate(unused / 10 * 2 - 512 * MiB);
	SHOW(most && rest);
	SHOW(cudaFree(rest));
	deep<<<1, 1>>>(result, 5);
	SHOW(cudaGetLastError());
	SHOW(read(result));
}

// A copy on one stream runs beside a kernel on another, and a third stream waits for that kernel.
void overlap() {
	int *pinned, *block = allocate(64 * MiB), *result = allocate(4);
	cudaStream_t copying, waiting;
	cudaEvent_t done;
	cudaMallocHost(&pinned, 64 * MiB);
	cudaStreamCreateWithFlags(&copying, cudaStreamNonBlocking);
	cudaStreamCreateWithFlags(&waiting, cudaStreamNonBlocking);
	cudaEventCreate(&done);
	store<<<1, 1, 0, stream>>>(result, 1, 400000000);
	cudaEventRecord(done, stream);
	cudaMemcpyAsync(block, pinned, 64 * MiB, cudaMemcpyHostToDevice, copying);
	cudaStreamWaitEvent(waiting, done);
	store<<<1, 1, 0, waiting>>>(result, 2, 0);
	cudaFree(block);
	SHOW(read(result));
	cudaDeviceReset();
}

int main(int, char **argv) {
	const std::map<std::string, void (*)()> cases = {{"textures", textures}, {"order", order}, {"misuse", misuse},
		{"fault", fault}, {"reset", reset}, {"capture", capture}, {"export", exportBlock}, {"import", importBlock},
		{"launch", launch}, {"overlap", overlap}};
	self = argv[0];
	SHOW(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	cases.at(argv[1])();
}
