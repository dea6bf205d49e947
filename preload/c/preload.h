// The library that `devctl run` preloads. It stands between a program and libcuda, and keeps freed allocations whole,
// to serve later requests with. docs/run.md is its manual, and docs/design.md gives its reasons.
//
// A lock is taken only under those before it: contexts_lock, the lock of room.c or of captures.c, books_lock, and
// an output's own.
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "cuda_types.h"
#include "cuda_calls.h"

#define EXPORT __attribute__((visibility("default")))

enum { MAX_DEVICES = 64 };

// ---- reach.c: how the program's calls get here, and how ours get to the driver.

#define DECLARE_HOOK(name, parameters, ...) CUresult name parameters;
ALL_HOOKS(DECLARE_HOOK)

// The driver's own functions. Those that it lacks are null, and their hooks are never called.
extern struct driver {
#define DECLARE_POINTER(name, parameters, ...) CUresult(*name) parameters;
	HELPER_CALLS(DECLARE_POINTER) ALL_HOOKS(DECLARE_POINTER)
} driver;

// reach_error is the errno of a failure to lead some function to its hook. Nothing may then be served.
extern atomic_int reach_error;

// hooks_entered counts the hooks that this thread is in. It enters a second if a signal's handler calls exit, and the
// first may then hold any of the locks.
extern __thread int hooks_entered __attribute__((tls_model("initial-exec")));

static inline void leave_hook(const int *depth) { hooks_entered = *depth; }

// Each hook begins with this.
#define ENTER_HOOK __attribute__((cleanup(leave_hook))) const int depth = hooks_entered++

// ---- process.c: the settings, and the start and end of a process.

struct file_setting {
	const char *pattern; // null if the file is not wanted
	uint64_t since;      // when devctl started, in nanoseconds by the clock of the file's system
};

// What devctl passes in the environment.
extern struct settings {
	uint64_t pool_bytes, pool_millionths; // pool.max is the sum of these bytes and this share of the device
	uint64_t pinned_bytes;
	uint64_t zero;  // whether freed memory is cleared before it is used again
	uint64_t spans; // timeline.spans
	uint64_t rank;  // one more than the rank, so 0 outside a parallel job
	uint64_t ranks; // 0 if the launcher does not say
	struct file_setting log, timeline;
} settings;

// serving is false until cuInit, and again in a child forked after that, whose calls the driver refuses.
extern atomic_bool serving;

// serves_this_call is false if a hook must leave its call to the driver, and take no lock.
static inline bool serves_this_call(void) { return serving && hooks_entered == 1; }

// say prints a line on the standard error that the process started with, if it still has it.
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// start_thread starts a thread that takes none of the program's signals.
bool start_thread(void *(*run)(void *));

// ---- books.c: which allocations there are. It calls no driver.

// A store counts the memory of one device, or all pinned memory.
struct store {
	size_t limit;      // pool.max or pinned.max
	size_t live, kept; // bytes, rounded as the driver rounds them
	size_t idle;       // what the driver would gain if every kept block went back
	size_t kept_blocks, most_kept;
	size_t last_miss; // the size of the latest request, if the driver had to serve it and nothing was freed since
	uint64_t requests, served;
	TAILQ_HEAD(, block) by_age; // the kept blocks, oldest first
};

// A block is one whole allocation of the driver's.
struct block {
	uintptr_t start;
	size_t size;      // as the driver knows it
	size_t requested; // by the block's present user; never more than size
	struct context *owner;
	struct store *store;
	unsigned flags;               // of cuMemHostAlloc
	unsigned long long driver_id; // tells this allocation from a later one at the same address
	uint64_t number;              // of the request, for the log
	bool kept;
	bool identified; // the program knows more of it than its address, so it must not come back as a new one
	TAILQ_ENTRY(block) by_age;
	LIST_ENTRY(block) by_size;
	struct block *next_forgotten;
};

