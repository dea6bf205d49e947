// Package devmgr gives a simulation its devices: CUDA and OpenCL ones alike, or the CPU where there is no driver.
// Contexts, queues, kernels and memory are paid for once.
//
// [Open] makes a [Manager] from a configuration. Each of its devices has named queues, which run commands in order
// while the caller goes on. [Alloc] and [Buffer.Free] work on a pool, and once it is large enough they call no driver.
// [Queue.Batch] makes a step of many small kernels quicker, and [Queue.Enqueue] calls a library such as cuFFT.
//
// Package group works on several devices and ranks. docs/guide.md is a tour.
//
// # Goroutines
//
// Any goroutine may make any call, and need not be locked to a thread. Unless a type says otherwise, its methods are
// safe to call at the same time.
//
// # Ordering
//
// Commands that touch the same bytes, one of them writing, run in the order in which they were submitted, on whichever
// queues and devices. The later one's queue waits on the device, and all other work runs side by side. A kernel is
// assumed to write the whole of each buffer argument that it does not declare const. If it does less, pass a view from
// [Buffer.Slice], [Buffer.ReadOnly] or [Buffer.Unordered].
//
// Freeing a buffer is always safe, whatever work still uses it: the next user of its memory is made to wait if need
// be.
//
// # Errors
//
// Errors are of type [*Error]. A call that is refused changes nothing. A failure on a device sticks to its queue:
// every later call there returns an error that matches [ErrQueueFailed]. The garbage collector frees no
// buffer, and closes no queue or graph.
package devmgr
