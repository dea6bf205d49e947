//go:build cgo && unix

// Before version 6, PoCL's CPU devices abort the process if a kernel starts on a wider grid while it is running on a
// narrower one, on any queue or device. Each width may get its own entry in a cache of loaded kernels, but a launch
// that ends is counted off the entry used last, and an assertion fails when that count is already 0.
//
// So such launches take turns. A launch asks for its turn only when all that precedes it on its queue is complete, and
// then needs nothing else to finish. A queue that is held therefore keeps nobody waiting, and turns cannot deadlock.

#include <pthread.h>
#include <stdlib.h>

#include "api.h"
#include "turns.h"

struct turn {
	uint64_t name;
	size_t width;   // 0 for one that is no launch
	cl_event start; // a user event, which is 0 once someone has undertaken to set it
	turn *next;
};

// The turns that have been asked for and have not ended, oldest first. The driver is never called under the lock.
static turn *line;
static pthread_mutex_t line_lock = PTHREAD_MUTEX_INITIALIZER;

static int is_due(const turn *t) {
	for (const turn *earlier = line; earlier != t; earlier = earlier->next)
		if (earlier->name == t->name && earlier->width != t->width) return 0;
	return 1;
}

static void start_due_and_unlock(void) {
	for (turn *t = line; t;) {
		cl_event start = t->start;
		if (!start || !is_due(t)) {
			t = t->next;
			continue;
		}
		t->start = 0;
		pthread_mutex_unlock(&line_lock);
		cl.clSetUserEventStatus(start, CL_COMPLETE);
		cl.clReleaseEvent(start);
		pthread_mutex_lock(&line_lock);
		t = line;
	}
	pthread_mutex_unlock(&line_lock);
}

// lock_and_find gives the link that points to t, or the last link if t is not in the line.
static turn **lock_and_find(const turn *t) {
	pthread_mutex_lock(&line_lock);
	turn **link = &line;
	while (*link && *link != t) link = &(*link)->next;
	return link;
}

static void ask(cl_event event, cl_int status, void *asking) {
	*lock_and_find(asking) = asking;
	start_due_and_unlock();
}

static void end(cl_event event, cl_int status, void *ending) {
	turn *t = ending, **link = lock_and_find(t);
	if (*link) *link = t->next;
	start_due_and_unlock();
	// One that never started belongs to a launch that failed, and may yet ask.
	if (!t->start) free(t);
}

static cl_int new_turn(cl_context context, uint64_t name, size_t width, turn **made) {
	cl_int status = 0;
	cl_event start = cl.clCreateUserEvent(context, &status);
	if (status) return status;
	if (!(*made = malloc(sizeof(turn)))) {
		cl.clReleaseEvent(start);
		return CL_OUT_OF_HOST_MEMORY;
	}
	**made = (turn){name, width, start};
	return CL_SUCCESS;
}

result launch_in_turn(cl_context context, cl_command_queue queue, int timed, cl_kernel kernel, uint64_t name,
                      const grid *g) {
	size_t width = 0;
	for (cl_uint dim = 0; dim < g->dims; dim++)
		if (g->items[dim] > width) width = g->items[dim];
	turn *t;
	cl_event ready = 0, done = 0;
	cl_int status = new_turn(context, name, width, &t);
	if (status) return (result){status};
	status = cl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &ready);
	if (!status)
		status = cl.clEnqueueNDRangeKernel(queue, kernel, g->dims, g->surplus, g->items, g->group, 1, &t->start, &done);
	if (!status) status = cl.clSetEventCallback(done, CL_COMPLETE, end, t);
	if (status) {
		cl.clSetUserEventStatus(t->start, CL_COMPLETE);
		cl.clReleaseEvent(t->start);
		free(t);
	} else if ((status = cl.clSetEventCallback(ready, CL_COMPLETE, ask, t))) {
		ask(0, 0, t); // or the queue could never be drained
	}
	if (ready) cl.clReleaseEvent(ready);
	if (done && (status || !timed)) cl.clReleaseEvent(done);
	return (result){status, status || !timed ? 0 : done};
}

result take_turn(cl_context context, uint64_t name) {
	turn *t;
	cl_int status = new_turn(context, name, 0, &t);
	if (status) return (result){status};
	cl_event start = t->start;
	cl.clRetainEvent(start);
	ask(0, 0, t);
	cl.clWaitForEvents(1, &start);
	cl.clReleaseEvent(start);
	return (result){CL_SUCCESS, (uintptr_t)t};
}

void end_turn(uintptr_t taken) { end(0, 0, (void *)taken); }
