// Package stream is the ordering core of a queue. A [Stream] alone owns its sequence numbers, its ring of events, its
// gates, all waiting for it, and its failure. It knows nothing of kernels, copies or buffers.
//
// # Submitting
//
// A submission is [Stream.Begin], any calls on [Stream.Native], and one of the End methods. It gets the next number,
// and a progress.Mark names it from then on. Most submissions record no event. A checkpoint is an event that stands for
// all of them up to some number, and is recorded when somebody needs one.
//
// # The waiting rule
//
// A call with a context returns when the context ends, and work on one stream never blocks a caller on another. A
// driver whose backlog is full blocks any command, even an event, and so the submit lock may be held for as long as a
// kernel runs. Therefore:
//
//   - Where the size of the backlog is known, a stream holds its callers back before the driver would.
//   - Only a stream's own submissions wait for its submit lock.
//   - Whoever else needs a checkpoint requests one. It is recorded before the stream's next submission begins, so it
//     never stands for work that was begun after the request.
//   - A stream that must follow a checkpoint which is slow to be recorded gets a gate, and the caller goes on.
//   - A gate depends only on work that was begun before it, so gates cannot deadlock.
//
// # Locks
//
// The submit lock comes first, and nobody holds those of two streams. The ring's lock, the gates' lock, the waiters'
// lock, the failure's lock and the device's lock may each be taken under it. None of those is held while another is
// taken, or during a driver call that can block.
package stream
