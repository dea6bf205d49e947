// The device's work, from CUPTI's activity records. The device stamps them as it runs, so nothing is serialised.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "timeline.h"

enum {
	BUFFER_BYTES = 256 << 10,
	SPANS_PER_BUFFER = 1024,
	OLDEST_CUDA = 11,
};

struct cupti cupti;

static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static bool recording; // guarded by flushing
static const char *_Atomic load_failure;
static _Atomic uint64_t buffers_lent;
static char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);

// open_cupti_for looks on the system's path, and then in the toolkits.
static void *open_cupti_for(int major) {
	const char *const roots[] = {
		getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda"};
	const char *const folders[] = {"lib64", "lib", "extras/CUPTI/lib64"};
	char name[32], path[PATH_MAX];
	// Up to CUDA 11 the name has the minor version too.
	if (major > OLDEST_CUDA) snprintf(name, sizeof name, "libcupti.so.%d", major);
	else strcpy(name, "libcupti.so");
	void *library = dlopen(name, RTLD_LAZY);
	for (size_t root = 0; root < sizeof roots / sizeof *roots; root++) {
		for (size_t folder = 0; !library && roots[root] && folder < sizeof folders / sizeof *folders; folder++) {
			snprintf(path, sizeof path, "%s/%s/%s", roots[root], folders[folder], name);
			library = dlopen(path, RTLD_LAZY);
		}
	}
	return library;
}

// load_cupti takes the newest that the driver can serve. It gives the reason if it fails, and otherwise null.
static const char *load_cupti(void) {
	int version = 0;
	driver.cuDriverGetVersion(&version);
	void *library = NULL;
	for (int major = version / 1000; !library && major >= OLDEST_CUDA; major--) library = open_cupti_for(major);
	if (!library) return "libcupti was not found; install the toolkit's CUPTI, and set CUDA_HOME or LD_LIBRARY_PATH";
#define FIND(name, parameters) \
	if (!(cupti.name = dlsym(library, #name))) return "this libcupti has no " #name;
	CUPTI_CALLS(FIND)
	return NULL;
}

static void write_kernel(const CUpti_ActivityKernel9 *kernel) {
	char *readable = demangle && kernel->name && strncmp(kernel->name, "_Z", 2) == 0
		? demangle(kernel->name, NULL, NULL, &(int){0})
		: NULL;
	timeline_work(&(struct span){
		.kind = "kernel", .name = readable ? readable : kernel->name, .device = kernel->deviceId,
		.stream = kernel->streamId, .call = kernel->correlationId, .start = kernel->start, .end = kernel->end});
	free(readable);
}

static void write_copy(const CUpti_ActivityMemcpy5 *copy) {
	const int way = copy->copyKind;
	const char *kind = "copy";
	if (way == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD || way == CUPTI_ACTIVITY_MEMCPY_KIND_HTOA) kind = "upload";
	if (way == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH || way == CUPTI_ACTIVITY_MEMCPY_KIND_ATOH) kind = "download";
	timeline_work(&(struct span){
		.kind = kind, .device = copy->deviceId, .stream = copy->streamId, .call = copy->correlationId,
		.start = copy->start, .end = copy->end, .bytes = copy->bytes,
		.staged = copy->srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
			copy->dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE});
}

static void write_peer_copy(const CUpti_ActivityMemcpyPtoP4 *copy) {
	timeline_work(&(struct span){
		.kind = "copy", .device = copy->deviceId, .stream = copy->streamId, .call = copy->correlationId,
		.start = copy->start, .end = copy->end, .bytes = copy->bytes, .from = copy->srcDeviceId,
		.to = copy->dstDeviceId});
}

static void write_fill(const CUpti_ActivityMemset4 *fill) {
	timeline_work(&(struct span){
		.kind = "fill", .device = fill->deviceId, .stream = fill->streamId, .call = fill->correlationId,
		.start = fill->start, .end = fill->end, .bytes = fill->bytes});
}

// Without a buffer CUPTI drops records, and counts them.
static void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
	*buffer = buffers_lent * SPANS_PER_BUFFER < settings.spans ? malloc(BUFFER_BYTES) : NULL;
	*size = *buffer ? BUFFER_BYTES : 0;
	*most_records = 0;
	if (*buffer) buffers_lent++;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled) {
	(void)context, (void)stream, (void)size;
	if (!buffer) return;
	CUpti_Activity *record = NULL;
	while (serving && cupti.cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) {
		switch (record->kind) {
		case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: write_kernel((const void *)record); break;
		case CUPTI_ACTIVITY_KIND_MEMCPY: write_copy((const void *)record); break;
		case CUPTI_ACTIVITY_KIND_MEMCPY2: write_peer_copy((const void *)record); break;
		case CUPTI_ACTIVITY_KIND_MEMSET: write_fill((const void *)record); break;
		}
	}
	free(buffer);
	buffers_lent--;
}

// Pinned memory belongs to no device, and is shown with the first.
static void sample_memory(void) {
	uint64_t now = 0;
	cupti.cuptiGetTimestamp(&now);
	pthread_mutex_lock(&books_lock);
	const struct store *pinned = &pinned_store, none = {0};
	for (CUdevice device = 0; device < MAX_DEVICES; device++) {
		if (!(devices_used >> device & 1)) continue;
		timeline_memory(device, now, &device_stores[device], pinned);
		pinned = &none;
	}
	pthread_mutex_unlock(&books_lock);
}

static void collect(uint32_t flags) {
	cupti.cuptiActivityFlushAll(flags);
	size_t dropped;
	if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS) timeline_dropped(dropped);
	sample_memory();
}

void activity_flush(void) {
	pthread_mutex_lock(&flushing);
	if (recording) {
		collect(0);
		timeline_flush();
	}
	pthread_mutex_unlock(&flushing);
}

static void finish(void) {
	if (!serving || hooks_entered) return;
	pthread_mutex_lock(&flushing);
	recording = false;
	collect(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	timeline_close();
	pthread_mutex_unlock(&flushing);
}

static CUptiResult subscribe(void) {
	// The plain kind of kernel record would run the kernels one at a time.
	const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
		CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
	CUpti_SubscriberHandle subscriber;
	CUptiResult result = cupti.cuptiSubscribe(&subscriber, on_driver_call, NULL);
	if (result == CUPTI_SUCCESS) result = cupti.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
	for (size_t i = 0; result == CUPTI_SUCCESS && i < sizeof kinds / sizeof *kinds; i++)
		result = cupti.cuptiActivityEnable(kinds[i]);
	if (result != CUPTI_SUCCESS) return result;
	return cupti.cuptiEnableDomain(true, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

void activity_load(void) {
	load_failure = load_cupti();
	// Only the program's own C++ library is used: another version, loaded first, could break the program.
	void *cxx = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
	if (cxx) demangle = dlsym(cxx, "__cxa_demangle");
	dlerror();
}

bool activity_start(void) {
	if (load_failure) {
		say("recording no timeline: %s", load_failure);
		return false;
	}
	uint64_t now;
	CUptiResult result = cupti.cuptiGetTimestamp(&now);
	if (result == CUPTI_SUCCESS) {
		timeline_open(now);
		result = subscribe();
	}
	if (result != CUPTI_SUCCESS) {
		const char *reason = "an unknown error";
		cupti.cuptiGetResultString(result, &reason);
		say("recording no timeline: CUPTI gave %s", reason);
		return false;
	}
	recording = true;
	// This runs before the handlers that CUPTI and the driver have registered by now.
	atexit(finish);
	return true;
}
