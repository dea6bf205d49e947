//go:build cgo && linux

package cuda

// #include "call.h"
import "C"

import (
	"github.com/gpuyard/gpuyard/backend"
)

// status is what is known about one of the driver's codes.
type status struct {
	name, hint string
	// refusal means that a command which got this code did not enter the queue, and that the queue still works.
	refusal bool
}

const (
	restart = "the device is lost to this process until it restarts"
	faulted = "; the fault may come from any earlier kernel (compute-sanitizer finds it), and " + restart
	broken  = "the hardware reported a fault (see nvidia-smi -q and the kernel's log), and " + restart
	mps     = "check the MPS control daemon and CUDA_MPS_PIPE_DIRECTORY"
)

// statuses spares errors a call to the driver, which may be a stub or absent. The names lack "CUDA_ERROR_".
var statuses = map[C.int]status{
	1: {name: "INVALID_VALUE", refusal: true},
	2: {name: "OUT_OF_MEMORY", refusal: true},
	3: {name: "NOT_INITIALIZED", hint: "a process forked from one that used CUDA must exec before it uses CUDA"},
	4: {name: "DEINITIALIZED", hint: "the process is exiting"},
	34: {name: "STUB_LIBRARY", hint: "this is the toolkit's stub, not a driver: " +
		"take its stubs folder out of LD_LIBRARY_PATH, and install NVIDIA's driver"},
	36:  {name: "CALL_REQUIRES_NEWER_DRIVER", hint: "update the driver", refusal: true},
	46:  {name: "DEVICE_UNAVAILABLE"},
	100: {name: "NO_DEVICE"},
	101: {name: "INVALID_DEVICE"},
	102: {name: "DEVICE_NOT_LICENSED"},
	200: {name: "INVALID_IMAGE"},
	201: {name: "INVALID_CONTEXT"},
	205: {name: "MAP_FAILED"},
	209: {name: "NO_BINARY_FOR_GPU"},
	214: {name: "ECC_UNCORRECTABLE", hint: broken},
	217: {name: "PEER_ACCESS_UNSUPPORTED"},
	218: {name: "INVALID_PTX"},
	220: {name: "NVLINK_UNCORRECTABLE", hint: broken},
	221: {name: "JIT_COMPILER_NOT_FOUND", hint: "install the driver's libnvidia-ptxjitcompiler, or load a cubin"},
	222: {name: "UNSUPPORTED_PTX_VERSION"},
	223: {name: "JIT_COMPILATION_DISABLED", hint: "unset CUDA_DISABLE_PTX_JIT, or load a cubin"},
	226: {name: "CONTAINED", hint: broken},
	300: {name: "INVALID_SOURCE"},
	302: {name: "SHARED_OBJECT_SYMBOL_NOT_FOUND"},
	303: {name: "SHARED_OBJECT_INIT_FAILED"},
	304: {name: "OPERATING_SYSTEM"},
	400: {name: "INVALID_HANDLE", refusal: true},
	401: {name: "ILLEGAL_STATE", refusal: true},
	500: {name: "NOT_FOUND"},
	600: {name: "NOT_READY"},
	700: {name: "ILLEGAL_ADDRESS", hint: "a kernel used an address outside its memory" + faulted},
	701: {name: "LAUNCH_OUT_OF_RESOURCES", hint: "the group is too large for this kernel's registers", refusal: true},
	702: {name: "LAUNCH_TIMEOUT", hint: "the display's watchdog stopped a long kernel, and " + restart},
	704: {name: "PEER_ACCESS_ALREADY_ENABLED"},
	705: {name: "PEER_ACCESS_NOT_ENABLED"},
	709: {name: "CONTEXT_IS_DESTROYED", hint: "another library reset the device, as cudaDeviceReset does"},
	710: {name: "ASSERT", hint: "an assertion failed in a kernel" + faulted},
	711: {name: "TOO_MANY_PEERS"},
	714: {name: "HARDWARE_STACK_ERROR", hint: "a kernel overran its stack" + faulted},
	715: {name: "ILLEGAL_INSTRUCTION", hint: "a kernel ran an illegal instruction" + faulted},
	716: {name: "MISALIGNED_ADDRESS", hint: "a kernel used an address that is not aligned for its type" + faulted},
	717: {name: "INVALID_ADDRESS_SPACE", hint: "a kernel used an address in the wrong kind of memory" + faulted},
	718: {name: "INVALID_PC", hint: "a kernel jumped outside its code" + faulted},
	719: {name: "LAUNCH_FAILED", hint: "a kernel trapped, used a bad pointer, " +
		"or called grid.sync() in a launch that was not cooperative" + faulted},
	720: {name: "COOPERATIVE_LAUNCH_TOO_LARGE", hint: "the device cannot run all the groups at once", refusal: true},
	721: {name: "TENSOR_MEMORY_LEAK", hint: "a kernel ended without freeing its tensor memory" + faulted},
	800: {name: "NOT_PERMITTED", refusal: true},
	801: {name: "NOT_SUPPORTED", refusal: true},
	802: {name: "SYSTEM_NOT_READY", hint: "start the driver's daemons, such as nvidia-fabricmanager"},
	803: {name: "SYSTEM_DRIVER_MISMATCH", hint: "libcuda and the kernel module differ in version: " +
		"reboot after a driver update, and take other copies of libcuda out of LD_LIBRARY_PATH"},
	804: {name: "COMPAT_NOT_SUPPORTED_ON_DEVICE",
		hint: "this GPU cannot use the forward-compatible libcuda: take its compat folder out of the library path"},
	805: {name: "MPS_CONNECTION_FAILED", hint: mps},
	806: {name: "MPS_RPC_FAILURE", hint: mps},
	807: {name: "MPS_SERVER_NOT_READY", hint: mps},
	808: {name: "MPS_MAX_CLIENTS_REACHED", hint: mps},
	809: {name: "MPS_MAX_CONNECTIONS_REACHED", hint: mps},
	810: {name: "MPS_CLIENT_TERMINATED", hint: restart},
	900: {name: "STREAM_CAPTURE_UNSUPPORTED"},
	901: {name: "STREAM_CAPTURE_INVALIDATED"},
	902: {name: "STREAM_CAPTURE_MERGE"},
	905: {name: "STREAM_CAPTURE_ISOLATION"},
	906: {name: "STREAM_CAPTURE_IMPLICIT"},
	907: {name: "CAPTURED_EVENT"},
	912: {name: "INVALID_CLUSTER_SIZE", refusal: true},
	999: {name: "UNKNOWN", hint: "see whether nvidia-smi works and the nvidia_uvm module is loaded"},
}

