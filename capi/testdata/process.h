// The library in a process that forks, takes signals, cancels threads and ends abruptly.

SCENARIO(a_forked_child_is_refused) {
	start();
	void *memory = take(MIB, compute);
	int status;
	if (fork() == 0) {
		FAILS(gpuyard_open(NULL), FORKED, "fork");
		FAILS(gpuyard_free(0, memory, compute), FORKED, "fork");
		every_call_fails(GPUYARD_ERROR_FORKED);
		_exit(0);
	}
	EXPECT(wait(&status) > 0 && status == 0);
	OK(gpuyard_free(0, memory, compute));
	OK(gpuyard_close());
}

static volatile sig_atomic_t caught[NSIG];
static char *guarded;

// The handler has no SA_ONSTACK, and uses far more stack than a goroutine starts with.
static void catch(int number) {
	volatile char frame[24 << 10];
	for (size_t i = 0; i < sizeof frame; i += 8) frame[i] = 'X';
	if (number == SIGSEGV) mprotect(guarded, 4096, PROT_READ | PROT_WRITE);
	caught[number]++;
}

static void *churn_among_signals(void *number) {
	for (; caught[SIGALRM] < 500; ask(GPUYARD_BUFFERS)) churn((unsigned)(intptr_t)number, 100, compute);
	return NULL;
}

SCENARIO(signals_stay_the_programs) {
	signal(SIGINT, catch);
	signal(SIGSEGV, catch);
	sigset_t awaited;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGUSR1);
	sigprocmask(SIG_BLOCK, &awaited, NULL);
	start();
	signal(SIGALRM, catch);

	raise(SIGINT);
	guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*(volatile char *)guarded = 1;
	EXPECT(caught[SIGINT] == 1 && caught[SIGSEGV] == 1);
	kill(getpid(), SIGUSR1); // it would end the process on any thread that had not blocked it
	EXPECT(sigwaitinfo(&awaited, NULL) == SIGUSR1);

	setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	on_threads(churn_among_signals, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
	free_slots();
	OK(gpuyard_close());
}

static void *open_while_cancelled(void *closed) {
	pthread_cancel(pthread_self()); // as if another thread had asked just now
	start();
	OK(gpuyard_free(0, take(MIB, compute), compute));
	OK(gpuyard_trim(0));
	OK(gpuyard_close());
	*(int *)closed = 1;
	pthread_testcancel();
	return NULL;
}

SCENARIO(a_cancelled_thread_finishes_its_calls) {
	pthread_t worker;
	int closed = 0;
	void *result;
	pthread_create(&worker, NULL, open_while_cancelled, &closed);
	pthread_join(worker, &result);
	EXPECT(result == PTHREAD_CANCELED && closed);
	start();
	OK(gpuyard_close());
}

// The job runs on little memory, and then is refused its fourth large buffer.
static void run_out_of_memory(void) {
	start_with_room_for(100);
	void *memory;
	for (int step = 0; step < 3000; step++) OK(gpuyard_free(0, take(4096, compute), compute));
	for (int level = 0; level < 3; level++) take(30 * MIB, compute);
	FAILS(gpuyard_alloc(0, 30 * MIB, compute, &memory), OUT_OF_MEMORY, "pool.max");
}

SCENARIO(ends_by_return) { run_out_of_memory(); }

SCENARIO(ends_by_abort) {
	run_out_of_memory();
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	abort();
}

SCENARIO(ends_by_close) {
	run_out_of_memory();
	FAILS(gpuyard_close(), LEAK, "90 MiB");
}

// The test looks at the process while it waits for its input to end.
SCENARIO(is_watched) {
	start();
	void *kept = take(3 * MIB, compute);
	OK(gpuyard_free(0, take(5000, compute), compute));
	puts("ready");
	fflush(stdout);
	getchar();
	OK(gpuyard_free(0, kept, compute));
	OK(gpuyard_close());
}
