// The driver's functions that the library uses, under the names that libcuda exports. A test compares them with cuda.h.
#pragma once

// A program built for per-thread default streams calls a twin of each function that takes a stream.
#define WITH_TWIN(X, name, ...) X(name, __VA_ARGS__) X(name##_ptsz, __VA_ARGS__)

// The library calls these, and leaves the program's own calls of them alone.
#define HELPER_CALLS(X) \
	X(cuDriverGetVersion, (int *version)) \
	X(cuDeviceGetCount, (int *count)) \
	X(cuDeviceGetName, (char *name, int size, CUdevice device)) \
	X(cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice device)) \
	X(cuDeviceTotalMem_v2, (size_t *bytes, CUdevice device)) \
	X(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active)) \
	X(cuCtxGetCurrent, (CUcontext *context)) \
	X(cuCtxPushCurrent_v2, (CUcontext context)) \
	X(cuCtxPopCurrent_v2, (CUcontext *context)) \
	X(cuCtxSynchronize, (void)) \
	X(cuMemsetD8Async, (CUdeviceptr start, unsigned char value, size_t size, CUstream stream)) \
	X(cuStreamSynchronize, (CUstream stream)) \
	X(cuStreamGetCtx, (CUstream stream, CUcontext *context)) \
	X(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status)) \
	X(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode))

// Each of these has a hook that is written by hand.
#define HOOKED_CALLS(X) \
	X(cuInit, (unsigned flags)) \
	X(cuGetProcAddress, (const char *name, void **function, int version, cuuint64_t flags)) \
	X(cuGetProcAddress_v2, \
		(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status)) \
	X(cuMemAlloc_v2, (CUdeviceptr *start, size_t size)) \
	X(cuMemAllocHost_v2, (void **start, size_t size)) \
	X(cuMemHostAlloc, (void **start, size_t size, unsigned flags)) \
	X(cuMemFree_v2, (CUdeviceptr start)) \
	X(cuMemFreeHost, (void *start)) \
	WITH_TWIN(X, cuMemFreeAsync, (CUdeviceptr start, CUstream stream)) \
	X(cuMemGetInfo_v2, (size_t *unused, size_t *total)) \
	X(cuMemGetAddressRange_v2, (CUdeviceptr *start, size_t *size, CUdeviceptr address)) \
	X(cuMemHostGetDevicePointer_v2, (CUdeviceptr *mapped, void *address, unsigned flags)) \
	X(cuMemHostUnregister, (void *start)) \
	X(cuMemHostGetFlags, (unsigned *flags, void *address)) \
	X(cuMemGetHandleForAddressRange, \
		(void *handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type, unsigned long long flags)) \
	X(cuIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr address)) \
	X(cuPointerGetAttribute, (void *answer, CUpointer_attribute attribute, CUdeviceptr address)) \
	X(cuPointerGetAttributes, (unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address)) \
	X(cuPointerSetAttribute, (const void *value, CUpointer_attribute attribute, CUdeviceptr address)) \
	X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device)) \
	X(cuDevicePrimaryCtxRelease, (CUdevice device)) \
	X(cuDevicePrimaryCtxRelease_v2, (CUdevice device)) \
	X(cuDevicePrimaryCtxReset, (CUdevice device)) \
	X(cuDevicePrimaryCtxReset_v2, (CUdevice device)) \
	X(cuCtxDestroy, (CUcontext context)) \
	X(cuCtxDestroy_v2, (CUcontext context)) \
	X(cuCtxDetach, (CUcontext context)) \
	X(cuStreamDestroy, (CUstream stream)) \
	X(cuStreamDestroy_v2, (CUstream stream)) \
	WITH_TWIN(X, cuStreamEndCapture, (CUstream stream, CUgraph *graph))

// The lists below give each function's arguments too, since a macro writes their hooks.

#define CONTEXT_CREATING_CALLS(X) \
	X(cuCtxCreate_v2, (CUcontext *context, unsigned flags, CUdevice device), (context, flags, device)) \
	X(cuCtxCreate_v3, (CUcontext *context, CUexecAffinityParam *list, int count, unsigned flags, CUdevice device), \
		(context, list, count, flags, device)) \
	X(cuCtxCreate_v4, (CUcontext *context, CUctxCreateParams *options, unsigned flags, CUdevice device), \
		(context, options, flags, device))

#define CAPTURE_BEGINNING_CALLS(X) \
	WITH_TWIN(X, cuStreamBeginCapture, (CUstream stream), (stream)) \
	WITH_TWIN(X, cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode)) \
	WITH_TWIN(X, cuStreamBeginCaptureToGraph, \
		(CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges, size_t count, \
			CUstreamCaptureMode mode), \
		(stream, graph, after, edges, count, mode))

