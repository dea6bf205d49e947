// What the library's C half and Go half call of each other. None of it is visible outside.

#include "cache.h"
#include "gpuyard.h"

#pragma GCC visibility push(hidden)

// Handles cross as integers, which Go's collector leaves alone. The argument cached is what the queue's cache answered.
int goOpen(char *path);
int goClose(void);
int goDeviceCount(int64_t *count);
int goContext(int device, uintptr_t *context);
int goDeviceHandle(int device, uintptr_t *handle);
int goQueue(int device, char *name, uintptr_t *queue);
int goForgetQueue(int device, queue_name queue);
int goAlloc(int device, size_t bytes, queue_name queue, int cached, int pinned, uintptr_t *memory);
int goUsedOn(int device, uintptr_t memory, queue_name queue);
int goFree(int device, uintptr_t memory, queue_name queue, int cached);
int goTrim(int device);
int goQuery(int device, int what, int64_t *value);
int goEndTimeline(void);
void goPrepareThread(void);

// keep_message takes over text from malloc, as this thread's last error.
void keep_message(char *text);
// end_timeline_at_exit is called once the drivers are open, so that exit calls goEndTimeline before it ends them.
void end_timeline_at_exit(void);
// variable_at is an entry of the environment, or the NULL that ends it.
char *variable_at(size_t index);

#pragma GCC visibility pop
