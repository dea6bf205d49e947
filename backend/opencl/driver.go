//go:build cgo && unix

package opencl

/*
#include "api.h"

static cl_int list_platforms(cl_uint room, cl_platform_id *ids, cl_uint *count) {
	return cl.clGetPlatformIDs(room, ids, count);
}

static cl_int list_devices(cl_platform_id platform, cl_uint room, cl_device_id *ids, cl_uint *count) {
	return cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, ids, count);
}
*/
import "C"

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

type driver struct {
	devices    []*device
	infos      []backend.DeviceInfo
	passedOver []*backend.Error
}

// Load loads OpenCL and lists the devices of all its platforms, CPUs last. It makes no context. Only the first call in
// a process does any work. With no library or no device, its error matches backend.ErrUnavailable and has a hint.
func Load() (backend.Driver, error) { return loadOnce() }

var loadOnce = sync.OnceValues(func() (backend.Driver, error) {
	names := []string{"libOpenCL.so.1", "libOpenCL.so"}
	if runtime.GOOS == "darwin" {
		names = []string{"/System/Library/Frameworks/OpenCL.framework/OpenCL"}
	}
	library, err := dl.Open(names...)
	if err != nil {
		return nil, unavailable("load the library", err.Error(), loaderHint)
	}
	if err := bind(library); err != nil {
		return nil, unavailable("load the library", err.Error(), "install an ICD loader for OpenCL 1.2 or later")
	}
	return discover()
})

func unavailable(call, cause, hint string) *backend.Error {
	err := failure(backend.ErrUnavailable, call, "%s", cause)
	err.Hint = hint
	return err
}

const listing = "list devices"

// discover passes over a platform or device that fails, and fails itself only if no other is left.
func discover() (backend.Driver, error) {
	platforms, status := enumerate(func(room C.cl_uint, ids *C.uintptr_t, count *C.cl_uint) C.cl_int {
		defer dl.GuardSignals()() // the loader loads the drivers here
		return C.list_platforms(room, ids, count)
	})
	if status != C.CL_SUCCESS && status != C.CL_PLATFORM_NOT_FOUND_KHR {
		return nil, unavailable(listing, check("clGetPlatformIDs", status).Error(), discoveryHint())
	} else if len(platforms) == 0 {
		return nil, unavailable(listing, "there is no OpenCL platform", discoveryHint())
	}
	d := &driver{}
	for _, id := range platforms {
		d.add(id)
	}
	if len(d.devices) == 0 {
		var causes, hints []string
		for _, problem := range d.passedOver {
			if causes = append(causes, problem.Cause); problem.Hint != "" {
				hints = append(hints, problem.Hint)
			}
		}
		if len(hints) < len(causes) {
			hints = append(hints, discoveryHint())
		}
		return nil, unavailable(listing, strings.Join(causes, "; "), strings.Join(hints, "; "))
	}
	isCPU := func(d *device) bool { return d.cpu }
	cpus := slices.DeleteFunc(slices.Clone(d.devices), func(d *device) bool { return !isCPU(d) })
	d.devices = append(slices.DeleteFunc(d.devices, isCPU), cpus...)
	for ordinal, device := range d.devices {
		device.info.Ordinal = ordinal
		d.infos = append(d.infos, device.info)
	}
	return d, nil
}

// add takes a platform's devices.
func (d *driver) add(id C.cl_platform_id) {
	defer dl.GuardSignals()()
	about := askPlatform(id)
	p := platform{id: id, name: about.text(C.CL_PLATFORM_NAME), version: about.text(C.CL_PLATFORM_VERSION)}
	passOver := func(cause, hint string) {
		d.passedOver = append(d.passedOver, unavailable(listing, fmt.Sprintf("platform %q%s", p.name, cause), hint))
	}
	ids, status := enumerate(func(room C.cl_uint, ids *C.uintptr_t, count *C.cl_uint) C.cl_int {
		return C.list_devices(id, room, ids, count)
	})
	if status != C.CL_SUCCESS && status != C.CL_DEVICE_NOT_FOUND {
		passOver(": "+check("clGetDeviceIDs", status).Error(), platformHint(p.name))
	} else if len(ids) == 0 {
		passOver(" has no device", platformHint(p.name))
	}
	for _, id := range ids {
		if device, err := describe(p, id); err != nil {
			passOver(": "+err.Error(), "")
		} else {
			d.devices = append(d.devices, device)
		}
	}
}

// PassedOver tells of each platform that gave no device, and of each device that cannot be used.
func (d *driver) PassedOver() []*backend.Error { return d.passedOver }

// enumerate asks for the number of handles, then for the handles.
func enumerate(get func(room C.cl_uint, ids *C.uintptr_t, count *C.cl_uint) C.cl_int) ([]C.uintptr_t, C.cl_int) {
	var count C.cl_uint
	if status := get(0, nil, &count); status != C.CL_SUCCESS || count == 0 {
		return nil, status
	}
	ids := make([]C.uintptr_t, count)
	if status := get(count, &ids[0], nil); status != C.CL_SUCCESS {
		return nil, status
	}
	return ids, C.CL_SUCCESS
}

// Version is the newest version of OpenCL among the devices.
func (d *driver) Version() string {
	var newest version
	for _, device := range d.devices {
		newest = max(newest, parseVersion(device.version))
	}
	return newest.String()
}

func (d *driver) Devices() []backend.DeviceInfo { return d.infos }

func (d *driver) Open(ordinal int) (backend.Context, error) {
	if ordinal < 0 || ordinal >= len(d.devices) {
		return nil, failure(backend.ErrNotFound, "open", "there is no device %d among %d", ordinal, len(d.devices))
	}
	return d.devices[ordinal].open()
}
