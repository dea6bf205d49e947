// Turns keep launches of one kernel on grids of different widths from running at the same time. See turns.c.

typedef struct turn turn;

#pragma GCC visibility push(hidden)

// launch_in_turn enqueues a kernel, whose arguments are set, to start in its turn. Equal kernels have equal names.
result launch_in_turn(cl_context context, cl_command_queue queue, int timed, cl_kernel kernel, uint64_t name,
                      const grid *g);

// take_turn blocks until no launch of the named kernel is running, and none starts until end_turn is given the
// result's handle.
result take_turn(cl_context context, uint64_t name);
void end_turn(uintptr_t taken);

#pragma GCC visibility pop
