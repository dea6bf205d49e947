// What the host did: when it submitted each piece of work, and when it was blocked. With these, a report can say why
// the device stood idle.
#include <string.h>

#include "timeline.h"

enum {
	// Work whose record comes more than this many calls after its own has no time of submission.
	REMEMBERED_CALLS = 1 << 20,
	// An asynchronous copy that takes the host longer than this has blocked it, as one of pageable memory does.
	BLOCKED_NANOSECONDS = 100000,
};

__thread const char *waiting_in;

static struct {
	_Atomic uint32_t call;
	_Atomic uint64_t time;
} submissions[REMEMBERED_CALLS];

enum role { OTHER, LAUNCH, ASYNCHRONOUS_COPY, BLOCKING_COPY, HOST_WAIT, STREAM_WAIT };

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

// Going by the names covers every version of each function, and those that later drivers add.
static enum role role_of(const char *name) {
	if (starts_with(name, "cuLaunch") || starts_with(name, "cuGraphLaunch")) return LAUNCH;
	if (starts_with(name, "cuMemset")) return LAUNCH;
	if (starts_with(name, "cuMemcpy")) return strstr(name, "Async") ? ASYNCHRONOUS_COPY : BLOCKING_COPY;
	if (starts_with(name, "cuMemFree")) return strstr(name, "Async") ? OTHER : HOST_WAIT;
	if (starts_with(name, "cuStreamWaitEvent")) return STREAM_WAIT;
	return strstr(name, "Synchronize") ? HOST_WAIT : OTHER;
}

uint64_t submission_time(uint32_t call) {
	const uint64_t time = submissions[call % REMEMBERED_CALLS].time;
	return submissions[call % REMEMBERED_CALLS].call == call ? time : 0;
}

static void note_stream_wait(const CUpti_CallbackData *call, struct span *wait) {
	const CUstream stream = *(const CUstream *)call->functionParams; // the first argument
	const bool per_thread = strstr(call->functionName, "_ptsz");
	wait->call = call->correlationId;
	if (cupti.cuptiGetStreamIdEx(call->context, stream, per_thread, &wait->stream) == CUPTI_SUCCESS)
		timeline_stream_wait(wait);
}

void on_driver_call(void *unused, CUpti_CallbackDomain domain, uint32_t id, const void *data) {
	(void)unused, (void)id;
	const CUpti_CallbackData *call = data;
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !serving) return;
	const enum role role = role_of(call->functionName);
	if (role == OTHER || (role == LAUNCH && call->callbackSite != CUPTI_API_ENTER)) return;
	uint64_t now = 0;
	cupti.cuptiGetTimestamp(&now);
	if (call->callbackSite == CUPTI_API_ENTER) {
		*call->correlationData = now;
		submissions[call->correlationId % REMEMBERED_CALLS].call = call->correlationId;
		submissions[call->correlationId % REMEMBERED_CALLS].time = now;
		return;
	}

	struct span span = {
		.kind = "host_wait",
		.name = waiting_in ? waiting_in : call->functionName,
		.start = *call->correlationData,
		.end = now,
	};
	if (role == ASYNCHRONOUS_COPY && span.end - span.start < BLOCKED_NANOSECONDS) return;
	if (*(CUresult *)call->functionReturnValue != CUDA_SUCCESS) return;
	if (cupti.cuptiGetDeviceId(call->context, &span.device) != CUPTI_SUCCESS) return;
	if (role == STREAM_WAIT) note_stream_wait(call, &span);
	else timeline_host_wait(&span);
}
