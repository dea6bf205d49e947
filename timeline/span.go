// Package timeline writes, reads and analyses recordings of what devices did and when.
//
// A recording is Chrome trace JSON, which Perfetto opens. A [Writer] produces it, [Read] and [ReadFiles] load it,
// and [Analyze] says where a step's time goes, and why copies did not overlap kernels. Programs that use devmgr need
// no Writer of their own: the manager records when its configuration names a timeline file.
package timeline

import (
	"strconv"
	"time"
)

const (
	// AllDevices is the Device of a span that belongs to the whole process: a step or a region.
	AllDevices = -1
	// HostLane is the Queue of a span that belongs to no queue, such as pool growth.
	HostLane = -1
)

// Kind says what a span stands for. The zero Kind is invalid.
type Kind uint8

// Kinds up to KindWait are timed on the device, the rest on the host.
const (
	KindKernel   Kind = iota + 1 // a kernel launch
	KindUpload                   // a copy from the host to a device
	KindDownload                 // a copy from a device to the host
	KindCopy                     // a copy within or between devices
	KindFill                     // a fill
	KindReplay                   // a replay of a recorded graph
	KindForeign                  // another library's work, submitted through Queue.Do
	KindWait                     // the queue waited for another queue
	KindGrowth                   // a pool took memory from the driver; Queue is HostLane
	KindHostWait                 // the host was blocked on the queue
	KindStep                     // a step named by the user; Device is AllDevices
	KindRegion                   // a region named by the user; Device is AllDevices
)

var kindNames = [...]string{
	KindKernel: "kernel", KindUpload: "upload", KindDownload: "download", KindCopy: "copy", KindFill: "fill",
	KindReplay: "replay", KindForeign: "foreign", KindWait: "wait", KindGrowth: "growth",
	KindHostWait: "host_wait", KindStep: "step", KindRegion: "region",
}

// String returns the name that the kind has in a file.
func (k Kind) String() string {
	if !k.valid() {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

func (k Kind) valid() bool       { return k >= KindKernel && k <= KindRegion }
func (k Kind) timedOnHost() bool { return k >= KindGrowth }
func (k Kind) namedByUser() bool { return k == KindStep || k == KindRegion }

// Cause says why a wait or a copy exists.
type Cause uint8

// The causes that a span can have.
const (
	CauseNone    Cause = iota // nothing more is known
	CauseEvent                // the user made the queue wait for an event
	CausePool                 // the pool added the wait, to reuse a block safely
	CauseStaging              // the span is part of a copy that goes through a staging buffer
	CauseOrder                // the wait was added because two commands use the same bytes, and one writes them
	// A queue's wait with CauseMPI is for its messages to and from other ranks. The host's spans with these two causes
	// divide that time, and that of the calls that block for messages.
	CauseMPI  // MPI was moving messages
	CauseRank // another rank had yet to send its message
)

var causeNames = [...]string{
	CauseNone: "none", CauseEvent: "event", CausePool: "pool", CauseStaging: "staging", CauseOrder: "order",
	CauseMPI: "mpi", CauseRank: "rank",
}

// String returns the name that the cause has in a file.
func (c Cause) String() string {
	if !c.valid() {
		return "Cause(" + strconv.Itoa(int(c)) + ")"
	}
	return causeNames[c]
}

func (c Cause) valid() bool { return c <= CauseRank }

// Span is one interval of work or waiting. Its times are on one monotonic clock, whose zero is Header.Origin.
type Span struct {
	Device int // 0 or more; steps and regions have AllDevices
	Queue  int // unique within the device, or HostLane
	Kind   Kind
	// If Name is empty, the kind's name is written. A wait bears that of the awaited queue, unless its cause is
	// CauseOrder: then it names the buffer and both commands.
	Name string

	Start, End time.Duration
	// Submitted is when the host queued the work, or 0 if that is unknown. The host runs ahead of the device, so this
	// time decides which step the work belongs to; without it, Start does.
	Submitted time.Duration

	Bytes int64 // copied, filled or taken from the driver
	Cause Cause

	// Seq rises with each command of a queue, though not always by 1. It is 0 if unknown, and for the host's spans.
	Seq uint64
	// Awaited is what a wait of a queue or of the host was for.
	Awaited Point
	// Between is set on a copy between the memories of two devices, and on each leg of one that is staged.
	Between Pair
}

// Point is a place in a queue: the end of its last span whose Seq is at most this one. The zero Point is unknown.
type Point struct {
	Device, Queue int
	Seq           uint64
}

// Pair is the devices that a copy leaves and reaches. If they are the same, as in the zero Pair, it says nothing.
type Pair struct{ From, To int }

// Sample is the size of a device's pools, in bytes, at one moment.
type Sample struct {
	Device                     int
	At                         time.Duration
	Live, Reserved             int64
	PinnedLive, PinnedReserved int64
}

// Header identifies the process that made a recording.
type Header struct {
	Rank   int // -1 without MPI
	Ranks  int // in the whole job, or 0 if that is unknown
	Host   string
	PID    int
	Origin time.Time // the wall time of the clock's zero, which aligns the files of several ranks
}
