// Package bufpool is gpuyard's allocator. It knows offsets, queues' progress and a source of memory, and no GPU API.
// Programs reach it through devmgr.
//
// A [Pool] places blocks in segments, which are slabs or reserved address ranges, in constant time. Each queue
// allocates through a [Front]. A block carries marks: for each queue that used it, the number of the last submission.
// Marks outlive Free and pass to whichever buffers take the bytes next, so that nobody has to ask the driver anything
// when a buffer is allocated or freed.
//
// One Alloc goes as far down this list as it must:
//
//  1. front.go looks at the block that was freed last, or in the front's cache.
//  2. place.go finds a free block.
//  3. grow.go takes new memory while the limit has room: a slab (slabs.go), or chunks of pages (pages.go).
//  4. shortage.go moves, waits for or releases memory that no buffer uses.
//
// Locks are taken in the order Pool.growing, Front.own, Pool.mu, a buffer's own. A submission takes only the last.
// The source is called with no lock but the first. Queues are polled and awaited with no lock at all.
package bufpool
