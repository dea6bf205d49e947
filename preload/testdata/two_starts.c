// Two threads call cuInit at once. One is in a library's constructor, and so holds the dynamic linker's lock.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "cuda_types.h"

CUresult cuInit(unsigned);

#ifdef LIBRARY
extern sem_t loading;

// The other thread goes first. If it is slow, that can only make the test pass.
__attribute__((constructor)) static void start(void) {
	sem_post(&loading);
	usleep(200000);
	printf("in the constructor %d\n", cuInit(0));
}
#else
sem_t loading;

static void *load(void *library) { return dlopen(library, RTLD_NOW); }

int main(int argc, char **argv) {
	alarm(30);
	sem_init(&loading, 0, 0);
	pthread_t loader;
	if (argc != 2 || pthread_create(&loader, NULL, load, argv[1])) return 2;
	sem_wait(&loading);
	const CUresult result = cuInit(0);
	pthread_join(loader, NULL);
	printf("in main %d\n", result);
}
#endif
