// A queue's cache serves allocations and frees without a call into Go; cache.go says when and why. It knows the blocks
// that Go has added to it, each of which is in the caller's hands or idle. To Go, all of them are live.

#pragma once

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { CACHE_DEVICES = 64, CACHE_QUEUES = 64, CACHE_BLOCKS = 8192 };

// queue_name tells queues apart. A default stream's handle may mean another stream on each thread.
typedef struct {
	uintptr_t handle;
	uint64_t thread; // the caller's number for such a handle, and else 0
} queue_name;

// capture_check asks the driver whether a queue is being captured into a graph. Its function may be NULL.
typedef struct {
	int (*function)(uintptr_t context, uintptr_t queue);
	uintptr_t context, queue;
} capture_check;

// A call goes on to Go unless it is CACHE_SERVED. With CACHE_MISSED, the queue has a cache and is not being captured.
enum { CACHE_ABSENT, CACHE_MISSED, CACHE_SERVED };

// Any thread calls these two, which return one of the above.
int cache_take(int device, queue_name queue, size_t bytes, uintptr_t *memory);
int cache_put(int device, queue_name queue, uintptr_t memory);

// cache_class_size is the size to allocate, so that the block can serve any request of its class.
size_t cache_class_size(size_t bytes);

// Go calls the rest, one at a time for each device.

// cache_open gives a queue a cache for up to limit bytes of idle blocks, if it has none and there is room.
void cache_open(int device, queue_name queue, capture_check check, size_t limit);
// cache_add makes a block known to the queue's cache, if there is one and it has room.
void cache_add(int device, queue_name queue, uintptr_t memory, size_t size);
// cache_remove forgets a block, unless it is idle. Then it returns 0.
int cache_remove(int device, queue_name queue, uintptr_t memory);

typedef struct {
	int closed; // 0 if the device had no cache left
	size_t idle;
	int64_t hits;
} cache_remains;

// cache_close_one ends one of a device's caches, and gives Go its idle blocks.
cache_remains cache_close_one(int device, uintptr_t idle[CACHE_BLOCKS]);

#pragma GCC visibility pop
