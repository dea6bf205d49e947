// Allocating and freeing.
#include <stdlib.h>
#include <string.h>

#include "preload.h"

// cuMemAllocHost is told apart from cuMemHostAlloc by a flag that the driver does not have.
static const unsigned ALLOC_HOST = 1u << 31;

static CUresult allocate_from_driver(struct block *block) {
	if (block->store != &pinned_store) return driver.cuMemAlloc_v2((CUdeviceptr *)&block->start, block->size);
	if (block->flags == ALLOC_HOST) return driver.cuMemAllocHost_v2((void **)&block->start, block->size);
	return driver.cuMemHostAlloc((void **)&block->start, block->size, block->flags);
}

// hand_out counts a request that has got its block. The caller holds books_lock.
static void hand_out(struct block *block) {
	block->number = block->store->requests++;
	log_row("alloc", block);
}

static bool reuse(struct block *wanted) {
	if (captures) return false;
	pthread_mutex_lock(&books_lock);
	const struct block *candidate = books_candidate(wanted);
	const uintptr_t start = candidate ? candidate->start : 0;
	pthread_mutex_unlock(&books_lock);
	// After a kernel's fault this question fails, as the allocation must.
	if (!start || driver.cuMemGetAddressRange_v2(NULL, &(size_t){0}, start) != CUDA_SUCCESS) return false;

	pthread_mutex_lock(&books_lock);
	struct block *block = books_candidate(wanted); // another thread may have taken the first
	if (block) {
		books_revive(block, wanted->size);
		wanted->start = block->start;
		block->store->served++;
		block->store->last_miss = 0;
		hand_out(block);
	}
	pthread_mutex_unlock(&books_lock);
	return block;
}

// enter puts a new allocation in the books. One that it cannot enter is just left to the driver.
static void enter(const struct block *made) {
	struct block *block = malloc(sizeof *block);
	if (!block) return;
	*block = *made;
	block->requested = block->size;
	driver.cuPointerGetAttribute(&block->driver_id, CU_POINTER_ATTRIBUTE_BUFFER_ID, block->start);
	pthread_mutex_lock(&books_lock);
	block->store->last_miss = block->size;
	if (books_add(block)) hand_out(block);
	else free(block);
	pthread_mutex_unlock(&books_lock);
	give_back_surplus(made->store);
}

// allocate sets the start of the wanted block.
static CUresult allocate(struct block *wanted, void *start) {
	if (!reuse(wanted)) {
		const CUresult result = WITH_ROOM(allocate_from_driver(wanted));
		if (result != CUDA_SUCCESS) return result;
		enter(wanted);
	}
	memcpy(start, &wanted->start, sizeof wanted->start);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *start, size_t size) {
	ENTER_HOOK;
	struct context *owner = current_context();
	if (!owner || !start || !size) return WITH_ROOM(driver.cuMemAlloc_v2(start, size));
	return allocate(&(struct block){.size = size, .owner = owner, .store = &device_stores[owner->device]}, start);
}

CUresult cuMemAllocHost_v2(void **start, size_t size) {
	ENTER_HOOK;
	struct context *owner = current_context();
	if (!owner || !start || !size) return WITH_ROOM(driver.cuMemAllocHost_v2(start, size));
	return allocate(&(struct block){.size = size, .owner = owner, .store = &pinned_store, .flags = ALLOC_HOST}, start);
}

CUresult cuMemHostAlloc(void **start, size_t size, unsigned flags) {
	ENTER_HOOK;
	struct context *owner = current_context();
	if (!owner || !start || !size || flags & ALLOC_HOST) return WITH_ROOM(driver.cuMemHostAlloc(start, size, flags));
	return allocate(&(struct block){.size = size, .owner = owner, .store = &pinned_store, .flags = flags}, start);
}