// These take memory that the library does not serve. A launch may load its kernel, or enlarge the threads' stacks.
#define MEMORY_TAKING_CALLS(X) \
	X(cuMemAllocPitch_v2, (CUdeviceptr *start, size_t *pitch, size_t width, size_t rows, unsigned element), \
		(start, pitch, width, rows, element)) \
	X(cuMemAllocManaged, (CUdeviceptr *start, size_t size, unsigned flags), (start, size, flags)) \
	WITH_TWIN(X, cuMemAllocAsync, (CUdeviceptr *start, size_t size, CUstream stream), (start, size, stream)) \
	WITH_TWIN(X, cuMemAllocFromPoolAsync, (CUdeviceptr *start, size_t size, CUmemoryPool pool, CUstream stream), \
		(start, size, pool, stream)) \
	X(cuMemCreate, \
		(CUmemGenericAllocationHandle *made, size_t size, const CUmemAllocationProp *kind, unsigned long long flags), \
		(made, size, kind, flags)) \
	X(cuMemSetAccess, (CUdeviceptr start, size_t size, const CUmemAccessDesc *list, size_t count), \
		(start, size, list, count)) \
	X(cuMemHostRegister_v2, (void *start, size_t size, unsigned flags), (start, size, flags)) \
	X(cuIpcOpenMemHandle_v2, (CUdeviceptr *start, CUipcMemHandle handle, unsigned flags), (start, handle, flags)) \
	X(cuArrayCreate_v2, (CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape), (array, shape)) \
	X(cuArray3DCreate_v2, (CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape), (array, shape)) \
	X(cuMipmappedArrayCreate, (CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels), \
		(array, shape, levels)) \
	X(cuCtxSetLimit, (CUlimit limit, size_t value), (limit, value)) \
	X(cuStreamCreate, (CUstream *stream, unsigned flags), (stream, flags)) \
	X(cuStreamCreateWithPriority, (CUstream *stream, unsigned flags, int priority), (stream, flags, priority)) \
	X(cuEventCreate, (CUevent *event, unsigned flags), (event, flags)) \
	X(cuModuleLoad, (CUmodule *module, const char *path), (module, path)) \
	X(cuModuleLoadData, (CUmodule *module, const void *image), (module, image)) \
	X(cuModuleLoadFatBinary, (CUmodule *module, const void *image), (module, image)) \
	X(cuModuleLoadDataEx, (CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values), \
		(module, image, count, options, values)) \
	X(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), (function, module, name)) \
	X(cuModuleGetGlobal_v2, (CUdeviceptr *start, size_t *size, CUmodule module, const char *name), \
		(start, size, module, name)) \
	X(cuLibraryLoadData, \
		(CUlibrary *library, const void *image, CUjit_option *jit, void **jit_values, unsigned jit_count, \
			CUlibraryOption *options, void **values, unsigned count), \
		(library, image, jit, jit_values, jit_count, options, values, count)) \
	X(cuLibraryLoadFromFile, \
		(CUlibrary *library, const char *path, CUjit_option *jit, void **jit_values, unsigned jit_count, \
			CUlibraryOption *options, void **values, unsigned count), \
		(library, path, jit, jit_values, jit_count, options, values, count)) \
	X(cuLibraryGetModule, (CUmodule *module, CUlibrary library), (module, library)) \
	X(cuLibraryGetGlobal, (CUdeviceptr *start, size_t *size, CUlibrary library, const char *name), \
		(start, size, library, name)) \
	X(cuKernelGetFunction, (CUfunction *function, CUkernel kernel), (function, kernel)) \
	X(cuFuncLoad, (CUfunction function), (function)) \
	WITH_TWIN(X, cuLaunchKernel, \
		(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, \
			unsigned shared, CUstream stream, void **values, void **extra), \
		(function, gx, gy, gz, bx, by, bz, shared, stream, values, extra)) \
	WITH_TWIN(X, cuLaunchCooperativeKernel, \
		(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, \
			unsigned shared, CUstream stream, void **values), \
		(function, gx, gy, gz, bx, by, bz, shared, stream, values)) \
	WITH_TWIN(X, cuLaunchKernelEx, (const CUlaunchConfig *launch, CUfunction function, void **values, void **extra), \
		(launch, function, values, extra)) \
	X(cuGraphInstantiate_v2, (CUgraphExec *made, CUgraph graph, CUgraphNode *culprit, char *log, size_t size), \
		(made, graph, culprit, log, size)) \
	X(cuGraphInstantiateWithFlags, (CUgraphExec *made, CUgraph graph, unsigned long long flags), (made, graph, flags)) \
	WITH_TWIN(X, cuGraphInstantiateWithParams, \
		(CUgraphExec *made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options), (made, graph, options)) \
	WITH_TWIN(X, cuGraphUpload, (CUgraphExec graph, CUstream stream), (graph, stream)) \
	WITH_TWIN(X, cuGraphLaunch, (CUgraphExec graph, CUstream stream), (graph, stream))

#define ALL_HOOKS(X) HOOKED_CALLS(X) CONTEXT_CREATING_CALLS(X) CAPTURE_BEGINNING_CALLS(X) MEMORY_TAKING_CALLS(X)
