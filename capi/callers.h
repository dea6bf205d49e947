// How the program's own functions are found, for pool.sites and debug.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// keep_callers says whether allocations take their caller's stack, which costs some microseconds.
void keep_callers(bool wanted);
// copy_callers gives the return addresses of this thread's allocation in progress, the nearest first.
void copy_callers(uintptr_t *addresses, size_t room);

// object_at names the loaded file that has an address, or is "" for the program itself, or NULL. It also gives the
// address as the file has it.
const char *object_at(uintptr_t address, uintptr_t *in_file);
// demangle gives a C++ name as it was written, from malloc, or NULL.
char *demangle(const char *name);

#pragma GCC visibility pop
