// What every C part of this package shares. Handles are integers, which Go's collector leaves alone, and results come
// back by value, so that nothing escapes to Go's heap.

#include <stddef.h>
#include <stdint.h>

#include "constants.h"

typedef int32_t cl_int;
typedef uint32_t cl_uint, cl_bool;
typedef uint64_t cl_bitfield;
typedef uintptr_t cl_platform_id, cl_device_id, cl_context, cl_command_queue, cl_mem, cl_program, cl_kernel, cl_event;

// The loader's entry points, set once by Load.
extern struct functions {
#define FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
#include "functions.h"
#undef FUNCTION
} gpuyard_opencl;
#define cl gpuyard_opencl

// result is a status, with the object that was made or the event of the command that was enqueued.
typedef struct {
	cl_int status;
	uintptr_t handle;
} result;

// change is an argument to set. A value's word is where it starts, and a buffer's is its cl_mem.
enum { VALUE, BUFFER, LOCAL };
typedef struct {
	cl_uint index, kind;
	size_t size;
	uintptr_t word;
} change;

typedef struct {
	cl_uint dims;
	size_t items[3], group[3], surplus[3]; // the surplus is passed as the offset; see surplus.cl
} grid;

// ENQUEUE returns the result of a command that waits for nothing but its queue, and has an event only if timed.
#define ENQUEUE(timed, function, ...) \
	do { \
		result r = {0}; \
		r.status = cl.function(__VA_ARGS__, 0, NULL, (timed) ? &r.handle : NULL); \
		return r; \
	} while (0)

// CREATE returns the result of a function that makes an object.
#define CREATE(function, ...) \
	do { \
		result r = {0}; \
		r.handle = (uintptr_t)cl.function(__VA_ARGS__, &r.status); \
		return r; \
	} while (0)