// newError describes a result that failed.
func newError(r C.result) *backend.Error {
	err := &backend.Error{Backend: backend.CUDA, Call: C.GoString(r.call), Code: int(r.code), Cause: "driver error"}
	if s, known := statuses[r.code]; known {
		err.Cause, err.Hint = "CUDA_ERROR_"+s.name, s.hint
	}
	switch {
	case r.code == C.CUDA_ERROR_OUT_OF_MEMORY:
		err.Class = backend.ErrOutOfMemory
	case r.code >= C.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && r.code <= C.CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD:
		// Whichever call it was, nothing is broken, and it can be made again once the capture has ended.
		err.Class, err.Hint = backend.ErrRefused, "another library is capturing a stream into a CUDA graph"
	}
	return err
}

func check(r C.result) error {
	if r.code == 0 {
		return nil
	}
	return newError(r)
}

// checkCommand is check for a call on a queue.
func checkCommand(r C.result) error {
	if r.code == 0 {
		return nil
	}
	err := newError(r)
	if statuses[r.code].refusal {
		err.Class = backend.ErrRefused
	}
	return err
}

// checkAllocation is check for a call whose only doubtful argument is a size, which if far too large is "invalid".
func checkAllocation(r C.result) error {
	if r.code != C.CUDA_ERROR_INVALID_VALUE {
		return check(r)
	}
	err := newError(r)
	err.Class, err.Hint = backend.ErrOutOfMemory, "the size is more than the driver can give"
	return err
}

func unavailable(doing, cause, hint string) error {
	return &backend.Error{Backend: backend.CUDA, Call: doing, Cause: cause, Hint: hint, Class: backend.ErrUnavailable}
}

func refused(doing, cause string) error {
	return &backend.Error{Backend: backend.CUDA, Call: doing, Cause: cause, Class: backend.ErrRefused}
}
