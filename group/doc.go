// Package group works on several devices as one: barriers, reductions, arrays with ghost planes, and whole steps that
// are captured once and replayed. The devices may be of any backends, and with [World] of any ranks of an MPI job.
// Start with [All] or World, and then [NewArray], [Exchange] and [Group.Each]. A part is one device's share of an
// array.
//
// A call works in the order of each of the group's queues, while the caller goes on, unless it takes a Go slice or a
// context. Any goroutine may make any call. A call that is refused for its arguments changes nothing. But if only some
// ranks of a World refuse a collective call, other than NewRouting or [Send], the job then fails with that error. Once
// a call meets a queue that has failed, all the group's queues fail, so that nobody goes on with half a result.
//
// The first reduction of each type of element blocks while its kernels are built. See docs/multi-gpu.md.
package group
