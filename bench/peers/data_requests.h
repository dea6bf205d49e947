// The requests that worker_copy.go, worker_launch.go and worker_step.go answer, written straight on a driver: see
// cuda_data.cpp.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <iterator>

#include "protocol.h"

namespace bench {

struct Grid {
	unsigned dimensions;
	std::array<size_t, 3> groups, group;
};

template <class Device> class DataRequests {
	using Queue = typename Device::Queue;
	using Memory = typename Device::Memory;
	using Kernel = typename Device::Kernel;

	// As in worker_launch.go and worker_step.go.
	static constexpr size_t axpy_group = 64, heat_depth = 16, warm_steps = 4;
	static constexpr float heat_rate = 0.125f;

	Device device;
	const Queue queue = device.new_queue();
	std::vector<Queue> stage_queues;
	std::map<std::string, std::function<Kernel()>> kernel_makers;
	std::map<std::string, Kernel> kernels;

	std::vector<Memory> memories; // the one that is copied, or the two fields of heat
	std::vector<char> pageable;
	void *host = nullptr;
	size_t size = 0;

	template <class F> static Reply repeat(size_t count, size_t operations, F f) {
		const double started = nanoseconds();
		for (size_t i = 0; i < count; i++) f();
		return {{"ns", (nanoseconds() - started) / (count * operations)}};
	}

	Reply reset() {
		for (Memory memory : memories) device.release(memory);
		if (host && pageable.empty()) device.release_pinned(queue, host);
		memories.clear();
		pageable = std::vector<char>();
		host = nullptr;
		return {};
	}

	Reply import(const std::string &name) {
		std::ifstream file(name + ".kernel", std::ios::binary);
		std::string symbol;
		if (!std::getline(file, symbol)) fail("cannot read " + name + ".kernel");
		const auto program = device.load(std::string(std::istreambuf_iterator<char>(file), {}));
		kernel_makers[name] = [this, program, symbol] { return device.kernel(program, symbol); };
		kernels[name] = kernel_makers[name]();
		return {};
	}

	Reply hold(size_t bytes, bool pinned) {
		reset();
		size = bytes;
		memories = {device.alloc(size)};
		pageable.resize(pinned ? 0 : size);
		host = pinned ? device.alloc_pinned(queue, size) : pageable.data();
		std::memset(host, 1, size);
		return upload(1);
	}

	Reply upload(size_t count) {
		return repeat(count, 1, [&] {
			device.write(queue, memories[0], 0, host, size);
			device.finish(queue);
		});
	}

	Reply download(size_t count) {
		return repeat(count, 1, [&] { device.read(queue, host, memories[0], 0, size); });
	}

	// with_small_work gives f a function that makes launch i of a series with a value, and the first launch's output.
	template <class F> Reply with_small_work(F f) {
		const Kernel small[] = {kernels.at("axpy"), kernels.at("blend"), kernels.at("damp")};
		const std::vector<float> ones(axpy_group, 1);
		Memory b[3];
		for (Memory &memory : b) {
			memory = device.alloc(axpy_group * sizeof(float));
			device.write(queue, memory, 0, ones.data(), axpy_group * sizeof(float));
		}
		device.finish(queue);
		const Grid grids[] = {{1, {1, 1, 1}, {axpy_group, 1, 1}}, {2, {2, 1, 1}, {8, 4, 1}}, {3, {1, 1, 1}, {4, 4, 4}}};
		const Reply reply = f([&](size_t i, float value) {
			const size_t k = i % 3;
			device.launch(queue, small[k], grids[k], b[k], b[(k + 1) % 3], b[(k + 2) % 3], value, uint32_t(axpy_group));
		}, b[0]);
		for (Memory memory : b) device.release(memory);
		return reply;
	}

	Reply burst(size_t launches, size_t count) {
		return with_small_work([&](auto launch, Memory) {
			return repeat(count, launches, [&] {
				for (size_t i = 0; i < launches; i++) launch(i, i);
				device.finish(queue);
			});
		});
	}

	Reply step(size_t launches, size_t one_in, size_t transforms, size_t count) {
		return with_small_work([&](auto launch, Memory) {
			float now = 0;
			const auto once = [&] {
				now++;
				for (size_t i = 0; i < launches; i++) {
					launch(i, i % one_in ? i : now);
					if ((i + 1) * transforms / launches != i * transforms / launches) device.transform(queue);
				}
				device.finish(queue);
			};
			repeat(warm_steps, 1, once);
			return repeat(count, 1, once);
		});
	}

	Reply number(size_t count) {
		return with_small_work([&](auto launch, Memory out) {
			float result;
			return repeat(count, 1, [&] {
				launch(0, 1);
				device.read(queue, &result, out, 0, sizeof result);
			});
		});
	}

	Reply pin(size_t bytes) {
		return repeat(1, 1, [&] { host = device.alloc_pinned(queue, bytes); });
	}

	Reply cube(size_t n) {
		reset();
		std::vector<float> plane(n * n);
		const size_t bytes = plane.size() * sizeof(float);
		for (size_t i = 0; i < plane.size(); i++) plane[i] = i % 251;
		memories = {device.alloc(n * bytes), device.alloc(n * bytes)};
		for (size_t z = 0; z < n; z++) device.write(queue, memories[0], z * bytes, plane.data(), bytes);
		device.finish(queue);
		return {};
	}

	Reply heat(size_t n, size_t steps) {
		const Kernel diffuse = kernels.at("diffuse");
		const Grid grid = {3, {(n + 63) / 64, (n + 3) / 4, (n + heat_depth - 1) / heat_depth}, {64, 4, 1}};
		const int32_t side = n;
		Reply reply = repeat(1, steps, [&] {
			for (size_t step = 0; step < steps; step++) {
				device.launch(queue, diffuse, grid, memories[1], memories[0], Memory(), Memory(), side, side,
				              int32_t(0), side, heat_rate);
				std::swap(memories[0], memories[1]);
			}
			device.finish(queue);
		});
		float last;
		device.read(queue, &last, memories[0], (n * n * n - 1) * sizeof last, sizeof last);
		reply["cell"] = last;
		return reply;
	}

	struct Stage {
		Queue queue;
		Kernel axpy; // its own, because OpenCL keeps the arguments in it
		std::vector<float> input, output;
		double in_allocator = 0, in_all = 0;
	};

	void batch(Stage &stage) {
		const size_t n = stage.input.size(), bytes = n * sizeof(float);
		const double started = nanoseconds();
		const Memory in = device.alloc(bytes), out = device.alloc(bytes);
		const double allocated = nanoseconds();
		stage.output.back() = 0;
		device.write(stage.queue, in, 0, stage.input.data(), bytes);
		const Grid grid = {1, {(n + axpy_group - 1) / axpy_group, 1, 1}, {axpy_group, 1, 1}};
		device.launch(stage.queue, stage.axpy, grid, out, in, in, 2.0f, uint32_t(n));
		device.read(stage.queue, stage.output.data(), out, 0, bytes);
		const double computed = nanoseconds();
		device.release(in);
		device.release(out);
		const double ended = nanoseconds();
		stage.in_allocator += allocated - started + ended - computed;
		stage.in_all += ended - started;
		if (stage.output.back() != 3) fail("a batch gave " + std::to_string(stage.output.back()) + ", not 3");
	}

	Reply pipeline(size_t batches, size_t queues, size_t floats) {
		const std::vector<float> ones(floats, 1);
		std::vector<Stage> stages;
		for (size_t i = 0; i < queues; i++) {
			if (i == stage_queues.size()) stage_queues.push_back(device.new_queue());
			stages.push_back({stage_queues[i], kernel_makers.at("axpy")(), ones, ones});
		}
		const size_t each = batches / queues;
		const double elapsed = together(queues, [&] { device.enter(); }, [&](size_t i) {
			for (size_t done = 0; done < each; done++) batch(stages[i]);
		});
		double in_allocator = 0, in_all = 0;
		for (const Stage &stage : stages) in_allocator += stage.in_allocator, in_all += stage.in_all;
		return {{"ns", elapsed / (each * queues)}, {"pool-share", in_allocator / in_all}};
	}

public:
	void serve() {
		bench::serve(device.name(), {
			{"reset", [this](const Arguments &) { return reset(); }},
			{"import", [this](const Arguments &a) { return this->import(a.at(0)); }},
			{"hold", [this](const Arguments &a) { return hold(a.number(0), a.at(1) == "pinned"); }},
			{"upload", [this](const Arguments &a) { return upload(a.number(0)); }},
			{"download", [this](const Arguments &a) { return download(a.number(0)); }},
			{"burst", [this](const Arguments &a) { return burst(a.number(0), a.number(1)); }},
			{"step", [this](const Arguments &a) { return step(a.number(1), a.number(2), a.number(3), a.number(4)); }},
			{"number", [this](const Arguments &a) { return number(a.number(0)); }},
			{"pin", [this](const Arguments &a) { return pin(a.number(0)); }},
			{"cube", [this](const Arguments &a) { return cube(a.number(0)); }},
			{"heat", [this](const Arguments &a) { return heat(a.number(0), a.number(1)); }},
			{"pipeline", [this](const Arguments &a) { return pipeline(a.number(0), a.number(1), a.number(2)); }},
		});
	}
};

} // namespace bench
