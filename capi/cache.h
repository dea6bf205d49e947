// A queue's cache serves allocations and frees without a call into Go; cache.go says when and why. It knows the blocks
// that Go has added to it, each of which is in the caller's hands or idle. To Go, all of them are live.

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { CACHE_DEVICES = 64, CACHE_QUEUES = 64, CACHE_BLOCKS = 8192 };

// Any thread calls these two, which return 0 if the call must go on to Go.
uintptr_t cache_take(int device, uintptr_t queue, size_t bytes);
int cache_put(int device, uintptr_t queue, uintptr_t memory);

// cache_class_size is the size to allocate, so that the block can serve any request of its class.
size_t cache_class_size(size_t bytes);

// Go calls the rest, one at a time for each device.

// cache_add makes a block known, if there is room. The queue's cache may hold up to limit bytes of idle blocks.
void cache_add(int device, uintptr_t queue, uintptr_t memory, size_t size, size_t limit);
// cache_remove forgets a block, unless it is idle. Then it returns 0.
int cache_remove(int device, uintptr_t queue, uintptr_t memory);

typedef struct {
	int closed; // 0 if the device had no cache left
	size_t idle;
	int64_t hits;
} cache_remains;

// cache_close_one ends one of a device's caches, and gives Go its idle blocks.
cache_remains cache_close_one(int device, uintptr_t idle[CACHE_BLOCKS]);

#pragma GCC visibility pop
