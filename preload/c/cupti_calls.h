// CUPTI's functions that the library uses. A test compares them with cupti.h.
#pragma once

#define CUPTI_CALLS(X) \
	X(cuptiGetResultString, (CUptiResult result, const char **text)) \
	X(cuptiGetTimestamp, (uint64_t *nanoseconds)) \
	X(cuptiGetDeviceId, (CUcontext context, uint32_t *device)) \
	X(cuptiGetStreamIdEx, (CUcontext context, CUstream stream, uint8_t per_thread, uint32_t *id)) \
	X(cuptiSubscribe, \
		(CUpti_SubscriberHandle *subscriber, void (*call)(void *, CUpti_CallbackDomain, uint32_t, const void *), \
			void *data)) \
	X(cuptiEnableDomain, (uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain)) \
	X(cuptiActivityRegisterCallbacks, \
		(void (*requested)(uint8_t **, size_t *, size_t *), \
			void (*completed)(CUcontext, uint32_t, uint8_t *, size_t, size_t))) \
	X(cuptiActivityEnable, (CUpti_ActivityKind kind)) \
	X(cuptiActivityGetNextRecord, (uint8_t *buffer, size_t size, CUpti_Activity **record)) \
	X(cuptiActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *dropped)) \
	X(cuptiActivityFlushAll, (uint32_t flags))
