package devmgr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/bufpool"
	"github.com/gpuyard/gpuyard/internal/engine"
	"github.com/gpuyard/gpuyard/internal/errclass"
)

// The errors to test for with errors.Is.
var (
	// ErrOutOfMemory is memory that could not be had. From an allocation it is an [*OutOfMemoryError].
	ErrOutOfMemory = bufpool.ErrOutOfMemory
	// ErrFreed is a use, or a second Free, of a buffer that has been freed.
	ErrFreed = bufpool.ErrFreed
	// ErrClosed is a use of something that has been closed, or whose manager has.
	ErrClosed = bufpool.ErrClosed
	// ErrSealed is an allocation that would have grown a pool after [Device.Seal].
	ErrSealed = bufpool.ErrSealed
	// ErrNoDevice is a configuration that asks for a device or a backend that is not there.
	ErrNoDevice = errclass.ErrNoDevice
	// ErrInvalid is an argument that is wrong whatever the state of the device.
	ErrInvalid = errclass.ErrInvalid
	// ErrQueueFailed is a failure on the device. It lasts as long as the queue.
	ErrQueueFailed = errclass.ErrQueueFailed
	// ErrOverrun is a write outside a buffer, found by the debug setting.
	ErrOverrun = errors.New("buffer overrun")
	// ErrUnordered is a use of a buffer that cannot be ordered with what another library is doing to the same bytes.
	ErrUnordered = errclass.ErrUnordered
)

// Error is a failed call.
type Error struct {
	Op     string // the function or method
	Device string // as [Device.String] gives it; empty if the call concerns no one device
	Queue  string // empty if the call concerns no queue
	Err    error
}

func (e *Error) Error() string {
	text := "devmgr: " + e.Op
	if e.Device != "" {
		text += " on " + e.Device
	}
	if e.Queue != "" {
		text += fmt.Sprintf(", queue %q", e.Queue)
	}
	return text + ": " + e.Err.Error()
}

// Unwrap gives the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is has a driver's own lack of memory match ErrOutOfMemory.
func (e *Error) Is(target error) bool {
	return target == ErrOutOfMemory && errors.Is(e.Err, backend.ErrOutOfMemory)
}

func wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Op: op, Err: err}
}

func (d *Device) wrap(op string, err error) error {
	if err == nil || d == nil {
		return wrap(op, err)
	}
	return &Error{Op: op, Device: d.String(), Err: err}
}

func (q *Queue) wrap(op string, err error) error {
	if err == nil || q == nil || q.device == nil {
		return wrap(op, err)
	}
	return &Error{Op: op, Device: q.device.String(), Queue: q.Name(), Err: err}
}

func invalid(text string) error { return errclass.New(ErrInvalid, text) }

// OutOfMemoryError is an allocation that failed after the pool had tried every means. Sizes are in bytes.
type OutOfMemoryError struct {
	Pinned    bool
	Requested int64
	Live      int64  // in buffers that are not freed
	Cached    int64  // idle, but in pieces that cannot serve the request
	Waiting   int64  // freed, but still in use by a queue, an export or a graph
	Limit     int64  // pool.max or pinned.max
	Driver    error  // the driver's refusal; nil if the limit was in the way
	Sites     []Site // the largest holders of live memory, as Device.Sites knows them

	advice string
}

func (e *OutOfMemoryError) Error() string {
	size := bufpool.FormatBytes
	text := fmt.Sprintf("out of %s memory: requested %s; live %s, cached %s, waiting on a queue %s, limit %s",
		engine.MemoryKind(e.Pinned), size(e.Requested), size(e.Live), size(e.Cached), size(e.Waiting), size(e.Limit))
	if e.Driver != nil {
		text += "; " + e.Driver.Error()
	}
	return text + "; " + e.advice + describeSites(e.Sites)
}

// Unwrap gives ErrOutOfMemory.
func (e *OutOfMemoryError) Unwrap() error { return ErrOutOfMemory }

// LeakError is the buffers, or the graphs, of one device that were still there when its manager was closed.
type LeakError struct {
	Buffers int64
	Bytes   int64
	Graphs  int
	Sites   []Site // their names, and where they were allocated if pool.sites is on
}

func (e *LeakError) Error() string {
	if e.Graphs != 0 {
		return fmt.Sprintf("leaked %s; a graph keeps the memory of its buffers until it is closed", english.Plural(e.Graphs, "graph", ""))
	}
	buffers := english.Plural(int(e.Buffers), "buffer", "")
	text := fmt.Sprintf("leaked %s of %s in all", buffers, bufpool.FormatBytes(e.Bytes))
	if len(e.Sites) == 0 || e.Sites[0].Stack == nil {
		text += "; set pool.sites to true to see where"
	}
	return text + describeSites(e.Sites)
}

func describeSites(sites []Site) string {
	const shown = 5
	var text strings.Builder
	for _, s := range sites[:min(len(sites), shown)] {
		fmt.Fprintf(&text, "\n\t%s in %s", bufpool.FormatBytes(s.Live), english.Plural(int(s.Buffers), "buffer", ""))
		if s.Name != "" {
			fmt.Fprintf(&text, " named %q", s.Name)
		}
		if s.Stack != nil {
			fmt.Fprintf(&text, " from %s", s)
		}
	}
	if len(sites) > shown {
		fmt.Fprintf(&text, "\n\tand %d more", len(sites)-shown)
	}
	return text.String()
}
