//go:build cgo && linux

package cuda

/*
#include "call.h"

static result driver_version(void) {
	result r = {0};
	int version = 0;
	if (gpuyard_cuda.cuDriverGetVersion) (void)TRY(cuDriverGetVersion, &version);
	r.value = version;
	return r;
}

static result count_devices(void) {
	result r = {0};
	int count = 0;
	(void)(TRY(cuInit, 0) && TRY(cuDeviceGetCount, &count));
	r.value = count;
	return r;
}

typedef struct {
	CUdevice handle;
	char name[256], pci[32];
	CUuuid uuid;
	size_t memory, granularity;
} identity;

// identify leaves zero what the device does not tell: some virtual ones have no bus address, or no page mapping.
static result identify(int ordinal, identity *id) {
	result r = {0};
	(void)TRY(cuDeviceGet, &id->handle, ordinal);
	(void)TRY(cuDeviceGetName, id->name, sizeof id->name - 1, id->handle);
	if (!TRY(cuDeviceTotalMem_v2, &id->memory, id->handle)) return r;
	if (gpuyard_cuda.cuDeviceGetUuid_v2(&id->uuid, id->handle)) id->uuid = (CUuuid){{0}};
	if (gpuyard_cuda.cuDeviceGetPCIBusId(id->pci, sizeof id->pci - 1, id->handle)) id->pci[0] = 0;
	CUmemAllocationProp properties = page_properties(id->handle);
	if (gpuyard_cuda.cuMemGetAllocationGranularity(&id->granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
		id->granularity = 0;
	return r;
}

static result device_attribute(CUdevice device, CUdevice_attribute attribute) {
	result r = {0};
	int value = 0;
	(void)TRY(cuDeviceGetAttribute, &value, attribute, device);
	r.value = value;
	return r;
}
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

const (
	oldestDriver version = 11070
	alignment            = 512     // what cuMemAlloc gives, and textures need
	smallestPage         = 2 << 20 // smaller pages would cost more calls and more TLB misses
	loading              = "loading the driver"
)

// version is a CUDA release, as the driver numbers them.
type version int

func (v version) major() int     { return int(v) / 1000 }
func (v version) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

type driver struct {
	version version
	infos   []backend.DeviceInfo
	devices []*device

	// mu guards open, and is held while contexts are given access to each other. It comes before pageTable's locks.
	mu   sync.Mutex
	open []*context
}

// device is what the backend itself needs to know about a device.
type device struct {
	info         backend.DeviceInfo
	handle       C.CUdevice
	architecture int // 90 for sm_90
	computeMode  int
	maxPitch     int64
	hasPeers     atomic.Bool    // another device has shared memory with it
	primary      atomic.Uintptr // its context, while it is open

	sharesRegisteredAddresses bool // the card finds registered host memory where the CPU does
}

var loadDriver = sync.OnceValues(newDriver)

// Load loads and initialises the driver at its first call, and gives the same result at every later one. It makes no
// context. Its errors match backend.ErrUnavailable; having no device is one of them. It is safe across goroutines.
func Load() (backend.Driver, error) {
	d, err := loadDriver()
	if err != nil {
		return nil, err
	}
	return d, nil
}

func newDriver() (*driver, error) {
	library, err := dl.Open("libcuda.so.1")
	if err != nil {
		e := &backend.Error{
			Backend: backend.CUDA, Call: loading, Cause: err.Error(), Class: backend.ErrUnavailable,
			Hint: "install NVIDIA's driver; in a container, pass the GPU in (docker run --gpus all)",
		}
		if strings.Contains(e.Cause, "No such file") { // the loader gives only words
			e.Class = errors.Join(backend.ErrUnavailable, backend.ErrNotFound)
		}
		return nil, e
	}
	defer dl.GuardSignals()()
	missing := bindDriver(library)
	r := C.driver_version()
	if r.code != 0 {
		return nil, startError(r, library)
	}
	d := &driver{version: version(r.value)}
	update := fmt.Sprintf("install a driver for CUDA %s or later", oldestDriver)
	switch {
	case d.version != 0 && d.version < oldestDriver:
		return nil, unavailable(loading,
			fmt.Sprintf("%s is too old: it is for CUDA %s", library.Path(), d.version), update)
	case missing != nil:
		return nil, unavailable(loading, missing.Error(), update)
	}

	if r = C.count_devices(); r.code != 0 {
		return nil, startError(r, library)
	}
	if r.value == 0 {
		return nil, unavailable(loading, "the driver shows no device", noDeviceHint())
	}
	for ordinal := range int(r.value) {
		dev, failed := d.describe(ordinal)
		if failed.code != 0 {
			return nil, startError(failed, library)
		}
		d.devices, d.infos = append(d.devices, dev), append(d.infos, dev.info)
	}
	return d, nil
}

func startError(r C.result, library *dl.Library) error {
	err := newError(r)
	err.Class = backend.ErrUnavailable
	if r.code == C.CUDA_ERROR_NO_DEVICE || r.code == C.CUDA_ERROR_INVALID_DEVICE {
		err.Hint = noDeviceHint()
	} else {
		err.Hint = fmt.Sprintf("%s (loaded %s)", cmp.Or(err.Hint, "see whether nvidia-smi works"), library.Path())
	}
	return err
}

// noDeviceHint only quotes the variable: what it means is the driver's business.
func noDeviceHint() string {
	switch visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); {
	case !set:
		return "see whether nvidia-smi lists a GPU, and whether this job or container was given one"
	case visible == "":
		return "CUDA_VISIBLE_DEVICES is set but empty, which hides every GPU: unset it"
	default:
		return fmt.Sprintf("CUDA_VISIBLE_DEVICES is %q: unset it, or name GPUs that nvidia-smi -L lists", visible)
	}
}

func (d *driver) describe(ordinal int) (*device, C.result) {
	var id C.identity
	first := C.identify(C.int(ordinal), &id)
	get := func(attribute C.CUdevice_attribute) int {
		if first.code == 0 {
			first = C.device_attribute(id.handle, attribute)
		}
		return int(first.value)
	}
	dev := &device{
		handle: id.handle,
		architecture: 10*get(C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
			get(C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
		computeMode: get(C.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
		maxPitch:    int64(get(C.CU_DEVICE_ATTRIBUTE_MAX_PITCH)),

		sharesRegisteredAddresses: get(C.CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0,
	}
	dev.info = backend.DeviceInfo{
		Backend:      backend.CUDA,
		Ordinal:      ordinal,
		Name:         C.GoString(&id.name[0]),
		UUID:         formatUUID(*(*[16]byte)(unsafe.Pointer(&id.uuid))),
		PCI:          formatPCI(C.GoString(&id.pci[0])),
		Architecture: fmt.Sprintf("sm_%d", dev.architecture),
		Driver:       d.Version(),
		GPU:          true,
		Exclusive:    dev.computeMode != C.CU_COMPUTEMODE_DEFAULT,
		Doubles:      true,
		Units:        get(C.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),

		Memory:        int64(id.memory),
		MaxAllocation: int64(id.memory),
		Alignment:     alignment,
		LocalMemory: int64(max(get(C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
			get(C.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN))),
		MaxGroupItems: get(C.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
		MaxGroup: [3]int{get(C.CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), get(C.CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
			get(C.CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
		MaxGroups: [3]int{get(C.CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), get(C.CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
			get(C.CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
		MaxPattern: maxPattern,
		Unified:    get(C.CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING) != 0,
		Intercepts: canIntercept(),
		Graphs:     true,
		AwaitSpins: true,
		Backlog:    1020, // making a stream waits for a launch that is held back

		Language:             backend.LanguageCUDA,
		AliasesChunks:        true,
		CopiesAreVisible:     true,
		SharesHardwareQueues: true,
	}
	if unit := int64(id.granularity); unit > 0 && get(C.CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0 {
		dev.info.PageSize = roundUp(smallestPage, unit)
	}
	return dev, first
}

func formatUUID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func formatPCI(address string) string {
	var domain, bus, slot, function uint
	if _, err := fmt.Sscanf(address, "%x:%x:%x.%x", &domain, &bus, &slot, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function)
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

func (d *driver) Version() string               { return d.version.String() }
func (d *driver) Devices() []backend.DeviceInfo { return d.infos }

func (d *driver) device(doing string, ordinal int) (*device, error) {
	if ordinal < 0 || ordinal >= len(d.devices) {
		return nil, &backend.Error{Backend: backend.CUDA, Call: doing, Class: backend.ErrNotFound,
			Cause: fmt.Sprintf("there is no device %d: the driver shows %d", ordinal, len(d.devices))}
	}
	return d.devices[ordinal], nil
}
