// The steps of examples/heat and examples/cg on two ranks, by hand: gpuyard's kernels, and MPI on pinned memory.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include "cuda_context.h"
#include "cuda_programs.h"

namespace {

using Address = CUdeviceptr;

// As in internal/builtin, worker_group.go and worker_ranks.go.
constexpr int64_t tile = 4096, lanes = 256, fan = 8, warm_up = 10, heat_depth = 16;

int rank, other;

using bench::import;
using bench::programs;

CUfunction kernel(const char *program, const std::string &name) {
	CUfunction function;
	MUST(cuModuleGetFunction(&function, programs.at(program), (name + "_cl").c_str()));
	return function;
}

// Slab is one rank's half of a cube. Its arrays have a ghost plane on each side, and their addresses are after the
// first.
template <class T> class Slab {
	std::vector<Address> memories;
	std::vector<void *> pinned;

protected:
	int n, planes = n / 2;
	const int64_t plane = int64_t(n) * n, cells = plane * planes, plane_bytes = plane * sizeof(T);
	const CUstream compute = bench::CudaContext::new_stream();
	T *const edge = pin(plane), *const halo = pin(plane);

	explicit Slab(int n) : n(n) {}

	~Slab() {
		for (Address memory : memories) MUST(cuMemFree(memory));
		for (void *memory : pinned) MUST(cuMemFreeHost(memory));
		MUST(cuStreamDestroy(compute));
	}

	T *pin(size_t length) {
		MUST(cuMemAllocHost(&pinned.emplace_back(), length * sizeof(T)));
		return static_cast<T *>(pinned.back());
	}

	Address alloc(size_t ghosts, size_t length, T value) {
		MUST(cuMemAlloc(&memories.emplace_back(), sizeof(T) * (length + 2 * ghosts)));
		MUST(cuMemsetD8(memories.back(), 0, sizeof(T) * (length + 2 * ghosts)));
		const Address start = memories.back() + sizeof(T) * ghosts;
		const std::vector<T> values(std::min<size_t>(length, plane), value);
		for (size_t done = 0; done < length; done += values.size())
			MUST(cuMemcpyHtoD(start + sizeof(T) * done, values.data(), sizeof(T) * values.size()));
		MUST(cuCtxSynchronize());
		return start;
	}

	Address edge_of(Address array) const { return rank == 0 ? array + (planes - 1) * plane_bytes : array; }
	Address ghost_of(Address array) const { return rank == 0 ? array + planes * plane_bytes : array - plane_bytes; }

	void start_exchange(CUstream stream, Address array) {
		MUST(cuMemcpyDtoHAsync(edge, edge_of(array), plane_bytes, stream));
	}

	void finish_exchange(CUstream stream, Address array) {
		MUST(cuStreamSynchronize(stream));
		MUST(MPI_Sendrecv(edge, plane_bytes, MPI_BYTE, other, 0, halo, plane_bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD,
		                  MPI_STATUS_IGNORE));
		MUST(cuMemcpyHtoDAsync(ghost_of(array), halo, plane_bytes, stream));
	}

	// each gives the time of one step, once both ranks have made them all.
	template <class Step> double each(size_t steps, Step step) {
		const double started = bench::nanoseconds();
		for (size_t i = 0; i < steps; i++) step();
		MUST(cuStreamSynchronize(compute));
		MUST(MPI_Barrier(MPI_COMM_WORLD));
		return (bench::nanoseconds() - started) / steps;
	}

	T read(Address element) {
		T value;
		MUST(cuMemcpyDtoH(&value, element, sizeof value));
		return value;
	}
};

class Heat : Slab<float> {
	Address field = alloc(plane, cells, 1 + rank), next = alloc(plane, cells, 0);
	const CUfunction diffuse = kernel("diffuse", "diffuse");
	CUstream copies;
	CUevent event;

	void update(int lo, int hi, Address ghost) {
		Address below = rank == 0 ? 0 : ghost, above = rank == 0 ? ghost : 0;
		float rate = 0.125f;
		const uint32_t columns = (hi - lo + heat_depth - 1) / heat_depth;
		bench::Range range{uint64_t(n), uint32_t(n), columns, 0, 3};
		void *arguments[] = {&next, &field, &below, &above, &n, &planes, &lo, &hi, &rate, &range};
		MUST(cuLaunchKernel(diffuse, n / 64, n / 4, columns, 64, 4, 1, 0, compute, arguments, nullptr));
	}

