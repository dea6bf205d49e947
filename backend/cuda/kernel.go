//go:build cgo && linux

package cuda

/*
#include "call.h"

static result load_module(uintptr_t context, const uint8_t *image, char *log, size_t size) {
	ENTER(context);
	CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
	void *values[] = {log, (void *)size};
	(void)TRY(cuModuleLoadDataEx, (CUmodule *)&r.value, image, 2, options, values);
	return r;
}

static result unload_module(uintptr_t context, uintptr_t module) {
	ENTER(context);
	(void)TRY(cuModuleUnload, (CUmodule)module);
	return r;
}

enum { MAX_PARAMETERS = 1 << 15 }; // they take at most 32 KiB together

typedef struct {
	int max_items, static_shared, dynamic_shared, cluster[3];
	int count; // of parameters; -1 if the driver does not tell
	uint16_t sizes[MAX_PARAMETERS];
} traits;

// find_function finishes loading the function, which at its first launch could wait for the whole device. Drivers
// without cuFuncLoad have done that in cuModuleGetFunction.
static result find_function(uintptr_t context, uintptr_t module, const char *name, traits *t) {
	ENTER(context);
	CUfunction f = NULL;
	(void)TRY(cuModuleGetFunction, &f, (CUmodule)module, name);
	if (gpuyard_cuda.cuFuncLoad) (void)TRY(cuFuncLoad, f);
	(void)TRY(cuFuncGetAttribute, &t->max_items, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, f);
	(void)TRY(cuFuncGetAttribute, &t->static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, f);
	(void)TRY(cuFuncGetAttribute, &t->dynamic_shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, f);
	for (int i = 0; r.code == 0 && i < 3; i++) // a driver from before clusters refuses the question
		(void)gpuyard_cuda.cuFuncGetAttribute(&t->cluster[i], CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i, f);
	r.value = (uintptr_t)f;
	t->count = -1;
	for (int i = 0; r.code == 0 && gpuyard_cuda.cuFuncGetParamInfo && i < MAX_PARAMETERS; i++) {
		size_t offset, size;
		const int code = gpuyard_cuda.cuFuncGetParamInfo(f, i, &offset, &size);
		if (code == CUDA_ERROR_INVALID_VALUE) t->count = i; // the only way to learn their number
		if (code != 0) break;
		t->sizes[i] = size;
	}
	return r;
}

static result find_variable(uintptr_t context, uintptr_t module, const char *name, size_t *size) {
	ENTER(context);
	CUdeviceptr address = 0;
	(void)TRY(cuModuleGetGlobal_v2, &address, size, (CUmodule)module, name);
	r.value = address;
	return r;
}

// resident_groups counts those of one multiprocessor. Shared memory beyond the kernel's limit would count as none.
static result resident_groups(uintptr_t context, uintptr_t function, int items, size_t shared, int opt_in) {
	ENTER(context);
	int groups = 0;
	if (opt_in)
		(void)TRY(cuFuncSetAttribute, (CUfunction)function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, opt_in);
	(void)TRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, &groups, (CUfunction)function, items, shared);
	r.value = groups;
	return r;
}
*/
import "C"

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

type program struct {
	context *context
	module  C.uintptr_t
	binary  []byte
	symbols map[string]string // by instance
}

type kernel struct {
	function    C.uintptr_t
	info        backend.KernelInfo
	sharedLimit atomic.Int64 // the dynamic shared memory that a launch may have without opting in to more
	// mostShared is what every opting in asks for, so that racing launches cannot lower the limit for each other.
	mostShared C.int
	reserved   int64 // bytes at the start of dynamic shared memory that are the kernel's own
	translated bool
}

func (c *context) Load(binary []byte) (backend.Program, error) {
	return c.load(output{binary: binary}, origin(binary))
}

