// The program's contexts: their beginnings, their ends, which take their memory with them, and waiting for them.
#include "preload.h"

// A context takes hundreds of megabytes, so a node has room for far fewer than this.
enum { MAX_CONTEXTS = 4096 };

// A writer goes first, or threads that free in a loop could keep a capture from ever beginning.
pthread_rwlock_t contexts_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
_Atomic uint64_t devices_used;
CUuuid device_uuids[MAX_DEVICES];

// A slot is filled under books_lock, its handle last, and is read under no lock.
static struct context contexts[MAX_CONTEXTS];
static struct context *_Atomic end_of_contexts = contexts;

// How often each primary context has been retained and not released, as far as the library has seen.
static atomic_int retains[MAX_DEVICES];

static uint64_t bit(CUdevice device) { return 1ull << device; }

static struct context *find(CUcontext handle) {
	for (struct context *context = contexts; context < end_of_contexts; context++)
		if (context->handle == handle) return context;
	return NULL;
}

struct context *current_context(void) {
	CUcontext handle;
	return serves_this_call() && driver.cuCtxGetCurrent(&handle) == CUDA_SUCCESS && handle ? find(handle) : NULL;
}

// use_device prepares to serve a device on which the program wants a context. Its questions open nothing.
static bool use_device(CUdevice device) {
	if (!serves_this_call() || device < 0 || device >= MAX_DEVICES) return false;
	if (devices_used & bit(device)) return true;
	size_t total;
	CUuuid uuid;
	if (driver.cuDeviceTotalMem_v2(&total, device) || driver.cuDeviceGetUuid_v2(&uuid, device)) return false;
	pthread_mutex_lock(&books_lock);
	device_stores[device].limit = settings.pool_bytes + total * settings.pool_millionths / 1000000;
	device_uuids[device] = uuid;
	devices_used |= bit(device);
	pthread_mutex_unlock(&books_lock);
	return true;
}

static void remember(CUcontext handle, CUdevice device, bool primary) {
	if (primary) retains[device]++;
	// A context that is just ending may have had the same handle.
	const bool locked = pthread_rwlock_rdlock(&contexts_lock) == 0;
	pthread_mutex_lock(&books_lock);
	if (!find(handle)) {
		struct context *slot = find(NULL);
		if (!slot && end_of_contexts < contexts + MAX_CONTEXTS) slot = end_of_contexts++;
		if (slot) {
			slot->device = device;
			slot->primary = primary;
			slot->peers = 0;
			slot->handle = handle;
		}
	}
	pthread_mutex_unlock(&books_lock);
	if (locked) pthread_rwlock_unlock(&contexts_lock);
}

#define OPEN_CONTEXT(name, arguments, primary) \
	ENTER_HOOK; \
	const bool served = use_device(device); \
	const CUresult result = WITH_ROOM(driver.name arguments); \
	if (served && result == CUDA_SUCCESS) remember(*context, device, primary); \
	return result

#define CREATE_CONTEXT(name, parameters, arguments) \
	CUresult name parameters { OPEN_CONTEXT(name, arguments, false); }
CONTEXT_CREATING_CALLS(CREATE_CONTEXT)

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	OPEN_CONTEXT(cuDevicePrimaryCtxRetain, (context, device), true);
}

static void forget(struct context *context) {
	captures_forget(context->handle);
	pthread_mutex_lock(&books_lock);
	books_forget(context);
	context->handle = NULL;
	pthread_mutex_unlock(&books_lock);
}

static bool has_primary(CUdevice device) {
	unsigned flags;
	int active;
	return driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active;
}

// The caller writes contexts_lock.
static void forget_primary_if_ended(CUdevice device) {
	if (has_primary(device)) return;
	retains[device] = 0;
	for (struct context *context = contexts; context < end_of_contexts; context++)
		if (context->handle && context->primary && context->device == device) forget(context);
}

static bool serves_device(CUdevice device) { return serves_this_call() && device >= 0 && device < MAX_DEVICES; }

static CUresult end_primary(CUresult (*end)(CUdevice), CUdevice device) {
	if (!serves_device(device)) return end(device);
	pthread_rwlock_wrlock(&contexts_lock);
	const CUresult result = end(device);
	forget_primary_if_ended(device);
	pthread_rwlock_unlock(&contexts_lock);
	return result;
}

// Only the last release ends the context. The others must not wait for the lock, and so for another thread's free.
static CUresult release_primary(CUresult (*release)(CUdevice), CUdevice device) {
	if (!serves_device(device) || retains[device]-- <= 1) return end_primary(release, device);
	const CUresult result = release(device);
	if (has_primary(device)) return result;
	pthread_rwlock_wrlock(&contexts_lock);
	forget_primary_if_ended(device);
	pthread_rwlock_unlock(&contexts_lock);
	return result;
}

static CUresult end_created(CUresult (*end)(CUcontext), CUcontext handle) {
	if (!serves_this_call() || !handle) return end(handle);
	pthread_rwlock_wrlock(&contexts_lock);
	const CUresult result = end(handle);
	struct context *context = find(handle);
	if (context && !context->primary) forget(context);
	pthread_rwlock_unlock(&contexts_lock);
	return result;
}

#define END_CONTEXT(name, Type, how) \
	CUresult name(Type which) { \
		ENTER_HOOK; \
		return how(driver.name, which); \
	}
END_CONTEXT(cuDevicePrimaryCtxRelease, CUdevice, release_primary)
END_CONTEXT(cuDevicePrimaryCtxRelease_v2, CUdevice, release_primary)
END_CONTEXT(cuDevicePrimaryCtxReset, CUdevice, end_primary)
END_CONTEXT(cuDevicePrimaryCtxReset_v2, CUdevice, end_primary)
END_CONTEXT(cuCtxDestroy, CUcontext, end_created)
END_CONTEXT(cuCtxDestroy_v2, CUcontext, end_created)
END_CONTEXT(cuCtxDetach, CUcontext, end_created)

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	ENTER_HOOK;
	const CUresult result = WITH_ROOM(driver.cuCtxEnablePeerAccess(peer, flags));
	const struct context *user = current_context();
	struct context *owner = result == CUDA_SUCCESS && user ? find(peer) : NULL;
	if (owner) owner->peers |= bit(user->device);
	return result;
}

static CUresult wait_for(const struct context *context, CUcontext current) {
	const bool switching = context->handle != current;
	CUresult result = switching ? driver.cuCtxPushCurrent_v2(context->handle) : CUDA_SUCCESS;
	if (result != CUDA_SUCCESS) return result;
	result = driver.cuCtxSynchronize();
	if (switching) driver.cuCtxPopCurrent_v2(&(CUcontext){0});
	return result;
}

// The driver waits for the block's own context, whichever is current, and that covers copies that other contexts make
// of a device's memory. It does not wait for another context that uses pinned memory, which then faults.
// A peer's kernels can use the memory directly.
CUresult wait_for_users(const struct block *block) {
	CUcontext current;
	CUresult result = driver.cuCtxGetCurrent(&current);
	const uint64_t devices = block->owner->peers;
	for (struct context *context = contexts; result == CUDA_SUCCESS && context < end_of_contexts; context++)
		if (context->handle && (context == block->owner || devices & bit(context->device)))
			result = wait_for(context, current);
	return result;
}
