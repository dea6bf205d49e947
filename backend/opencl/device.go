//go:build cgo && unix

package opencl

// #include "api.h"
import "C"

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
)

// maxPattern is the size of the largest vector type, which every device fills with.
const maxPattern = 128

type platform struct {
	id            C.cl_platform_id
	name, version string
}

type device struct {
	quirks
	platform    platform
	id          C.cl_device_id
	info        backend.DeviceInfo
	version     string
	cpu         bool
	priorities  bool
	tellsFree   bool // the driver tells how much of the card's own memory is free
	pinnedFlags C.cl_bitfield
	used        atomic.Int64 // bytes of device memory, over all contexts

	markersWaitForAll bool // a marker also waits for the kernels that other queues are running
}

// version is 100 times the major number, plus the minor.
type version int

const (
	openCL12 version = 102
	openCL20 version = 200
)

// parseVersion reads what a platform or device calls its version. It gives 0 for anything else.
func parseVersion(text string) version {
	var major, minor version
	if _, err := fmt.Sscanf(text, "OpenCL %d.%d", &major, &minor); err != nil {
		return 0
	}
	return 100*major + minor
}

func (v version) String() string { return fmt.Sprintf("%d.%d", v/100, v%100) }

func describe(p platform, id C.cl_device_id) (*device, error) {
	q := askDevice(id)
	d := &device{platform: p, id: id, version: q.text(C.CL_DEVICE_VERSION)}
	extensions := strings.Fields(q.text(C.CL_DEVICE_EXTENSIONS))
	memory := int64(value[uint64](q, C.CL_DEVICE_GLOBAL_MEM_SIZE))
	kind := value[uint64](q, C.CL_DEVICE_TYPE)
	d.cpu = kind&C.CL_DEVICE_TYPE_CPU != 0
	d.info = backend.DeviceInfo{
		Backend:       backend.OpenCL,
		Name:          q.text(C.CL_DEVICE_NAME),
		Platform:      p.name,
		UUID:          uuidOf(id, extensions),
		PCI:           pciOf(id, extensions),
		Architecture:  "OpenCL " + parseVersion(d.version).String(),
		Driver:        q.text(C.CL_DRIVER_VERSION),
		GPU:           kind&C.CL_DEVICE_TYPE_GPU != 0 && !d.cpu,
		Doubles:       slices.Contains(extensions, "cl_khr_fp64"),
		Units:         int(value[uint32](q, C.CL_DEVICE_MAX_COMPUTE_UNITS)),
		Memory:        memory,
		MaxAllocation: min(int64(value[uint64](q, C.CL_DEVICE_MAX_MEM_ALLOC_SIZE)), memory),
		// The driver counts bits. Any less than a pattern, and a fill could start at a window but be misaligned.
		Alignment:     max(int64(value[uint32](q, C.CL_DEVICE_MEM_BASE_ADDR_ALIGN))/8, maxPattern),
		LocalMemory:   int64(value[uint64](q, C.CL_DEVICE_LOCAL_MEM_SIZE)),
		MaxGroupItems: int(value[uintptr](q, C.CL_DEVICE_MAX_WORK_GROUP_SIZE)),
		MaxGroups:     [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32}, // OpenCL tells no limit
		MaxPattern:    maxPattern,

		Language:               backend.LanguageOpenCL,
		OpaqueMemory:           true,
		UnderstatesGroupLimits: true,
	}
	if p.name == nvidiaPlatform {
		// This driver lets no other queue of the context take a command while one is held back.
		d.info.AwaitSpins, d.info.Backlog = true, 1020
		d.info.WholeHandles, d.markersWaitForAll = true, true
		d.info.CopiesAreVisible = true // the card writes pinned memory itself, as it does under CUDA
	}
	// There is a size_t for each dimension, and a device may have more than three.
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&d.info.MaxGroup)), unsafe.Sizeof(d.info.MaxGroup)),
		q.bytes(C.CL_DEVICE_MAX_WORK_ITEM_SIZES))
	if q.err != nil {
		return nil, q.err
	}
	if parseVersion(d.version) < openCL12 {
		return nil, fmt.Errorf("device %q has %q, but OpenCL 1.2 is needed", d.info.Name, d.version)
	}
	d.quirks = quirksOf(p, d.cpu)
	d.info.Caveat, d.info.WrongResults = d.caveat()
	// A GPU that shares the host's memory has little of its own, and is meant to use more.
	d.tellsFree = d.info.GPU && slices.Contains(extensions, amdQueries) &&
		value[uint32](askDevice(id), C.CL_DEVICE_HOST_UNIFIED_MEMORY) == 0
	d.pinnedFlags = C.CL_MEM_ALLOC_HOST_PTR
	if slices.Contains(extensions, "cl_intel_mem_force_host_memory") {
		d.pinnedFlags |= C.CL_MEM_FORCE_HOST_MEMORY_INTEL // or a discrete card takes as much of its own
	}
	d.priorities = slices.Contains(extensions, "cl_khr_priority_hints") && parseVersion(p.version) >= openCL20 &&
		*slots()[queuesWithProperties] != nil
	return d, nil
}

func uuidOf(id C.cl_device_id, extensions []string) string {
	if !slices.Contains(extensions, "cl_khr_device_uuid") {
		return ""
	}
	u := value[[16]byte](askDevice(id), C.CL_DEVICE_UUID_KHR)
	if u == [16]byte{} {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
