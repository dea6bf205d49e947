//go:build cgo && linux

#include "cache.h"

#include <pthread.h>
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
	pthread_mutex_t lock;
	struct contents {
		uintptr_t queue;
		size_t limit; // 0 while it is closed
		size_t idle_bytes, blocks;
		int64_t hits;
		block *idle[CLASSES];
		block *chains[1 << CHAINS_LOG];
	} in;
} cache;

static struct {
	_Atomic int open;
	_Atomic uintptr_t queues[CACHE_QUEUES];
	cache *caches[CACHE_QUEUES];
} devices[CACHE_DEVICES];

// lock_cache gives a queue's cache with its lock taken, or NULL.
static cache *lock_cache(int device, uintptr_t queue) {
	if (device < 0 || device >= CACHE_DEVICES) return NULL;
	for (int i = 0, open = devices[device].open; i < open; i++) {
		if (devices[device].queues[i] != queue) continue;
		cache *c = devices[device].caches[i];
		pthread_mutex_lock(&c->lock);
		if (c->in.limit && c->in.queue == queue) return c;
		pthread_mutex_unlock(&c->lock);
	}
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

uintptr_t cache_take(int device, uintptr_t queue, size_t bytes) {
	cache *c = lock_cache(device, queue);
	if (!c) return 0;
	uintptr_t memory = 0;
	if (bytes && bytes <= c->in.limit) {
		block **list = &c->in.idle[class_of(cache_class_size(bytes))], **const last = list + REACH - 1;
		while (!*list && list < last) list++;
		block *b = *list;
		if (b) {
			*list = b->next_idle, b->idle = 0, memory = b->memory;
			c->in.idle_bytes -= b->size, c->in.hits++;
		}
	}
	pthread_mutex_unlock(&c->lock);
	return memory;
}

int cache_put(int device, uintptr_t queue, uintptr_t memory) {
	cache *c = lock_cache(device, queue);
	if (!c) return 0;
	block *b = *find(c, memory);
	const int kept = b && !b->idle && c->in.idle_bytes + b->size <= c->in.limit;
	if (kept) {
		block **list = &c->in.idle[class_of(b->size)];
		b->next_idle = *list, b->idle = 1, *list = b;
		c->in.idle_bytes += b->size;
	}
	pthread_mutex_unlock(&c->lock);
	return kept;
}

// open_cache is lock_cache for a queue that has none yet.
static cache *open_cache(int device, uintptr_t queue, size_t limit) {
	if (device >= CACHE_DEVICES || devices[device].open == CACHE_QUEUES) return NULL;
	const int i = devices[device].open;
	cache *c = devices[device].caches[i];
	if (!c) {
		if (!(c = devices[device].caches[i] = calloc(1, sizeof *c))) return NULL;
		pthread_mutex_init(&c->lock, NULL);
	}
	pthread_mutex_lock(&c->lock);
	c->in.queue = queue, c->in.limit = limit;
	devices[device].queues[i] = queue;
	devices[device].open++;
	return c;
}

void cache_add(int device, uintptr_t queue, uintptr_t memory, size_t size, size_t limit) {
	cache *c = lock_cache(device, queue) ?: open_cache(device, queue, limit);
	if (!c) return;
	block *b = c->in.blocks < CACHE_BLOCKS ? malloc(sizeof *b) : NULL;
	if (b) {
		*b = (block){.memory = memory, .size = size};
		*find(c, memory) = b, c->in.blocks++;
	}
	pthread_mutex_unlock(&c->lock);
}

int cache_remove(int device, uintptr_t queue, uintptr_t memory) {
	cache *c = lock_cache(device, queue);
	if (!c) return 1;
	block **link = find(c, memory), *b = *link;
	const int idle = b && b->idle;
	if (b && !idle) {
		*link = b->next_in_chain, c->in.blocks--;
		free(b);
	}
	pthread_mutex_unlock(&c->lock);
	return !idle;
}

cache_remains cache_close_one(int device, uintptr_t idle[CACHE_BLOCKS]) {
	if (device >= CACHE_DEVICES || devices[device].open == 0) return (cache_remains){0};
	cache *c = devices[device].caches[--devices[device].open];
	pthread_mutex_lock(&c->lock);
	cache_remains left = {.closed = 1, .hits = c->in.hits};
	for (int i = 0; i < 1 << CHAINS_LOG; i++) {
		for (block *b = c->in.chains[i], *next; b; b = next) {
			if (b->idle) idle[left.idle++] = b->memory;
			next = b->next_in_chain;
			free(b);
		}
	}
	memset(&c->in, 0, sizeof c->in);
	pthread_mutex_unlock(&c->lock);
	return left;
}
