// Built with LIBRARY, this is a library with a cuInit of its own, which loads the driver when it is first called.
#include <dlfcn.h>
#include <stdio.h>

int cuInit(unsigned flags);

#ifdef LIBRARY
int cuInit(unsigned flags) {
	int (*init)(unsigned) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
	return init(flags);
}
#else
int main(void) { printf("cuInit gave %d\n", cuInit(0)); }
#endif
