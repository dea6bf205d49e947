//go:build cgo && linux

#define _GNU_SOURCE
#include "callers.h"

#include <dlfcn.h>
#include <link.h>

const char *object_at(uintptr_t address, uintptr_t *in_file) {
	Dl_info info;
	struct link_map *object;
	if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP)) return NULL;
	*in_file = address - object->l_addr;
	return object->l_name;
}

// A program that has C++ names has the library that reads them.
char *demangle(const char *name) {
	char *(*f)(const char *, char *, size_t *, int *) = dlsym(RTLD_DEFAULT, "__cxa_demangle");
	int status;
	return f ? f(name, NULL, NULL, &status) : NULL;
}
