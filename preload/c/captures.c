// Counting the stream captures that are under way.
#include "preload.h"

atomic_int captures;

#define BEGIN_CAPTURE(name, parameters, arguments) \
	CUresult name parameters { \
		NEED(name); \
		if (!serves_this_call()) return driver.name arguments; \
		pthread_rwlock_wrlock(&contexts_lock); \
		captures++; \
		pthread_rwlock_unlock(&contexts_lock); \
		const CUresult result = driver.name arguments; \
		if (result != CUDA_SUCCESS) captures--; \
		return result; \
	}
CAPTURE_BEGINNING_CALLS(BEGIN_CAPTURE)

static bool is_capturing(CUstream stream) {
	CUstreamCaptureStatus status;
	return driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The result does not tell whether the capture has ended: a spoilt one ends with an error, and the wrong stream or
// thread gets an error too. A capture whose end is missed only leaves the rest of the run to the driver.
static CUresult end_capture(CUresult (*end)(CUstream, CUgraph *), CUstream stream, CUgraph *graph) {
	const bool was_capturing = serves_this_call() && is_capturing(stream);
	const CUresult result = end(stream, graph);
	if (was_capturing && !is_capturing(stream)) captures--;
	return result;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
	NEED(cuStreamEndCapture);
	return end_capture(driver.cuStreamEndCapture, stream, graph);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
	NEED(cuStreamEndCapture_ptsz);
	return end_capture(driver.cuStreamEndCapture_ptsz, stream ? stream : CU_STREAM_PER_THREAD, graph);
}
