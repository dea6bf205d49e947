//go:build cgo && linux

package cuda

/*
#cgo nocallback is_captured
#cgo nocallback thread_number
#include "call.h"

enum { LEGACY_STREAM = 1 };

// is_captured also holds for the legacy stream while a stream that it waits for is captured. Every allocation and free
// asks, so the context is left alone where the driver does not need it.
static int is_captured(uintptr_t context, uintptr_t stream) {
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	if (stream == LEGACY_STREAM || gpuyard_cuda.cuStreamIsCapturing((CUstream)stream, &status) != 0) {
		VISIT(context);
		if (!TRY(cuStreamIsCapturing, (CUstream)stream, &status)) return r.code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	}
	return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void *is_captured_address(void) { return (void *)is_captured; }

// record_outside_capture gives 1 if the event stands for the stream's work. Recording in a capture does it no harm,
// but asking about the event would, so that is done only once the capture is known to be over.
static result record_outside_capture(command c, uintptr_t event) {
	if (is_captured(c.context, c.stream)) return (result){0};
	RELAX;
	BEGIN(c);
	END(c);
	(void)TRY(cuEventRecord, (CUevent)event, stream);
	if (r.code == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED || r.code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
	    is_captured(c.context, c.stream))
		return (result){0};
	if (r.code == 0) {
		const int state = gpuyard_cuda.cuEventQuery((CUevent)event); // a whole capture may have come and gone
		r.value = state == 0 || state == CUDA_ERROR_NOT_READY;
	}
	return r;
}

// await_device blocks until the context's earlier work is complete, on destroyed and captured streams too. The driver
// does that before it frees memory, and then spoils no capture, whereas cuCtxSynchronize would spoil them all.
static result await_device(uintptr_t context) {
	ENTER(context);
	CUdeviceptr byte;
	void *pinned;
	if (r.code == 0 && gpuyard_cuda.cuMemAlloc_v2(&byte, 1) == 0) (void)TRY(cuMemFree_v2, byte);
	else (void)(TRY(cuMemHostAlloc, &pinned, 1, 0) && TRY(cuMemFreeHost, pinned)); // the card is full
	return r;
}

// The system's own ids would not do, since a new thread may get that of one whose work is still running.
static uint64_t thread_number(void) {
	static uint64_t threads;
	static __thread uint64_t number;
	return number ?: (number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED));
}

static int is_current(uintptr_t context) {
	CUcontext current;
	return gpuyard_cuda.cuCtxGetCurrent(&current) == 0 && current == (CUcontext)context;
}
*/
import "C"

import (
	"cmp"

	"github.com/gpuyard/gpuyard/backend"
)

// capturable is a queue as it is used while other code has its stream.
type capturable queue

func (q *queue) Capturable() backend.Capturable { return (*capturable)(q) }

// isLegacyAlone reports whether the owner's work goes to the legacy stream, which cannot be captured itself.
func (q *capturable) isLegacyAlone() bool { return q.stream == legacyStream && !q.perThread }

func (q *capturable) Captured() bool { return C.is_captured(q.context.handle, q.stream) != 0 }

func (q *capturable) CapturedInC() backend.CaptureCheck {
	if q.isLegacyAlone() {
		return backend.CaptureCheck{}
	}
	return backend.CaptureCheck{
		Function: C.is_captured_address(), Context: uintptr(q.context.handle), Queue: uintptr(q.stream),
	}
}

func (q *capturable) Graph() (<-chan struct{}, error) {
	switch {
	case q.perThread:
		return foreignGraphs.watch(q.context.handle, perThreadStream)
	case q.isLegacyAlone():
		return nil, nil
	}
	return foreignGraphs.watch(q.context.handle, q.stream)
}

func (q *capturable) Record(e backend.Event) error {
	command := (*queue)(q).next()
	if r := C.record_outside_capture(command, C.uintptr_t(e)); r.code != 0 || r.value != 0 {
		return checkCommand(r)
	}
	if err := q.context.awaitDevice(); err != nil {
		return err
	}
	// The work is complete, so an idle stream can stand in for this one.
	idle, err := createStream(q.context.handle, 0)
	if err != nil {
		return err
	}
	standIn := queue{context: q.context, stream: idle, timer: backend.Timer(command.timer), endOnly: command.end_only}
	return cmp.Or(standIn.Record(e), destroyStream(q.context.handle, idle))
}

func (q *capturable) Thread() uint64 {
	if !q.perThread {
		return 0
	}
	return uint64(C.thread_number())
}

func (c *context) IsCurrent() bool { return C.is_current(c.handle) != 0 }

func (c *context) awaitDevice() error { return check(C.await_device(c.handle)) }
