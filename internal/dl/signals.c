//go:build cgo && unix

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

typedef void (*handler)(int);

static __thread int guards; // how many this thread is inside

// A driver for the CPU needs its own SIGFPE, for a kernel to survive an integer division by zero. Go finds that without
// a signal.
static int may_take(int number) { return number == SIGFPE; }

// Inside a guard a library is told that its handler is installed. Outside one, somebody else is using the library, and
// only what Go requires of every handler is added.
static int guarded_sigaction(int number, const struct sigaction *wanted, struct sigaction *previous) {
	if (!wanted || (guards && !may_take(number))) return sigaction(number, NULL, previous);
	struct sigaction action = *wanted;
	action.sa_flags |= SA_ONSTACK;
	return sigaction(number, &action, previous);
}

static handler guarded_signal(int number, handler wanted) {
	struct sigaction action = {.sa_handler = wanted, .sa_flags = SA_RESTART}, previous;
	return guarded_sigaction(number, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

static struct watched {
	struct watched *next;
	char name[];
} *watched;
static pthread_mutex_t watched_lock = PTHREAD_MUTEX_INITIALIZER;

static int is_watched(const char *library) {
	pthread_mutex_lock(&watched_lock);
	const struct watched *w = watched;
	while (w && strcmp(w->name, library)) w = w->next;
	pthread_mutex_unlock(&watched_lock);
	return w != NULL;
}

// Two threads may add the same library, which does no harm. The lock is never held while the loader's is awaited.
void dl_watch(const char *library) {
	static const dl_redirection list[] = {{"sigaction", guarded_sigaction}, {"signal", guarded_signal}, {0}};
	struct watched *added;
	if (is_watched(library) || !(added = malloc(sizeof *added + strlen(library) + 1))) return;
	dl_redirect(library, list);
	strcpy(added->name, library);
	pthread_mutex_lock(&watched_lock);
	added->next = watched, watched = added;
	pthread_mutex_unlock(&watched_lock);
}

static const char *library_of(const void *function) {
	Dl_info info;
	return dladdr(function, &info) && info.dli_fname ? info.dli_fname : "";
}

// is_takeover tells a library's change of handler from one that the program made on another thread meanwhile. Go's
// runtime lies in the same file as this function, and os/signal sets only its handler or none.
static int is_takeover(handler before, handler now) {
	const char *go = library_of(is_takeover), *owner = library_of(now);
	if (now == SIG_DFL || now == SIG_IGN || !strcmp(owner, go)) return 0;
	return is_watched(owner) || !strcmp(library_of(before), go);
}

struct dl_guard {
	struct sigaction actions[NSIG];
	stack_t stack;
	char *libraries;
};

dl_guard *dl_begin_guard(void) {
	dl_guard *g = calloc(1, sizeof *g);
	if (!g) abort(); // as Go does when C has no memory
	for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &g->actions[number]);
	sigaltstack(NULL, &g->stack);
	g->libraries = dl_libraries();
	guards++;
	return g;
}

static int is_listed(const char *list, const char *name) {
	while (*list && strcmp(list, name)) list += strlen(list) + 1;
	return *list != 0;
}

static void undo_change(int number, const struct sigaction *before) {
	struct sigaction now;
	if (sigaction(number, NULL, &now) != 0) return;
	if (now.sa_handler == before->sa_handler) {
		if (before->sa_flags & ~now.sa_flags & SA_ONSTACK) sigaction(number, before, NULL);
	} else if (is_takeover(before->sa_handler, now.sa_handler)) {
		now.sa_flags |= SA_ONSTACK;
		sigaction(number, may_take(number) ? &now : before, NULL);
	}
}

void dl_end_guard(dl_guard *g) {
	guards--;
	char *libraries = dl_libraries();
	for (const char *name = libraries; *name; name += strlen(name) + 1)
		if (!is_listed(g->libraries, name)) dl_watch(name);
	for (int number = 1; number < NSIG; number++) undo_change(number, &g->actions[number]);
	sigaltstack(&g->stack, NULL);
	free(libraries), free(g->libraries), free(g);
}
