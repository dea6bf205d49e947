// The functions that this package calls, by their exported names. Where a name has a version, the bare one is an
// older function with other parameters or behaviour.

// Every driver from CUDA 11.7 on has these.
#define DRIVER_SYMBOLS(X) \
	X(cuDriverGetVersion, int *) \
	X(cuInit, unsigned) \
	X(cuDeviceGetCount, int *) \
	X(cuDeviceGet, CUdevice *, int) \
	X(cuDeviceGetName, char *, int, CUdevice) \
	X(cuDeviceGetUuid_v2, CUuuid *, CUdevice) \
	X(cuDeviceGetPCIBusId, char *, int, CUdevice) \
	X(cuDeviceTotalMem_v2, size_t *, CUdevice) \
	X(cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
	X(cuDeviceCanAccessPeer, int *, CUdevice, CUdevice) \
	X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
	X(cuDevicePrimaryCtxRelease_v2, CUdevice) \
	X(cuCtxPushCurrent_v2, CUcontext) \
	X(cuCtxPopCurrent_v2, CUcontext *) \
	X(cuCtxGetCurrent, CUcontext *) \
	X(cuCtxSetCurrent, CUcontext) \
	X(cuCtxEnablePeerAccess, CUcontext, unsigned) \
	X(cuCtxDisablePeerAccess, CUcontext) \
	X(cuMemGetInfo_v2, size_t *, size_t *) \
	X(cuMemAlloc_v2, CUdeviceptr *, size_t) \
	X(cuMemFree_v2, CUdeviceptr) \
	X(cuMemHostAlloc, void **, size_t, unsigned) \
	X(cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned) \
	X(cuMemFreeHost, void *) \
	X(cuMemHostRegister_v2, void *, size_t, unsigned) \
	X(cuMemHostUnregister, void *) \
	X(cuMemGetAllocationGranularity, size_t *, const CUmemAllocationProp *, CUmemAllocationGranularity_flags) \
	X(cuMemAddressReserve, CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long) \
	X(cuMemAddressFree, CUdeviceptr, size_t) \
	X(cuMemCreate, CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long) \
	X(cuMemRelease, CUmemGenericAllocationHandle) \
	X(cuMemMap, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) \
	X(cuMemUnmap, CUdeviceptr, size_t) \
	X(cuMemSetAccess, CUdeviceptr, size_t, const CUmemAccessDesc *, size_t) \
	X(cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr) \
	X(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
	X(cuMemcpy3DAsync_v2, const CUDA_MEMCPY3D *, CUstream) \
	X(cuMemcpyPeerAsync, CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream) \
	X(cuMemcpy3DPeerAsync, const CUDA_MEMCPY3D_PEER *, CUstream) \
	X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
	X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
	X(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream) \
	X(cuMemsetD16Async, CUdeviceptr, unsigned short, size_t, CUstream) \
	X(cuMemsetD32Async, CUdeviceptr, unsigned, size_t, CUstream) \
	X(cuMemsetD2D32Async, CUdeviceptr, size_t, unsigned, size_t, size_t, CUstream) \
	X(cuStreamCreateWithPriority, CUstream *, unsigned, int) \
	X(cuStreamDestroy_v2, CUstream) \
	X(cuStreamGetCtx, CUstream, CUcontext *) \
	X(cuStreamSynchronize, CUstream) \
	X(cuStreamWaitEvent, CUstream, CUevent, unsigned) \
	X(cuStreamWaitValue32_v2, CUstream, CUdeviceptr, uint32_t, unsigned) \
	X(cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *) \
	X(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *) \
	X(cuStreamGetCaptureInfo_v2, CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *, const CUgraphNode **, \
	  size_t *) \
	X(cuUserObjectCreate, CUuserObject *, void *, CUhostFn, unsigned, unsigned) \
	X(cuUserObjectRelease, CUuserObject, unsigned) \
	X(cuGraphRetainUserObject, CUgraph, CUuserObject, unsigned, unsigned) \
	X(cuGraphCreate, CUgraph *, unsigned) \
	X(cuGraphAddKernelNode, CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_KERNEL_NODE_PARAMS *) \
	X(cuGraphKernelNodeSetAttribute, CUgraphNode, CUkernelNodeAttrID, const CUkernelNodeAttrValue *) \
	X(cuGraphAddMemcpyNode, CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_MEMCPY3D *, CUcontext) \
	X(cuGraphAddMemsetNode, CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_MEMSET_NODE_PARAMS *, \
	  CUcontext) \
	X(cuGraphExecKernelNodeSetParams, CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS *) \
	X(cuGraphExecMemcpyNodeSetParams, CUgraphExec, CUgraphNode, const CUDA_MEMCPY3D *, CUcontext) \
	X(cuGraphExecMemsetNodeSetParams, CUgraphExec, CUgraphNode, const CUDA_MEMSET_NODE_PARAMS *, CUcontext) \
	X(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode) \
	X(cuStreamEndCapture, CUstream, CUgraph *) \
	X(cuGraphGetNodes, CUgraph, CUgraphNode *, size_t *) \
	X(cuGraphMemcpyNodeGetParams, CUgraphNode, CUDA_MEMCPY3D *) \
	X(cuGraphNodeGetType, CUgraphNode, CUgraphNodeType *) \
	X(cuGraphKernelNodeGetAttribute, CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue *) \
	X(cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long) \
	X(cuGraphLaunch, CUgraphExec, CUstream) \
	X(cuGraphExecDestroy, CUgraphExec) \
	X(cuGraphDestroy, CUgraph) \
	X(cuEventCreate, CUevent *, unsigned) \
	X(cuEventDestroy_v2, CUevent) \
	X(cuEventRecord, CUevent, CUstream) \
	X(cuEventQuery, CUevent) \
	X(cuEventSynchronize, CUevent) \
	X(cuEventElapsedTime, float *, CUevent, CUevent) \
	X(cuModuleLoadDataEx, CUmodule *, const void *, unsigned, CUjit_option *, void **) \
	X(cuModuleUnload, CUmodule) \
	X(cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
	X(cuModuleGetGlobal_v2, CUdeviceptr *, size_t *, CUmodule, const char *) \
	X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, CUfunction, int, size_t) \
	X(cuLaunchCooperativeKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
	  CUstream, void **) \
	X(cuFuncGetAttribute, int *, CUfunction_attribute, CUfunction) \
	X(cuFuncSetAttribute, CUfunction, CUfunction_attribute, int) \
	X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
	  void **, void **)

// These came with CUDA 12.0 to 12.8, in this order, and are NULL where the driver is older.
#define NEWER_SYMBOLS(X) \
	X(cuGraphKernelNodeGetParams_v2, CUgraphNode, CUDA_KERNEL_NODE_PARAMS *) \
	X(cuGraphNodeGetDependencies_v2, CUgraphNode, CUgraphNode *, CUgraphEdgeData *, size_t *) \
	X(cuFuncLoad, CUfunction) \
	X(cuFuncGetParamInfo, CUfunction, size_t, size_t *, size_t *) \
	X(cuEventElapsedTime_v2, float *, CUevent, CUevent)

// Every NVRTC from 11.2 on has these.
#define COMPILER_SYMBOLS(X) \
	X(nvrtcVersion, int *, int *) \
	X(nvrtcGetNumSupportedArchs, int *) \
	X(nvrtcGetSupportedArchs, int *) \
	X(nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *) \
	X(nvrtcDestroyProgram, nvrtcProgram *) \
	X(nvrtcCompileProgram, nvrtcProgram, int, const char *const *) \
	X(nvrtcAddNameExpression, nvrtcProgram, const char *) \
	X(nvrtcGetLoweredName, nvrtcProgram, const char *, const char **) \
	X(nvrtcGetProgramLogSize, nvrtcProgram, size_t *) \
	X(nvrtcGetProgramLog, nvrtcProgram, char *) \
	X(nvrtcGetCUBINSize, nvrtcProgram, size_t *) \
	X(nvrtcGetCUBIN, nvrtcProgram, char *) \
	X(nvrtcGetPTXSize, nvrtcProgram, size_t *) \
	X(nvrtcGetPTX, nvrtcProgram, char *)
