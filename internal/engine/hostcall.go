package engine

import (
	"github.com/gpuyard/gpuyard/internal/order"
	"github.com/gpuyard/gpuyard/internal/stream"
	"github.com/gpuyard/gpuyard/timeline"
)

// Messaging is work in which the CPU trades pinned buffers with other ranks, in its turn on a queue.
type Messaging struct {
	Name *string // for timelines; the text never changes
	// Reads and Writes are views of pinned buffers, which may be empty.
	Reads, Writes []View
	// Submitted is called at each submission, so once at every replay of a graph, and must not block. It gives the
	// work, which is called on another goroutine, unless the queue fails first. Work that goes wrong calls
	// [Manager.FailAll] before it returns.
	Submitted func() (work func(reads, writes [][]byte))
}

// hostCall is a command's Messaging, and the bytes of its views.
type hostCall struct {
	Messaging
	memory [][]byte
}

// RunMessaging has the queue's later work wait for m, while the caller goes on.
func (q *Queue) RunMessaging(m Messaging) error {
	call := &hostCall{Messaging: m, memory: make([][]byte, len(m.Reads)+len(m.Writes))}
	c := &Command{op: opHostCall, Name: m.Name, call: call, Operands: make([]Operand, 0, len(call.memory))}
	add := func(views []View, first int, access order.Access) {
		for i, v := range views {
			if v.size != 0 {
				c.Operands = append(c.Operands, Operand{View: v, Arg: first + i, Access: access})
			}
		}
	}
	add(m.Reads, 0, order.Read)
	add(m.Writes, len(m.Reads), order.Write)
	return q.sink.submit(c)
}

// end ends the submission in progress.
func (h *hostCall) end(s *stream.Stream) error {
	work, reads := h.Submitted(), len(h.Reads)
	span := timeline.Span{Kind: timeline.KindWait, Name: *h.Name, Cause: timeline.CauseMPI}
	return s.EndOnHostForAll(span, func() { work(h.memory[:reads], h.memory[reads:]) })
}

// FailAll makes cause stick to every queue of the manager, the library's own included.
func (m *Manager) FailAll(cause error) {
	for _, d := range m.Devices {
		for _, s := range d.Streams.Streams() {
			_ = s.Fail(cause) // each queue's next call reports it
		}
	}
}
