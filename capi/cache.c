//go:build cgo && linux

#include "cache.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// There are 8 classes for each doubling from 256 bytes on, and a request tries REACH of them.
enum { STEPS_LOG = 3, SMALLEST_LOG = 8, CLASSES = 64 << STEPS_LOG, REACH = 3, CHAINS_LOG = 12 };

typedef struct block {
	uintptr_t memory;
	size_t size;
	int idle;
	struct block *next_in_chain, *next_idle;
} block;

// A cache is never freed, so a thread that finds one as it closes only has to check it again under its lock.
typedef struct {
	atomic_flag lock;
	struct contents {
		queue_name queue;
		capture_check check;
		size_t limit; // 0 while it is closed
		size_t idle_bytes, blocks;
		int64_t hits;
		block *idle[CLASSES];
		block *chains[1 << CHAINS_LOG];
	} in;
} cache;

static struct {
	_Atomic int open;
	_Atomic uint64_t hints[CACHE_QUEUES]; // of each cache's queue
	cache *caches[CACHE_QUEUES];
} devices[CACHE_DEVICES];

// The lock is nearly always free, and held for a few instructions. A mutex would double the time of a cached call.
static void lock(cache *c) {
	while (atomic_flag_test_and_set_explicit(&c->lock, memory_order_acquire)) sched_yield();
}

static void unlock(cache *c) { atomic_flag_clear_explicit(&c->lock, memory_order_release); }

// Two queues seldom have the same hint, so a search takes no lock but that of the cache which it finds.
static uint64_t hint_of(queue_name queue) { return queue.handle + (queue.thread << 2); }

// lock_cache gives a queue's cache with its lock taken, or NULL.
static cache *lock_cache(int device, queue_name queue) {
	if (device < 0 || device >= CACHE_DEVICES) return NULL;
	for (int i = 0, open = devices[device].open; i < open; i++) {
		if (devices[device].hints[i] != hint_of(queue)) continue;
		cache *c = devices[device].caches[i];
		lock(c);
		if (c->in.limit && c->in.queue.handle == queue.handle && c->in.queue.thread == queue.thread) return c;
		unlock(c);
	}
	return NULL;
}

// lock_uncaptured is lock_cache, except that it leaves a queue that is being captured to Go, which keeps the memory for
// the graph. It asks under the lock, since the queue may be destroyed once its cache has closed.
static cache *lock_uncaptured(int device, queue_name queue) {
	cache *c = lock_cache(device, queue);
	if (!c || !c->in.check.function || !c->in.check.function(c->in.check.context, c->in.check.queue)) return c;
	unlock(c);
	return NULL;
}

static int log2_of(size_t size) { return 63 - __builtin_clzll(size); }

size_t cache_class_size(size_t bytes) {
	const size_t smallest = 1 << SMALLEST_LOG;
	const size_t step = bytes >> STEPS_LOG < smallest ? smallest : (size_t)1 << (log2_of(bytes) - STEPS_LOG);
	return (bytes + step - 1) & -step;
}

// class_of takes a result of cache_class_size.
static int class_of(size_t size) {
	const int log = log2_of(size);
	return ((log - SMALLEST_LOG) << STEPS_LOG) + (int)(size >> (log - STEPS_LOG)) - (1 << STEPS_LOG);
}

// find gives the link that leads to a block, or else the one that ends its chain.
static block **find(cache *c, uintptr_t memory) {
	block **link = &c->in.chains[memory * 0x9e3779b97f4a7c15ull >> (64 - CHAINS_LOG)]; // Fibonacci hashing
	while (*link && (*link)->memory != memory) link = &(*link)->next_in_chain;
	return link;
}

int cache_take(int device, queue_name queue, size_t bytes, uintptr_t *memory) {
	cache *c = lock_uncaptured(device, queue);
	if (!c) return CACHE_ABSENT;
	int outcome = CACHE_MISSED;
	if (bytes && bytes <= c->in.limit) {
		block **list = &c->in.idle[class_of(cache_class_size(bytes))], **const last = list + REACH - 1;
		while (!*list && list < last) list++;
		block *b = *list;
		if (b) {
			*list = b->next_idle, b->idle = 0, *memory = b->memory, outcome = CACHE_SERVED;
			c->in.idle_bytes -= b->size, c->in.hits++;
		}
	}
	unlock(c);
	return outcome;
}

int cache_put(int device, queue_name queue, uintptr_t memory) {
	cache *c = lock_uncaptured(device, queue);
	if (!c) return CACHE_ABSENT;
	block *b = *find(c, memory);
	const int kept = b && !b->idle && c->in.idle_bytes + b->size <= c->in.limit;
	if (kept) {
		block **list = &c->in.idle[class_of(b->size)];
		b->next_idle = *list, b->idle = 1, *list = b;
		c->in.idle_bytes += b->size;
	}
	unlock(c);
	return kept ? CACHE_SERVED : CACHE_MISSED;
}

void cache_open(int device, queue_name queue, capture_check check, size_t limit) {
	cache *c = lock_cache(device, queue);
	if (c) return unlock(c);
	if (device >= CACHE_DEVICES || devices[device].open == CACHE_QUEUES) return;
	const int i = devices[device].open;
	if (!(c = devices[device].caches[i]) && !(c = devices[device].caches[i] = calloc(1, sizeof *c))) return;
	lock(c);
	c->in.queue = queue, c->in.check = check, c->in.limit = limit;
	unlock(c);
	devices[device].hints[i] = hint_of(queue);
	devices[device].open++;
}

void cache_add(int device, queue_name queue, uintptr_t memory, size_t size) {
	cache *c = lock_cache(device, queue);
	if (!c) return;
	block *b = c->in.blocks < CACHE_BLOCKS ? malloc(sizeof *b) : NULL;
	if (b) {
		*b = (block){.memory = memory, .size = size};
		*find(c, memory) = b, c->in.blocks++;
	}
	unlock(c);
}

int cache_remove(int device, queue_name queue, uintptr_t memory) {
	cache *c = lock_cache(device, queue);
	if (!c) return 1;
	block **link = find(c, memory), *b = *link;
	const int idle = b && b->idle;
	if (b && !idle) {
		*link = b->next_in_chain, c->in.blocks--;
		free(b);
	}
	unlock(c);
	return !idle;
}

cache_remains cache_close_one(int device, uintptr_t idle[CACHE_BLOCKS]) {
	if (device >= CACHE_DEVICES || devices[device].open == 0) return (cache_remains){0};
	cache *c = devices[device].caches[--devices[device].open];
	lock(c);
	cache_remains left = {.closed = 1, .hits = c->in.hits};
	for (int i = 0; i < 1 << CHAINS_LOG; i++) {
		for (block *b = c->in.chains[i], *next; b; b = next) {
			if (b->idle) idle[left.idle++] = b->memory;
			next = b->next_in_chain;
			free(b);
		}
	}
	memset(&c->in, 0, sizeof c->in);
	unlock(c);
	return left;
}
