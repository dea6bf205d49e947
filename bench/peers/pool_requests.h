// The requests that worker_pool.go answers, for a Pool with these members:
//
//	void *take(size_t, CUstream);
//	void give(void *, CUstream);
//	double peak_reserved();
//	void renew(); // with nothing live, becomes as it was when new
#pragma once

#include <cstdint>
#include <fstream>
#include <iterator>

#include "cuda_context.h"

namespace bench {

// As in workload.go.
struct Op {
	uint64_t slot, size;
};

struct Lane {
	CUstream stream = CudaContext::new_stream();
	std::vector<void *> slots;
	std::vector<Op> ops;

	void load(const std::string &path, size_t count) {
		ops.resize(count);
		std::ifstream file(path, std::ios::binary);
		if (!file.read(reinterpret_cast<char *>(ops.data()), count * sizeof(Op))) fail("cannot read " + path);
		for (const Op &op : ops)
			if (op.slot >= slots.size()) slots.resize(op.slot + 1);
	}
};

template <class Pool> class PoolRequests {
	const CudaContext &cuda;
	Pool pool;
	std::vector<Lane> lanes = std::vector<Lane>(1);

	Reply pair(size_t size, size_t count) {
		const CUstream stream = lanes[0].stream;
		const double started = nanoseconds();
		for (size_t i = 0; i < count; i++) pool.give(pool.take(size, stream), stream);
		return {{"ns", (nanoseconds() - started) / count}};
	}

	void replay(Lane &lane) {
		for (const Op &op : lane.ops) {
			void *&slot = lane.slots[op.slot];
			if (slot) pool.give(slot, lane.stream);
			slot = op.size ? pool.take(op.size, lane.stream) : nullptr;
		}
	}

	Reply play(const Arguments &a) {
		const size_t count = a.number(0), files = a.size() - 1;
		if (lanes.size() < files) lanes.resize(files);
		for (size_t i = 0; i < files; i++) lanes[i].load(a[i + 1], count);
		double elapsed;
		if (files == 1) {
			const double started = nanoseconds();
			replay(lanes[0]);
			elapsed = nanoseconds() - started;
		} else {
			elapsed = together(files, [&] { cuda.enter(); }, [&](size_t i) { replay(lanes[i]); });
		}
		return {{"ns", elapsed / (count * files)}, {"reserved", pool.peak_reserved()}};
	}

	// replay_timed tells the time of each allocation, and gives that of all allocations and frees.
	template <class Allocated> double replay_timed(Lane &lane, Allocated allocated) {
		double total = 0;
		for (const Op &op : lane.ops) {
			void *&slot = lane.slots[op.slot];
			double started = nanoseconds();
			if (slot) {
				pool.give(slot, lane.stream);
				const double freed = nanoseconds();
				slot = nullptr, total += freed - started, started = freed;
			}
			if (!op.size) continue;
			slot = pool.take(op.size, lane.stream);
			const double took = nanoseconds() - started;
			total += took;
			allocated(slot, op.size, took);
		}
		return total;
	}

	Reply each(const Arguments &a) {
		lanes[0].load(a[1], a.number(0));
		std::vector<double> times(a.number(0));
		times.clear();
		replay_timed(lanes[0], [&](void *, size_t, double took) { times.push_back(took); });
		std::sort(times.begin(), times.end());
		return {{"p99.9", times[times.size() * 999 / 1000]}};
	}

	// The file has the kernel's symbol on a line, and then its binary.
	static CUfunction load_write_kernel() {
		std::ifstream file("write_all.kernel", std::ios::binary);
		std::string symbol;
		if (!std::getline(file, symbol)) fail("cannot read write_all.kernel");
		const std::string binary(std::istreambuf_iterator<char>(file), {});
		CUmodule program;
		CUfunction kernel;
		MUST(cuModuleLoadData(&program, binary.c_str()));
		MUST(cuModuleGetFunction(&kernel, program, symbol.c_str()));
		return kernel;
	}

	Reply write(const Arguments &a) {
		static const CUfunction kernel = load_write_kernel();
		const unsigned group = 256; // as in worker_run.go
		Lane &lane = lanes[0];
		lane.load(a[1], a.number(0));
		const double started = nanoseconds();
		const double in_pool = replay_timed(lane, [&](void *buffer, size_t size, double) {
			unsigned n = size / 4;
			Range range{n};
			void *arguments[] = {&buffer, &n, &range};
			const unsigned groups = (n + group - 1) / group;
			MUST(cuLaunchKernel(kernel, groups, 1, 1, group, 1, 1, 0, lane.stream, arguments, nullptr));
		});
		MUST(cuStreamSynchronize(lane.stream));
		const double elapsed = nanoseconds() - started;
		return {{"ns", elapsed / lane.ops.size()}, {"share", in_pool / elapsed}, {"reserved", pool.peak_reserved()}};
	}

	Reply clear() {
		for (Lane &lane : lanes) {
			for (void *&slot : lane.slots) {
				if (slot) pool.give(slot, lane.stream);
				slot = nullptr;
			}
		}
		return {};
	}

	// The old streams are kept, so that a new one cannot be taken for one that the pool has seen.
	Reply reset() {
		clear();
		for (Lane &lane : lanes) MUST(cuStreamSynchronize(lane.stream));
		pool.renew();
		lanes = std::vector<Lane>(1);
		return {};
	}

public:
	explicit PoolRequests(const CudaContext &cuda) : cuda(cuda) {}

	void serve() {
		bench::serve(cuda.name(), {
			{"pair", [this](const Arguments &a) { return pair(a.number(0), a.number(1)); }},
			{"play", [this](const Arguments &a) { return play(a); }},
			{"each", [this](const Arguments &a) { return each(a); }},
			{"write", [this](const Arguments &a) { return write(a); }},
			{"clear", [this](const Arguments &) { return clear(); }},
			{"reset", [this](const Arguments &) { return reset(); }},
		});
	}
};

} // namespace bench
