// Package bufpool is gpuyard's allocator. It knows offsets, queues' progress and a source of memory, and no GPU API.
// Programs reach it through devmgr.
//
// A [Pool] places blocks in segments, which are slabs or reserved address ranges, in constant time. Each queue
// allocates through a [Front], and has a [Clock] that tells how far it has run. A block carries marks: for each queue
// that used it, the number of the last submission. Marks outlive Free and pass to whichever buffers take the bytes
// next, so that nobody has to ask the driver anything when a buffer is allocated or freed.
//
// A pool only grows while its limit has room. When it has none, idle memory is moved to where it is needed.
//
// A front starts out sharing the pool's lock, which makes each call one lock and keeps placement tight. One whose
// allocations keep colliding with another's turns private for a while: it takes a lock and a small cache of its own.
//
// Locks are taken in the order Pool.growing, Front.own, Pool.mu, a buffer's own. A submission takes only the last.
// The source is called with no lock but the first. Queues are polled and awaited with no lock at all.
package bufpool
