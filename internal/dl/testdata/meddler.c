// A test double for a library that meddles with signals, in the ways that NVRTC and LLVM do. With -DCALLER it is a
// second library, whose loading calls the first.
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

void meddle(void);

#ifdef CALLER
__attribute__((constructor)) static void start(void) {
	meddle();
	raise(SIGTERM), raise(SIGINT), raise(SIGXFSZ);
}
#else
static void die(int number) { _exit(100 + number); }

void meddle(void) {
	sigaction(SIGTERM, &(struct sigaction){.sa_handler = die}, NULL);
	signal(SIGINT, die);
	signal(SIGXFSZ, signal(SIGXFSZ, SIG_IGN)); // which puts the handler back without its flags
}

__attribute__((constructor)) static void start(void) {
	static char stack[1 << 17];
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	meddle();
}
#endif