// books_lock guards the stores, the blocks in the books and the functions below.
extern pthread_mutex_t books_lock;
extern struct store device_stores[MAX_DEVICES], pinned_store;

void books_open(void);
// books_add enters a block, live or kept. It fails only if the host has no memory.
bool books_add(struct block *block);
// books_remove takes a block out of the books, and the caller then owns it.
void books_remove(struct block *block);
// books_find gives the block that holds an address, or null.
struct block *books_find(uintptr_t address);
// books_candidate gives a kept block that can stand for the wanted one, or null.
struct block *books_candidate(const struct block *wanted);
// books_revive makes a kept block live.
void books_revive(struct block *block, size_t requested);
// books_could_keep tells whether a block that is out of the books would fit within its store's bounds.
bool books_could_keep(const struct block *block);
// books_surplus gives the oldest kept block if the store is beyond its bounds, or null.
struct block *books_surplus(const struct store *store);
// books_forget drops the blocks of a context that has gone.
void books_forget(const struct context *owner);

// ---- contexts.c and captures.c

struct context {
	_Atomic(CUcontext) handle; // null in a free slot
	CUdevice device;
	bool primary;
	_Atomic uint64_t peers; // a bit for each device that has been given access to this context's memory
};

// contexts_lock is read while the library waits for a context or frees its memory. It is written while a context ends,
// and while a capture begins, which a wait for its context would spoil.
extern pthread_rwlock_t contexts_lock;

// current_context gives the thread's context, or null if there is none that the library knows.
struct context *current_context(void);
// wait_for_users waits as the driver does before it frees a block. The caller reads contexts_lock.
CUresult wait_for_users(const struct block *block);
// devices_used has a bit for each device on which the program has asked for a context.
extern _Atomic uint64_t devices_used;
extern CUuuid device_uuids[MAX_DEVICES];

// captures counts the stream captures under way. While there is one, the driver gets every allocation and free, since
// what it then refuses depends on the capture and on the calling thread.
extern atomic_int captures;

void captures_open(void);
// captures_forget drops the captures of a context that has gone.
void captures_forget(CUcontext context);

// ---- room.c: giving memory back to the driver.

// is_current_allocation tells whether the driver still has the allocation that a block was made for.
bool is_current_allocation(const struct block *block);
// give_back_surplus brings a store within its bounds.
void give_back_surplus(struct store *store);
// give_back_at gives back the kept block that holds an address, if there is one.
void give_back_at(uintptr_t address);
void give_back_all(void);

// WITH_ROOM makes a call, and makes it again if it ran out of memory while some was kept.
#define WITH_ROOM(call) \
	({ \
		struct attempt attempt = {.given_back = given_back}; \
		CUresult outcome; \
		do outcome = (call); \
		while (outcome == CUDA_ERROR_OUT_OF_MEMORY && make_room(&attempt)); \
		outcome; \
	})
struct attempt {
	uint64_t given_back;
	int failures;
};
extern _Atomic uint64_t given_back; // counts blocks
bool make_room(struct attempt *attempt);

// ---- neighbours.c: the user's other processes under devctl run that share a card with this one.

// neighbours_join lets them see what this process keeps, and ask for it.
void neighbours_join(void);
// neighbours_publish says how much is kept on a device. The caller holds books_lock.
void neighbours_publish(CUdevice device, size_t idle);
// neighbours_idle is what they keep on a device.
size_t neighbours_idle(CUdevice device);
// neighbours_ask has them give back what they keep, and tells whether any had something.
bool neighbours_ask(void);

// ---- log.c: pool.log.

void log_row(const char *operation, const struct block *block);

// ---- activity.c: recording with CUPTI.

// activity_load finds CUPTI. Several threads may call it, and all find the same.
void activity_load(void);
// activity_start then begins to record, or says why it cannot.
bool activity_start(void);
// activity_flush writes the work that has finished.
void activity_flush(void);
// waiting_in is the name under which a wait of this thread's is recorded, while the library waits for the program.
extern __thread const char *waiting_in;