// withdraw takes out of the books the live block that starts at an address, or gives null. A block that has been freed
// already goes back to the driver, which can then refuse the second free.
static struct block *withdraw(uintptr_t start) {
	if (!serves_this_call()) return NULL;
	pthread_mutex_lock(&books_lock);
	struct block *block = books_find(start);
	const bool kept = block && block->kept;
	if (block && !kept && block->start == start) books_remove(block);
	else block = NULL;
	pthread_mutex_unlock(&books_lock);
	if (kept) give_back_at(start);
	return block;
}

// settle deals with a withdrawn block, or none, once the driver has been asked to free it.
static CUresult settle(struct block *block, CUresult result) {
	if (!block) return result;
	const bool refused = result != CUDA_SUCCESS && is_current_allocation(block);
	pthread_mutex_lock(&books_lock);
	if (!refused || !books_add(block)) {
		log_row("free", block);
		free(block);
	}
	pthread_mutex_unlock(&books_lock);
	return result;
}

static CUresult clear(const struct block *block) {
	if (block->store == &pinned_store) {
		memset((void *)block->start, 0, block->size);
		return CUDA_SUCCESS;
	}
	CUresult result = driver.cuCtxPushCurrent_v2(block->owner->handle);
	if (result != CUDA_SUCCESS) return result;
	result = driver.cuMemsetD8Async(block->start, 0, block->size, CU_STREAM_PER_THREAD);
	if (result == CUDA_SUCCESS) result = driver.cuStreamSynchronize(CU_STREAM_PER_THREAD);
	driver.cuCtxPopCurrent_v2(&(CUcontext){0});
	return result;
}

// An array that grows is copied to a larger one, and then freed. Its old size will not be asked for again. If that
// guess is wrong, one request that the driver served has cost one more. The caller holds books_lock.
static bool is_outgrown(const struct block *block) {
	const size_t larger = block->store->last_miss;
	block->store->last_miss = 0;
	return block->size < larger && larger <= 2 * block->size;
}

// make_reusable does all that the program can see of a free. The caller reads contexts_lock.
static bool make_reusable(const struct block *block) {
	if (captures || block->identified || !is_current_allocation(block)) return false;
	pthread_mutex_lock(&books_lock);
	const bool wanted = !is_outgrown(block) && books_could_keep(block);
	pthread_mutex_unlock(&books_lock);
	return wanted && wait_for_users(block) == CUDA_SUCCESS && (!settings.zero || clear(block) == CUDA_SUCCESS);
}

// keep takes over a withdrawn block, unless the driver had better have it.
static bool keep(struct block *block, const char *call) {
	// Waiting for the lock could deadlock with a tool that frees memory of its own while a context ends.
	if (pthread_rwlock_tryrdlock(&contexts_lock) != 0) return false;
	struct store *store = block->store;
	waiting_in = call;
	bool kept = make_reusable(block);
	waiting_in = NULL;
	if (kept) {
		neighbours_join();
		pthread_mutex_lock(&books_lock);
		block->kept = true;
		kept = block->kept = books_add(block);
		if (kept) log_row("free", block);
		pthread_mutex_unlock(&books_lock);
	}
	pthread_rwlock_unlock(&contexts_lock);
	if (kept) give_back_surplus(store);
	return kept;
}

CUresult cuMemFree_v2(CUdeviceptr start) {
	ENTER_HOOK;
	struct block *block = withdraw(start);
	if (block && block->store != &pinned_store && keep(block, "cuMemFree")) return CUDA_SUCCESS;
	return settle(block, driver.cuMemFree_v2(start));
}

CUresult cuMemFreeHost(void *start) {
	ENTER_HOOK;
	struct block *block = withdraw((uintptr_t)start);
	if (block && block->store == &pinned_store && keep(block, "cuMemFreeHost")) return CUDA_SUCCESS;
	return settle(block, driver.cuMemFreeHost(start));
}

// A free in a stream's order must not wait, so its block goes to the driver.
#define FREE_IN_ORDER(name, parameters) \
	CUresult name parameters { \
		ENTER_HOOK; \
		struct block *block = withdraw(start); \
		return settle(block, driver.name(start, stream)); \
	}
WITH_TWIN(FREE_IN_ORDER, cuMemFreeAsync, (CUdeviceptr start, CUstream stream))
