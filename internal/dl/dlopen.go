//go:build cgo && unix

package dl

/*
#cgo linux LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include "signals.h"
#ifdef __linux__
#include <link.h>
#endif

// dl_open leaves the file's path in text, or the reason for failing. It is one call because dlerror is per thread.
static void *dl_open(const char *name, char *text, size_t size) {
	void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	const char *found = handle ? name : dlerror();
#ifdef __linux__
	struct link_map *map;
	if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && map->l_name[0]) found = map->l_name;
#endif
	if (handle) dl_watch(found);
	snprintf(text, size, "%s", found ? found : name);
	return handle;
}
*/
import "C"

import (
	"errors"
	"unsafe"
)

const supported = true

func open(name string) (*Library, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	defer GuardSignals()()
	var text [4096]C.char
	handle := C.dl_open(cName, &text[0], C.size_t(len(text)))
	if handle == nil {
		return nil, errors.New(C.GoString(&text[0]))
	}
	return &Library{handle: handle, path: C.GoString(&text[0])}, nil
}

func program() *Library { return &Library{handle: C.dlopen(nil, C.RTLD_NOW), path: "the program"} }

func (l *Library) lookup(name string) unsafe.Pointer {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.dlsym(l.handle, cName)
}
