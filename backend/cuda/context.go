//go:build cgo && linux

package cuda

/*
#include "call.h"

static result retain_primary(CUdevice device) {
	RELAX;
	result r = {0};
	(void)TRY(cuDevicePrimaryCtxRetain, (CUcontext *)&r.value, device);
	return r;
}

static result release_primary(CUdevice device) {
	RELAX;
	result r = {0};
	(void)TRY(cuDevicePrimaryCtxRelease_v2, device);
	return r;
}

// lend_context pushes a context for foreign code, and gives the one that was current.
static result lend_context(uintptr_t context) {
	result r = {0};
	(void)(TRY(cuCtxGetCurrent, (CUcontext *)&r.value) && TRY(cuCtxPushCurrent_v2, (CUcontext)context));
	return r;
}

// restore_context undoes lend_context, even if the foreign code left the thread's stack higher or lower.
static result restore_context(uintptr_t previous) {
	result r = {0};
	CUcontext current;
	gpuyard_cuda.cuCtxPopCurrent_v2(&current);
	while (TRY(cuCtxGetCurrent, &current) && current != (CUcontext)previous)
		(void)TRY(cuCtxSetCurrent, (CUcontext)previous); // NULL pops
	return r;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

type context struct {
	driver  *driver
	device  *device
	handle  C.uintptr_t
	noPages error // why pages do not work, if they do not

	pages pageTable
	gates gateStore
	clock clock

	registered sync.Map // has a key for each *backend.Memory that is pinned, and is our own mapping
}

func (d *driver) Open(ordinal int) (backend.Context, error) {
	dev, err := d.device("opening a device", ordinal)
	if err != nil {
		return nil, err
	}
	defer dl.GuardSignals()()
	handle, err := dev.retain()
	if err != nil {
		return nil, err
	}
	c := &context{driver: d, device: dev, handle: handle}
	c.pages.peers, c.pages.ranges = map[*device]bool{}, map[uintptr]mappings{}
	// Both are set up now, while no queue's work can hold them up.
	if err = c.gates.grow(c); err == nil {
		err = c.clock.open(handle)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	if dev.info.PageSize == 0 {
		c.noPages = errors.New("the driver has no such calls for it")
	} else {
		c.noPages = c.tryPages()
	}
	d.admit(c)
	return c, nil
}

func (c *context) Close() error {
	if c.handle == 0 {
		return nil // a second release would take another library's hold on the context
	}
	c.driver.dismiss(c)
	err := cmp.Or(c.clock.close(c.handle), c.gates.close(c), check(C.release_primary(c.device.handle)))
	c.handle = 0
	return err
}

func (d *device) retain() (C.uintptr_t, error) {
	r := C.retain_primary(d.handle)
	if r.code != 0 {
		err := newError(r)
		// A restricted mode also shows as INVALID_DEVICE or UNKNOWN, depending on the mode and the driver.
		if r.code == C.CUDA_ERROR_DEVICE_UNAVAILABLE || (d.info.Exclusive && r.code != C.CUDA_ERROR_OUT_OF_MEMORY) {
			err.Hint = d.busyHint()
		}
		return 0, err
	}
	d.primary.Store(uintptr(r.value))
	return r.value, nil
}

func (d *device) busyHint() string {
	switch d.computeMode {
	case C.CU_COMPUTEMODE_DEFAULT:
		return "the device is busy or being reset, although its compute mode was DEFAULT: see nvidia-smi"
	case C.CU_COMPUTEMODE_PROHIBITED:
		return "the device's compute mode is PROHIBITED: select another device, or ask an administrator to change it"
	default:
		return "the device's compute mode is EXCLUSIVE_PROCESS and another process or an OpenCL context holds it: " +
			"select another device, or share this one through MPS"
	}
}

func (q *queue) Do(f func(backend.Native) error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	c := q.context
	previous, err := c.lend()
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, restore(previous)) }()
	return f(backend.Native{Context: uintptr(c.handle), Device: uintptr(c.device.handle), Queue: uintptr(q.stream)})
}

// lend makes the context current on a locked thread until restore.
func (c *context) lend() (previous uintptr, err error) {
	r := C.lend_context(c.handle)
	return uintptr(r.value), check(r)
}

func restore(previous uintptr) error { return check(C.restore_context(C.uintptr_t(previous))) }
