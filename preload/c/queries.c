// Questions about memory, which get the answers that they would get if nothing were kept.
#include "preload.h"

// look_at prepares for a question about an address. If the program has freed it, the driver must learn of that first.
// It gives the size that the program asked for if the driver knows a larger one, and otherwise 0.
static size_t look_at(uintptr_t address, bool identifies) {
	if (!serves_this_call()) return 0;
	pthread_mutex_lock(&books_lock);
	struct block *block = books_find(address);
	if (block && identifies) block->identified = true;
	const struct block found = block ? *block : (struct block){0};
	pthread_mutex_unlock(&books_lock);
	if (found.kept) give_back_at(address);
	return !found.kept && found.requested < found.size && is_current_allocation(&found) ? found.requested : 0;
}

// MPI libraries tell by these attributes whether an address still means the memory that they registered.
static bool identifies(CUpointer_attribute attribute) {
	return attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID || attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS;
}

CUresult cuMemGetInfo_v2(size_t *unused, size_t *total) {
	NEED(cuMemGetInfo_v2);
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
	NEED(cuMemGetAddressRange_v2);
	const size_t requested = look_at(address, false);
	const CUresult result = driver.cuMemGetAddressRange_v2(start, size, address);
	if (result == CUDA_SUCCESS && requested && size) *size = requested;
	return result;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
	NEED(cuPointerGetAttribute);
	const size_t requested = look_at(address, identifies(attribute));
	const CUresult result = driver.cuPointerGetAttribute(answer, attribute, address);
	if (result == CUDA_SUCCESS && requested && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)answer = requested;
	return result;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address) {
	NEED(cuPointerGetAttributes);
	bool identifying = false;
	for (unsigned i = 0; attributes && i < count; i++) identifying |= identifies(attributes[i]);
	const size_t requested = look_at(address, identifying);
	const CUresult result = driver.cuPointerGetAttributes(count, attributes, answers, address);
	for (unsigned i = 0; result == CUDA_SUCCESS && requested && i < count; i++)
		if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)answers[i] = requested;
	return result;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *mapped, void *address, unsigned flags) {
	NEED(cuMemHostGetDevicePointer_v2);
	look_at((uintptr_t)address, false);
	return driver.cuMemHostGetDevicePointer_v2(mapped, address, flags);
}

CUresult cuMemHostGetFlags(unsigned *flags, void *address) {
	NEED(cuMemHostGetFlags);
	look_at((uintptr_t)address, false);
	return driver.cuMemHostGetFlags(flags, address);
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
	NEED(cuPointerSetAttribute);
	look_at(address, true);
	return driver.cuPointerSetAttribute(value, attribute, address);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
	NEED(cuIpcGetMemHandle);
	look_at(address, true);
	return driver.cuIpcGetMemHandle(handle, address);
}

CUresult cuMemGetHandleForAddressRange(
	void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags) {
	NEED(cuMemGetHandleForAddressRange);
	look_at(address, true);
	return driver.cuMemGetHandleForAddressRange(handle, address, size, type, flags);
}
