//go:build cgo

package main

/*
#include <signal.h>

static sigset_t ignored, blocked;

// Go's runtime replaces the handlers and the mask before any Go code could read them.
__attribute__((constructor)) static void remember_signals(void) {
	pthread_sigmask(SIG_SETMASK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) sigaddset(&ignored, number);
	}
}

static void restore_signals(void) {
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&ignored, number) == 1) signal(number, SIG_IGN);
	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}
*/
import "C"

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
)

var errCannotPreload error

// becomeProgram replaces devctl with the program, which ignores and blocks the signals that devctl was started with.
// It returns only if that fails.
func becomeProgram(path string, args, env []string) error {
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	runtime.LockOSThread() // the mask is the thread's
	C.restore_signals()
	err := syscall.Exec(path, args, env)
	if errors.Is(err, syscall.ENOEXEC) {
		// As in a shell, a script needs no first line that names its interpreter.
		return syscall.Exec("/bin/sh", slices.Concat([]string{"sh", path}, args[1:]), env)
	}
	return err
}