// load takes the name of what made the binary, for errors.
func (c *context) load(code output, maker string) (backend.Program, error) {
	if err := checkImage(code.binary); err != nil {
		return nil, err
	}
	image := append(bytes.Clone(code.binary), 0) // PTX is a C string
	defer dl.GuardSignals()()                    // the driver compiles PTX
	var log [8192]C.char
	r := C.load_module(c.handle, firstByte(image), &log[0], C.size_t(len(log)-1))
	if r.code == 0 {
		return &program{context: c, module: r.value, binary: image[:len(code.binary)], symbols: code.symbols}, nil
	}
	err := newError(r)
	switch r.code {
	case C.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
		err.Hint = fmt.Sprintf("the PTX, from %s, is too new for the driver, which is for CUDA %s: "+
			"update the driver, or compile with a toolkit that is no newer than it", maker, c.driver.version)
	case C.CUDA_ERROR_INVALID_IMAGE, C.CUDA_ERROR_NO_BINARY_FOR_GPU:
		err.Hint = fmt.Sprintf("the code, from %s, must be PTX or a cubin for %s that a driver for CUDA %s can read",
			maker, c.device.info.Architecture, c.driver.version)
	}
	if text := strings.TrimSpace(C.GoString(&log[0])); text != "" {
		err.Hint = strings.TrimSpace(err.Hint + "\n" + text)
	}
	return nil, err
}

func (p *program) Binary() ([]byte, error) { return bytes.Clone(p.binary), nil }

func (p *program) Kernel(name string) (backend.Kernel, error) {
	if !isSymbol(name) {
		return nil, notFound("kernel", name)
	}
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var traits C.traits
	r := C.find_function(p.context.handle, p.module, cName, &traits)
	if r.code == C.CUDA_ERROR_NOT_FOUND {
		return nil, notFound("kernel", name)
	}
	if r.code != 0 {
		return nil, newError(r)
	}
	k := &kernel{function: r.value, mostShared: C.int(p.context.device.info.LocalMemory) - traits.static_shared}
	k.info = backend.KernelInfo{MaxGroupItems: int(traits.max_items), LocalMemory: int64(traits.static_shared)}
	k.info.Ranges = backend.RunsSurplus
	for i, groups := range traits.cluster {
		k.info.Cluster[i] = int(groups)
	}
	k.sharedLimit.Store(int64(traits.dynamic_shared))
	if traits.count >= 0 {
		k.info.Params = make([]backend.ParamInfo, traits.count)
		for i := range k.info.Params {
			k.info.Params[i].Size = int(traits.sizes[i])
		}
	}
	return k, nil
}

func (p *program) TranslatedKernel(symbol string, t backend.Translated) (backend.Kernel, error) {
	found, err := p.Kernel(symbol)
	if err != nil {
		return nil, err
	}
	k := found.(*kernel)
	k.reserved, k.translated = t.Shared, true
	k.info.LocalMemory += t.Shared
	if k.info.Ranges = backend.WholeGroups; t.IgnoresGroups {
		k.info.Ranges = backend.SkipsSurplus
	}
	if n := len(k.info.Params); n > 0 {
		k.info.Params = k.info.Params[:n-1]
	}
	return k, nil
}

func (p *program) Symbol(instance string) string { return p.symbols[instance] }

func (p *program) Variable(symbol string) (uintptr, int64, error) {
	if !isSymbol(symbol) {
		return 0, 0, notFound("variable", symbol)
	}
	cName := C.CString(symbol)
	defer C.free(unsafe.Pointer(cName))
	var size C.size_t
	r := C.find_variable(p.context.handle, p.module, cName, &size)
	if r.code == C.CUDA_ERROR_NOT_FOUND || r.code == C.CUDA_ERROR_INVALID_VALUE { // the second is for a kernel's name
		return 0, 0, notFound("variable", symbol)
	}
	return uintptr(r.value), int64(size), check(r)
}

func (p *program) Resident(of backend.Kernel, items int, shared int64) (int, error) {
	k, ok := of.(*kernel)
	if !ok {
		return 0, refused("counting groups", "the kernel is not a CUDA kernel")
	}
	var optIn C.int
	if shared += k.reserved; shared > k.sharedLimit.Load() {
		optIn = k.mostShared
	}
	r := C.resident_groups(p.context.handle, k.function, C.int(items), C.size_t(shared), optIn)
	return int(r.value) * p.context.device.info.Units, check(r)
}

func isSymbol(name string) bool { return name != "" && !strings.ContainsRune(name, 0) }

func notFound(what, symbol string) error {
	return &backend.Error{Backend: backend.CUDA, Call: "finding a " + what, Class: backend.ErrNotFound,
		Cause: fmt.Sprintf("the program has no %s %q", what, symbol)}
}

func (p *program) Close() error {
	if p.module == 0 {
		return nil
	}
	r := C.unload_module(p.context.handle, p.module)
	p.module = 0
	return check(r)
}

func (k *kernel) Info() backend.KernelInfo { return k.info }
