//go:build cgo && linux

package cuda

/*
#include <string.h>
#include "call.h"

typedef struct {
	char *log, *code; // the caller frees both
	size_t size;
} made;

// The words are the source's name and text, its options, its instances, its headers' names and then their texts. The
// caller frees the symbols, of which each instance has one.
static result compile(const char **words, int option_count, int instance_count, int header_count, made *out,
                      char **symbols) {
	const char **options = words + 2, **instances = options + option_count, **headers = instances + instance_count;
	result r = {0};
	nvrtcProgram program;
	size_t log_size = 0;
	if (!TRY(nvrtcCreateProgram, &program, words[1], words[0], header_count, headers + header_count, headers)) return r;
	for (int i = 0; i < instance_count; i++) (void)TRY(nvrtcAddNameExpression, program, instances[i]);
	if (!TRY(nvrtcCompileProgram, program, option_count, options) &&
	    ALWAYS(nvrtcGetProgramLogSize, program, &log_size) && (out->log = calloc(log_size + 1, 1)))
		ALWAYS(nvrtcGetProgramLog, program, out->log);
	for (int i = 0; i < instance_count; i++) {
		const char *symbol;
		if (TRY(nvrtcGetLoweredName, program, instances[i], &symbol)) symbols[i] = strdup(symbol);
	}
	// A virtual architecture leaves the cubin empty.
	const int cubin = TRY(nvrtcGetCUBINSize, program, &out->size) && out->size > 0;
	if (cubin || TRY(nvrtcGetPTXSize, program, &out->size)) {
		if (!(out->code = malloc(out->size + 1))) note(&r, NVRTC_ERROR_OUT_OF_MEMORY, "malloc");
		(void)(cubin ? TRY(nvrtcGetCUBIN, program, out->code) : TRY(nvrtcGetPTX, program, out->code));
	}
	ALWAYS(nvrtcDestroyProgram, &program);
	return r;
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/dl"
)

// target prefers a cubin, which a driver of an earlier minor release can load too. For a device newer than NVRTC it
// takes PTX, which the driver compiles.
func (n *compiler) target(architecture int) (string, error) {
	nearest := 0
	for _, known := range n.architectures {
		if known <= architecture {
			nearest = max(nearest, known)
		}
	}
	switch nearest {
	case 0:
		return "", unavailable("compiling", fmt.Sprintf("NVRTC %s cannot compile for sm_%d", n.version, architecture),
			"install an older NVRTC, and set CUDA_HOME or LD_LIBRARY_PATH to find it")
	case architecture:
		return fmt.Sprintf("sm_%d", nearest), nil
	default:
		return fmt.Sprintf("compute_%d", nearest), nil
	}
}

// output is what a compilation made.
type output struct {
	binary  []byte
	symbols map[string]string // by instance
}

func (n *compiler) compile(src backend.Source, target string) (output, error) {
	options := slices.Clone(src.Options)
	if !slices.ContainsFunc(options, namesTarget) {
		options = append(options, "--gpu-architecture="+target)
	}
	for _, folder := range n.include {
		options = append(options, "-I"+folder)
	}
	words := slices.Concat([]string{cmp.Or(src.Name, "kernel.cu"), src.Text}, options, src.Instances)
	headers := slices.Collect(maps.Keys(src.Headers))
	words = append(words, headers...)
	for _, name := range headers {
		words = append(words, src.Headers[name])
	}
	if slices.ContainsFunc(words, func(word string) bool { return strings.ContainsRune(word, 0) }) {
		log := fmt.Sprintf("%q: its text, name or options hold a NUL byte", words[0])
		return output{}, &backend.BuildError{Log: log}
	}
	cWords := make([]*C.char, len(words))
	for i, word := range words {
		cWords[i] = C.CString(word)
		defer C.free(unsafe.Pointer(cWords[i]))
	}
	defer dl.GuardSignals()()
	var made C.made
	symbols := make([]*C.char, len(src.Instances))
	r := C.compile(&cWords[0], C.int(len(options)), C.int(len(symbols)), C.int(len(headers)), &made,
		unsafe.SliceData(symbols))
	defer C.free(unsafe.Pointer(made.log))
	defer C.free(unsafe.Pointer(made.code))
	out := output{symbols: map[string]string{}}
	for i, symbol := range symbols {
		out.symbols[src.Instances[i]] = C.GoString(symbol)
		C.free(unsafe.Pointer(symbol))
	}
	if r.code != 0 {
		return output{}, n.failure(r, C.GoString(made.log))
	}
	out.binary = slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(made.code)), made.size))
	return out, nil
}

func (n *compiler) failure(r C.result, log string) error {
	if r.code != C.NVRTC_ERROR_COMPILATION && r.code != C.NVRTC_ERROR_INVALID_OPTION {
		return &backend.Error{Backend: backend.CUDA, Call: C.GoString(r.call), Code: int(r.code),
			Cause: fmt.Sprintf("NVRTC %s failed", n.version), Hint: strings.TrimSpace(log)}
	}
	if len(n.include) == 0 && strings.Contains(log, "open source file") {
		log += "The CUDA toolkit's headers are not beside " + n.file + ". If the file is one of them, install " +
			"cuda-cudart-dev and cuda-cccl, or set CUDA_HOME to a toolkit that has them.\n"
	}
	return &backend.BuildError{Log: log}
}

func namesTarget(option string) bool {
	return strings.HasPrefix(option, "-arch") || strings.HasPrefix(option, "--gpu-architecture")
}

func (c *context) compiler() (nvrtc *compiler, target string, err error) {
	if nvrtc, err = loadCompiler(); err == nil {
		target, err = nvrtc.target(c.device.architecture)
	}
	return nvrtc, target, err
}

func (c *context) Compiler() (string, error) {
	nvrtc, target, err := c.compiler()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("NVRTC %s (%s%s) for %s", nvrtc.version, nvrtc.file, nvrtc.headerStamp(), target), nil
}

func (c *context) Build(src backend.Source) (backend.Program, error) {
	nvrtc, target, err := c.compiler()
	if err != nil {
		return nil, err
	}
	code, err := nvrtc.compile(src, target)
	if err != nil {
		return nil, err
	}
	return c.load(code, "NVRTC "+nvrtc.version.String())
}
