// The names that a program built with --default-stream per-thread calls. In these, NULL is the thread's own stream.

#define PER_THREAD(name, parameters, ...) \
	EXPORT int name##_ptsz parameters { \
		if (!s) s = (stream *)PER_THREAD_STREAM; \
		return name(__VA_ARGS__); \
	}

PER_THREAD(cuStreamSynchronize, (stream *s), s)
PER_THREAD(cuStreamQuery, (stream *s), s)
PER_THREAD(cuStreamGetCtx, (stream *s, device **context), s, context)
PER_THREAD(cuStreamGetId, (stream *s, uint64_t *id), s, id)
PER_THREAD(cuStreamWaitEvent, (stream *s, event *e, unsigned flags), s, e, flags)
PER_THREAD(cuStreamWaitValue32_v2, (stream *s, uintptr_t at, uint32_t value, unsigned flags), s, at, value, flags)
PER_THREAD(cuStreamBeginCapture_v2, (stream *s, int mode), s, mode)
PER_THREAD(cuStreamIsCapturing, (stream *s, int *status), s, status)
PER_THREAD(cuStreamEndCapture, (stream *s, graph **made), s, made)
PER_THREAD(cuGraphLaunch, (graph *g, stream *s), g, s)
PER_THREAD(cuEventRecord, (event *e, stream *s), e, s)
PER_THREAD(cuMemcpyAsync, (uintptr_t to, uintptr_t from, size_t size, stream *s), to, from, size, s)
PER_THREAD(cuMemcpyHtoDAsync_v2, (uintptr_t to, uintptr_t from, size_t size, stream *s), to, from, size, s)
PER_THREAD(cuMemcpyDtoHAsync_v2, (uintptr_t to, uintptr_t from, size_t size, stream *s), to, from, size, s)
PER_THREAD(cuMemsetD8Async, (uintptr_t to, uint8_t value, size_t count, stream *s), to, value, count, s)
PER_THREAD(cuMemsetD32Async, (uintptr_t to, uint32_t value, size_t count, stream *s), to, value, count, s)
