// A test double for libcupti. At the last flush it makes a fixed set of calls and gives a fixed set of records. It
// shows how those become a timeline, and nothing about a GPU.
#include <stdlib.h>
#include <string.h>

#include "cuda_types.h"
#include "cupti_types.h"

enum { RECORD_BYTES = 256, ORIGIN = 1000000, STREAM = 7, INVALID = 1, NO_MORE = 12 };

static uint64_t now = ORIGIN;
static uint64_t enabled_kinds;
static size_t dropped;
static void (*on_call)(void *, CUpti_CallbackDomain, uint32_t, const void *);
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(CUcontext, uint32_t, uint8_t *, size_t, size_t);

int cuptiGetResultString(int result, const char **text) { return *text = "CUPTI_ERROR_OF_THE_DOUBLE", result == 0; }
int cuptiGetTimestamp(uint64_t *time) { return *time = now, 0; }
int cuptiGetDeviceId(CUcontext context, uint32_t *device) { return *device = 0, !context; }
int cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id) {
	return *id = (uintptr_t)stream, !context || per_thread;
}
int cuptiEnableDomain(uint32_t enable, void *subscriber, int domain) { return !enable || !subscriber || domain != 1; }
int cuptiActivityEnable(int kind) { return enabled_kinds |= 1ull << kind, !request; }
int cuptiActivityRegisterCallbacks(void *first, void *second) { return request = first, complete = second, 0; }

int cuptiSubscribe(void **subscriber, void *callback, void *data) {
	(void)data;
	*subscriber = on_call = callback;
	return getenv("CUPTI_DOUBLE_TAKEN") ? INVALID : 0;
}

int cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
	*count = dropped;
	dropped = 0;
	return context || stream;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, uint8_t **record) {
	*record = *record ? *record + RECORD_BYTES : buffer;
	return *record < buffer + size ? 0 : NO_MORE;
}

static uint64_t at(int microseconds) { return ORIGIN + 1000 * microseconds; }

static void call(uint32_t number, const char *name, int start, int end) {
	CUpti_CallbackData data = {
		.functionName = name, .functionParams = &(CUstream){(CUstream)STREAM},
		.functionReturnValue = &(int){0}, .context = (CUcontext)1, .correlationData = &(uint64_t){0},
		.correlationId = number};
	now = at(start);
	on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, 0, &data);
	now = at(end), data.callbackSite = 1;
	on_call(NULL, CUPTI_CB_DOMAIN_DRIVER_API, 0, &data);
}

int cuptiActivityFlushAll(uint32_t flags) {
	if (flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return 0;
	call(1, "cuMemcpyHtoDAsync_v2", 10, 12);
	call(2, "cuStreamWaitEvent", 13, 14);
	call(3, "cuLaunchKernel", 15, 16);
	call(4, "cuCtxGetCurrent", 17, 18);
	call(5, "cuMemcpyDtoH_v2", 20, 400);

	uint8_t *buffer;
	size_t size, most, filled = 0;
	request(&buffer, &size, &most);
#define RECORD(Type, sort, ...) \
	if (enabled_kinds >> sort & 1) { \
		const Type record = {.kind = sort, __VA_ARGS__}; \
		memcpy(buffer + filled, &record, sizeof record); \
		filled += RECORD_BYTES; \
	}
	RECORD(CUpti_ActivityMemcpy5, CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = 1, .srcKind = 2, .dstKind = 3, .bytes = 4096,
		.start = at(20), .end = at(100), .streamId = STREAM + 1, .correlationId = 1)
	RECORD(CUpti_ActivityKernel9, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "a \"kernel\"\n\\", .start = at(105),
		.end = at(300) + 7, .streamId = STREAM, .correlationId = 3)
	RECORD(CUpti_ActivityMemcpy5, CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = 2, .srcKind = 3, .dstKind = 1, .bytes = 8,
		.start = at(310), .end = at(390), .streamId = STREAM, .correlationId = 5)
	RECORD(CUpti_ActivityMemset4, CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 16, .start = at(410), .end = at(420),
		.streamId = STREAM, .correlationId = 6)
	RECORD(CUpti_ActivityMemcpyPtoP4, CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = 32, .start = at(430), .end = at(440),
		.streamId = STREAM, .dstDeviceId = 1, .correlationId = 7)
	RECORD(CUpti_ActivityKernel9, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "unfinished", .streamId = STREAM)
	dropped = 2;
	complete(NULL, 0, buffer, size, filled);
	return 0;
}
