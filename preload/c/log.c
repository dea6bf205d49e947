// The log of device allocations, in the format that devctl replay and devctl tune read.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "output.h"
#include "preload.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct output logs[MAX_DEVICES];

// Nobody knows yet how many devices the program will use, so the first one's log has the plain name.
static void open_log(CUdevice device) {
	static bool name_taken;
	char number[16], suffix[32] = "";
	snprintf(number, sizeof number, "%d", device);
	if (name_taken && !strstr(settings.log.pattern, "{device}")) snprintf(suffix, sizeof suffix, ".device%d", device);
	name_taken = true;
	output_open(&logs[device], settings.log, number, suffix);
	output_print(&logs[device], "op,id,size,stream\n");
}

// A free has waited for the whole device, so the rows name one stream. Each row is written at once, since a log has no
// ending by which a reader could tell that the process stopped without calling exit.
void log_row(const char *operation, const struct block *block) {
	if (!settings.log.pattern || block->store == &pinned_store) return;
	const CUdevice device = block->store - device_stores;
	pthread_mutex_lock(&lock);
	if (!logs[device].tried) open_log(device);
	output_print(&logs[device], "%s,%" PRIu64 ",%zu,0\n", operation, block->number, block->requested);
	output_flush(&logs[device]);
	pthread_mutex_unlock(&lock);
}
