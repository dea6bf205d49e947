package backend

import "unsafe"

// Capturable is a queue that other code can capture into a graph of its own, as it can a CUDA stream. Meanwhile the
// queue must be given no command: one would end up in that graph, or spoil it. Only Record needs the caller to make one
// call at a time, as on the queue.
type Capturable interface {
	// Captured reports whether a capture keeps commands off the queue now. It never waits.
	Captured() bool
	// CapturedInC is Captured for a caller that is in C and must not enter Go, and that gives the queue no command.
	// It is zero if the owner's work can never go into a graph.
	CapturedInC() CaptureCheck
	// Graph gives a channel that is closed once the graph that the calling thread's work on the queue goes into has
	// been destroyed, with all that was made from it, and none of them is running. A capture has one channel. It is nil
	// if that work goes into no graph.
	Graph() (gone <-chan struct{}, err error)
	// Record is the queue's Record for when a capture may begin or end at any moment, and leaves that capture as it
	// was. During one it cannot reach the queue, so it blocks until all the device's earlier work is complete.
	Record(e Event) error
	// Thread numbers the calling thread from 1, if the owner's work may be going to a separate queue for each thread,
	// and is otherwise 0. Commands on this queue then run after, and before, the work on all of those.
	Thread() uint64
}

// CaptureCheck is a call of a C function, int (*)(uintptr_t context, uintptr_t queue). It is valid until its queue is
// detached or closed.
type CaptureCheck struct {
	Function       unsafe.Pointer
	Context, Queue uintptr
}
