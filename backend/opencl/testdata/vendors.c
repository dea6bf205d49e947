// Variants for the test double, which make any real device answer as other vendors' drivers do by their source. They
// show what this package does with such answers, and nothing about those vendors' hardware.

#define REAL(name) ((__typeof__(cl.name))real_##name)

enum { ACCELERATOR = 8 }; // a type of device

// AMD's ROCclr: no Khronos query for the PCI address, groups of 256 unless a kernel requires more, free memory in
// kibibytes, and host memory without a word once the card is full.
_Atomic long amd_free_bytes, amd_bytes_in_host_memory, amd_shares_host_memory;

cl_int amd_clGetDeviceInfo(cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	switch (key) {
	case CL_DEVICE_TYPE: VALUES(uint64_t, CL_DEVICE_TYPE_GPU);
	case CL_DEVICE_EXTENSIONS: TEXT("cl_khr_fp64 cl_amd_device_attribute_query");
	case CL_DEVICE_MAX_WORK_GROUP_SIZE: VALUES(size_t, 256);
	case CL_DEVICE_HOST_UNIFIED_MEMORY: VALUES(cl_uint, amd_shares_host_memory);
	case CL_DEVICE_TOPOLOGY_AMD: VALUES(uint8_t, 1, [21] = 0xE3, 0x1F, 7);
	case CL_DEVICE_GLOBAL_FREE_MEMORY_AMD: VALUES(size_t, amd_free_bytes >> 10, amd_free_bytes >> 10);
	}
	return REAL(clGetDeviceInfo)(id, key, room, to, size);
}

cl_int amd_clGetKernelWorkGroupInfo(cl_kernel k, cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	if (key != CL_KERNEL_WORK_GROUP_SIZE) return REAL(clGetKernelWorkGroupInfo)(k, id, key, room, to, size);
	size_t g[3];
	REAL(clGetKernelWorkGroupInfo)(k, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof g, g, NULL);
	VALUES(size_t, g[0] ? g[0] * g[1] * g[2] : 256);
}

cl_mem amd_clCreateBuffer(cl_context context, cl_bitfield flags, size_t bytes, void *host, cl_int *status) {
	if (!(flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR))) {
		if ((long)bytes > amd_free_bytes) amd_bytes_in_host_memory += bytes;
		else amd_free_bytes -= bytes;
	}
	return REAL(clCreateBuffer)(context, flags, bytes, host, status);
}

// Intel's discrete cards: pinned memory takes the card's too unless told otherwise, and a hang shows in no poll until a
// blocking wait has found it.
_Atomic long intel_bytes_on_card, intel_hung, intel_hang_found;

cl_int intel_clGetDeviceInfo(cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	switch (key) {
	case CL_DEVICE_TYPE: VALUES(uint64_t, CL_DEVICE_TYPE_GPU);
	case CL_DEVICE_EXTENSIONS: TEXT("cl_intel_mem_force_host_memory");
	}
	return REAL(clGetDeviceInfo)(id, key, room, to, size);
}

cl_mem intel_clCreateBuffer(cl_context context, cl_bitfield flags, size_t bytes, void *host, cl_int *status) {
	if (!(flags & CL_MEM_FORCE_HOST_MEMORY_INTEL)) intel_bytes_on_card += bytes;
	return REAL(clCreateBuffer)(context, flags & ~CL_MEM_FORCE_HOST_MEMORY_INTEL, bytes, host, status);
}

cl_int intel_clGetEventInfo(cl_event event, cl_uint key, size_t room, void *to, size_t *size) {
	enum { SUBMITTED = 2, ABORTED_BY_HANG = -777 };
	if (intel_hung) VALUES(cl_int, intel_hang_found ? ABORTED_BY_HANG : SUBMITTED);
	return REAL(clGetEventInfo)(event, key, room, to, size);
}

cl_int intel_clWaitForEvents(cl_uint count, const cl_event *events) {
	enum { AN_EVENT_FAILED = -14 };
	if (!intel_hung) return REAL(clWaitForEvents)(count, events);
	intel_hang_found = 1;
	return AN_EVENT_FAILED;
}

// Rusticl 22.3 gives the numbers 0 to 3 for the four times of every command.
cl_int still_clGetEventProfilingInfo(cl_event event, cl_uint key, size_t room, void *to, size_t *size) {
	VALUES(uint64_t, key - CL_PROFILING_COMMAND_QUEUED);
}

// An invented node with no GPU: Intel's FPGA emulator, Rusticl's llvmpipe and a sound CPU, each with its platform. Only
// the first cpus_platforms are there, and Rusticl has its device only if cpus_rusticl_enabled.
enum { EMULATOR = 1, LLVMPIPE, SOUND_CPU };
long cpus_platforms, cpus_rusticl_enabled;

cl_int cpus_clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *found) {
	return count_from(EMULATOR, cpus_platforms, ids, found);
}

cl_int cpus_clGetPlatformInfo(cl_platform_id id, cl_uint key, size_t room, void *to, size_t *size) {
	static const char *const names[] = {"", "Intel(R) FPGA Emulation Platform for OpenCL(TM)", "rusticl", "sound"};
	TEXT(key == CL_PLATFORM_NAME ? names[id] : "OpenCL 3.0 double");
}

cl_int cpus_clGetDeviceIDs(cl_platform_id id, cl_bitfield type, cl_uint room, cl_device_id *ids, cl_uint *found) {
	return id == LLVMPIPE && !cpus_rusticl_enabled ? CL_DEVICE_NOT_FOUND : count_from(id, 1, ids, found);
}

cl_int cpus_clGetDeviceInfo(cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	static const char *const names[] = {"", "emulator", "llvmpipe (double)", "sound"};
	switch (key) {
	case CL_DEVICE_NAME: TEXT(names[id]);
	case CL_DEVICE_TYPE: VALUES(uint64_t, id == EMULATOR ? ACCELERATOR : CL_DEVICE_TYPE_CPU);
	case CL_DEVICE_GLOBAL_MEM_SIZE: VALUES(uint64_t, 1 << 30);
	}
	return node_clGetDeviceInfo(CPU, key, room, to, size);
}

// Any real device, as an accelerator.
cl_int accelerator_clGetDeviceInfo(cl_device_id id, cl_uint key, size_t room, void *to, size_t *size) {
	if (key == CL_DEVICE_TYPE) VALUES(uint64_t, ACCELERATOR);
	return REAL(clGetDeviceInfo)(id, key, room, to, size);
}
