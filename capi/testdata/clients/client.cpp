#include <gpuyard.hpp>

#include <iostream>
#include <numeric>
#include <vector>

static int64_t live_pinned_bytes() {
	int64_t bytes;
	gpuyard::check(gpuyard_query(0, GPUYARD_PINNED + GPUYARD_LIVE_BYTES, &bytes));
	return bytes;
}

namespace {
struct Cell {
	int value;
};
} // namespace

static inline void *leak_cells(gpuyard::memory_resource *pinned) { return new std::pmr::vector<Cell>(50, pinned); }

int main() {
	gpuyard::library open;
	gpuyard::memory_resource pinned(gpuyard::memory::pinned), absent(gpuyard::memory::device, 99);
	{
		std::pmr::vector<int> values(1000, 2, &pinned);
		std::cout << "sum " << std::accumulate(values.begin(), values.end(), 0) << " in " << live_pinned_bytes();
	}
	{
		std::pmr::unsynchronized_pool_resource pool(&pinned); // which asks for more alignment than gpuyard's own
		std::pmr::vector<int> values(&pool);
		for (int i = 0; i < 10000; i++) values.push_back(i);
		void *page = pinned.allocate(1, 8192);
		std::cout << ", last " << values.back() << ", offset " << reinterpret_cast<uintptr_t>(page) % 8192;
		pinned.deallocate(page, 1, 8192);
	}
	std::cout << ", then " << live_pinned_bytes() << "\n";
	try {
		pinned.deallocate(pinned.allocate(size_t(1) << 60), 0);
	} catch (const std::bad_alloc &full) {
		std::cout << "full: " << full.what() << "\n";
	}
	try {
		absent.deallocate(absent.allocate(1), 1);
	} catch (const gpuyard::error &wrong) {
		std::cout << "code " << wrong.code << ": " << wrong.what() << std::endl;
	}
	// Closing tells of these leaks.
	leak_cells(&pinned);
	return pinned.allocate(100) == nullptr;
}
