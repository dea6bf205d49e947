// A program finds a driver's function in one of three ways, and each leads to the hook: the dynamic linker binds it to
// the hook that this library exports, and dlsym and cuGetProcAddress give the hook in place of the driver's function.
#include <dlfcn.h>
#include <string.h>

#include "preload.h"

struct driver driver;
__thread int hooks_entered;

static const struct hook {
	const char *name;
	void **original;
	void *replacement;
} hooks[] = {
#define LIST_HOOK(name, ...) {#name, (void **)&driver.name, name},
	ALL_HOOKS(LIST_HOOK)
};
static const struct hook *const end_of_hooks = hooks + sizeof hooks / sizeof *hooks;

typedef void *lookup(void *, const char *);

static lookup *system_dlsym(void) {
	static lookup *_Atomic found;
	// The function moved into libc in 2.34. Before that it had the first version of x86-64, or of Arm and POWER.
	static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
	for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++)
		found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
	return found;
}

// Threads may race here, and write the same values. A lock could deadlock with the dynamic linker's, which a library's
// constructor holds while it calls CUDA.
static bool find_driver(int flags) {
	static atomic_bool found;
	if (found) return true;
	void *library = dlopen("libcuda.so.1", RTLD_LAZY | flags);
	if (library) {
#define FIND(name, ...) driver.name = system_dlsym()(library, #name);
		HELPER_CALLS(FIND) ALL_HOOKS(FIND)
		found = true;
	}
	dlerror(); // our failures are not the program's to find
	return found;
}

bool load_driver(void) { return find_driver(0); }

// Going by the address leaves it to the driver to say which version of a function a name means.
static void *replace(void *function) {
	for (const struct hook *hook = hooks; function && hook < end_of_hooks; hook++)
		if (*hook->original == function) return hook->replacement;
	return function;
}

static const struct hook *hook_named(const char *name) {
	if (strncmp(name, "cu", 2) != 0) return NULL;
	for (const struct hook *hook = hooks; hook < end_of_hooks; hook++)
		if (strcmp(hook->name, name) == 0) return hook;
	return NULL;
}

EXPORT void *dlsym(void *library, const char *name) {
	const struct hook *hook = hook_named(name);
	if (hook) {
		const bool exists = find_driver(RTLD_NOLOAD) && *hook->original;
		if (library != RTLD_DEFAULT && library != RTLD_NEXT) {
			void *function = system_dlsym()(library, name);
			if (function != hook->replacement || exists) return replace(function);
		}
		// A program that looks for CUDA must not find a hook with no driver behind it.
		if (!exists) return replace(system_dlsym()(RTLD_NEXT, name));
	}
	// This must be a tail call: RTLD_NEXT and RTLD_DEFAULT depend on the caller, whom the return address gives away.
	return system_dlsym()(library, name);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
	NEED(cuGetProcAddress);
	const CUresult result = driver.cuGetProcAddress(name, function, version, flags);
	if (result == CUDA_SUCCESS) *function = replace(*function);
	return result;
}

CUresult cuGetProcAddress_v2(
	const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
	NEED(cuGetProcAddress_v2);
	const CUresult result = driver.cuGetProcAddress_v2(name, function, version, flags, status);
	if (result == CUDA_SUCCESS) *function = replace(*function);
	return result;
}
