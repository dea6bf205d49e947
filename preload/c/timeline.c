// Writing the timeline. Each line of the file is one event.
#include "timeline.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "output.h"

enum {
	FIRST_DEVICE_PID = 2,
	// The viewer's threads: one for each stream, and above those one for each of the host's threads.
	FIRST_STREAM_TID = 1000,
	FIRST_HOST_TID = 1 << 30,
	NAME_BYTES = 512,
	MAX_PENDING_WAITS = 1 << 16,
};

// Times are written in microseconds, and without %f, which follows the program's locale.
#define MICROS "%" PRIu64 ".%03" PRIu64
#define MICROS_OF(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

struct pending_wait {
	uint32_t call;
	uint64_t submitted;
	STAILQ_ENTRY(pending_wait) next;
};

// A lane is a thread of the viewer's.
struct lane {
	uint32_t device, tid;
	uint64_t busy_until;
	STAILQ_HEAD(, pending_wait) waits; // those whose work has not been recorded yet
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards all below
static struct output output;
static uint64_t origin;
static struct timespec wall_origin;
static char device_names[MAX_DEVICES][128];
static bool device_declared[MAX_DEVICES];
static void *lanes; // a tree of tsearch
static size_t pending_waits;
static size_t dropped, unfinished; // the second counts those of the first that never ended

// escape makes text fit for a JSON string, and cuts it short if need be.
static const char *escape(char escaped[NAME_BYTES], const char *text) {
	char *to = escaped;
	for (const unsigned char *c = (const void *)text; *c && to + sizeof "\\u0000" < escaped + NAME_BYTES; c++) {
		if (*c < ' ' || *c == '"' || *c == '\\') to += sprintf(to, "\\u%04x", *c);
		else *to++ = *c;
	}
	*to = '\0';
	return escaped;
}

static uint64_t since_origin(uint64_t time) { return time > origin ? time - origin : 0; }

void timeline_open(uint64_t now) {
	origin = now;
	clock_gettime(CLOCK_REALTIME, &wall_origin);
	// CUPTI's callbacks may not call the driver.
	int count = 0;
	driver.cuDeviceGetCount(&count);
	for (int i = 0; i < count && i < MAX_DEVICES; i++) driver.cuDeviceGetName(device_names[i], sizeof *device_names, i);
}

static void write_header(void) {
	output.ending = "\n]}\n";
	output_open(&output, settings.timeline, "all", "");
	char host[256] = "", escaped[NAME_BYTES], date[32], process[32] = "host";
	gethostname(host, sizeof host - 1);
	strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&wall_origin.tv_sec, &(struct tm){0}));
	const int rank = (int)settings.rank - 1;
	if (rank >= 0) snprintf(process, sizeof process, "rank %d", rank);
	output_print(&output,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"gpuyard_timeline\",\"pid\":1,\"args\":{\"version\":1,\"rank\":%d,"
		"\"ranks\":%d,\"host\":\"%s\",\"os_pid\":%d,\"origin\":\"%s.%09ldZ\",\"unedited\":true}}",
		rank, (int)settings.ranks, escape(escaped, host), getpid(), date, wall_origin.tv_nsec);
	output_print(&output, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"%s\"}}", process);
}

static void declare_device(uint32_t device) {
	if (!output.tried) write_header();
	if (device >= MAX_DEVICES || device_declared[device]) return;
	device_declared[device] = true;
	char name[NAME_BYTES];
	escape(name, device_names[device]);
	output_print(&output,
		",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,"
		"\"args\":{\"name\":\"device %u: %s\",\"device\":\"%s\"}}",
		FIRST_DEVICE_PID + device, device, name, name);
}

