/* gpuyard for C, C++ and Fortran: one context for each device, queues, and pooled device and pinned memory.
 * Kernels and copies are the caller's, through its own CUDA or OpenCL calls.
 *
 *                CUDA                                   OpenCL
 *     context    CUcontext (the primary one)            cl_context
 *     queue      CUstream, or NULL for the default one  cl_command_queue, in order
 *     memory     device address                         cl_mem
 *
 * Any thread may make any call, but not from a signal handler or a driver's callback. A thread's current CUDA context
 * is left as it was, and no call is a cancellation point. A device is a number from 0 up to gpuyard_device_count(), in
 * the configuration's order.
 *
 * All functions but gpuyard_device_count and gpuyard_last_error return GPUYARD_SUCCESS or one of the codes below.
 * A call that fails sets its result to NULL or 0 and, unless it says otherwise, changes nothing.
 *
 * docs/guarantees.md says what a later release may change. */
#ifndef GPUYARD_H
#define GPUYARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	GPUYARD_SUCCESS = 0,
	GPUYARD_ERROR_INVALID = 1,        /* a NULL result, an unknown device or name, or a queue of another context */
	GPUYARD_ERROR_NOT_OPEN = 2,       /* a call before gpuyard_open, or after the last gpuyard_close */
	GPUYARD_ERROR_OUT_OF_MEMORY = 3,  /* the pool has tried every means; the message says what holds the memory */
	GPUYARD_ERROR_UNKNOWN_MEMORY = 4, /* not what an allocation on this device gave, or freed already */
	GPUYARD_ERROR_CONFIG = 5,         /* a fault in the file or in a GPUYARD_* variable */
	GPUYARD_ERROR_NO_DEVICE = 6,      /* the configuration asks for a device or a backend that is not there */
	GPUYARD_ERROR_FORKED = 7,         /* a call in a child of fork, where none can work */
	GPUYARD_ERROR_LEAK = 8,           /* memory was still allocated at the last gpuyard_close */
	GPUYARD_ERROR_OVERRUN = 9,        /* the debug setting found a write outside the memory being freed */
	GPUYARD_ERROR_FAILED = 10         /* anything else, such as a driver's error or a failure on the device */
};

/* The reason for this thread's latest failure, or "" if it has had none. The text lasts until the next one. */
const char *gpuyard_last_error(void);

/* ---- Devices ---- */

/* Opens the devices that a YAML file selects, and blocks while drivers make their contexts. With a path of NULL the
 * file is $GPUYARD_CONFIG, or there is none. GPUYARD_* variables override the file.
 *
 * Calls are counted, so each part of a program may open and close for itself. A later call shares what is open. If
 * it names a file with other settings, it fails with GPUYARD_ERROR_CONFIG. */
int gpuyard_open(const char *config_path);

/* Undoes one gpuyard_open. The last waits for the queues that have been named, and releases all memory, queues and
 * contexts. It does so even if it reports a leak or a failure; leaked pinned memory stays mapped. */
int gpuyard_close(void);

/* The number of open devices: at least 1, or 0 with a message if the library is not open. */
int gpuyard_device_count(void);

/* The device's one context. The caller does not release it. On CUDA, make it current with cuCtxSetCurrent, or by
 * cudaSetDevice with the device's GPUYARD_ORDINAL. */
int gpuyard_context(int device, void **context);

/* The driver's name for the device: a cl_device_id, or a CUdevice as (void *)(intptr_t)device. */
int gpuyard_device_handle(int device, void **handle);

/* ---- Queues ----
 *
 * A queue is one from gpuyard_queue, or any that the caller has made in the device's context. gpuyard keeps those
 * that are named to it, and may record events on them and make them wait at any later time.
 *
 * On CUDA, NULL is right for the legacy stream and for per-thread default streams alike. cudaStreamLegacy and
 * cudaStreamPerThread are taken too. Any stream may be captured into a graph. Memory that is allocated, freed or named
 * to gpuyard_used_on with a stream that is being captured is not used again until that graph, and all that was
 * instantiated from it, has been destroyed. */

/* The same as cudaStreamPerThread. */
#define GPUYARD_PER_THREAD_QUEUE ((void *)2)

/* A queue that the configuration lists, by default "compute" and "copy". Every caller gets the same one, and none
 * releases it. */
int gpuyard_queue(int device, const char *name, void **queue);

