// Programs in which the driver's names mean something else, or are reached in unusual ways. A macro chooses the part.
#include <dlfcn.h>
#include <stdio.h>

#include "cuda_types.h"

#ifdef VARIABLES
// This library loads the driver itself, and keeps its functions in variables of the same names, as cuew does.
CUresult (*cuInit)(unsigned), (*cuDevicePrimaryCtxRetain)(CUcontext *, CUdevice), (*cuCtxSetCurrent)(CUcontext);
CUresult (*cuMemAlloc_v2)(CUdeviceptr *, size_t), (*cuMemFree_v2)(CUdeviceptr);

static void load(void) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define LOAD(name) name = dlsym(driver, #name);
	LOAD(cuInit) LOAD(cuDevicePrimaryCtxRetain) LOAD(cuCtxSetCurrent) LOAD(cuMemAlloc_v2) LOAD(cuMemFree_v2)
}
#define give cuMemFree_v2
#elif defined LINKED
// This one is linked to the driver, and has one of its functions in a constant table.
CUresult cuInit(unsigned), cuDevicePrimaryCtxRetain(CUcontext *, CUdevice), cuCtxSetCurrent(CUcontext);
CUresult cuMemAlloc_v2(CUdeviceptr *, size_t), cuMemFree_v2(CUdeviceptr);
CUresult (*const table[])(CUdeviceptr) = {cuMemFree_v2};
int first;

static void load(void) {}
#define give table[first]
#endif

#ifdef give
// All is done before the library has finished loading.
__attribute__((constructor)) static void ten_pairs(void) {
	load();
	CUcontext context;
	CUdeviceptr start;
	CUresult failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
	for (int i = 0; i < 10; i++) failed = failed || cuMemAlloc_v2(&start, 8000) || give(start);
	printf("failed %d, one address %d\n", failed, give == dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemFree_v2"));
}
#endif

#ifdef MAIN
// It loads the library that it is given, after a look at the driver. Neither makes the driver's names global.
int main(int argc, char **argv) {
	if (argc < 2) return 0;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	printf("in the driver %d\n", dlsym(driver, "cuInit") != NULL);
	dlclose(driver);
	printf("loaded %d\n", dlopen(argv[1], MAIN) != NULL);
	printf("global %d\n", dlsym(RTLD_DEFAULT, "cuInit") != NULL);
}
#endif
