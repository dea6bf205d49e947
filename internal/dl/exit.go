//go:build cgo && unix

package dl

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include "signals.h"

typedef struct held {
	struct held *next;
	void (*run)(void *), *argument;
} held;
static _Atomic(held *) newest;

static int hold(void (*run)(void *), void *argument, void *library) {
	held *h = malloc(sizeof *h);
	if (!h) return -1;
	*h = (held){newest, run, argument};
	while (!atomic_compare_exchange_weak(&newest, &h->next, h)) {}
	return 0;
}

static void hold_exit_handlers(void *function) {
	static const dl_redirection list[] = {{"__cxa_atexit", hold}, {0}};
	Dl_info info;
	if (dladdr(function, &info) && info.dli_fname) dl_redirect(info.dli_fname, list);
}

static void run_exit_handlers(void) {
	for (held *h = atomic_exchange(&newest, 0), *next; h; h = next) {
		h->run(h->argument);
		next = h->next;
		free(h);
	}
}
*/
import "C"

// HoldExitHandlers keeps what the file that has a function gives to atexit from now on, for [RunExitHandlers]. A Go
// program never runs such handlers by itself.
func (l *Library) HoldExitHandlers(function string) {
	if address := l.lookup(function); address != nil {
		C.hold_exit_handlers(address)
	}
}

// RunExitHandlers runs those that are held, newest first, and forgets them.
func RunExitHandlers() { C.run_exit_handlers() }
