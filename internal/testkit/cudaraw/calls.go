//go:build cgo && linux

package cudaraw

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>

#define CALL(name, ...) ((int (*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static int begin_capture(uintptr_t stream) { return CALL(cuStreamBeginCapture_v2, uintptr_t, int)(stream, 0); }

static int end_capture(uintptr_t stream) {
	void *graph;
	const int code = CALL(cuStreamEndCapture, uintptr_t, void **)(stream, &graph);
	return code ? code : CALL(cuGraphDestroy, void *)(graph);
}

static int exchange_mode(int mode) { return CALL(cuThreadExchangeStreamCaptureMode, int *)(&mode), mode; }

static int synchronize(void) { return CALL(cuCtxSynchronize, void)(); }
*/
import "C"

// BeginCapture captures a stream in global mode, which is CUDA's default.
func BeginCapture(stream uintptr) int { return int(C.begin_capture(C.uintptr_t(stream))) }

// EndCapture ends the capture on the thread that began it, and destroys the graph.
func EndCapture(stream uintptr) int { return int(C.end_capture(C.uintptr_t(stream))) }

// ExchangeCaptureMode sets the thread's mode, and gives the previous one. It needs no context.
func ExchangeCaptureMode(mode int) int { return int(C.exchange_mode(C.int(mode))) }

// SynchronizeContext waits for the whole device.
func SynchronizeContext() int { return int(C.synchronize()) }
