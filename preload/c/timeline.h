// Recording a timeline: activity.c has the device's work from CUPTI, host_calls.c has what the host did meanwhile, and
// timeline.c writes both in the format of docs/timeline.md. Times are CUPTI's, in nanoseconds.
#pragma once
#include "preload.h"

#include "cupti_types.h"
#include "cupti_calls.h"

extern struct cupti {
#define DECLARE_CUPTI_POINTER(name, parameters) CUptiResult(*name) parameters;
	CUPTI_CALLS(DECLARE_CUPTI_POINTER)
} cupti;

// ---- host_calls.c

// on_driver_call is CUPTI's callback at the start and end of each call to the driver.
void on_driver_call(void *unused, CUpti_CallbackDomain domain, uint32_t id, const void *call);
// submission_time is when the call with this number began, or 0 if that is unknown.
uint64_t submission_time(uint32_t call);

// ---- timeline.c. Any thread may call these.

struct span {
	const char *kind, *name;
	uint32_t device, stream;
	uint32_t call; // CUPTI numbers the program's calls
	uint64_t start, end, bytes;
	bool staged;       // a copy from or to memory that is not pinned
	uint32_t from, to; // the devices of a copy between two
};

// timeline_open prepares a recording. Its file is made with the first span, so a launcher that only counts the devices
// does not take the name.
void timeline_open(uint64_t now);
// timeline_work adds a kernel, a copy or a fill.
void timeline_work(const struct span *work);
// timeline_host_wait adds a call in which this thread was blocked.
void timeline_host_wait(const struct span *wait);
// timeline_stream_wait notes that the stream's next work was made to wait for an event.
void timeline_stream_wait(const struct span *wait);
void timeline_memory(uint32_t device, uint64_t now, const struct store *on_device, const struct store *pinned);
void timeline_dropped(size_t spans);
void timeline_flush(void);
void timeline_close(void);
