// The settings, and what happens when a process starts to use CUDA, forks and ends.
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"

// How far the timeline may lag behind its process, which might be killed.
enum { FLUSH_MICROSECONDS = 100000 };

struct settings settings;
atomic_bool serving;

static struct stat first_stderr;

static uint64_t number_setting(const char *name) {
	const char *text = getenv(name);
	return text ? strtoull(text, NULL, 10) : 0;
}

static struct file_setting file_setting(const char *pattern, const char *since) {
	const char *text = getenv(pattern);
	return (struct file_setting){text ? strdup(text) : NULL, number_setting(since)};
}

static void read_settings(void) {
	const int saved = errno;
	settings = (struct settings){
		.pool_bytes = number_setting("GPUYARD_RUN_POOL_BYTES"),
		.pool_millionths = number_setting("GPUYARD_RUN_POOL_MILLIONTHS"),
		.pinned_bytes = number_setting("GPUYARD_RUN_PINNED_BYTES"),
		.zero = number_setting("GPUYARD_RUN_ZERO"),
		.spans = number_setting("GPUYARD_RUN_SPANS"),
		.rank = number_setting("GPUYARD_RUN_RANK"),
		.ranks = number_setting("GPUYARD_RUN_RANKS"),
		.log = file_setting("GPUYARD_RUN_LOG", "GPUYARD_RUN_LOG_SINCE"),
		.timeline = file_setting("GPUYARD_RUN_TIMELINE", "GPUYARD_RUN_TIMELINE_SINCE"),
	};
	fstat(STDERR_FILENO, &first_stderr);
	errno = saved;
}

// The settings are read before the program can change its environment. Another library's constructor may call cuInit
// sooner still.
__attribute__((constructor)) static void load(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_settings);
}

void say(const char *format, ...) {
	load();
	// The descriptor may have become one of the program's files. A pipe with no reader would kill the program.
	struct stat now;
	struct pollfd output = {.fd = STDERR_FILENO};
	if (fstat(output.fd, &now) != 0 || now.st_dev != first_stderr.st_dev || now.st_ino != first_stderr.st_ino) return;
	if (poll(&output, 1, 0) != 0) return;

	char line[1024];
	va_list values;
	va_start(values, format);
	vsnprintf(line, sizeof line, format, values);
	va_end(values);
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ') *c = '?'; // a file's name may hold anything
	dprintf(output.fd, "devctl run: %s\n", line);
}

bool start_thread(void *(*run)(void *)) {
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	const bool started = pthread_create(&thread, NULL, run, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (started) pthread_detach(thread);
	return started;
}

static void *flush_timeline(void *unused) {
	for (;;) {
		usleep(FLUSH_MICROSECONDS);
		activity_flush();
	}
	return unused;
}

static void stop_serving(void) { serving = false; }

// load_libraries does all that needs the dynamic linker's lock. A thread that calls cuInit from a library's constructor
// holds that lock, so it must not wait for another thread to do this. Instead several threads may do it.
static void load_libraries(void) {
	load();
	// The books would outlive a driver that the program unloads.
	Dl_info file;
	if (dladdr(driver.cuInit, &file)) dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (settings.timeline.pattern) activity_load();
}

static void start_serving(void) {
	if (reach_error) return;
#define REQUIRE(name, ...) \
	if (!driver.name) return say("serving nothing, since the driver has no " #name "; it needs CUDA 11.4 or later");
	HELPER_CALLS(REQUIRE)
	books_open();
	captures_open();
	pthread_atfork(NULL, NULL, stop_serving);
	serving = true;
	if (settings.timeline.pattern && activity_start()) start_thread(flush_timeline);
}

CUresult cuInit(unsigned flags) {
	ENTER_HOOK;
	const CUresult result = driver.cuInit(flags);
	// Other threads wait here, so that none makes a context unseen. CUPTI may call cuInit while it starts.
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static __thread bool called;
	if (result == CUDA_SUCCESS && !called) {
		called = true;
		if (!serving) load_libraries();
		pthread_once(&once, start_serving);
	}
	return result;
}

__attribute__((destructor)) static void report(void) {
	if (!serving || hooks_entered || !devices_used) return;
	struct store devices = {0};
	pthread_mutex_lock(&books_lock);
	for (const struct store *store = device_stores; store < device_stores + MAX_DEVICES; store++) {
		devices.requests += store->requests;
		devices.served += store->served;
		devices.most_kept += store->most_kept;
	}
	const struct store pinned = pinned_store;
	pthread_mutex_unlock(&books_lock);

	// The C library would write the program's last output only after our line.
	if (ftrylockfile(stdout) == 0) {
		fflush(stdout);
		funlockfile(stdout);
	}
	const double mebibyte = 1 << 20;
	say("served %" PRIu64 " of %" PRIu64 " device allocations and %" PRIu64 " of %" PRIu64
		" pinned ones from freed memory, keeping at most %.1f MiB and %.1f MiB%s",
		devices.served, devices.requests, pinned.served, pinned.requests, devices.most_kept / mebibyte,
		pinned.most_kept / mebibyte, captures ? ", until a stream capture that never ended" : "");
}
