package mpi

import "runtime"

// NoRank is the sender of no message.
const NoRank = -1

// leastMaxTag is the tag that every MPI must allow.
const leastMaxTag = 32767

// Comm is a communicator, whose messages no other's receives can take.
type Comm struct {
	Rank, Size, MaxTag int

	abi    *abi
	handle handle
}

// Free is for a communicator with no request outstanding.
func (c *Comm) Free() error { return free(c.handle) }

// Operation is what a request does.
type Operation int

// The operations. Their values are those of post in calls.go.
const (
	Receive Operation = iota
	Send
)

var operationCalls = [...]string{Receive: "MPI_Irecv", Send: "MPI_Isend"}

// Request is a message on its way. One goroutine at a time may use it.
type Request struct {
	handle handle
	done   bool
}

// Post begins an operation on fewer than 2^31 bytes, and does not block. MPI keeps their address, so they are pinned.
// The caller unpins them once the request is done.
func (c *Comm) Post(how Operation, data []byte, peer, tag int, pins *runtime.Pinner) (Request, error) {
	if len(data) != 0 {
		pins.Pin(&data[0])
	}
	h, err := post(c, how, data, peer, tag)
	return Request{handle: h, done: err != nil}, err
}

// Arrived reports whether a message has begun to arrive that no receive has been posted for.
func (c *Comm) Arrived(from, tag int) (bool, error) {
	sender, err := probe(c, from, tag)
	return sender != NoRank, err
}

// Sender is Arrived for a message from any rank, and gives that rank or NoRank. There is no receive from any rank,
// since MPICH 5 on UCX never completes one whose message has come over the network already.
func (c *Comm) Sender(tag int) (int, error) { return probe(c, c.abi.anySource, tag) }

// Done lets MPI make progress, and reports whether the request is over. One that gives an error is.
func (r *Request) Done() (done bool, err error) {
	if !r.done {
		r.done, err = test(r.handle)
		r.done = r.done || err != nil
	}
	return r.done, err
}

// Cancel withdraws a receive, unless its message has begun to arrive. Either way the request is soon done.
func (r *Request) Cancel() error {
	if r.done {
		return nil
	}
	return cancel(r.handle)
}
