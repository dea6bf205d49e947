// Processes that share a card, such as the ranks of a job or a parent and its child, must not run out of memory because
// one of them keeps some. So a user's processes share a board, on which each shows what it keeps, and is asked for it.
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "preload.h"

enum {
	MAX_MEMBERS = 512,
	// A neighbour's free waits for its kernels, and a neighbour may be stopped.
	PATIENCE_SECONDS = 10,
	POLL_MICROSECONDS = 200,
};

struct member {
	pthread_mutex_t present; // held by the member's thread, and robust, so that the system releases it at death or exec
	sem_t bell;
	_Atomic uint64_t asked, answered;
	struct {
		CUuuid uuid;
		_Atomic size_t idle;
	} cards[MAX_DEVICES];
};

static struct board {
	atomic_int size; // how many places have been made ready
	struct member members[MAX_MEMBERS];
} *board;

static struct member *_Atomic self;

// The name holds the version of the layout.
static int open_board(void) {
	char name[64];
	snprintf(name, sizeof name, "/gpuyard-run-1-%u", (unsigned)geteuid());
	const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
	struct stat status;
	if (file < 0) return -1;
	// Without its pages reserved, a full /dev/shm would kill the program at the first touch.
	if (fstat(file, &status) == 0 && status.st_uid == geteuid() && fallocate(file, 0, 0, sizeof *board) == 0)
		return file;
	close(file);
	return -1;
}

static void map_board(void) {
	const int file = open_board();
	void *mapped = file < 0 ? MAP_FAILED : mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (mapped != MAP_FAILED) board = mapped;
	else say("other processes cannot ask for the memory that this one keeps, since /dev/shm cannot be used");
	if (file >= 0) close(file);
}

static bool find_board(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, map_board);
	return board;
}

// occupy takes a place that is free, or whose member has died, and clears it.
static bool occupy(struct member *member) {
	const int result = pthread_mutex_trylock(&member->present);
	if (result == EOWNERDEAD) pthread_mutex_consistent(&member->present);
	else if (result != 0) return false;
	for (int i = 0; i < MAX_DEVICES; i++) {
		member->cards[i].idle = 0;
		member->cards[i].uuid = (CUuuid){0};
	}
	member->answered = member->asked;
	return true;
}

static bool is_alive(struct member *member) {
	if (!occupy(member)) return true;
	pthread_mutex_unlock(&member->present);
	return false;
}

// add_place makes one more place ready, under a lock on the board's file.
static bool add_place(void) {
	const int file = open_board();
	if (file < 0) return false;
	const bool added = flock(file, LOCK_EX) == 0 && board->size < MAX_MEMBERS;
	if (added) {
		struct member *member = &board->members[board->size];
		pthread_mutexattr_t shared;
		pthread_mutexattr_init(&shared);
		pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
		pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
		pthread_mutex_init(&member->present, &shared);
		sem_init(&member->bell, true, 0);
		board->size++;
	}
	flock(file, LOCK_UN); // a forked child may have a copy of the descriptor
	close(file);
	return added;
}

static struct member *take_place(void) {
	for (int i = 0; i < board->size || add_place(); i++)
		if (occupy(&board->members[i])) return &board->members[i];
	return NULL;
}

static sem_t placed;

static void *answer_neighbours(void *unused) {
	struct member *member = self = take_place();
	sem_post(&placed);
	while (member) {
		sem_wait(&member->bell);
		const uint64_t asked = member->asked;
		give_back_all();
		member->answered = asked;
	}
	return unused;
}

static void join(void) {
	sem_init(&placed, false, 0);
	if (find_board() && start_thread(answer_neighbours))
		while (sem_wait(&placed) != 0) {}
}

void neighbours_join(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, join);
}

void neighbours_publish(CUdevice device, size_t idle) {
	struct member *member = self;
	if (!member) return;
	member->cards[device].uuid = device_uuids[device];
	atomic_store_explicit(&member->cards[device].idle, idle, memory_order_release);
}

// For each place, the last request that got no answer in time.
static _Atomic uint64_t unanswered[MAX_MEMBERS];

// Until such a request is answered, its neighbour is not asked again, and its memory does not count as free.
static bool is_listening(const struct member *member) {
	return member != self && member->answered >= unanswered[member - board->members];
}

static bool is_same_card(const struct member *member, int theirs, CUdevice ours) {
	return memcmp(&member->cards[theirs].uuid, &device_uuids[ours], sizeof(CUuuid)) == 0;
}

// idle_of is what a neighbour keeps on one of our devices, which it may number differently.
static size_t idle_of(struct member *member, CUdevice device) {
	for (int i = 0; is_listening(member) && i < MAX_DEVICES; i++) {
		const size_t idle = member->cards[i].idle;
		if (idle && is_same_card(member, i, device)) return is_alive(member) ? idle : 0;
	}
	return 0;
}

size_t neighbours_idle(CUdevice device) {
	size_t idle = 0;
	for (int i = 0; find_board() && i < board->size; i++) idle += idle_of(&board->members[i], device);
	return idle;
}

// A member that has been asked already may have blocks on their way to the driver.
static bool is_in_the_way(struct member *member) {
	if (!is_listening(member)) return false;
	for (CUdevice device = 0; device < MAX_DEVICES; device++)
		for (int i = 0; devices_used >> device & 1 && i < MAX_DEVICES; i++)
			if (is_same_card(member, i, device) && (member->cards[i].idle || member->answered != member->asked))
				return is_alive(member);
	return false;
}

static time_t seconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

bool neighbours_ask(void) {
	const time_t deadline = seconds() + PATIENCE_SECONDS;
	bool answered = false;
	for (int i = 0; find_board() && i < board->size; i++) {
		struct member *member = &board->members[i];
		if (!is_in_the_way(member)) continue;
		const uint64_t ticket = ++member->asked;
		sem_post(&member->bell);
		while (member->answered < ticket && is_alive(member) && seconds() < deadline) usleep(POLL_MICROSECONDS);
		if (member->answered >= ticket || !is_alive(member)) answered = true;
		else unanswered[i] = ticket;
	}
	return answered;
}
