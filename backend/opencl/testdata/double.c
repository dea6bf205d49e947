// A test double that sits between the package and the real loader. It counts calls, and lies when told to.

#include <stdatomic.h>
#include <string.h>

#include "api.h"

#define FUNCTION(result, name, ...) void *real_##name; _Atomic long calls_##name; long fail_##name;
#include "functions.h"

// No OpenCL function takes more than 14 arguments, and all are integers or pointers, so one shape forwards any.
typedef uintptr_t word;
#define PARAMETERS \
	word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m, word n
#define FORWARD(name) ((word(*)(PARAMETERS))real_##name)(a, b, c, d, e, f, g, h, i, j, k, l, m, n)

// OpenCL leaves it undefined to release anything but an event while a command waits for a user event. The double
// refuses that for the user events that hold back a whole queue, and counts its refusals.
enum { INVALID_OPERATION = -59, COMMAND_TYPE = 0x11D1, COMMAND_USER = 0x1204, MAX_GATES = 4096 };
static _Atomic word shut_gates[MAX_GATES];
static _Atomic long gates_shut;
_Atomic long releases_behind_gates, barriers_with_events;

static int swap_gate(word old, word new) {
	for (int i = 0; i < MAX_GATES; i++)
		if (shut_gates[i] == old && atomic_compare_exchange_strong(&shut_gates[i], &(word){old}, new)) return 1;
	return 0;
}

static int is_user_event(cl_event event) {
	cl_uint type = 0;
	((__typeof__(cl.clGetEventInfo))real_clGetEventInfo)(event, COMMAND_TYPE, sizeof type, &type, NULL);
	return type == COMMAND_USER;
}

static int breaks_rule_of_gates(const char *function, word first, word third) {
	if (!strcmp(function, "clEnqueueBarrierWithWaitList") && third && is_user_event(*(cl_event *)third))
		gates_shut += swap_gate(0, *(cl_event *)third);
	if (!strcmp(function, "clSetUserEventStatus") && gates_shut) gates_shut -= swap_gate(first, 0);
	return gates_shut && !strncmp(function, "clRelease", strlen("clRelease")) && strcmp(function, "clReleaseEvent");
}

#undef FUNCTION
#define FUNCTION(result, name, ...) \
	word counted_##name(PARAMETERS) { \
		calls_##name++; \
		barriers_with_events += !strcmp(#name, "clEnqueueBarrierWithWaitList") && d; \
		if (breaks_rule_of_gates(#name, a, c)) return releases_behind_gates++, INVALID_OPERATION; \
		return fail_##name ? (word)fail_##name : FORWARD(name); \
	}
#include "functions.h"

_Atomic long launches_with_events, markers_not_flushed;
long asked_priority, asked_flags;

word noted_clEnqueueNDRangeKernel(PARAMETERS) {
	launches_with_events += i != 0;
	return FORWARD(clEnqueueNDRangeKernel);
}

word noted_clEnqueueMarkerWithWaitList(PARAMETERS) {
	markers_not_flushed++;
	return FORWARD(clEnqueueMarkerWithWaitList);
}

word noted_clEnqueueBarrierWithWaitList(PARAMETERS) {
	markers_not_flushed += d != 0; // only one that gives an event stands for a marker
	return FORWARD(clEnqueueBarrierWithWaitList);
}

word noted_clFlush(PARAMETERS) {
	markers_not_flushed = 0;
	return FORWARD(clFlush);
}

word noted_clCreateCommandQueueWithProperties(PARAMETERS) {
	for (cl_bitfield *p = (cl_bitfield *)c; *p; p += 2)
		*(*p == CL_QUEUE_PRIORITY_KHR ? &asked_priority : &asked_flags) = p[1];
	c = asked_flags;
	return FORWARD(clCreateCommandQueue);
}

cl_int failed_clGetEventInfo(cl_event event, cl_uint key, size_t room, cl_int *status, size_t *size) {
	*status = CL_OUT_OF_RESOURCES;
	return CL_SUCCESS;
}

// An invented node: a platform with a CPU, an empty one, a broken one, and one with two GPUs and a device too old.
enum { WITH_CPU = 1, EMPTY, BROKEN, WITH_GPUS };
enum { CPU = 1, KHRONOS_GPU, NVIDIA_GPU, OLD_GPU };

static cl_int answer(const void *value, size_t length, size_t room, void *to, size_t *size) {
	if (size) *size = length;
	if (to && room < length) return CL_INVALID_VALUE;
	if (to) memcpy(to, value, length);
	return CL_SUCCESS;
}
#define TEXT(text) return answer(text, strlen(text) + 1, room, to, size)
#define VALUES(type, ...) return answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, to, size)

static cl_int count_from(uintptr_t first, cl_uint count, uintptr_t *ids, cl_uint *found) {
	for (cl_uint i = 0; ids && i < count; i++) ids[i] = first + i;
	if (found) *found = count;
	return CL_SUCCESS;
}

cl_int node_clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *found) {
	return count_from(WITH_CPU, 4, ids, found);
}

cl_int useless_clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *found) {
	return count_from(EMPTY, 2, ids, found);
}

cl_int node_clGetPlatformInfo(cl_platform_id id, cl_uint key, size_t room, void *to, size_t *size) {
	static const char *const names[] = {"", "with a CPU", "empty", "broken", "with GPUs"};
	TEXT(key == CL_PLATFORM_NAME ? names[id] : "OpenCL 3.0 double");
}

cl_int node_clGetDeviceIDs(cl_platform_id id, cl_bitfield type, cl_uint room, cl_device_id *ids, cl_uint *found) {
	if (id == EMPTY) return CL_DEVICE_NOT_FOUND;
	if (id == BROKEN) return CL_OUT_OF_HOST_MEMORY;
	return id == WITH_CPU ? count_from(CPU, 1, ids, found) : count_from(KHRONOS_GPU, 3, ids, found);
}

cl_int node_clGetDeviceInfo(cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	static const char *const extensions[] = {
		"", "cl_khr_fp64", "cl_khr_device_uuid cl_khr_pci_bus_info cl_khr_priority_hints",
		"cl_khr_device_uuid cl_nv_device_attribute_query", "",
	};
	switch (key) {
	case CL_DEVICE_NAME: TEXT(" double ");
	case CL_DRIVER_VERSION: TEXT("1");
	case CL_DEVICE_VERSION: TEXT(id == OLD_GPU ? "OpenCL 1.1 double" : "OpenCL 3.0 double");
	case CL_DEVICE_EXTENSIONS: TEXT(extensions[id]);
	case CL_DEVICE_TYPE: VALUES(uint64_t, id == CPU ? 2 : 4);
	case CL_DEVICE_MAX_COMPUTE_UNITS: VALUES(cl_uint, 8);
	case CL_DEVICE_MEM_BASE_ADDR_ALIGN: VALUES(cl_uint, 4096);
	case CL_DEVICE_MAX_WORK_ITEM_SIZES: VALUES(size_t, 1024, 512, 64, 2);
	case CL_DEVICE_PCI_BUS_INFO_KHR: VALUES(cl_uint, 0, 0x3B, 0, 1);
	case 0x4008: VALUES(cl_uint, 0xC1);
	case 0x4009: VALUES(cl_uint, 2 << 3 | 5);
	case 0x400A: VALUES(cl_uint, 1);
	case CL_DEVICE_UUID_KHR:
		if (id == NVIDIA_GPU) VALUES(uint64_t, 0, 0);
		VALUES(uint8_t, 0xA0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	default: VALUES(uint64_t, 1 << 20);
	}
}

#include "vendors.c"
