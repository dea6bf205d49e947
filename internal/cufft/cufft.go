//go:build cgo && linux

package cufft

/*
#cgo LDFLAGS: -ldl
#cgo noescape make_plan
#cgo nocallback make_plan
#include <dlfcn.h>
#include <stdint.h>

// What is needed of cufft.h. A plan is an int, and so is a status.
enum { C2C = 0x29, FORWARD = -1, INVERSE = 1 };
static int (*plan_2d)(int *plan, int rows, int columns, int type);
static int (*set_stream)(int plan, void *stream);
static int (*execute)(int plan, void *in, void *out, int direction);
static int (*destroy)(int plan);

static int load(void) {
	void *library = dlopen("libcufft.so.12", RTLD_NOW);
	if (!library) library = dlopen("libcufft.so.11", RTLD_NOW);
	return library && (plan_2d = dlsym(library, "cufftPlan2d")) && (set_stream = dlsym(library, "cufftSetStream")) &&
	       (execute = dlsym(library, "cufftExecC2C")) && (destroy = dlsym(library, "cufftDestroy"));
}

static int make_plan(int *plan, int nx, int ny) { return plan_2d(plan, ny, nx, C2C); }
static int destroy_plan(int plan) { return destroy(plan); }

static int transform(int plan, uintptr_t stream, uintptr_t in, uintptr_t out, int direction) {
	const int status = set_stream(plan, (void *)stream);
	return status ? status : execute(plan, (void *)in, (void *)out, direction);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
)

var isLoaded = sync.OnceValue(func() bool { return C.load() != 0 })

// Plan transforms an array of complex64 in two dimensions. Its calls need the device's context to be current, as it is
// inside Queue.Do and Queue.Enqueue, and are for one goroutine at a time.
type Plan struct{ handle C.int }

// NewPlan is for ny rows of nx elements. The caller closes the plan.
func NewPlan(nx, ny int) (p Plan, err error) {
	if !isLoaded() {
		return p, errors.New("cuFFT could not be loaded; install it, and put its folder in LD_LIBRARY_PATH")
	}
	err = check("cufftPlan2d", C.make_plan(&p.handle, C.int(nx), C.int(ny)))
	return p, err
}

// Forward enqueues a transform on a stream. The two addresses may be the same.
func (p Plan) Forward(stream, in, out uintptr) error { return p.transform(stream, in, out, C.FORWARD) }

// Inverse undoes Forward, but for a factor of nx times ny.
func (p Plan) Inverse(stream, in, out uintptr) error { return p.transform(stream, in, out, C.INVERSE) }

func (p Plan) transform(stream, in, out uintptr, direction C.int) error {
	return check("cufftExecC2C", C.transform(p.handle, C.uintptr_t(stream), C.uintptr_t(in), C.uintptr_t(out), direction))
}

// Close is for a plan whose work is complete.
func (p Plan) Close() error { return check("cufftDestroy", C.destroy_plan(p.handle)) }

func check(function string, status C.int) error {
	if status != 0 {
		return fmt.Errorf("%s: status %d", function, status)
	}
	return nil
}
