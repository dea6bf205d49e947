// The parts of cuda.h that the library uses, so that building it needs no toolkit. A test compares them with cuda.h.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_FOUND = 500,
	CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
	CU_POINTER_ATTRIBUTE_HOST_POINTER = 4,
	CU_POINTER_ATTRIBUTE_P2P_TOKENS = 5,
	CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
	CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
	CU_STREAM_CAPTURE_MODE_RELAXED = 2,
	CU_STREAM_CAPTURE_STATUS_NONE = 0,
};

typedef int CUresult, CUdevice, CUlimit, CUjit_option, CUlibraryOption, CUpointer_attribute, CUmemRangeHandleType;
typedef int CUstreamCaptureMode, CUstreamCaptureStatus, CUdriverProcAddressQueryResult;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef uint64_t cuuint64_t;
typedef struct opaque *CUcontext, *CUstream, *CUevent, *CUmodule, *CUlibrary, *CUfunction, *CUkernel, *CUarray;
typedef struct opaque *CUmipmappedArray, *CUgraph, *CUgraphExec, *CUgraphNode, *CUmemoryPool;

typedef struct {
	char bytes[16];
} CUuuid;

typedef struct {
	char reserved[64];
} CUipcMemHandle;

// The library only passes on pointers to these.
typedef struct opaque CUDA_ARRAY_DESCRIPTOR, CUDA_ARRAY3D_DESCRIPTOR, CUDA_GRAPH_INSTANTIATE_PARAMS, CUlaunchConfig;
typedef struct opaque CUmemAllocationProp, CUmemAccessDesc, CUexecAffinityParam, CUctxCreateParams, CUgraphEdgeData;

#define CU_STREAM_PER_THREAD ((CUstream)2)
