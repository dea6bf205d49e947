// An iteration of examples/cg over several streams as one CUDA graph, with the kernels that gpuyard runs.

#include <cstdint>

#include "cuda_context.h"
#include "cuda_programs.h"

namespace {

using Address = CUdeviceptr;

// As in internal/builtin and worker_group.go.
constexpr int64_t tile = 4096, lanes = 256, fan = 8, warm_up = 10;

using bench::import;
using bench::programs;

class Solver {
	const int n, parts;
	const int64_t plane = n * n, cells = plane * n / parts;
	std::vector<CUstream> streams;
	std::vector<Address> memories, u, r, p, ap, rr, pap, old; // the arrays start after their first ghost plane
	Address board, cut_tiles; // only the first tile is ever cut
	CUevent event;

	Address alloc(size_t ghosts, size_t length, double value) {
		std::vector<double> values(length + 2 * ghosts);
		std::fill_n(values.begin() + ghosts, length, value);
		MUST(cuMemAlloc(&memories.emplace_back(), 8 * values.size()));
		MUST(cuMemcpyHtoD(memories.back(), values.data(), 8 * values.size()));
		return memories.back() + 8 * ghosts;
	}

	void launch(int part, const char *program, const std::string &name, int64_t items, std::vector<void *> arguments) {
		CUfunction function;
		bench::Range range{uint64_t(items)};
		arguments.push_back(&range);
		MUST(cuModuleGetFunction(&function, programs.at(program), (name + "_cl").c_str()));
		MUST(cuLaunchKernel(function, (items + lanes - 1) / lanes, 1, 1, lanes, 1, 1, 0, streams[part],
		                    arguments.data(), nullptr));
	}

	void order(int first, int second) {
		MUST(cuEventRecord(event, streams[first]));
		MUST(cuStreamWaitEvent(streams[second], event, 0));
	}
	void join() {
		for (int i = 1; i < parts; i++) order(i, 0);
	}
	void fork() {
		for (int i = 1; i < parts; i++) order(0, i);
	}

	void exchange() {
		int64_t words = 2 * plane;
		std::vector<Address> ends;
		for (int i = 1; i < parts; i++)
			ends.insert(ends.end(), {p[i - 1] + 8 * cells, p[i], p[i] - 8 * plane, p[i - 1] + 8 * (cells - plane)});
		ends.resize(2 * fan);
		std::vector<void *> arguments{&words};
		for (Address &end : ends) arguments.push_back(&end);
		launch(0, "mover", "moves", words, arguments);
		fork();
	}

	// Parts that are smaller than a tile send their elements; see internal/builtin/tiles.go.
	void dot(std::vector<Address> each, std::vector<Address> &a, std::vector<Address> &b) {
		int zero = 0, cuts = cells < tile;
		int64_t length = cells, all = cells * parts;
		for (int i = 0; i < parts; i++) {
			int head = cells < tile && i > 0 ? cells : 0, tail = cells < tile && i == 0 ? cells : 0;
			Address message = board + 8 * i * (cells < tile ? cells : cells / tile);
			launch(i, "reduce", "tiles", std::max(cells / tile, int64_t(1)) * lanes,
			       {&message, &a[i], &b[i], &length, &head, &tail, &zero});
		}
		join();
		std::vector<void *> arguments{&board, &all, &cut_tiles, &cuts, &zero};
		each.resize(fan);
		for (Address &result : each) arguments.push_back(&result);
		launch(0, "reduce", "finish", lanes, arguments);
		fork();
	}

	void iterate() {
		int count = cells, side = n;
		exchange();
		for (int i = 0; i < parts; i++) {
			Address with_ghosts = p[i] - 8 * plane;
			launch(i, "cg", "multiply", cells, {&count, &ap[i], &with_ghosts, &side});
		}
		dot(pap, p, ap);
		for (int i = 0; i < parts; i++)
			launch(i, "cg", "advance", cells, {&count, &u[i], &r[i], &old[i], &p[i], &ap[i], &rr[i], &pap[i]});
		dot(rr, r, r);
		for (int i = 0; i < parts; i++) launch(i, "cg", "turn", cells, {&count, &p[i], &r[i], &rr[i], &old[i]});
		join();
	}

public:
	Solver(int n, int parts) : n(n), parts(parts) {
		if (n % parts || 2 * (parts - 1) > fan || (cells % tile && cells * parts != tile))
			bench::fail("the parts must be few, and either whole tiles or one tile in all");
		for (int i = 0; i < parts; i++) {
			streams.push_back(bench::CudaContext::new_stream());
			for (auto *array : {&u, &ap}) array->push_back(alloc(plane, cells, 0));
			for (auto *array : {&r, &p}) array->push_back(alloc(plane, cells, 1));
			for (auto *scalar : {&rr, &pap, &old}) scalar->push_back(alloc(0, 1, cells * parts));
		}
		board = alloc(0, tile + cells * parts / tile, 0);
		cut_tiles = alloc(0, 1, 0);
		MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
		MUST(cuCtxSynchronize());
	}

	~Solver() {
		for (Address memory : memories) MUST(cuMemFree(memory));
		for (CUstream stream : streams) MUST(cuStreamDestroy(stream));
		MUST(cuEventDestroy(event));
	}

	bench::Reply time(size_t iterations) {
		CUgraph graph;
		CUgraphExec ready;
		MUST(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_RELAXED));
		iterate();
		MUST(cuStreamEndCapture(streams[0], &graph));
		MUST(cuGraphInstantiateWithFlags(&ready, graph, 0));
		const auto run = [&](size_t count) {
			const double started = bench::nanoseconds();
			for (size_t i = 0; i < count; i++) MUST(cuGraphLaunch(ready, streams[0]));
			MUST(cuStreamSynchronize(streams[0]));
			return (bench::nanoseconds() - started) / count;
		};
		double residual;
		run(warm_up);
		MUST(cuMemcpyDtoH(&residual, rr[0], sizeof residual));
		run(iterations);
		const double each = run(iterations);
		MUST(cuGraphExecDestroy(ready));
		MUST(cuGraphDestroy(graph));
		return {{"ns", each}, {"residual", residual}};
	}
};

bench::Reply cg(const bench::Arguments &a) { return Solver(a.number(0), a.number(1)).time(a.number(2)); }

} // namespace

int main() {
	bench::CudaContext context;
	bench::serve(context.name(), {{"import", import}, {"cg", cg}, {"reset", [](auto &) { return bench::Reply{}; }}});
}
