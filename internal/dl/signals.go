//go:build cgo && unix

package dl

// #include "signals.h"
import "C"

import "runtime"

// GuardSignals keeps foreign code from changing how the process handles signals, until done is called on the same
// goroutine. It goes round every call in which a library may start up or compile:
//
//	defer dl.GuardSignals()()
//
// NVRTC, and the LLVM inside OpenCL drivers, install handlers of their own or put the program's back without
// SA_ONSTACK. Either way a SIGTERM then kills a Go program before its own handler has run.
//
// On Linux such a change is prevented, in each library that Open loaded or that appeared during an earlier guard. Any
// other is undone when the guard ends. So a call that loads more libraries should have a guard to itself.
//
// Guards may nest, and overlap on any number of goroutines. One takes some tens of microseconds.
func GuardSignals() (done func()) {
	runtime.LockOSThread()
	guard := C.dl_begin_guard()
	return func() {
		C.dl_end_guard(guard)
		runtime.UnlockOSThread()
	}
}
