// Package private hands packages ops and group the few abilities of devmgr that users' programs do not need, so that
// devmgr need not export them. It is generic only because it cannot import devmgr, which imports it.
package private

import "sync"

// Hooks is the abilities. Its parameters are devmgr's types of those names; Bytes is a Buffer[byte].
type Hooks[Manager, Device, Queue, Kernel, Graph, Bytes any] struct {
	// Manager is the manager that owns the device.
	Manager func(*Device) *Manager
	// Memo is a place for what should last as long as the device.
	Memo func(*Device) *sync.Map
	// Alias gives k under another name, for errors and timelines. The alias also takes the buffers of any device that
	// shares its context, as the parts of a split device do.
	Alias func(k *Kernel, name string) *Kernel
	// CheckQueue refuses a queue that is nil, closed or failed.
	CheckQueue func(*Queue) error
	// CheckArgument refuses a buffer that is freed, or that a kernel on the device cannot address.
	CheckArgument func(*Device, Bytes) error
	// Overlap reports whether two buffers share a byte.
	Overlap func(a, b Bytes) bool
	// Fail makes cause stick to the queue, or on a stand-in to its capture.
	Fail func(q *Queue, cause error)
	// Side gives a second queue of q's device, which belongs to q. The side queue of a stand-in is a stand-in.
	Side func(q *Queue) (*Queue, error)
	// Capture is Queue.Capture for several queues of one manager, whose stand-ins may also wait for each other.
	Capture func(queues []*Queue, record func(standIns []*Queue) error) (*Graph, error)
	// Replay replays a graph from Capture on the same queues, between two barriers over them.
	Replay func(queues []*Queue, g *Graph) error
}

// Devmgr holds the Hooks, once devmgr has been initialised.
var Devmgr any
