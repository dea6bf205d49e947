// Questions about memory, which get the answers that they would get if nothing were kept.
#include "preload.h"

// No allocation has this address, which is in the first page of the process.
enum { NOWHERE = 512 };

// A question is what the driver is asked in place of the program's question about an address.
struct question {
	uintptr_t address;
	size_t size; // what the program asked for, if the driver knows a larger allocation, and otherwise 0
};

// look_at prepares for a question about an address. If the program has freed it, the driver must learn of that first.
// A reused block may be larger than was asked for, and its surplus must seem to belong to no allocation.
static struct question look_at(uintptr_t address, bool identifies) {
	const struct question same = {.address = address};
	if (!serves_this_call()) return same;
	pthread_mutex_lock(&books_lock);
	struct block *block = books_find(address);
	if (block && identifies) block->identified = true;
	const struct block found = block ? *block : (struct block){0};
	pthread_mutex_unlock(&books_lock);
	if (found.kept) give_back_at(address);
	if (found.kept || found.requested == found.size || !is_current_allocation(&found)) return same;
	if (address - found.start >= found.requested) return (struct question){.address = NOWHERE};
	return (struct question){.address = address, .size = found.requested};
}

// correct makes an attribute true of the address that the program asked about.
static void correct(void *answer, CUpointer_attribute attribute, struct question asked, uintptr_t address) {
	if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE && asked.size) *(size_t *)answer = asked.size;
	// The driver may give an address that it does not know as its own pointer.
	const bool pointer =
		attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER || attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
	if (pointer && asked.address == NOWHERE && *(uintptr_t *)answer == NOWHERE) *(uintptr_t *)answer = address;
}

// MPI libraries tell by these attributes whether an address still means the memory that they registered.
static bool identifies(CUpointer_attribute attribute) {
	return attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID || attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
}

CUresult cuMemGetInfo_v2(size_t *unused, size_t *total) {
	ENTER_HOOK;
	const CUresult result = driver.cuMemGetInfo_v2(unused, total);
	const struct context *context = current_context();
	if (result != CUDA_SUCCESS || !context || !unused) return result;
	pthread_mutex_lock(&books_lock);
	*unused += device_stores[context->device].idle;
	pthread_mutex_unlock(&books_lock);
	*unused += neighbours_idle(context->device);
	// Memory that was given back in between has been counted twice.
	if (total && *unused > *total) *unused = *total;
	return result;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
	ENTER_HOOK;
	const struct question asked = look_at(address, false);
	const CUresult result = driver.cuMemGetAddressRange_v2(start, size, asked.address);
	if (result == CUDA_SUCCESS && asked.size && size) *size = asked.size;
	return result;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
	ENTER_HOOK;
	const struct question asked = look_at(address, identifies(attribute));
	const CUresult result = driver.cuPointerGetAttribute(answer, attribute, asked.address);
	if (result == CUDA_SUCCESS) correct(answer, attribute, asked, address);
	return result;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address) {
	ENTER_HOOK;
	bool identifying = false;
	for (unsigned i = 0; attributes && i < count; i++) identifying |= identifies(attributes[i]);
	const struct question asked = look_at(address, identifying);
	const CUresult result = driver.cuPointerGetAttributes(count, attributes, answers, asked.address);
	for (unsigned i = 0; result == CUDA_SUCCESS && i < count; i++) correct(answers[i], attributes[i], asked, address);
	return result;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *mapped, void *address, unsigned flags) {
	ENTER_HOOK;
	return driver.cuMemHostGetDevicePointer_v2(mapped, (void *)look_at((uintptr_t)address, false).address, flags);
}

CUresult cuMemHostGetFlags(unsigned *flags, void *address) {
	ENTER_HOOK;
	return driver.cuMemHostGetFlags(flags, (void *)look_at((uintptr_t)address, false).address);
}

CUresult cuMemHostUnregister(void *start) {
	ENTER_HOOK;
	return driver.cuMemHostUnregister((void *)look_at((uintptr_t)start, false).address);
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
	ENTER_HOOK;
	return driver.cuPointerSetAttribute(value, attribute, look_at(address, true).address);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
	ENTER_HOOK;
	return driver.cuIpcGetMemHandle(handle, look_at(address, true).address);
}

CUresult cuMemGetHandleForAddressRange(
	void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags) {
	ENTER_HOOK;
	return driver.cuMemGetHandleForAddressRange(handle, look_at(address, true).address, size, type, flags);
}
