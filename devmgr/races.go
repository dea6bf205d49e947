package devmgr

import (
	"fmt"
	"reflect"
	"runtime"

	"github.com/gpuyard/gpuyard/internal/errclass"
	"github.com/gpuyard/gpuyard/internal/geometry"
	"github.com/gpuyard/gpuyard/internal/progress"
	"github.com/gpuyard/gpuyard/internal/race"
	"github.com/gpuyard/gpuyard/timeline"
)

// checksRaces reports whether a user's commands must go through checked.
func (q *Queue) checksRaces() bool { return q.device.manager.races != nil }

// checked calls submit unless its accesses race with earlier ones. In a capture those are the capture's own, and the
// accesses are also kept, to be checked at each replay.
func (q *Queue) checked(accesses []race.Access, submit func() error) error {
	command := &race.Command{Accesses: accesses, Queue: q.runner.stream, Site: takeStack()}
	if c := q.capturing(); c != nil {
		err := c.races.Check(command, q.sink.latest, submit)
		if err == nil {
			c.addAccesses(accesses)
		}
		return err
	}
	if err := q.checkOutsideCapture(); err != nil {
		return err
	}
	return q.device.manager.races.Check(command, q.sink.latest, submit)
}

// followChecked is the sink's follow, and tells the race check that q's later work comes after m.
func (q *Queue) followChecked(m progress.Mark) error {
	if c := q.capturing(); c != nil {
		err := q.sink.follow(m, timeline.CauseEvent)
		if err == nil {
			c.races.Ordered(q.sink.latest(), m)
		}
		return err
	}
	if err := q.checkOutsideCapture(); err != nil {
		return err
	}
	if err := q.sink.follow(m, timeline.CauseEvent); err != nil {
		return err
	}
	// A wait for work that is complete submits nothing. It gets a number all the same, so that the events recorded
	// after it can be told from those before.
	at, err := q.runner.stream.Begin()
	if err != nil {
		return err
	}
	q.device.manager.races.Ordered(at, m)
	return q.runner.stream.End(nil)
}

// checkOutsideCapture reports a command for a real queue that comes from within a capture's function. It goes by the
// caller's stack, since other goroutines may use the queue meanwhile.
func (q *Queue) checkOutsideCapture() error {
	const advice = "was sent to the real %s from inside a capture, where it would run once and be no part of the " +
		"graph; use the stand-in that the capture's function is given"
	callers := make([]uintptr, maxCaptureDepth)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		switch frame, more = frames.Next(); frame.Entry {
		case reflect.ValueOf(inGroupCapture).Pointer():
			return errclass.Invalidf("the command at %s "+advice, takeStack(), q.runner.stream)
		case reflect.ValueOf(inQueueCapture).Pointer():
			q.device.manager.warn(fmt.Sprintf("the command at %s "+advice, takeStack(), q.runner.stream))
			return nil
		}
	}
	return nil
}

// maxCaptureDepth is how many calls deep in a capture's function a stray command is still found.
const maxCaptureDepth = 128

// callInCapture calls f with a frame on the stack that tells what kind of capture it is in.
func callInCapture(ofGroup bool, f func() error) error {
	if ofGroup {
		return inGroupCapture(f)
	}
	return inQueueCapture(f)
}

//go:noinline
func inGroupCapture(f func() error) error { return f() }

//go:noinline
func inQueueCapture(f func() error) error { return f() }

func (b rawBuffer) access(write bool) race.Access {
	return race.Access{Handle: b.handle, Extent: geometry.Run(b.offset(), b.size), Write: write}
}

func accessesOf(operands []operand) []race.Access {
	accesses := make([]race.Access, len(operands))
	for i, o := range operands {
		accesses[i] = o.access(o.write)
	}
	return accesses
}