static int compare_lanes(const void *left, const void *right) {
	const struct lane *a = left, *b = right;
	if (a->device != b->device) return a->device < b->device ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

// lane_for finds or declares a lane. It gives null if the host has no memory.
static struct lane *lane_for(uint32_t device, uint32_t tid) {
	const struct lane wanted = {.device = device, .tid = tid};
	struct lane **found = tfind(&wanted, &lanes, compare_lanes);
	if (found) return *found;
	struct lane *lane = malloc(sizeof *lane);
	if (lane) *lane = wanted;
	if (!lane || !tsearch(lane, &lanes, compare_lanes)) {
		free(lane);
		return NULL;
	}
	STAILQ_INIT(&lane->waits);
	declare_device(device);
	char args[96];
	const uint32_t stream = tid - FIRST_STREAM_TID;
	if (tid < FIRST_HOST_TID) snprintf(args, sizeof args, "\"name\":\"stream %u\",\"queue\":%u", stream, stream);
	else snprintf(args, sizeof args, "\"name\":\"host waits, thread %u\"", tid - FIRST_HOST_TID);
	output_print(&output, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%u,\"args\":{%s}}",
		FIRST_DEVICE_PID + device, tid, args);
	return lane;
}

static void write_span(const struct lane *lane, const struct span *span, uint64_t submitted, const char *cause) {
	char name[NAME_BYTES], args[256], *end = args;
	end += sprintf(end, "\"queue\":%d", lane->tid < FIRST_HOST_TID ? (int)span->stream : -1);
	if (submitted) end += sprintf(end, ",\"submitted\":" MICROS, MICROS_OF(since_origin(submitted)));
	if (span->bytes) end += sprintf(end, ",\"bytes\":%" PRIu64, span->bytes);
	if (cause) end += sprintf(end, ",\"cause\":\"%s\"", cause);
	if (span->call) end += sprintf(end, ",\"seq\":%u", span->call);
	if (span->from != span->to) sprintf(end, ",\"from\":%u,\"to\":%u", span->from, span->to);
	const uint64_t length = span->end > span->start ? span->end - span->start : 0;
	output_print(&output,
		",\n{\"ph\":\"X\",\"name\":\"%s\",\"pid\":%u,\"tid\":%u,\"cat\":\"%s\",\"ts\":" MICROS ",\"dur\":" MICROS
		",\"args\":{%s}}",
		escape(name, span->name ? span->name : span->kind), FIRST_DEVICE_PID + lane->device, lane->tid, span->kind,
		MICROS_OF(since_origin(span->start)), MICROS_OF(length), args);
}

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

// CUPTI does not time a stream's wait for an event. It is taken to last for as long as the work behind it had been
// submitted and was next in the stream.
static void write_waits_before(struct lane *lane, const struct span *work) {
	for (struct pending_wait *wait; (wait = STAILQ_FIRST(&lane->waits)) && wait->call < work->call; free(wait)) {
		STAILQ_REMOVE_HEAD(&lane->waits, next);
		pending_waits--;
		const uint64_t start = later(later(wait->submitted, submission_time(work->call)), lane->busy_until);
		if (start >= work->start) continue;
		const struct span span = {
			.kind = "wait", .stream = work->stream, .call = wait->call, .start = start, .end = work->start};
		write_span(lane, &span, wait->submitted, "event");
		lane->busy_until = work->start;
	}
}

void timeline_work(const struct span *work) {
	pthread_mutex_lock(&lock);
	// A record has no times if its work had not ended when the process did, or when a kernel faulted.
	const bool ended = work->start && work->end;
	struct lane *lane = ended ? lane_for(work->device, FIRST_STREAM_TID + work->stream) : NULL;
	if (lane) {
		write_waits_before(lane, work);
		write_span(lane, work, submission_time(work->call), work->staged ? "staging" : NULL);
		if (work->end > lane->busy_until) lane->busy_until = work->end;
	}
	dropped += !lane;
	unfinished += !ended;
	pthread_mutex_unlock(&lock);
}

void timeline_host_wait(const struct span *wait) {
	static __thread uint32_t thread;
	if (!thread) thread = syscall(SYS_gettid);
	pthread_mutex_lock(&lock);
	const struct lane *lane = lane_for(wait->device, FIRST_HOST_TID + thread);
	if (lane) write_span(lane, wait, 0, NULL);
	pthread_mutex_unlock(&lock);
}

void timeline_stream_wait(const struct span *wait) {
	pthread_mutex_lock(&lock);
	struct lane *lane = lane_for(wait->device, FIRST_STREAM_TID + wait->stream);
	struct pending_wait *pending = lane && pending_waits < MAX_PENDING_WAITS ? malloc(sizeof *pending) : NULL;
	if (pending) {
		*pending = (struct pending_wait){.call = wait->call, .submitted = wait->start};
		STAILQ_INSERT_TAIL(&lane->waits, pending, next);
		pending_waits++;
	}
	pthread_mutex_unlock(&lock);
}

static void write_counter(const char *name, uint32_t device, uint64_t now, const struct store *store) {
	output_print(&output,
		",\n{\"ph\":\"C\",\"name\":\"%s\",\"pid\":%u,\"ts\":" MICROS ",\"args\":{\"live\":%zu,\"reserved\":%zu}}", name,
		FIRST_DEVICE_PID + device, MICROS_OF(since_origin(now)), store->live, store->live + store->kept);
}

void timeline_memory(uint32_t device, uint64_t now, const struct store *on_device, const struct store *pinned) {
	pthread_mutex_lock(&lock);
	declare_device(device);
	write_counter("device pool bytes", device, now, on_device);
	write_counter("pinned pool bytes", device, now, pinned);
	pthread_mutex_unlock(&lock);
}

void timeline_dropped(size_t spans) {
	pthread_mutex_lock(&lock);
	dropped += spans;
	pthread_mutex_unlock(&lock);
}

void timeline_flush(void) {
	static size_t written;
	pthread_mutex_lock(&lock);
	if (dropped > written)
		output_print(&output,
			",\n{\"ph\":\"M\",\"name\":\"gpuyard_dropped\",\"pid\":1,\"args\":{\"total\":%zu,\"failed\":%zu}}",
			dropped, unfinished);
	written = dropped;
	output_flush(&output);
	pthread_mutex_unlock(&lock);
}

void timeline_close(void) {
	timeline_flush();
	pthread_mutex_lock(&lock);
	output.ending = NULL;
	output_print(&output, ",\n{\"ph\":\"M\",\"name\":\"gpuyard_end\",\"pid\":1,\"args\":{}}\n]}\n");
	output_flush(&output);
	output.open = false;
	pthread_mutex_unlock(&lock);
}
