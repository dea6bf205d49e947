// The C half of GuardSignals.
#include <stddef.h>

typedef struct dl_guard dl_guard;
dl_guard *dl_begin_guard(void);
void dl_end_guard(dl_guard *guard);

// A dl_redirection has a library that calls a function of the C library call another in its place.
typedef struct {
	const char *name;
	void *function;
} dl_redirection;

// dl_libraries lists the names of the libraries that are loaded. Each ends in a NUL, and the list in an empty name. The
// caller frees it.
char *dl_libraries(void);

// dl_redirect applies the redirections, up to one with no name, to a loaded library, which then stays loaded.
void dl_redirect(const char *library, const dl_redirection *list);

// dl_watch marks a loaded library as one that must not take over the program's signals.
void dl_watch(const char *library);
