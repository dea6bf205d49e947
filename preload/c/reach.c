// How a program's calls reach the hooks. The library exports none of the driver's names, since those would also answer
// a search for a driver that is not there, and take the place of other libraries' variables of the same names.
//
// Instead, once the driver is loaded, its own table of symbols is made to give the hooks' addresses. So whoever would
// have found one of its functions finds the hook, and nobody else does. That leaves the references that the dynamic
// linker has bound already, which are rewritten, and cuGetProcAddress, whose answers are swapped.
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "objects.h"
#include "preload.h"

struct driver driver;
atomic_int reach_error;
__thread int hooks_entered;

static const struct function {
	const char *name;
	void **original;
	void *hook; // null for a helper
} functions[] = {
#define LIST_HELPER(name, ...) {#name, (void **)&driver.name, NULL},
#define LIST_HOOK(name, ...) {#name, (void **)&driver.name, name},
	HELPER_CALLS(LIST_HELPER) ALL_HOOKS(LIST_HOOK)
};
static const struct function *const end_of_functions = functions + sizeof functions / sizeof *functions;

static const struct function *function_named(const char *name) {
	if (name[0] != 'c' || name[1] != 'u') return NULL;
	for (const struct function *function = functions; function < end_of_functions; function++)
		if (strcmp(function->name, name) == 0) return function;
	return NULL;
}

static void overwrite(const struct object *object, void *word, uintptr_t value) {
	if (!object_overwrite(object, word, value)) reach_error = errno;
}

static void divert_references(const struct object *object, struct relocations list) {
	for (const ElfW(Rela) *relocation = list.first; relocation < list.first + list.count; relocation++) {
		const size_t symbol = ELF64_R_SYM(relocation->r_info);
		const struct function *function = function_named(object->names + object->symbols[symbol].st_name);
		void **reference = (void **)(object->base + relocation->r_offset);
		if (function && function->hook && *reference && *reference == *function->original)
			overwrite(object, reference, (uintptr_t)function->hook);
	}
}

static bool is_driver(const struct dl_phdr_info *file) {
	return strncmp(basename(file->dlpi_name), "libcuda.so", strlen("libcuda.so")) == 0;
}

static int divert_user(struct dl_phdr_info *file, size_t size, void *unused) {
	(void)size, (void)unused;
	if (is_driver(file)) return 0;
	const struct object object = object_read(file);
	divert_references(&object, object.data);
	divert_references(&object, object.calls);
	return 0;
}

// The C library runs one thread's callbacks at a time. Nothing is remembered between calls, since a program may unload
// the driver and load it again.
static int divert_driver(struct dl_phdr_info *file, size_t size, void *unused) {
	(void)size, (void)unused;
	if (!is_driver(file)) return 0;
	const struct object object = object_read(file);
	const ElfW(Sym) *init = object_symbol(&object, "cuInit");
	if (!init) return 0;
	if (object.base + init->st_value == (uintptr_t)cuInit) return 1;

	// Another thread may call a hook as soon as it can find one, so the originals come first.
	for (const struct function *function = functions; function < end_of_functions; function++) {
		const ElfW(Sym) *symbol = object_symbol(&object, function->name);
		*function->original = symbol ? (void *)(object.base + symbol->st_value) : NULL;
	}
	for (const struct function *function = functions; function < end_of_functions; function++) {
		ElfW(Sym) *symbol = object_symbol(&object, function->name);
		if (symbol && function->hook) overwrite(&object, &symbol->st_value, (uintptr_t)function->hook - object.base);
	}
	dl_iterate_phdr(divert_user, NULL);
	if (reach_error) say("serving nothing, since the system forbids diverting the driver: %s", strerror(reach_error));
	return 1;
}

// The start-up code of every program and library calls this function, if one exists, for the sake of gprof. That is
// after the dynamic linker has bound the files that it is loading, and before their constructors run. A hook on dlopen
// could not come between the two, and would hide the caller, whose search path dlopen uses.
EXPORT void __gmon_start__(void) {
	if (serving || reach_error) return;
	const int saved = errno;
	dl_iterate_phdr(divert_driver, NULL);
	errno = saved;
}

typedef void *lookup(void *, const char *);

static lookup *system_dlsym(void) {
	static lookup *_Atomic found;
	// The function moved into libc in 2.34. Before that it had the first version of x86-64, or of Arm and POWER.
	static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
	for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++)
		found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
	return found;
}

// This is for a driver that was loaded without that call, as in a program built for gprof, which has its own function.
EXPORT void *dlsym(void *library, const char *name) {
	if (function_named(name) && system_dlsym()(library, name)) __gmon_start__();
	// This must be a tail call: RTLD_NEXT and RTLD_DEFAULT depend on the caller, whom the return address gives away.
	return system_dlsym()(library, name);
}

// Going by the address leaves it to the driver to say which version of a function a name means.
static CUresult swap_answer(CUresult result, void **answer) {
	for (const struct function *function = functions; result == CUDA_SUCCESS && function < end_of_functions; function++)
		if (function->hook && *answer && *answer == *function->original) *answer = function->hook;
	return result;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
	ENTER_HOOK;
	return swap_answer(driver.cuGetProcAddress(name, function, version, flags), function);
}

CUresult cuGetProcAddress_v2(
	const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
	ENTER_HOOK;
	return swap_answer(driver.cuGetProcAddress_v2(name, function, version, flags, status), function);
}
