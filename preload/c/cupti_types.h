// The parts of cupti.h that the library uses. Each record is the beginning of CUPTI's, which later versions only add
// to. A test compares them with cupti.h.
#pragma once

enum {
	CUPTI_SUCCESS = 0,
	CUPTI_ACTIVITY_KIND_MEMCPY = 1,
	CUPTI_ACTIVITY_KIND_MEMSET = 2,
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
	CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
	CUPTI_ACTIVITY_MEMCPY_KIND_HTOD = 1,
	CUPTI_ACTIVITY_MEMCPY_KIND_DTOH = 2,
	CUPTI_ACTIVITY_MEMCPY_KIND_HTOA = 3,
	CUPTI_ACTIVITY_MEMCPY_KIND_ATOH = 4,
	CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = 1,
	CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
	CUPTI_CB_DOMAIN_DRIVER_API = 1,
	CUPTI_API_ENTER = 0,
};

typedef int CUptiResult, CUpti_ActivityKind, CUpti_CallbackDomain;
typedef struct opaque *CUpti_SubscriberHandle;

typedef struct {
	CUpti_ActivityKind kind;
} CUpti_Activity;

typedef struct {
	CUpti_ActivityKind kind;
	uint8_t unused[12];
	uint64_t start, end, completed;
	uint32_t deviceId, contextId, streamId;
	int32_t gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory;
	uint32_t localMemoryPerThread, localMemoryTotal, correlationId;
	int64_t gridId;
	const char *name;
} CUpti_ActivityKernel9;

typedef struct {
	CUpti_ActivityKind kind;
	uint8_t copyKind, srcKind, dstKind, flags;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId;
} CUpti_ActivityMemcpy5;

typedef struct {
	CUpti_ActivityKind kind;
	uint8_t copyKind, srcKind, dstKind, flags;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, srcDeviceId, srcContextId, dstDeviceId, dstContextId, correlationId;
} CUpti_ActivityMemcpyPtoP4;

typedef struct {
	CUpti_ActivityKind kind;
	uint32_t value;
	uint64_t bytes, start, end;
	uint32_t deviceId, contextId, streamId, correlationId;
} CUpti_ActivityMemset4;

typedef struct {
	int callbackSite;
	const char *functionName;
	const void *functionParams;
	void *functionReturnValue;
	const char *symbolName;
	CUcontext context;
	uint32_t contextUid;
	uint64_t *correlationData;
	uint32_t correlationId;
} CUpti_CallbackData;
