// A program that looks for CUDA and does not load it. Built with LIBRARY, it is a library to preload before ours. The
// program finds that library's marker by RTLD_NEXT only if dlsym still knows who is asking.
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
int gpuyard_test_marker(void) { return 1; }
#else
__attribute__((weak)) int cuInit(unsigned);

int main(void) {
	printf("weak cuInit %d\n", cuInit != NULL);
	const int found = dlsym(RTLD_DEFAULT, "cuInit") != NULL;
	printf("cuInit %d, with an error %d\n", found, dlerror() != NULL);
	printf("cuInit in the program %d\n", dlsym(dlopen(NULL, RTLD_NOW), "cuInit") != NULL);
	printf("marker %d\n", dlsym(RTLD_NEXT, "gpuyard_test_marker") != NULL);
	printf("driver %d\n", dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
}
#endif
