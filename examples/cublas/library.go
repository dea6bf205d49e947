//go:build cgo && linux

package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// What is needed of cublas_v2.h. Its statuses and operations are enums, and its handle and stream are pointers.
enum { OP_N = 0 };
typedef struct {
	int (*create)(void **handle);
	int (*destroy)(void *handle);
	int (*set_stream)(void *handle, void *stream);
	int (*sgemm)(void *handle, int transa, int transb, int m, int n, int k, const float *alpha,
		const float *a, int lda, const float *b, int ldb, const float *beta, float *c, int ldc);
	const char *(*status_string)(int status);
	void *handle;
} cublas;

// load is one call because dlerror is per thread.
static int load(cublas *l, const char *path, char *problem, size_t size) {
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (library &&
		(l->create = dlsym(library, "cublasCreate_v2")) &&
		(l->destroy = dlsym(library, "cublasDestroy_v2")) &&
		(l->set_stream = dlsym(library, "cublasSetStream_v2")) &&
		(l->sgemm = dlsym(library, "cublasSgemm_v2")) &&
		(l->status_string = dlsym(library, "cublasGetStatusString"))) return 1;
	snprintf(problem, size, "%s", dlerror());
	return 0;
}

static int create(cublas *l) { return l->create(&l->handle); }
static int destroy(cublas *l) { return l->destroy(l->handle); }
static int set_stream(cublas *l, uintptr_t stream) { return l->set_stream(l->handle, (void *)stream); }
static const char *status_string(cublas *l, int status) { return l->status_string(status); }

// cuBLAS reads alpha and beta before it returns, so they may live on the stack.
static int sgemm(cublas *l, int m, int n, int k, uintptr_t a, uintptr_t b, uintptr_t c) {
	const float alpha = 1, beta = 0;
	return l->sgemm(l->handle, OP_N, OP_N, m, n, k, &alpha, (float *)a, m, (float *)b, k, &beta, (float *)c, m);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gpuyard/gpuyard/devmgr"
)

// library is cuBLAS and one handle of it. Its methods are for Queue.Do and Queue.Enqueue, which make the device's
// context current.
type library struct{ c C.cublas }

func load(path string) (*library, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var l library
	var problem [1024]C.char
	if C.load(&l.c, cPath, &problem[0], C.size_t(len(problem))) == 0 {
		return nil, errors.New(C.GoString(&problem[0]))
	}
	return &l, nil
}

func (l *library) create(devmgr.Native) error { return l.check("cublasCreate", C.create(&l.c)) }

// destroy waits for the whole device.
func (l *library) destroy(devmgr.Native) error { return l.check("cublasDestroy", C.destroy(&l.c)) }

// sgemm submits c = a b to the queue, where a, b and c are the buffers that were given to Enqueue.
func (l *library) sgemm(native devmgr.Native, s shape) error {
	if err := l.check("cublasSetStream", C.set_stream(&l.c, C.uintptr_t(native.Queue))); err != nil {
		return err
	}
	a, b, c := C.uintptr_t(native.Buffers[0]), C.uintptr_t(native.Buffers[1]), C.uintptr_t(native.Buffers[2])
	return l.check("cublasSgemm", C.sgemm(&l.c, C.int(s.m), C.int(s.n), C.int(s.k), a, b, c))
}

func (l *library) check(function string, status C.int) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s (status %d)", function, C.GoString(C.status_string(&l.c, status)), status)
}
