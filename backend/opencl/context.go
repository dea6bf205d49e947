//go:build cgo && unix

package opencl

/*
#include "api.h"

static result create_context(cl_platform_id platform, cl_device_id device) {
	intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
	CREATE(clCreateContext, properties, 1, &device, NULL, NULL);
}

static cl_int release_context(cl_context context) { return cl.clReleaseContext(context); }
*/
import "C"

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

type context struct {
	device    *device
	handle    C.cl_context
	service   C.cl_command_queue // backs and maps new memory, so that no user's queue is waited for
	windows   windowCache
	addresses hostAddresses
	constants spareConstants
	gates     shutGates
	// lastFree is closed once the memory of the latest Free has gone back to the driver.
	lastFree atomic.Pointer[chan struct{}]
	clock    clock
	own      ownKernels
}

func (d *device) open() (backend.Context, error) {
	defer dl.GuardSignals()()
	r := C.create_context(d.platform.id, d.id)
	if r.status != C.CL_SUCCESS {
		err := statusError("clCreateContext", int(r.status), classOf(r.status))
		if d.info.GPU {
			err.Hint = "another process may hold the device in exclusive mode, or have filled its memory"
		}
		return nil, err
	}
	c := &context{device: d, handle: r.handle}
	var err error
	if c.service, err = c.createQueue(0, 0); err != nil {
		C.release_context(c.handle)
		return nil, err
	}
	return c, nil
}

func (c *context) Compiler() (string, error) {
	d := c.device
	return fmt.Sprintf("%s, %s, driver %s, for %s, %s, entries %d",
		d.platform.name, d.platform.version, d.info.Driver, d.info.Name, d.version, entryFormat), nil
}

func (c *context) Close() error {
	return cmp.Or(c.closeClock(), c.own.close(), c.releaseConstants(), c.releaseQueue(c.service),
		check("clReleaseContext", C.release_context(c.handle)))
}
