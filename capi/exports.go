//go:build cgo && linux

package main

// #include "entry.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"

	"github.com/gpuyard/gpuyard/devmgr"
)

// handlerRoom is the stack that is kept free for a signal handler of the program's.
const handlerRoom = 96 << 10

// keepRoomForHandlers grows the goroutine's stack, if it must, to hold a large frame that is never touched. A handler
// that was installed without SA_ONSTACK runs on whatever stack it interrupts, and would overrun one of Go's usual size.
//
//go:noinline
func keepRoomForHandlers(touch bool) byte {
	if touch {
		var room [handlerRoom]byte
		return room[len(debug.Stack())]
	}
	return 0
}

//export goPrepareThread
func goPrepareThread() { keepRoomForHandlers(false) }

// answer runs one call of the library, and turns its error or its panic into a code and this thread's message.
func answer(call func() error) (code C.int) {
	keepRoomForHandlers(false)
	defer func() {
		if fault := recover(); fault != nil {
			code = report(fmt.Errorf("a fault in the library: %v\n%s", fault, debug.Stack()))
		}
	}()
	if err := call(); err != nil {
		return report(err)
	}
	return C.GPUYARD_SUCCESS
}

func onDevice(index C.int, call func(*device) error) C.int {
	return answer(func() error {
		d, err := findDevice(int(index))
		if err != nil {
			return err
		}
		return call(d)
	})
}

func report(err error) C.int {
	C.keep_message(C.CString("gpuyard: " + err.Error()))
	var leak *devmgr.LeakError
	switch is := func(class error) bool { return errors.Is(err, class) }; {
	case is(errConfig):
		return C.GPUYARD_ERROR_CONFIG
	case is(devmgr.ErrQueueFailed):
		return C.GPUYARD_ERROR_FAILED
	case is(errNotOpen), is(devmgr.ErrClosed):
		return C.GPUYARD_ERROR_NOT_OPEN
	case is(devmgr.ErrOutOfMemory):
		return C.GPUYARD_ERROR_OUT_OF_MEMORY
	case is(errUnknownMemory), is(devmgr.ErrFreed):
		return C.GPUYARD_ERROR_UNKNOWN_MEMORY
	case is(devmgr.ErrNoDevice):
		return C.GPUYARD_ERROR_NO_DEVICE
	case is(devmgr.ErrInvalid):
		return C.GPUYARD_ERROR_INVALID
	case is(devmgr.ErrOverrun):
		return C.GPUYARD_ERROR_OVERRUN
	case errors.As(err, &leak):
		return C.GPUYARD_ERROR_LEAK
	}
	return C.GPUYARD_ERROR_FAILED
}

// cEnvironment is the process's variables as they are now.
func cEnvironment() (variables []string) {
	for C.variable_at(C.size_t(len(variables))) != nil {
		variables = append(variables, C.GoString(C.variable_at(C.size_t(len(variables)))))
	}
	return variables
}

//export goOpen
func goOpen(path *C.char) C.int {
	return answer(func() error { return open(C.GoString(path), cEnvironment()) })
}

var endTimelineAtExit = sync.OnceFunc(func() { C.end_timeline_at_exit() })

//export goEndTimeline
func goEndTimeline() C.int { return answer(endTimeline) }

//export goClose
func goClose() C.int { return answer(closeOnce) }

//export goDeviceCount
func goDeviceCount(count *C.int64_t) C.int {
	return answer(func() error {
		s := current.Load()
		if s == nil {
			return errNotOpen
		}
		*count = C.int64_t(len(s.devices))
		return nil
	})
}

//export goContext
func goContext(index C.int, context *C.uintptr_t) C.int {
	return onDevice(index, func(d *device) error {
		*context = C.uintptr_t(d.context)
		return nil
	})
}

//export goDeviceHandle
func goDeviceHandle(index C.int, handle *C.uintptr_t) C.int {
	return onDevice(index, func(d *device) error {
		*handle = C.uintptr_t(d.handle)
		return nil
	})
}

//export goQueue
func goQueue(index C.int, name *C.char, queue *C.uintptr_t) C.int {
	return onDevice(index, func(d *device) error {
		handle, err := d.namedQueue(C.GoString(name))
		*queue = C.uintptr_t(handle)
		return err
	})
}

//export goForgetQueue
func goForgetQueue(index C.int, queue C.queue_name) C.int {
	return onDevice(index, func(d *device) error { return d.forget(nameOf(queue, C.CACHE_ABSENT)) })
}

//export goAlloc
func goAlloc(index C.int, bytes C.size_t, queue C.queue_name, cached, pinned C.int, memory *C.uintptr_t) C.int {
	return onDevice(index, func(d *device) error {
		handle, err := d.alloc(int(min(bytes, math.MaxInt)), nameOf(queue, cached), pinned != 0)
		*memory = C.uintptr_t(handle)
		return err
	})
}

//export goUsedOn
func goUsedOn(index C.int, memory C.uintptr_t, queue C.queue_name) C.int {
	return onDevice(index, func(d *device) error { return d.usedOn(uintptr(memory), nameOf(queue, C.CACHE_ABSENT)) })
}

//export goFree
func goFree(index C.int, memory C.uintptr_t, queue C.queue_name, cached C.int) C.int {
	return onDevice(index, func(d *device) error { return d.free(uintptr(memory), nameOf(queue, cached)) })
}

//export goTrim
func goTrim(index C.int) C.int {
	return onDevice(index, (*device).trim)
}

//export goQuery
func goQuery(index, what C.int, value *C.int64_t) C.int {
	return onDevice(index, func(d *device) error {
		found, err := d.query(int(what))
		*value = C.int64_t(found)
		return err
	})
}
