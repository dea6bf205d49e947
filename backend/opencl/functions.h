// The OpenCL functions that this package calls, as FUNCTION(result, name, parameters...). A test checks them against
// Khronos's headers.

#define EVENTS cl_uint, const cl_event *, cl_event *
#define RECTANGLE const size_t *, const size_t *, const size_t *, size_t, size_t, size_t, size_t

FUNCTION(cl_int, clGetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *)
FUNCTION(cl_int, clGetPlatformInfo, cl_platform_id, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clGetDeviceIDs, cl_platform_id, cl_bitfield, cl_uint, cl_device_id *, cl_uint *)
FUNCTION(cl_int, clGetDeviceInfo, cl_device_id, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_context, clCreateContext,
         const intptr_t *, cl_uint, const cl_device_id *,
         void (*)(const char *, const void *, size_t, void *), void *, cl_int *)
FUNCTION(cl_int, clReleaseContext, cl_context)
FUNCTION(cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_bitfield, cl_int *)
FUNCTION(cl_command_queue, clCreateCommandQueueWithProperties, cl_context, cl_device_id, const cl_bitfield *, cl_int *)
FUNCTION(cl_int, clReleaseCommandQueue, cl_command_queue)
FUNCTION(cl_int, clFlush, cl_command_queue)
FUNCTION(cl_int, clFinish, cl_command_queue)
FUNCTION(cl_mem, clCreateBuffer, cl_context, cl_bitfield, size_t, void *, cl_int *)
FUNCTION(cl_mem, clCreateSubBuffer, cl_mem, cl_bitfield, cl_uint, const void *, cl_int *)
FUNCTION(cl_int, clGetMemObjectInfo, cl_mem, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clReleaseMemObject, cl_mem)
FUNCTION(cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **, const size_t *, cl_int *)
FUNCTION(cl_program, clCreateProgramWithBinary,
         cl_context, cl_uint, const cl_device_id *, const size_t *, const unsigned char **, cl_int *, cl_int *)
FUNCTION(cl_int, clBuildProgram,
         cl_program, cl_uint, const cl_device_id *, const char *, void (*)(cl_program, void *), void *)
FUNCTION(cl_int, clGetProgramInfo, cl_program, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clGetProgramBuildInfo, cl_program, cl_device_id, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clReleaseProgram, cl_program)
FUNCTION(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)
FUNCTION(cl_int, clGetKernelInfo, cl_kernel, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clGetKernelArgInfo, cl_kernel, cl_uint, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clGetKernelWorkGroupInfo, cl_kernel, cl_device_id, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *)
FUNCTION(cl_int, clReleaseKernel, cl_kernel)
FUNCTION(cl_event, clCreateUserEvent, cl_context, cl_int *)
FUNCTION(cl_int, clSetUserEventStatus, cl_event, cl_int)
FUNCTION(cl_int, clGetEventInfo, cl_event, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clGetEventProfilingInfo, cl_event, cl_uint, size_t, void *, size_t *)
FUNCTION(cl_int, clWaitForEvents, cl_uint, const cl_event *)
FUNCTION(cl_int, clSetEventCallback, cl_event, cl_int, void (*)(cl_event, cl_int, void *), void *)
FUNCTION(cl_int, clRetainEvent, cl_event)
FUNCTION(cl_int, clReleaseEvent, cl_event)
FUNCTION(cl_int, clEnqueueNDRangeKernel,
         cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *, const size_t *, EVENTS)
FUNCTION(cl_int, clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, void *, EVENTS)
FUNCTION(cl_int, clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void *, EVENTS)
FUNCTION(cl_int, clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, EVENTS)
FUNCTION(cl_int, clEnqueueReadBufferRect, cl_command_queue, cl_mem, cl_bool, RECTANGLE, void *, EVENTS)
FUNCTION(cl_int, clEnqueueWriteBufferRect, cl_command_queue, cl_mem, cl_bool, RECTANGLE, const void *, EVENTS)
FUNCTION(cl_int, clEnqueueCopyBufferRect, cl_command_queue, cl_mem, cl_mem, RECTANGLE, EVENTS)
FUNCTION(cl_int, clEnqueueFillBuffer, cl_command_queue, cl_mem, const void *, size_t, size_t, size_t, EVENTS)
FUNCTION(void *, clEnqueueMapBuffer, cl_command_queue, cl_mem, cl_bool, cl_bitfield, size_t, size_t, EVENTS, cl_int *)
FUNCTION(cl_int, clEnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, EVENTS)
FUNCTION(cl_int, clEnqueueMarkerWithWaitList, cl_command_queue, EVENTS)
FUNCTION(cl_int, clEnqueueBarrierWithWaitList, cl_command_queue, EVENTS)