/* Waits for the work on a queue, and lets go of it. Call it before destroying a queue that has been named to gpuyard,
 * unless the next call is the last gpuyard_close. Memory that was allocated on the queue stays valid. It does
 * nothing to a queue that gpuyard does not know, and only waits for a default stream. A device can have 1,024
 * queues at a time. */
int gpuyard_forget_queue(int device, void *queue);

/* ---- Memory ---- */

/* Takes device memory from the pool. It is not cleared, and is aligned to 256 bytes or more: on CUDA to 512, as by
 * cudaMalloc. Work on queue may use it at once. A size of 0 gives NULL. A cl_mem may be larger than bytes. The caller
 * does not release it, or make sub-buffers of it. */
int gpuyard_alloc(int device, size_t bytes, void *queue, void **memory);

/* Takes page-locked host memory, which the host and work on queue may use at once. It is an address on OpenCL too. */
int gpuyard_alloc_pinned(int device, size_t bytes, void *queue, void **memory);

/* Says that another queue uses the memory too, with work submitted before this call or after it. The queue's later
 * work waits for the memory's earlier owners. Ordering it with the other queues' use is the caller's job.
 *
 * The memory and the queue may each be of any open device. A default stream is taken to be that of the device given,
 * and also that of the device whose context is current. */
int gpuyard_used_on(int device, void *memory, void *queue);

/* Gives device or pinned memory back to the pool, without waiting. Work may still be in flight on this queue, on the
 * one that the memory was allocated on, and on all that gpuyard_used_on named: the next owner waits if it must.
 * The queue may be another open device's. Freeing NULL does nothing. The memory is freed even if the result is
 * GPUYARD_ERROR_OVERRUN. */
int gpuyard_free(int device, void *memory, void *queue);

/* Gives the driver all of the device's memory, and pinned memory, that is not allocated. It waits for work that still
 * uses freed memory. */
int gpuyard_trim(int device);

/* ---- Facts and statistics ---- */

enum { GPUYARD_BACKEND_CUDA = 1, GPUYARD_BACKEND_OPENCL = 2, GPUYARD_BACKEND_HOST = 3 };

enum {
	GPUYARD_BACKEND = 1,      /* one of the above. On the host's, contexts and queues are NULL and memory is ordinary */
	GPUYARD_ORDINAL = 2,      /* the backend's number for the device, as in cuda:1 */
	GPUYARD_MEMORY_BYTES = 3, /* of the whole device */

	GPUYARD_CONTEXTS_CREATED = 10,
	GPUYARD_DRIVER_CALLS = 11,       /* that gpuyard has made */
	GPUYARD_DRIVER_ALLOCATIONS = 12, /* those of them that asked for memory */
	GPUYARD_POOL_WAITS = 13,         /* how often a queue was made to wait for memory that another still used */

	GPUYARD_LIVE_BYTES = 20, /* asked for and not freed */
	GPUYARD_PEAK_LIVE_BYTES = 21,
	GPUYARD_RESERVED_BYTES = 22, /* held from the driver */
	GPUYARD_PEAK_RESERVED_BYTES = 23,
	GPUYARD_LIMIT_BYTES = 24,
	GPUYARD_BUFFERS = 25, /* allocated and not freed */
	GPUYARD_ALLOCATIONS = 26,

	GPUYARD_PINNED = 100 /* add it to one of the last group to ask about pinned memory */
};

/* Gives one of the above. It calls no driver. While a device gets more than 250,000 allocations a second, sizes may
 * be rounded up, and peaks may include the blocks that its queues have cached. */
int gpuyard_query(int device, int what, int64_t *value);

#ifdef __cplusplus
}
#endif

/* Where the compiler says that NULL is the thread's own stream, the threads need not share memory, or wait for each
 * other's. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
static inline void *gpuyard_own_if_null_(void *queue) { return queue ? queue : GPUYARD_PER_THREAD_QUEUE; }
#define gpuyard_alloc(device, bytes, queue, memory) gpuyard_alloc(device, bytes, gpuyard_own_if_null_(queue), memory)
#define gpuyard_alloc_pinned(device, bytes, queue, memory) \
	gpuyard_alloc_pinned(device, bytes, gpuyard_own_if_null_(queue), memory)
#define gpuyard_used_on(device, memory, queue) gpuyard_used_on(device, memory, gpuyard_own_if_null_(queue))
#define gpuyard_free(device, memory, queue) gpuyard_free(device, memory, gpuyard_own_if_null_(queue))
#endif

#endif
