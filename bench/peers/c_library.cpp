// gpuyard itself, called from C through libgpuyard.so.

#include <gpuyard.h>

#include <cstdlib>

#include "pool_requests.h"

namespace {

void check(int code) {
	if (code != GPUYARD_SUCCESS) bench::fail(gpuyard_last_error());
}

struct Library {
	Library() { check(gpuyard_open(nullptr)); }

	void *take(size_t size, CUstream stream) {
		void *address;
		check(gpuyard_alloc(0, size, stream, &address));
		return address;
	}

	void give(void *address, CUstream stream) { check(gpuyard_free(0, address, stream)); }

	double peak_reserved() {
		int64_t bytes;
		check(gpuyard_query(0, GPUYARD_PEAK_RESERVED_BYTES, &bytes));
		return bytes;
	}

	void renew() {
		check(gpuyard_close());
		check(gpuyard_open(nullptr));
	}
};

} // namespace

int main() {
	std::vector<std::string> settings;
	for (char **variable = environ; *variable; variable++)
		if (const std::string text = *variable; text.rfind("GPUYARD_", 0) == 0) settings.push_back(text);
	for (const std::string &setting : settings) unsetenv(setting.substr(0, setting.find('=')).c_str());
	setenv("GPUYARD_DEVICES", "cuda:0", 1);

	const bench::CudaContext cuda;
	bench::PoolRequests<Library>(cuda).serve();
}
