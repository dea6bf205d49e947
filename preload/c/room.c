// Giving kept memory back to the driver. Like any free, that waits for the device.
#include <stdlib.h>

#include "preload.h"

// Other threads and processes may keep more while a call is tried again, and some requests can never be met.
enum { MAX_FAILURES = 4 };

_Atomic uint64_t given_back;

// giving is held from when a block leaves the books until the driver has it, so that a thread which has run out of
// memory cannot overlook a block on its way.
static pthread_mutex_t giving = PTHREAD_MUTEX_INITIALIZER;

bool is_current_allocation(const struct block *block) {
	unsigned long long id;
	const CUresult result = driver.cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, block->start);
	return result == CUDA_SUCCESS && id == block->driver_id;
}

static void free_in_driver(const struct block *block) {
	if (!is_current_allocation(block) || driver.cuCtxPushCurrent_v2(block->owner->handle) != CUDA_SUCCESS) return;
	// In any other mode a free would spoil a capture.
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	driver.cuThreadExchangeStreamCaptureMode(&mode);
	// A free fails only after a fault, which the program's next call reports too.
	if (block->store == &pinned_store) driver.cuMemFreeHost((void *)block->start);
	else driver.cuMemFree_v2(block->start);
	driver.cuThreadExchangeStreamCaptureMode(&mode);
	driver.cuCtxPopCurrent_v2(&(CUcontext){0});
}

// A chooser gives the next kept block to go back, or null. It runs under books_lock.
typedef struct block *chooser(const void *);

static void give_back(chooser *choose, const void *from) {
	pthread_rwlock_rdlock(&contexts_lock);
	pthread_mutex_lock(&giving);
	for (;;) {
		pthread_mutex_lock(&books_lock);
		struct block *block = choose(from);
		if (block) books_remove(block);
		pthread_mutex_unlock(&books_lock);
		if (!block) break;
		free_in_driver(block);
		free(block);
		given_back++;
	}
	pthread_mutex_unlock(&giving);
	pthread_rwlock_unlock(&contexts_lock);
}

static struct block *surplus_of(const void *store) { return books_surplus(store); }

static struct block *kept_at(const void *address) {
	struct block *block = books_find((uintptr_t)address);
	return block && block->kept ? block : NULL;
}

static struct block *any_kept(const void *unused) {
	(void)unused;
	for (struct store *store = device_stores; store < device_stores + MAX_DEVICES; store++)
		if (store->kept_blocks) return TAILQ_FIRST(&store->by_age);
	return TAILQ_FIRST(&pinned_store.by_age);
}

void give_back_surplus(struct store *store) {
	pthread_mutex_lock(&books_lock);
	while (books_surplus(store)) {
		pthread_mutex_unlock(&books_lock);
		give_back(surplus_of, store);
		pthread_mutex_lock(&books_lock);
	}
	if (store->kept > store->most_kept) store->most_kept = store->kept;
	pthread_mutex_unlock(&books_lock);
}

void give_back_at(uintptr_t address) { give_back(kept_at, (void *)address); }

void give_back_all(void) { give_back(any_kept, NULL); }

bool make_room(struct attempt *attempt) {
	if (!serves_this_call() || ++attempt->failures > MAX_FAILURES) return false;
	give_back_all();
	const uint64_t before = attempt->given_back;
	attempt->given_back = given_back;
	// A neighbour may have given its memory back, at another's request, since the call failed.
	return attempt->given_back != before || neighbours_ask() || attempt->failures == 1;
}

#define TAKE_MEMORY(name, parameters, arguments) \
	CUresult name parameters { \
		ENTER_HOOK; \
		return WITH_ROOM(driver.name arguments); \
	}
MEMORY_TAKING_CALLS(TAKE_MEMORY)