	void order(CUstream first, CUstream second) {
		MUST(cuEventRecord(event, first));
		MUST(cuStreamWaitEvent(second, event, 0));
	}

	void step() {
		order(compute, copies);
		start_exchange(copies, field);
		update(rank, planes - other, 0);
		finish_exchange(copies, field);
		order(copies, compute);
		const int outermost = other * (planes - 1);
		update(outermost, outermost + 1, ghost_of(field));
		std::swap(field, next);
	}

public:
	explicit Heat(int n) : Slab(n) {
		if (n % 64) bench::fail("the size must be a multiple of 64");
		MUST(cuStreamCreateWithPriority(&copies, CU_STREAM_NON_BLOCKING, -1));
		MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
	}

	~Heat() {
		MUST(cuStreamDestroy(copies));
		MUST(cuEventDestroy(event));
	}

	bench::Reply time(size_t steps) {
		each(warm_up, [&] { step(); });
		const float cell = read(edge_of(field));
		return {{"ns", each(steps, [&] { step(); })}, {"result", cell}};
	}
};

class ConjugateGradients : Slab<double> {
	Address u = alloc(plane, cells, 0), ap = alloc(plane, cells, 0);
	Address r = alloc(plane, cells, 1), p = alloc(plane, cells, 1);
	Address rr = alloc(0, 1, 2 * cells), pap = alloc(0, 1, 0), old = alloc(0, 1, 0);
	double *tile_sums = pin(2 * cells / tile);
	const CUfunction multiply = kernel("cg", "multiply"), advance = kernel("cg", "advance");
	const CUfunction turn = kernel("cg", "turn"), tiles = kernel("reduce", "tiles"),
		finish = kernel("reduce", "finish");

	void launch(CUfunction function, int64_t items, std::vector<void *> arguments) {
		bench::Range range{uint64_t(items)};
		arguments.push_back(&range);
		MUST(cuLaunchKernel(function, (items + lanes - 1) / lanes, 1, 1, lanes, 1, 1, 0, compute, arguments.data(),
			nullptr));
	}

	// The kernels write and read the sums of the tiles in pinned memory.
	void dot(Address result, Address a, Address b) {
		int zero = 0;
		int64_t length = cells, all = 2 * cells, count = cells / tile;
		double *own = tile_sums + rank * count;
		Address none = 0;
		launch(tiles, count * lanes, {&own, &a, &b, &length, &zero, &zero, &zero});
		MUST(cuStreamSynchronize(compute));
		MUST(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, tile_sums, count, MPI_DOUBLE, MPI_COMM_WORLD));
		std::vector<void *> arguments{&tile_sums, &all, &none, &zero, &zero, &result};
		arguments.insert(arguments.end(), fan - 1, &none);
		launch(finish, lanes, arguments);
	}

	void iterate() {
		int count = cells;
		Address with_ghosts = p - plane_bytes;
		start_exchange(compute, p);
		finish_exchange(compute, p);
		launch(multiply, cells, {&count, &ap, &with_ghosts, &n});
		dot(pap, p, ap);
		launch(advance, cells, {&count, &u, &r, &old, &p, &ap, &rr, &pap});
		dot(rr, r, r);
		launch(turn, cells, {&count, &p, &r, &rr, &old});
	}

public:
	explicit ConjugateGradients(int n) : Slab(n) {
		if (n % 2 || cells % tile) bench::fail("each rank must have whole tiles");
	}

	bench::Reply time(size_t iterations) {
		each(warm_up, [&] { iterate(); });
		const double residual = read(rr);
		each(iterations, [&] { iterate(); });
		return {{"ns", each(iterations, [&] { iterate(); })}, {"result", residual}};
	}
};

} // namespace

int main() {
	MUST(MPI_Init(nullptr, nullptr));
	MUST(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
	other = 1 - rank;
	bench::CudaContext context;
	const auto nothing = [](auto &) { return bench::Reply{}; };
	bench::serve(context.name(), {
		{"import", import},
		{"join", nothing},
		{"reset", nothing},
		{"ranks-heat", [](auto &a) { return Heat(a.number(0)).time(a.number(1)); }},
		{"ranks-cg", [](auto &a) { return ConjugateGradients(a.number(0)).time(a.number(1)); }},
	});
}
