// The books: every allocation that the library has seen, by its address, and the kept ones by size and by age.
#include <search.h>
#include <stdlib.h>

#include "preload.h"

enum {
	// The driver gives whole pages to an allocation that is larger than one, and packs the others into shared pages.
	PAGE = 2 << 20,
	SMALL_UNIT = 512,

	// A store keeps at most this part of its limit, in at most this many blocks.
	KEPT_DIVISOR = 4,
	MAX_KEPT_BLOCKS = 4096,

	SIZE_LISTS = 1021, // a prime, since the sizes are multiples of powers of two
};

// A page that small blocks share.
struct page {
	uintptr_t number;
	size_t live, kept; // blocks
};

pthread_mutex_t books_lock = PTHREAD_MUTEX_INITIALIZER;
struct store device_stores[MAX_DEVICES], pinned_store;

static void *blocks, *pages; // trees of tsearch
static LIST_HEAD(size_list, block) kept_by_size[SIZE_LISTS];

void books_open(void) {
	for (int i = 0; i < MAX_DEVICES; i++) TAILQ_INIT(&device_stores[i].by_age);
	TAILQ_INIT(&pinned_store.by_age);
	pinned_store.limit = settings.pinned_bytes;
}

// footprint is the memory that the driver spends on an allocation. One of over half a page counts as a whole page,
// since no other of its size fits beside it.
static size_t footprint(size_t size) {
	const size_t unit = size <= PAGE / 2 ? SMALL_UNIT : PAGE;
	return (size + unit - 1) / unit * unit;
}

static struct size_list *list_for(size_t size) { return &kept_by_size[footprint(size) % SIZE_LISTS]; }

// Blocks that overlap count as equal.
static int compare_blocks(const void *left, const void *right) {
	const struct block *a = left, *b = right;
	if (a->start < b->start) return b->start - a->start < a->size ? 0 : -1;
	return a->start - b->start < b->size ? 0 : 1;
}

static int compare_pages(const void *left, const void *right) {
	const struct page *a = left, *b = right;
	return (a->number > b->number) - (a->number < b->number);
}

static struct block *overlapping(const struct block *block) {
	struct block **found = tfind(block, &blocks, compare_blocks);
	return found ? *found : NULL;
}

struct block *books_find(uintptr_t address) { return overlapping(&(struct block){.start = address, .size = 1}); }

// page_of finds or makes the page of a small block. It gives null if the host has no memory.
static struct page *page_of(const struct block *block) {
	const struct page wanted = {.number = block->start / PAGE};
	struct page **found = tfind(&wanted, &pages, compare_pages);
	if (found) return *found;
	struct page *page = malloc(sizeof *page);
	if (page) *page = wanted;
	if (page && tsearch(page, &pages, compare_pages)) return page;
	free(page);
	return NULL;
}

static size_t idle_bytes(const struct page *page) { return page->kept && !page->live ? PAGE : 0; }

// count adds a block to its store's figures and lists, or with a change of -1 takes it away.
static void count(struct block *block, int change) {
	struct store *store = block->store;
	const size_t bytes = change * footprint(block->size);
	*(block->kept ? &store->kept : &store->live) += bytes;
	if (block->size <= PAGE) {
		struct page *page = page_of(block);
		store->idle -= idle_bytes(page);
		*(block->kept ? &page->kept : &page->live) += change;
		store->idle += idle_bytes(page);
	} else if (block->kept) {
		store->idle += bytes;
	}
	if (store != &pinned_store) neighbours_publish(store - device_stores, store->idle);
	if (!block->kept) return;

	store->kept_blocks += change;
	if (change > 0) {
		TAILQ_INSERT_TAIL(&store->by_age, block, by_age);
		LIST_INSERT_HEAD(list_for(block->size), block, by_size);
	} else {
		TAILQ_REMOVE(&store->by_age, block, by_age);
		LIST_REMOVE(block, by_size);
	}
}

bool books_add(struct block *block) {
	// Whatever the books still have at these addresses was freed in some way that the library did not see.
	for (struct block *stale; (stale = overlapping(block)); free(stale)) books_remove(stale);
	if (block->size <= PAGE && !page_of(block)) return false;
	if (!tsearch(block, &blocks, compare_blocks)) return false;
	count(block, 1);
	return true;
}

void books_remove(struct block *block) {
	count(block, -1);
	tdelete(block, &blocks, compare_blocks);
	struct page *page = block->size <= PAGE ? page_of(block) : NULL;
	if (page && !page->live && !page->kept) {
		tdelete(page, &pages, compare_pages);
		free(page);
	}
}

// A block serves only a request with the same footprint, so that reuse takes no more of the card.
struct block *books_candidate(const struct block *wanted) {
	struct block *block;
	LIST_FOREACH(block, list_for(wanted->size), by_size) {
		if (block->owner != wanted->owner || block->store != wanted->store || block->flags != wanted->flags) continue;
		if (block->size >= wanted->size && footprint(block->size) == footprint(wanted->size)) return block;
	}
	return NULL;
}

void books_revive(struct block *block, size_t requested) {
	count(block, -1);
	block->kept = false;
	block->requested = requested;
	count(block, 1);
}

bool books_could_keep(const struct block *block) {
	const struct store *store = block->store;
	const size_t bytes = footprint(block->size);
	return bytes <= store->limit / KEPT_DIVISOR && store->live + bytes <= store->limit;
}

struct block *books_surplus(const struct store *store) {
	const size_t held = store->kept > store->idle ? store->kept : store->idle;
	const bool fits = held <= store->limit / KEPT_DIVISOR && store->live + held <= store->limit;
	return fits && store->kept_blocks <= MAX_KEPT_BLOCKS ? NULL : TAILQ_FIRST(&store->by_age);
}

// A tree cannot change while it is walked, and twalk passes nothing to its visitor.
static struct {
	const struct context *owner;
	struct block *first;
} forgotten;

static void note_if_forgotten(const void *node, VISIT visit, int depth) {
	(void)depth;
	struct block *block = *(struct block *const *)node;
	if ((visit == leaf || visit == postorder) && block->owner == forgotten.owner) {
		block->next_forgotten = forgotten.first;
		forgotten.first = block;
	}
}

void books_forget(const struct context *owner) {
	forgotten.owner = owner;
	twalk(blocks, note_if_forgotten);
	for (struct block *block; (block = forgotten.first); free(block)) {
		forgotten.first = block->next_forgotten;
		if (!block->kept) log_row("free", block);
		books_remove(block);
	}
}
